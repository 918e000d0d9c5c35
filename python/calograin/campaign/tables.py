"""figures.csv and the files of estimates. docs/formats.md describes them."""

import csv
import io
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from calograin.campaign.contests import Contest
from calograin.campaign.fits import Fit
from calograin.campaign.fitting import Outcome
from calograin.evaluation.measured import Measured
from calograin.evaluation.results import Result

FIGURE_COLUMNS = ("task", "design", "estimator", "beam", "energy_gev", "distance_mm", "figure", "value", "error")
VECTORS = ("vertex", "direction", "axis_point", "axis_direction")


def _figures(contest: Contest, result: Result) -> Iterator[tuple[float | None, str, Measured]]:
    """Each with its energy, if it has one, and its name."""
    ranking = contest.ranking
    for energy, figures in zip(result.energies, result.scores.figures, strict=True):
        yield from ((energy, name, figure) for name, figure in figures.items())
    yield from ((None, name, figure) for name, figure in result.scores.overall.items())
    if reference := ranking.by_design(result.estimator).get(ranking.reference):
        ratios = zip(result.energies, ranking.ratios(result, reference), strict=True)
        yield from ((energy, "ratio", ratio) for energy, ratio in ratios)
        yield None, "ratio", ranking.ratio(result, reference)


def figures_csv(contests: Sequence[Contest]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, FIGURE_COLUMNS, lineterminator="\n")
    writer.writeheader()
    for contest in contests:
        for result in contest.ranking.results:
            names = {**contest.subject._asdict(), "design": result.design, "estimator": result.estimator}
            for energy, name, figure in _figures(contest, result):
                numbers = {} if figure.failed else {key: f"{x:.6g}" for key, x in figure._asdict().items()}
                writer.writerow({**names, "energy_gev": energy, "figure": name, **numbers})
    return text.getvalue()


def _columns(name: str, values: NDArray[Any], beams: Sequence[str]) -> dict[str, NDArray[Any]]:
    if values.ndim == 1:
        return {name: values}
    labels = "xyz" if name in VECTORS else beams if name == "probability" else range(values.shape[1])
    return {f"{name}_{label}": column for label, column in zip(labels, values.T, strict=True)}


def estimates_npz(fit: Fit) -> bytes:
    """One array for each column of a table of the test events."""
    beams, outcome = fit.training.task.beams, Outcome.load(fit.estimates_path)
    truth = outcome.facts.truth
    columns: dict[str, Any] = {"beam": np.array(beams)[truth["beam"]], "event": truth["number"]}
    for name in ("pdg", "energy", "vertex", "direction"):
        columns |= {f"true_{key}": column for key, column in _columns(name, truth[name], beams).items()}
    columns["missed"] = outcome.facts.missed
    for name, values in outcome.answers.outputs.items():
        columns |= _columns(name, values, beams)
    file = io.BytesIO()
    np.savez_compressed(file, **columns)
    return file.getvalue()
