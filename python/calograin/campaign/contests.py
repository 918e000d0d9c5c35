"""A finished study's results: for each task and beam, a contest between the designs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from calograin.campaign.checks import ENERGY_TOLERANCE, by_test_energy, particle_names
from calograin.campaign.designs import total_size
from calograin.campaign.fits import Fit, Fits
from calograin.campaign.fitting import EventRecord, Outcome
from calograin.campaign.tasks import PlannedTask
from calograin.campaign.training import Training
from calograin.evaluation.angles import AngleRange, stated_angles, varying_angles
from calograin.evaluation.moments import Sample
from calograin.evaluation.planes import Planes
from calograin.evaluation.ranking import Ranking
from calograin.evaluation.recommendation import Subject
from calograin.evaluation.results import Quantity, Result, Scores, Validation, unvalidated
from calograin.readout.size import Size
from calograin.tasks.base import Answers, Task, Unseen


class EventFacts(NamedTuple):
    """What a report says of a contest's events."""

    tested_on: str
    """The beam's particle."""
    trained_on: str
    unused: int = 0
    """Test events near none of the test energies."""
    missed: float = 0
    faint: float = 0
    """Shares of the test events. See Containment."""
    against: str | None = None
    """The particle from which it is told apart."""


class DesignFacts(NamedTuple):
    rules: Sequence[str]
    """Each collection's readout, in words."""
    shower: Sample
    """Shape (4, hits): x, y, z and the energy, for one test event."""
    sample: str
    """Equal for designs that read the same showers."""
    size: Size | None = None
    cells: str = ""
    """Equal for designs whose cells are as wide."""
    frame: Sample | None = None
    """Shape (2, 3): across the layers and along them, where that shower is."""


class Tested(NamedTuple):
    """The test events of one energy, also those that miss the calorimeter."""

    answers: Answers
    missed: NDArray[np.bool_]


@dataclass(frozen=True)
class Contest:
    task: Task
    beam: str
    ranking: Ranking
    events: EventFacts
    angles: Sequence[AngleRange] = ()
    """Those in which a collider's beam varies."""
    tested: Mapping[str, Mapping[float, Tested]] = field(default_factory=dict)
    """Where there are `angles`: the ranking estimator's answers, by design and energy."""

    @property
    def subject(self) -> Subject:
        return Subject(self.task.name, self.beam)

    @property
    def title(self) -> str:
        return self.task.name if len(self.task.judged) == 1 else f"{self.task.name}, {self.beam}"

    @property
    def quantity(self) -> Quantity:
        """That which ranks the designs."""
        return self.task.quantities[self.task.ranked_by]

    @cached_property
    def unranked(self) -> dict[str, Result]:
        return self.ranking.unranked(lambda name: self.task.methods[name].strength)


def design_facts(fit: Fit) -> DesignFacts:
    design = fit.design
    readouts = design.readouts()
    cells = [
        each.channels.largest_cell if each.channels else [step for step in each.rule.steps if step.field in roles[1:]]
        for each, roles in zip(readouts, design.roles, strict=True)
    ]
    shower, sensors = Outcome.load(fit.estimates_path).facts.shower.astype(float), Planes.of(design.collections)
    return DesignFacts(
        [f"{readout.collection.name}: {readout.rule}" for readout in readouts],
        shower,
        fit.training.test[0].key,
        total_size(readouts),
        str(cells),
        sensors.frame_at(np.median(shower[:3], axis=1)) if sensors and shower.size else None,
    )


def _by_energy(training: Training, record: EventRecord, beam: int) -> dict[float, NDArray[np.intp]]:
    """The places of one beam's test events at each energy."""
    own = np.flatnonzero(record.truth["beam"] == beam)
    groups = by_test_energy(record.truth["energy"][own], training.beams[beam].test_energies)
    return {energy: own[events] for energy, events in groups.items()}


def _tested(training: Training, outcome: Outcome, beam: int) -> dict[float, Tested]:
    """The events behind one beam's figures, by their energy."""
    groups = [_by_energy(training, outcome.facts, each) for each in training.task.beams_behind(beam)]
    places = {energy: np.concatenate([group[energy] for group in groups]) for energy in groups[0]}
    return {energy: Tested(outcome.answers[at], outcome.facts.missed[at]) for energy, at in places.items()}


