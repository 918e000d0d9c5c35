"""Self-contained HTML pages. Jinja escapes every value, so a user's text stays text."""

from collections.abc import Mapping, Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from calograin.evaluation.measured import Measured
from calograin.evaluation.results import Result
from calograin.evaluation.samples import Comparison
from calograin.report import plots
from calograin.report.figures import as_data_url

PREFERRED_ESTIMATORS = ("default", "dgcnn", "mlp", "compensation-cnn", "software-compensation", "sum-e")
MOST_DETAILED_DESIGNS = 12

_templates = Environment(
    loader=PackageLoader("calograin.report", ""), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)
_templates.filters["picture"] = as_data_url
_templates.globals["plots"] = plots


def comparison_section(comparison: Comparison) -> str:
    return _templates.get_template("comparison.j2").render(comparison=comparison)


def comparison_page(comparison: Comparison) -> str:
    title = "{1} against {0}".format(*comparison.labels)
    return _templates.get_template("page.j2").render(title=title, body=comparison_section(comparison))


def judge(ratio: Measured) -> str:
    """A ratio of resolutions, in words. Within two standard errors it is no difference."""
    if ratio.failed:
        return "not measured"
    if abs(ratio.value - 1) <= 2 * ratio.error:
        return "indistinguishable"
    return "better" if ratio.value < 1 else "worse"


def study_page(
    title: str,
    results: Sequence[Result],
    rules: Mapping[str, Sequence[str]],
    facts: Mapping[str, Any],
    warnings: Sequence[str] = (),
    library_check: str | None = None,
) -> str:
    """`rules` describes each design's readout, `facts` is the provenance, and `library_check` a comparison_section."""
    designs: dict[str, dict[str, Result]] = {}
    for result in results:
        designs.setdefault(result.design, {})[result.estimator] = result
    reference = "baseline" if "baseline" in designs else next(iter(designs))

    def merit(name: str) -> tuple[int, int]:
        """Designs are ranked with the estimator that most of them have, and then with the strongest."""
        rank = PREFERRED_ESTIMATORS.index(name) if name in PREFERRED_ESTIMATORS else len(PREFERRED_ESTIMATORS)
        return -sum(name in each for each in designs.values()), rank

    estimator = min(designs[reference], key=merit)
    ranked = {name: each[estimator] for name, each in designs.items() if estimator in each}
    ratios = {name: result.mean_ratio(ranked[reference]) for name, result in ranked.items()}
    order = sorted(ratios, key=lambda name: (ratios[name].failed, ratios[name].value))
    body = _templates.get_template("study.j2").render(
        designs=designs,
        reference=reference,
        estimator=estimator,
        ranked=ranked,
        ratios={name: ratios[name] for name in order},
        best=order[0],
        ties=[name for name in order[1:] if judge(ranked[name].mean_ratio(ranked[order[0]])) == "indistinguishable"],
        plotted={reference, *order[:MOST_DETAILED_DESIGNS], *list(designs)[:MOST_DETAILED_DESIGNS]},
        judge=judge,
        rules=rules,
        facts=facts,
        warnings=warnings,
        library_check=library_check,
    )
    return _templates.get_template("page.j2").render(title=title, body=body)
