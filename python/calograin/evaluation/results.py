"""A study's results: every design and estimator at every test energy."""

import csv
import io
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from calograin.evaluation.curve import Curve, fit_curve
from calograin.evaluation.measured import FAILED, Measured
from calograin.evaluation.performance import Estimates, Performance, evaluate, log_influences, total_error
from calograin.readout.channels import Size

RESULTS_FORMAT = 1


@dataclass(frozen=True)
class Result:
    """One estimator on one design."""

    design: str
    estimator: str
    estimates: dict[float, Estimates]
    history: dict[str, list[float]]
    size: Size | None

    @cached_property
    def points(self) -> list[Performance]:
        return evaluate(self.estimates)

    @property
    def energies(self) -> list[float]:
        return sorted(self.estimates)

    def column(self, name: str) -> list[Measured]:
        return [point.figures()[name] for point in self.points]

    def curve(self, name: str = "resolution", noise_term: bool = False) -> Curve:
        return fit_curve(self.energies, self.column(name), noise_term)

    def _ratio(self, other: "Result", chosen: NDArray[np.bool_]) -> Measured:
        ratios = np.array(
            [a.resolution.value / b.resolution.value for a, b in zip(self.points, other.points, strict=True)]
        )
        chosen = chosen & np.isfinite(ratios)
        if not chosen.any():
            return FAILED
        ours, theirs = (log_influences(each.estimates, chosen / chosen.sum()) for each in (self, other))
        mean = float(np.exp(np.log(ratios[chosen]).mean()))
        return Measured(mean, mean * total_error(a - b for a, b in zip(ours, theirs, strict=True)))

    def ratios(self, other: "Result") -> list[Measured]:
        """Of the resolutions, at each energy. Both must come from the same test events."""
        return [self._ratio(other, row) for row in np.eye(len(self.points), dtype=bool)]

    def mean_ratio(self, other: "Result") -> Measured:
        """The geometric mean of the ratios over the test energies."""
        return self._ratio(other, np.ones(len(self.points), bool))


def to_csv(results: Sequence[Result]) -> str:
    """results.csv. The cells of a failed fit are empty, and its column is named under "failed"."""
    rows = []
    for result in results:
        size = asdict(result.size) if result.size else dict.fromkeys(field.name for field in fields(Size))
        del size["exact"]
        for point in result.points:
            row: dict[str, object] = {"design": result.design, "estimator": result.estimator}
            row.update(energy_gev=point.energy, events=point.events)
            for name, figure in point.figures().items():
                row[name], row[f"{name}_error"] = ("", "") if figure.failed else (f"{x:.6g}" for x in figure)
            row.update(empty_events=point.empty_events)
            row.update({name: "" if value is None else f"{value:.9g}" for name, value in size.items()})
            row.update(failed=" ".join(name for name, f in point.figures().items() if f.failed), format=RESULTS_FORMAT)
            rows.append(row)
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()
