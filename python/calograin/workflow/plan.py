"""From a study file to the steps that it needs. Planning finds every mistake that it can, and changes nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from calograin.campaign.beam import covering_beam
from calograin.errors import UserError, blaming
from calograin.estimators.catalogue import require_tensorflow
from calograin.estimators.inputs import find_roles
from calograin.evaluation.recommendation import cost
from calograin.paths import STUDIES, resolve
from calograin.study.design import EstimatorName
from calograin.study.load import load_study
from calograin.study.schema import Effort, Study
from calograin.workflow.designs import PlannedDesign, merging_readouts, plan_design, total_size, with_chosen_layers
from calograin.workflow.fits import Fit, Training
from calograin.workflow.folder import RunFolder
from calograin.workflow.merging import Merge, cache_path, events_path
from calograin.workflow.reporting import CheckLibrary, Report
from calograin.workflow.searching import Search
from calograin.workflow.simulating import simulation_tasks
from calograin.workflow.sources import Given, Sources, find_sources, open_given
from calograin.workflow.task import Task
from calograin.workflow.training import NETWORKS, Train

LIBRARY_CHECK_GEV = 10


@dataclass(frozen=True)
class Setup:
    """One geometry's events, and the designs that read them."""

    sources: Sources
    training: Training
    designs: list[PlannedDesign]


@dataclass(frozen=True)
class Plan:
    study: Study
    folder: RunFolder
    setups: list[Setup]
    tasks: list[Task]
    """The report is the last."""
    warnings: list[str]

    def pending(self) -> list[Task]:
        """The steps that the report still needs. What a finished step was made from may be deleted."""
        makers = {path: task for task in self.tasks for path in task.outputs}
        needed: dict[int, Task] = {}

        def need(paths: Sequence[Path]) -> None:
            for path in paths:
                if id(task := makers.get(path)) not in needed and task and not task.made(path, self.folder):
                    needed[id(task)] = task
                    need(task.inputs)

        need(self.tasks[-1].outputs)
        return [task for task in self.tasks if id(task) in needed]


def _with_constants_of(study: Study, design: str) -> Study:
    detector = study.detector.model_copy(update={"constants": study.constants_of(design)})
    return study.model_copy(update={"detector": detector})


def _with_covering_beam(study: Study, groups: Sequence[tuple[list[str], Given]]) -> Study:
    """One beam for all geometries, so that their designs can be compared."""
    if not study.beam or "position_spread" in study.beam.model_fields_set:
        return study
    readouts = [
        readout
        for names, given in groups
        for name in names
        for readout in merging_readouts(name, study.designs[name], given.collections)
        if readout.channels or study.simulates
    ]
    return study.model_copy(update={"beam": covering_beam(study.beam, readouts)})


def _set_up(study: Study, names: Sequence[str], given: Given) -> Setup:
    """For designs that share their constants."""
    detector = study.detector
    sources = find_sources(_with_constants_of(study, names[0]), given)
    provenance = {name: value for name, value in sources.facts.items() if name != "Test events"}
    energies = sorted(study.test.energies)
    training = Training(sources.train, sources.test, energies, study.seed, provenance, given.simulated_with)
    with blaming("detector.fields"):
        roles = [find_roles(each, detector.fields.get(each.name)) for each in given.collections]
    muons = sources.simulations.muons() if sources.simulations else None
    designs = []
    for name in names:
        design = plan_design(name, study.designs[name], given.collections, roles, study.seed, muons)
        timed = any(settings.time_window for settings in design.settings)
        if timed and study.simulates and not detector.time_edges:
            raise UserError(f"designs.{name}: A time window needs times. List it in detector.time_edges.")
        if count := study.designs[name].choose_layers:
            design = with_chosen_layers(design, count, sources.train, training.test_energies)
        if study.prices or study.requirements:
            with blaming("prices" if study.prices else "requirements"):
                cost(total_size(design.trial_readouts()), study.prices)
        designs.append(design)
    return Setup(sources, training, designs)


def _fits(study: Study, training: Training, design: PlannedDesign, estimator: EstimatorName) -> list[Fit]:
    """The one that is exported, then its repeats, and its validator where designs are held to requirements."""
    effort = study.train.each.get(estimator, Effort())
    fit = Fit(training, design, estimator, effort.schedule or study.train.schedule, effort.events)
    repeats = [replace(fit, repeat=number) for number in range(study.repeats_of(design.name, estimator))]
    validated = study.requirements and estimator == study.ranking_estimator
    return [fit, *repeats, *([replace(fit, repeat="validator")] if validated else [])]


