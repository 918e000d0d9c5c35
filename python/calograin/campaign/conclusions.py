"""What a study concludes, as data. It is conclusions.json, which docs/formats.md describes."""

from collections.abc import Mapping, Sequence

from pydantic import BaseModel

from calograin.campaign.contests import Contest, DesignFacts
from calograin.campaign.figure import Figure
from calograin.campaign.profiles import AngleProfile, angle_profiles
from calograin.evaluation.costs import cost, cost_unit, costs_by_collection
from calograin.evaluation.measured import Measured
from calograin.evaluation.ranking import judge
from calograin.evaluation.recommendation import Limit, Option, Recommendation
from calograin.runs import CONCLUSIONS_FORMAT
from calograin.study.schema import Study
from calograin.tasks.energy import Energy

BLIND_TO_CELLS = (
    "This study judges energy alone, and a single particle's energy is nearly blind to the cell size. Position, "
    "direction and particle identity depend on it far more. Add an axis or an identity task before you choose cells."
)


class Standing(BaseModel):
    design: str
    ratio: Figure
    """To the reference design."""
    verdict: str
    gain_from_half: Figure
    """Its figure over that from half of the training events."""
    projected: Figure
    """The ratio, with twice the training events."""
    projected_verdict: str


class RankingConclusion(BaseModel):
    task: str
    kind: str
    beam: str
    particle: str
    estimator: str
    figure: str
    energies_gev: list[float]
    """Those over which the ratios are averaged."""
    standings: list[Standing]
    """From the best."""
    best: str | None
    ties: list[str]
    """Indistinguishable from the best."""
    unsettled: list[str]
    """More training events may change their verdict."""
    unranked: list[str]
    """They lack the estimator."""
    front: list[str]
    missed_share: float
    faint_share: float
    against_angles: list[AngleProfile]
    """For a beam with a range of θ or φ."""


class Check(BaseModel):
    validation: Figure
    test: Figure
    verdict: str
    """Of the test events."""


class RequirementConclusion(BaseModel):
    task: str
    beam: str
    figure: str
    energy_gev: float | None
    limit: float
    binds: bool
    designs: dict[str, Check]


class Advice(BaseModel):
    design: str | None
    """The cheapest that meets all requirements on validation events."""
    nearest: str
    """That design, or else the one that comes nearest."""
    undecided: list[str]
    """Cheaper ones, which more events might show to meet them."""
    binding: list[str]
    requirements: list[RequirementConclusion]


class Conclusions(BaseModel):
    format: int = CONCLUSIONS_FORMAT
    title: str
    reference: str
    distinct: list[str]
    """One name for each different readout. A scan's point may be another design."""
    same_as: dict[str, str]
    """For each other design, the one of these that stands for it in costs, fronts and the recommendation."""
    rankings: list[RankingConclusion]
    cost_unit: str
    costs: dict[str, float]
    """Of the designs that can be recommended, from the cheapest."""
    costs_by_collection: dict[str, dict[str, float]] = {}
    front: list[str]
    """Those that no other matches in every ranking, at the same cost or less."""
    recommendation: Advice | None
    notes: list[str]


def _first_names(names: Sequence[str], designs: Mapping[str, DesignFacts]) -> dict[str, str]:
    """For each name, the first that has the same readout."""
    first: dict[tuple[str, ...], str] = {}
    return {name: first.setdefault((*designs[name].rules, designs[name].sample), name) for name in names}


def distinct_designs(names: Sequence[str], designs: Mapping[str, DesignFacts]) -> list[str]:
    return list(dict.fromkeys(_first_names(names, designs).values()))


def limit_label(limit: Limit) -> str:
    at_energy = f" at {limit.energy:g} GeV" if limit.energy else ""
    return f"{limit.subject.task}: {limit.figure} for {limit.subject.beam}{at_energy}"


def _names(options: Sequence[Option]) -> list[str]:
    return [option.design for option in options]


def _standing(contest: Contest, design: str, ratio: Measured) -> Standing:
    ranking = contest.ranking
    result = ranking.by_design()[design]
    projected = ranking.projected(result)
    return Standing(
        design=design,
        ratio=Figure.of(ratio),
        verdict="reference" if design == ranking.reference else judge(ratio),
        gain_from_half=Figure.of(ranking.doubling(result)),
        projected=Figure.of(projected),
        projected_verdict="reference" if design == ranking.reference else judge(projected),
    )


