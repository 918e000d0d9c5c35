"""Reading a finished study's run folder."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from calograin.errors import UserError, choices

RESULTS = Path("results.csv")
FIGURES = Path("figures.csv")
CONCLUSIONS = Path("conclusions.json")
CONCLUSIONS_FORMAT = 1
"""It also stands for figures.csv and the estimates."""
NAMES = ("task", "design", "estimator", "beam", "figure", "failed")
"""Columns of text, in which a name like "20" or "NA" must stay what it is."""


def estimates_path(task: str, design: str, estimator: str) -> Path:
    return Path("estimates") / design / task / f"{estimator}.npz"


class Run:
    """Each table is read when it is first used. docs/formats.md lists the columns."""

    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder)
        if not any((self.folder / name).is_file() for name in (CONCLUSIONS, RESULTS)):
            raise UserError(f"{self.folder} holds no finished study. Name the folder that `calograin run` wrote.")

    def _file(self, name: Path) -> Path:
        if not (self.folder / name).is_file():
            raise UserError(f"{self.folder} has no {name}. Run its study again, which writes all that applies to it.")
        return self.folder / name

    def _table(self, name: Path) -> pd.DataFrame:
        return pd.read_csv(self._file(name), dtype=dict.fromkeys(NAMES, str), keep_default_na=False, na_values="")

    @cached_property
    def conclusions(self) -> dict[str, Any]:
        path = self._file(CONCLUSIONS)
        try:
            conclusions = json.loads(path.read_bytes())
            later = conclusions["format"] > CONCLUSIONS_FORMAT
        except (ValueError, KeyError, TypeError):
            raise UserError(f"{path} is damaged. Run its study again, which writes it anew.") from None
        if later:
            raise UserError(f"{self.folder} was written by a later calograin. Upgrade.")
        return conclusions

    @cached_property
    def figures(self) -> pd.DataFrame:
        """One row for each figure."""
        _ = self.conclusions  # It refuses a later format.
        return self._table(FIGURES)

    @cached_property
    def results(self) -> pd.DataFrame:
        """results.csv, which only a study with an energy task has."""
        return self._table(RESULTS)

    @cached_property
    def rankings(self) -> pd.DataFrame:
        """One row for each design in each ranking, from the best."""
        rows = [
            {name: ranking[name] for name in ("task", "beam", "estimator", "figure")}
            | {"design": each["design"], "ratio": each["ratio"]["value"], "error": each["ratio"]["error"]}
            | {"verdict": each["verdict"], "on_front": each["design"] in ranking["front"]}
            for ranking in self.conclusions["rankings"]
            for each in ranking["standings"]
        ]
        return pd.DataFrame(rows)

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """One row for each test event, task, design and estimator."""
        return self.events()

    def events(self, task: str | None = None, design: str | None = None, estimator: str | None = None) -> pd.DataFrame:
        """Part of `estimates`, which reads only that part."""
        fits = self.figures[["task", "design", "estimator"]].drop_duplicates()
        for column, name in zip(fits.columns, (task, design, estimator), strict=True):
            if name is not None:
                if name not in set(fits[column]):
                    raise UserError(f"There is no such {column}: '{name}'. {choices(name, fits[column].unique())}")
                fits = fits[fits[column] == name]
        parts = []
        for names in fits.to_dict("records"):
            with np.load(self._file(estimates_path(**names))) as columns:
                parts.append(pd.DataFrame({**names, **columns}))
        return pd.concat(parts, ignore_index=True)
