"""From a study file to the events, designs and fits that it needs. This finds every mistake that it can."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from calograin.campaign.beams import covering_beam
from calograin.campaign.designs import PlannedDesign, merging_readouts, plan_design, total_size, with_chosen_layers
from calograin.campaign.fits import Fits, plan_fits
from calograin.campaign.provenance import provenance
from calograin.campaign.requirements import plan_limits
from calograin.campaign.samples import SampleFile, Simulations, uses_library
from calograin.campaign.sources import Given, open_given
from calograin.campaign.tasks import PlannedTask, plan_tasks
from calograin.campaign.training import BeamSamples, Training
from calograin.errors import UserError, blaming
from calograin.estimators.inputs import find_roles
from calograin.evaluation.costs import cost
from calograin.evaluation.recommendation import Limit
from calograin.simulation.describe import geometry_warnings
from calograin.study.events import BeamEvents
from calograin.study.load import load_study
from calograin.study.schema import Study
from calograin.tasks.energy import Energy

LIBRARY_CHECK_GEV = 10
Beams = Mapping[str, BeamEvents]


class LibraryCheck(NamedTuple):
    beam: str
    energy: float
    full: Sequence[SampleFile]
    library: Sequence[SampleFile]
    design: PlannedDesign

    @property
    def samples(self) -> list[SampleFile]:
        return [*self.full, *self.library]


@dataclass(frozen=True)
class Setup:
    """One geometry's events, and the designs that read them."""

    trainings: dict[str, Training]
    """For each task."""
    searched: Training
    """That on whose events the best layers are sought."""
    designs: list[PlannedDesign]
    library_checks: list[LibraryCheck]
    provenance: dict[str, Any]
    warnings: list[str]

    @property
    def samples(self) -> list[SampleFile]:
        used = (sample for each in self.trainings.values() for sample in (*each.train, *each.test))
        return list({sample.key: sample for sample in used}.values())


@dataclass(frozen=True)
class Campaign:
    study: Study
    beams: Beams
    """Those that a task uses, as wide as they are simulated."""
    tasks: list[PlannedTask]
    limits: list[Limit]
    setups: list[Setup]
    """The reference design's is the first."""
    fits: dict[str, list[Fits]]
    """For each task, by design and then by estimator."""
    warnings: list[str]


def _with_constants_of(study: Study, design: str) -> Study:
    detector = study.detector.model_copy(update={"constants": study.constants_of(design)})
    return study.model_copy(update={"detector": detector})


def _covering(study: Study, beam: BeamEvents, groups: Sequence[tuple[list[str], Given]]) -> BeamEvents:
    """One width for all geometries, so that their designs can be compared."""
    if not beam.gun or "position_spread" in beam.gun.model_fields_set:
        return beam
    readouts = [
        readout
        for names, given in groups
        for name in names
        for readout in merging_readouts(name, study.designs[name], given.collections)
        if readout.channels or beam.simulated
    ]
    with blaming(beam.gun_key("position_spread")):
        return beam._replace(gun=covering_beam(beam.gun, readouts))


class _Events:
    """The samples of all beams in one geometry: the user's files, and those to simulate."""

    def __init__(self, study: Study, beams: Beams, given: Given) -> None:
        self._study, self._beams, self._given = study, dict(beams), given
        self.simulations: dict[str, Simulations] = {}
        for name, beam in beams.items():
            if given.files and given.geometry and beam.gun:
                with blaming(f"{beam.table}train"):
                    train = beam.train.model_copy(update={"fast": uses_library(beam)})
                self._beams[name] = beam._replace(train=train)
                self.simulations[name] = Simulations(study, name, self._beams[name], given.files, given.geometry)

    def samples(self, name: str, test_energies: Sequence[float]) -> BeamSamples:
        beam, (train, test, _) = self._beams[name], self._given.events[name]
        if beam.test.events:
            with blaming(f"{beam.table}test.energies"):
                used = [energy for energy in beam.test.energies if energy in test_energies]
                test = [sample for energy in used for sample in self.simulations[name].test(energy)]
        if beam.train.events:
            with blaming(f"{beam.table}train"):
                train = self.simulations[name].train()
        return BeamSamples(name, beam, train, test, test_energies)

    def training(self, planned: PlannedTask) -> Training:
        task, given = planned.task, self._given
        beams = [self.samples(*each) for each in zip(task.beams, planned.test_energies, strict=True)]
        origins = [each.calorimeter.origins for each in given.collections if each.calorimeter]
        known = len(origins) == len(given.collections) and all(map(len, origins))
        with blaming(f"tasks.{task.name}"):
            task.check_beams([beam.stated for beam in beams], np.concatenate(origins) if known else None)
        facts = provenance(self._study, beams, given.geometry, with_tests=False)
        return Training(task, beams, self._study.seed, facts, given.events[task.beams[0]].simulated_with)

    def library_check(self, beam: BeamSamples, design: PlannedDesign) -> LibraryCheck | None:
        if not (beam.stated.train.events and beam.stated.train.fast and beam.stated.test.events):
            return None
        energy = min(beam.test_energies, key=lambda each: abs(np.log(each / LIBRARY_CHECK_GEV)))
        simulations = self.simulations[beam.name]
        return LibraryCheck(beam.name, energy, simulations.test(energy), simulations.library_check(energy), design)