def _scores(training: Training, outcome: Outcome, beam: int) -> Scores:
    """Of the test events that reach the calorimeter."""
    points = {energy: answers[~missed] for energy, (answers, missed) in _tested(training, outcome, beam).items()}
    return training.task.scores(points, beam)


def _unseen(task: Task, outcomes: Sequence[Outcome], beam: int) -> Answers:
    answers = Answers.join([outcome.unseen for outcome in outcomes if outcome.unseen is not None])
    return answers[np.isin(answers.truth["beam"], task.beams_behind(beam))]


def _results(fits: Fits, size: Size | None, history: Mapping[str, list[float]]) -> list[Result]:
    """For each beam that is judged."""
    fit, training = fits.exported, fits.exported.training
    task = training.task
    exported = Outcome.load(fit.estimates_path)
    repeats = [Outcome.load(each.estimates_path) for each in fits.repeats]
    validator = Outcome.load(fits.validator.estimates_path) if fits.validator else None
    results = []
    for beam in task.judged:
        validation: Validation = unvalidated
        if repeats:
            unseen = Unseen(_unseen(task, repeats[:2], beam), _unseen(task, [validator], beam) if validator else None)
            validation = task.validation(unseen, beam, training.beams[beam].test_energies)
        missed = [int(exported.facts.missed[at].sum()) for at in _by_energy(training, exported.facts, beam).values()]
        scores, *repeated = (_scores(training, outcome, beam) for outcome in (exported, *repeats))
        results.append(Result(fit.design.name, fit.estimator, scores, history, size, repeated, validation, missed))
    return results


def _event_facts(training: Training, records: Sequence[EventRecord], beam: int) -> EventFacts:
    """The shares are the largest of any geometry."""
    record = records[0]
    own = record.truth["beam"] == beam
    others = np.isin(record.truth["beam"], training.task.beams_behind(beam))
    stated = training.beams[beam].stated.test.energies
    near_any = np.abs(record.truth["energy"][own, None] / np.array(stated) - 1).min(axis=1) <= ENERGY_TOLERANCE
    return EventFacts(
        tested_on=particle_names(np.unique(record.truth["pdg"][own])),
        trained_on=particle_names(record.trained_on),
        unused=int((~near_any).sum()),
        missed=max(float(each.missed[others].mean()) for each in records),
        faint=max(float(each.faint[others].mean()) for each in records),
        against=particle_names(np.unique(record.truth["pdg"][others & ~own])) or None,
    )


def _angles(fits: Sequence[Fit], beam: int) -> list[AngleRange]:
    """There is a fit for each geometry. φ is folded by the symmetry that they all have."""
    gun = fits[0].training.beams[beam].stated.gun
    if not (gun and stated_angles(gun)):
        return []
    sensors = [Planes.of(fit.design.collections) for fit in fits]
    return varying_angles(gun, math.gcd(*(each.sides() if each else 1 for each in sensors)))


def hold_contests(
    planned: PlannedTask,
    fits: Sequence[Fits],
    designs: Mapping[str, DesignFacts],
    histories: Sequence[Mapping[str, list[float]]],
) -> list[Contest]:
    """One for each beam that the task judges. `histories` has the losses of each exported fit."""
    task = planned.task
    by_fit = [
        _results(each, designs[each.exported.design.name].size, history)
        for each, history in zip(fits, histories, strict=True)
    ]
    one_per_geometry = [*{designs[each.exported.design.name].sample: each.exported for each in fits}.values()]
    records = [Outcome.load(fit.estimates_path).facts for fit in one_per_geometry]
    ranked = [each.exported for each in fits if each.exported.estimator == planned.ranking_estimator]
    contests = []
    for beam, results in zip(task.judged, zip(*by_fit, strict=True), strict=True):
        ranking = Ranking(results, planned.study.reference, planned.ranking_estimator)
        events = _event_facts(fits[0].exported.training, records, beam)
        angles = _angles(one_per_geometry, beam)
        tested = {
            fit.design.name: _tested(fit.training, Outcome.load(fit.estimates_path), beam) for fit in ranked if angles
        }
        contests.append(Contest(task, task.beams[beam], ranking, events, angles, tested))
    return contests
