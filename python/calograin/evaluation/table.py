"""results.csv. docs/formats.md describes it."""

import csv
import io

from calograin.evaluation.measured import FAILED, Measured
from calograin.evaluation.ranking import Ranking
from calograin.evaluation.recommendation import cost
from calograin.study.costs import Prices

RESULTS_FORMAT = 1
SIZE_COLUMNS = ("channels", "sensor_area_m2", "depth_mm", "depth_x0", "depth_lambda", "absorber_kg", "layers")


def _cells(name: str, figure: Measured) -> dict[str, str]:
    return {key: "" if figure.failed else f"{x:.6g}" for key, x in zip((name, f"{name}_error"), figure, strict=True)}


def to_csv(ranking: Ranking, prices: Prices | None = None) -> str:
    """The cells of a failed fit are empty, and its column is named under "failed"."""
    rows = []
    for result in ranking.results:
        size = {name: result.size and getattr(result.size, name) for name in SIZE_COLUMNS}
        size["cost"] = prices and cost(result.size, prices)
        reference = ranking.by_design(result.estimator).get(ranking.reference)
        ratios = ranking.ratios(result, reference) if reference else [FAILED] * len(result.points)
        for point, ratio in zip(result.points, ratios, strict=True):
            row: dict[str, object] = {"design": result.design, "estimator": result.estimator}
            row.update(energy_gev=point.energy, events=point.events)
            for name, figure in (*point.figures().items(), ("ratio", ratio)):
                row.update(_cells(name, figure))
            row.update(empty_events=point.empty_events, missed_events=result.estimates[point.energy].missed)
            row.update({name: "" if value is None else f"{value:.9g}" for name, value in size.items()})
            row.update(failed=" ".join(name for name, f in point.figures().items() if f.failed), format=RESULTS_FORMAT)
            rows.append(row)
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()