def _plan_designs(
    study: Study, names: Sequence[str], given: Given, events: _Events, searched: Training
) -> list[PlannedDesign]:
    detector = study.detector
    with blaming("detector.fields"):
        roles = [find_roles(each, detector.fields.get(each.name)) for each in given.collections]
    muons = next((each.muons() for each in events.simulations.values()), None)
    designs = []
    for name in names:
        design = plan_design(name, study.designs[name], given.collections, roles, study.seed, muons)
        timed = any(settings.time_window for settings in design.settings)
        if timed and study.simulates and not detector.time_edges:
            raise UserError(f"designs.{name}: A time window needs times. List it in detector.time_edges.")
        if count := study.designs[name].choose_layers:
            design = with_chosen_layers(design, count, searched.train, searched.test_energies)
        if study.prices or study.requirements:
            with blaming("prices" if study.prices else "requirements"):
                cost(total_size(design.trial_readouts()), study.prices)
        designs.append(design)
    return designs


def _set_up(study: Study, beams: Beams, tasks: Sequence[PlannedTask], names: Sequence[str], given: Given) -> Setup:
    """For designs that share their constants."""
    own_study = _with_constants_of(study, names[0])
    events = _Events(own_study, beams, given)
    trainings = {each.task.name: events.training(each) for each in tasks}
    searched = max(trainings.values(), key=lambda each: isinstance(each.task, Energy))
    designs = _plan_designs(study, names, given, events, searched)

    tested: dict[str, set[float]] = {name: set() for name in beams}
    for beam in (beam for training in trainings.values() for beam in training.beams):
        tested[beam.name].update(beam.test_energies)
    samples = [events.samples(name, sorted(energies)) for name, energies in tested.items()]
    checks = [check for beam in samples if (check := events.library_check(beam, designs[0]))]
    used = {"collections": {each.name: each.geometry for each in given.collections if each.geometry}}
    facts = provenance(own_study, samples, given.geometry, with_tests=True)
    return Setup(trainings, searched, designs, checks, facts, geometry_warnings(used))


def _set_up_all(study: Study, beams: Beams, tasks: Sequence[PlannedTask], base: Path) -> tuple[Beams, list[Setup]]:
    groups: dict[frozenset[tuple[str, str]], list[str]] = {}
    for name in dict.fromkeys([study.reference, *study.designs]):
        groups.setdefault(frozenset(study.constants_of(name).items()), []).append(name)
    opened = [(names, open_given(_with_constants_of(study, names[0]), beams, base)) for names in groups.values()]
    beams = {name: _covering(study, beam, opened) for name, beam in beams.items()}

    # Constants that are written differently may build one geometry.
    setups: dict[tuple[str, ...], Setup] = {}
    for names, given in opened:
        setup = _set_up(study, beams, tasks, names, given)
        first = setups.setdefault(tuple(sample.key for sample in setup.samples), setup)
        first.designs.extend([] if first is setup else setup.designs)
    return beams, list(setups.values())


def make_campaign(study_file: Path) -> Campaign:
    study = load_study(study_file)
    with blaming(str(study_file)):
        tasks = plan_tasks(study)
        limits = plan_limits(study.requirements, tasks)
        used = {name: beam for name, beam in study.by_beam.items() if any(name in each.task.beams for each in tasks)}
        beams, setups = _set_up_all(study, used, tasks, study_file.absolute().parent)

    homes = {design.name: (setup, design) for setup in setups for design in setup.designs}
    limited = {limit.subject.task for limit in limits}
    fits: dict[str, list[Fits]] = {each.task.name: [] for each in tasks}
    for planned, (task, found) in zip(tasks, fits.items(), strict=True):
        for setup, design in map(homes.__getitem__, study.designs):
            for estimator in planned.estimators_of(design.name):
                found.append(plan_fits(planned, setup.trainings[task], design, estimator, task in limited))

    warnings = list(dict.fromkeys(warning for setup in setups for warning in setup.warnings))
    warnings += [f"No task uses the beam {name}." for name in study.by_beam if name not in beams]
    return Campaign(study, beams, tasks, limits, setups, fits, warnings)
