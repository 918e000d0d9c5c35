"""Self-contained HTML pages. Jinja escapes every value, so a user's text stays text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from calograin.campaign.conclusions import (
    Advice,
    Conclusions,
    RankingConclusion,
    RequirementConclusion,
    distinct_designs,
)
from calograin.campaign.contests import Contest, DesignFacts
from calograin.evaluation.ranking import judge
from calograin.evaluation.results import Result
from calograin.evaluation.samples import Comparison
from calograin.report import angle_plots, comparison_plots, design_plots, plots, shower, task_plots
from calograin.report.figures import as_data_url, as_pdf, lay_out
from calograin.study.schema import Study
from calograin.tasks.energy import Energy

NOTABLE_SHARE = 0.01
"""Of events that miss the calorimeter, or leave little in it."""
MOST_CURVES = 8
MOST_SHOWERS = 30
MOST_DETAILED_DESIGNS = 6
MOST_PANELS = 4
FURTHER_FIGURES = {
    "energy": {"linearity": ["bias"]},
    "axis": {"angle": ["angle"], "position": ["position_core", "position"], "pulls": ["position_pull", "angle_pull"]},
    "identity": {},
}
COMPARED_FIGURES = {
    "energy": ["alpha", "constant"],
    "axis": ["position_core", "angle_core"],
    "identity": ["pass_90", "pass_99"],
}
"""For the kinds of task that have a choice of their own."""

_templates = Environment(
    loader=PackageLoader("calograin.report", ""), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)
_templates.globals.update(
    plots=plots,
    angle_plots=angle_plots,
    design_plots=design_plots,
    task_plots=task_plots,
    comparison_plots=comparison_plots,
    shower=shower,
    judge=judge,
)


def comparison_page(comparison: Comparison) -> str:
    title = "{1} against {0}".format(*comparison.labels)
    return _templates.get_template("page.j2").render(
        title=title,
        body="comparison.j2",
        comparison=comparison,
        prefix="",
        saved=lambda figure, name: as_data_url(figure),
    )


@dataclass(frozen=True)
class Section:
    """The part of a page that shows one contest."""

    contest: Contest
    found: RankingConclusion
    prefix: str
    """Of its plots' names."""
    curves: dict[str, Result]
    """The designs that are drawn against the energy."""
    detailed: list[str]
    """The designs whose estimators are drawn."""
    quoted_energy: float
    """That of a requirement on it, or else the middle one."""
    requirements: list[RequirementConclusion]

    @property
    def further(self) -> dict[str, list[str]]:
        """The figures that are drawn against the energy besides the ranked one, by the name of their plot."""
        task = self.contest.task
        rest = [name for name, each in task.quantities.items() if name != task.ranked_by and not each.overall]
        return FURTHER_FIGURES.get(task.kind, {"figures": rest[:MOST_PANELS]} if rest else {})

    @property
    def compared(self) -> list[str]:
        """The figures that are drawn against the designs."""
        task = self.contest.task
        return COMPARED_FIGURES.get(task.kind, [task.ranked_by])


def _section(
    study: Study,
    contest: Contest,
    found: RankingConclusion,
    advice: Advice | None,
    designs: Mapping[str, DesignFacts],
    prefix: str,
) -> Section:
    ranking = contest.ranking
    ranked = ranking.by_design()
    scanned = {name for scan in study.scans.values() for name in scan.values()}
    unscanned = [name for name in ranked if name not in scanned]
    drawn = [ranking.reference, found.best or ranking.reference, *unscanned, *distinct_designs([*ranked], designs)]
    chosen = list(dict.fromkeys(drawn))[:MOST_CURVES]
    # In the study's order, so that a design has one colour in every task's plots.
    curves = {name: ranked[name] for name in (ranking.reference, *ranked) if name in chosen}

    by_estimators = sorted(designs, key=lambda name: (name != ranking.reference, -len(ranking.by_estimator(name))))
    candidates = distinct_designs(by_estimators, designs)[:MOST_DETAILED_DESIGNS]
    detailed = [name for name in candidates if len(ranking.by_estimator(name)) > 1]

    own = [each for each in advice.requirements if (each.task, each.beam) == contest.subject] if advice else []
    energies = ranking.results[0].energies
    quoted_energy = next((each.energy_gev for each in own if each.energy_gev), energies[len(energies) // 2])
    return Section(contest, found, prefix, curves, detailed, quoted_energy, own)


def _prefixes(contests: Sequence[Contest]) -> list[str]:
    """The plots of the first energy ranking have none."""
    plain = next((each for each in contests if isinstance(each.task, Energy)), None)
    return ["" if each is plain else f"{each.title.replace(', ', '-')}-" for each in contests]


def study_page(
    study: Study,
    conclusions: Conclusions,
    contests: Sequence[Contest],
    designs: Mapping[str, DesignFacts],
    facts: Mapping[str, Any],
    warnings: Sequence[str],
    library_checks: Mapping[str, Comparison],
) -> tuple[str, dict[str, bytes]]:
    """The page, and its plots as PDF files by name. `facts` is the provenance."""
    pdfs = {}

    def saved(figure: Figure, name: str) -> str:
        lay_out(figure)
        pdfs[name] = as_pdf(figure)
        return as_data_url(figure)

    advice = conclusions.recommendation
    parts = zip(contests, conclusions.rankings, _prefixes(contests), strict=True)
    page = _templates.get_template("page.j2").render(
        title=study.title,
        body="study.j2",
        study=study,
        conclusions=conclusions,
        sections=[_section(study, contest, found, advice, designs, prefix) for contest, found, prefix in parts],
        quantities={contest.task.name: contest.task.quantities for contest in contests},
        designs=designs,
        showers={name: designs[name].shower for name in conclusions.distinct[:MOST_SHOWERS]},
        same_showers=len({design.sample for design in designs.values()}) == 1,
        notable_share=NOTABLE_SHARE,
        saved=saved,
        facts=facts,
        warnings=warnings,
        library_checks=library_checks,
    )
    return page, pdfs