def _ranking(contest: Contest, designs: Mapping[str, DesignFacts], advice: Recommendation | None) -> RankingConclusion:
    ranking = contest.ranking
    ranked, ratios = ranking.by_design(), ranking.order()
    distinct = distinct_designs([ranking.reference, *ranked], designs)
    best, *others = (name for name in ratios if name in distinct)
    measured = not ratios[best].failed
    advised = [advice.nearest.design] if advice and advice.limits else []
    notable = [ranking.reference, *advised, best, *reversed(others)]
    return RankingConclusion(
        task=contest.task.name,
        kind=contest.task.kind,
        beam=contest.beam,
        particle=contest.events.tested_on,
        estimator=ranking.estimator,
        figure=contest.task.ranked_by,
        energies_gev=[ranked[best].energies[place] for place in ranking.averaged],
        standings=[_standing(contest, name, ratio) for name, ratio in ratios.items()],
        best=best if measured else None,
        ties=[name for name in others if judge(ranking.ratio(ranked[name], ranked[best])) == "indistinguishable"],
        unsettled=[name for name in ranking.unsettled() if name in distinct],
        unranked=list(contest.unranked),
        front=_names(advice.front(contest.subject)) if advice else [],
        missed_share=contest.events.missed,
        faint_share=contest.events.faint,
        against_angles=angle_profiles(contest, notable),
    )


def _requirement(limit: Limit, advice: Recommendation, binds: bool) -> RequirementConclusion:
    checks = {
        option.design: Check(
            validation=Figure.of(option.validated(limit)),
            test=Figure.of(option.tested(limit)),
            verdict=limit.verdict(option.tested(limit)),
        )
        for option in advice.options
    }
    return RequirementConclusion(
        **limit.subject._asdict(),
        figure=limit.figure,
        energy_gev=limit.energy,
        limit=limit.value,
        binds=binds,
        designs=checks,
    )


def _advice(advice: Recommendation) -> Advice:
    binding = advice.binding()
    return Advice(
        design=advice.chosen.design if advice.chosen else None,
        nearest=advice.nearest.design,
        undecided=_names(advice.undecided),
        binding=[limit_label(limit) for limit in binding],
        requirements=[_requirement(limit, advice, limit in binding) for limit in advice.limits],
    )


def _options(study: Study, contests: Sequence[Contest], designs: Mapping[str, DesignFacts]) -> list[Option]:
    """The designs that have a size, and validation events in every contest that has any."""
    validated = [each for each in contests if each.ranking.by_design()[study.reference].repeats]
    ranked = [name for name in designs if all(name in each.ranking.by_design() for each in validated)]
    ranked_by = {each.subject: each.task.ranked_by for each in validated}
    options = []
    for name in distinct_designs([study.reference, *ranked], designs) if validated else []:
        if size := designs[name].size:
            results = {each.subject: each.ranking.by_design()[name] for each in validated}
            options.append(Option(name, cost(size, study.prices), results, ranked_by))
    return options


def conclude(
    study: Study, contests: Sequence[Contest], designs: Mapping[str, DesignFacts], limits: Sequence[Limit]
) -> Conclusions:
    options = _options(study, contests, designs)
    advice = Recommendation(options, limits) if options else None
    subjects = options[0].results if options else {}
    energy_alone = all(isinstance(each.task, Energy) for each in contests)
    cells_vary = len({design.cells for design in designs.values()}) > 1
    first_names = _first_names([study.reference, *designs], designs)
    return Conclusions(
        title=study.title,
        reference=study.reference,
        distinct=distinct_designs([study.reference, *designs], designs),
        same_as={name: first for name, first in first_names.items() if name != first},
        rankings=[_ranking(each, designs, advice if each.subject in subjects else None) for each in contests],
        cost_unit=cost_unit(study.prices),
        costs={option.design: option.cost for option in advice.options} if advice else {},
        costs_by_collection={name: costs_by_collection(designs[name].size, study.prices) for name in _names(options)},
        front=_names(advice.front(*subjects)) if advice else [],
        recommendation=_advice(advice) if advice and limits else None,
        notes=[BLIND_TO_CELLS] if energy_alone and cells_vary else [],
    )
