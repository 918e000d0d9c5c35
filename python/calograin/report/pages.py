"""Self-contained HTML pages. Jinja escapes every value, so a user's text stays text."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from calograin.campaign.checks import EventFacts
from calograin.evaluation.moments import Sample
from calograin.evaluation.ranking import Ranking, judge
from calograin.evaluation.recommendation import Recommendation
from calograin.evaluation.samples import Comparison
from calograin.report import design_plots, plots, shower
from calograin.report.figures import as_data_url, as_pdf
from calograin.study.schema import Study

NOTABLE_FAINT_SHARE = 0.01
MOST_CURVES = 8
MOST_SHOWERS = 30
MOST_DETAILED_DESIGNS = 6

_templates = Environment(
    loader=PackageLoader("calograin.report", ""), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)
_templates.globals.update(plots=plots, design_plots=design_plots, shower=shower, judge=judge)


class DesignFacts(NamedTuple):
    rules: Sequence[str]
    """Each collection's readout, in words."""
    shower: Sample
    """Shape (4, hits): x, y, z and the energy, for one test event."""
    sample: str
    """Equal for designs that read the same showers."""


def comparison_page(comparison: Comparison) -> str:
    title = "{1} against {0}".format(*comparison.labels)
    return _templates.get_template("page.j2").render(
        title=title, body="comparison.j2", comparison=comparison, saved=lambda figure, name: as_data_url(figure)
    )


def _distinct(names: Sequence[str], designs: Mapping[str, DesignFacts]) -> list[str]:
    """The first name of each readout. A scan's point may be another design."""
    first: dict[tuple[str, ...], str] = {}
    for name in names:
        first.setdefault((*designs[name].rules, designs[name].sample), name)
    return list(first.values())


def study_page(
    study: Study,
    ranking: Ranking,
    designs: Mapping[str, DesignFacts],
    events: EventFacts,
    facts: Mapping[str, Any],
    warnings: Sequence[str] = (),
    library_check: Comparison | None = None,
) -> tuple[str, dict[str, bytes]]:
    """The page, and its plots as PDF files by name. `facts` is the provenance."""
    pdfs = {}

    def saved(figure: Figure, name: str) -> str:
        url = as_data_url(figure)
        figure.set_layout_engine("none")  # It is laid out now, and doing so again would double the time.
        pdfs[name] = as_pdf(figure)
        return url

    ranked, ratios = ranking.by_design(), ranking.order()
    distinct = _distinct([ranking.reference, *(name for name in ranked if name != ranking.reference)], designs)
    best, *others = (name for name in ratios if name in distinct)
    scanned = {name for scan in study.scans.values() for name in scan.values()}
    curves = list(dict.fromkeys([ranking.reference, best, *(n for n in ranked if n not in scanned), *distinct]))
    sized = [ranked[name] for name in distinct if ranked[name].size and ranked[name].repeats]
    advise = sized and (len(sized) > 1 or study.prices or study.requirements)
    by_estimators = sorted(designs, key=lambda name: (name != ranking.reference, -len(ranking.by_estimator(name))))
    detailed = _distinct(by_estimators, designs)[:MOST_DETAILED_DESIGNS]
    page = _templates.get_template("page.j2").render(
        title=study.title,
        body="study.j2",
        study=study,
        ranking=ranking,
        ranked=ranked,
        ratios=ratios,
        designs=designs,
        best=best,
        left_out=[energy for index, energy in enumerate(ranked[best].energies) if index not in ranking.averaged],
        ties=[name for name in others if judge(ranking.ratio(ranked[name], ranked[best])) == "indistinguishable"],
        distinct=distinct,
        curves={name: ranked[name] for name in curves[:MOST_CURVES]},
        showers={name: designs[name].shower for name in distinct[:MOST_SHOWERS]},
        detailed=[name for name in detailed if len(ranking.by_estimator(name)) > 1],
        advice=Recommendation(sized, study.prices, study.requirements) if advise else None,
        same_showers=len({design.sample for design in designs.values()}) == 1,
        notable_faint=events.faint >= NOTABLE_FAINT_SHARE,
        saved=saved,
        events=events,
        facts=facts,
        warnings=warnings,
        comparison=library_check,
    )
    return page, pdfs