def _library_check(study: Study, setup: Setup) -> CheckLibrary | None:
    simulations = setup.sources.simulations
    if not (simulations and simulations.fast and study.test.events):
        return None
    energy = min(study.test.energies, key=lambda each: max(each / LIBRARY_CHECK_GEV, LIBRARY_CHECK_GEV / each))
    return CheckLibrary(simulations.test()[energy], simulations.library_check(energy), setup.designs[0], energy)


def _merge_tasks(setup: Setup, folder: RunFolder, trained: Sequence[PlannedDesign]) -> Iterator[Task]:
    """One pass over each file, and a second for the designs that wait for a search."""
    choices = {d.key: d.choice for d in setup.designs if d.choice and not folder.has(d.choice.path)}
    yield from (Search(setup.training, choice) for choice in choices.values())
    for sample in (*setup.training.train, *setup.training.test):
        candidates = [choice.candidates for choice in choices.values() if sample in setup.training.train]
        unmerged = {d.key: d for d in (*trained, *candidates) if not folder.has(cache_path(sample, d))}
        summary = events_path(sample, setup.designs[0])
        summaries = [] if not (trained or candidates) or folder.has(summary) else [summary]
        for waiting in (False, True):
            designs = [design for design in unmerged.values() if (design.key in choices) == waiting]
            if designs or summaries:
                yield Merge(sample, setup.designs[0].collections, designs, summaries)
                summaries = []


def _train_tasks(fits: Sequence[Fit], folder: RunFolder) -> Iterator[Train]:
    """A step covers only what is missing. Each network has its own, and the simple estimators join a design's first."""
    missing = [fit for fit in fits if not all(map(folder.has, fit.paths))]
    first_network = {fit.design.key: fit.estimator for fit in reversed(missing) if fit.estimator in NETWORKS}
    groups: dict[tuple[str, str | None], dict[Path, Fit]] = {}
    for fit in missing:
        network = fit.estimator if fit.estimator in NETWORKS else first_network.get(fit.design.key)
        groups.setdefault((fit.design.key, network), {}).setdefault(fit.estimates_path, fit)
    for group in groups.values():
        yield Train(
            list(group.values()), [path for fit in group.values() for path in fit.paths if not folder.has(path)]
        )


def make_plan(study_file: Path | str, run_folder: Path | str) -> Plan:
    """The study is a file or a shipped name."""
    study_file = resolve(study_file, STUDIES, "study")
    study, folder = load_study(study_file), RunFolder(Path(run_folder))
    groups: dict[frozenset[tuple[str, str]], list[str]] = {}
    for name in dict.fromkeys([study.reference, *study.designs]):
        groups.setdefault(frozenset(study.constants_of(name).items()), []).append(name)
    with blaming(str(study_file)):
        base = study_file.absolute().parent
        opened = [(names, open_given(_with_constants_of(study, names[0]), base)) for names in groups.values()]
        study = _with_covering_beam(study, opened)
        setups = [_set_up(study, names, given) for names, given in opened]
    # Constants that are written differently may build one geometry.
    merged: dict[tuple[str, ...], Setup] = {}
    for setup in setups:
        first = merged.setdefault(tuple(s.key for s in (*setup.training.train, *setup.training.test)), setup)
        first.designs.extend([] if first is setup else setup.designs)
    setups = list(merged.values())

    check = _library_check(study, setups[0])
    tasks: list[Task] = [check] if check else []
    fits: dict[str, list[list[Fit]]] = {}
    for setup in setups:
        for design in setup.designs:
            fits[design.name] = [_fits(study, setup.training, design, e) for e in study.estimators_of(design.name)]
        training = list(_train_tasks([fit for d in setup.designs for each in fits[d.name] for fit in each], folder))
        if training:
            require_tensorflow()
        extra = [*(d.muons for d in setup.designs if d.muons), *(check.library if check and setup is setups[0] else ())]
        tasks += simulation_tasks([*setup.training.train, *setup.training.test, *extra], folder)
        tasks += [*_merge_tasks(setup, folder, [task.fits[0].design for task in training]), *training]

    warnings = list(dict.fromkeys(warning for setup in setups for warning in setup.sources.warnings))
    ordered = [each for name in study.designs for each in fits[name]]
    tasks.append(Report(study, ordered, setups[0].sources.facts, warnings, check.outputs[0] if check else None))
    return Plan(study, folder, setups, tasks, warnings)
