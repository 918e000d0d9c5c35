"""results.csv. docs/formats.md describes it."""

import csv
import io
from collections.abc import Iterator, Mapping

from calograin.evaluation.costs import cost
from calograin.evaluation.measured import FAILED, Measured
from calograin.evaluation.ranking import Ranking
from calograin.evaluation.results import Result
from calograin.study.costs import Prices
from calograin.tasks.energy.scores import EnergyScores

RESULTS_FORMAT = 1
SIZE_COLUMNS = ("channels", "sensor_area_m2", "depth_mm", "depth_x0", "depth_lambda", "absorber_kg", "layers")


def _cells(name: str, figure: Measured) -> dict[str, str]:
    value, error = ("" if figure.failed else f"{number:.6g}" for number in figure)
    return {name: value, f"{name}_error": error}


def _size_cells(result: Result, prices: Prices | None) -> dict[str, str]:
    size = {name: result.size and getattr(result.size, name) for name in SIZE_COLUMNS}
    size["cost"] = prices and cost(result.size, prices)
    return {name: "" if value is None else f"{value:.9g}" for name, value in size.items()}


def _rows(ranking: Ranking, result: Result, prices: Prices | None) -> Iterator[dict[str, object]]:
    assert isinstance(result.scores, EnergyScores)
    points = result.scores.points
    reference = ranking.by_design(result.estimator).get(ranking.reference)
    ratios = ranking.ratios(result, reference) if reference else [FAILED] * len(points)
    for point, ratio, missed in zip(points, ratios, result.missed or [0] * len(points), strict=True):
        row: dict[str, object] = {"design": result.design, "estimator": result.estimator}
        row |= {"energy_gev": point.energy, "events": point.events}
        for name, figure in (*point.figures().items(), ("ratio", ratio)):
            row |= _cells(name, figure)
        row |= {"empty_events": point.empty_events, "missed_events": missed, **_size_cells(result, prices)}
        failed = [name for name, figure in point.figures().items() if figure.failed]
        yield row | {"failed": " ".join(failed), "format": RESULTS_FORMAT}


def results_csv(by_beam: Mapping[str, Ranking], prices: Prices | None = None) -> str:
    """The cells of a failed fit are empty, and its column is named under "failed". Several beams add a column."""
    rows = [
        row | ({"beam": beam} if len(by_beam) > 1 else {})
        for beam, ranking in by_beam.items()
        for result in ranking.results
        for row in _rows(ranking, result, prices)
    ]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()
