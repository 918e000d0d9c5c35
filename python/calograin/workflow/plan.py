"""From a study file to the steps that it needs. Planning finds every mistake that it can, and changes nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from calograin import paths
from calograin.errors import UserError, blaming
from calograin.estimators.catalogue import require_tensorflow
from calograin.estimators.inputs import find_roles
from calograin.study.load import load_study
from calograin.study.schema import Study
from calograin.workflow.designs import PlannedDesign, plan_design
from calograin.workflow.merging import Merge, cache_path
from calograin.workflow.reporting import CheckLibrary, Report
from calograin.workflow.samples import SampleFile
from calograin.workflow.simulating import BuildLibrary, Simulate
from calograin.workflow.sources import Sources, find_sources
from calograin.workflow.task import Task
from calograin.workflow.training import SECONDS_PER_EVENT, Train, Training

LIBRARY_CHECK_GEV = 10


@dataclass(frozen=True)
class Plan:
    folder: Path
    tasks: list[Task]
    warnings: list[str]

    def pending(self) -> list[Task]:
        """The steps that the report still needs. What a finished step was made from may be deleted."""
        makers = {path: task for task in self.tasks for path in task.outputs}
        needed: dict[int, Task] = {}

        def need(paths: Sequence[Path]) -> None:
            for path in paths:
                if id(task := makers.get(path)) not in needed and task and not (self.folder / path).exists():
                    needed[id(task)] = task
                    need(task.inputs)

        need(self.tasks[-1].outputs)
        return [task for task in self.tasks if id(task) in needed]


def _plan_designs(study: Study, sources: Sources) -> list[PlannedDesign]:
    with blaming("detector.fields"):
        roles = [find_roles(each, study.detector.fields.get(each.name)) for each in sources.collections]
    muons = sources.simulations.muons() if sources.simulations else None
    designs = [plan_design(n, d, sources.collections, roles, study.seed, muons) for n, d in study.designs.items()]
    for design in designs:
        timed = any(settings.time_window for settings in design.settings)
        if timed and (study.train.events or study.test.events) and not study.detector.time_edges:
            raise UserError(f"designs.{design.name}: A time window needs times. List it in detector.time_edges.")
    return designs


def _simulation_tasks(samples: Sequence[SampleFile]) -> Iterator[Task]:
    library: list[Path] = []
    for sample in {sample.key: sample for sample in samples}.values():
        if sample.job and sample.job.fast and not library:
            library = [Path(f"work/{sample.key}.edm4hep.root")]
            yield BuildLibrary(sample.job, library[0])
        if sample.job:
            yield Simulate(sample.job, sample.path, library if sample.job.fast else ())


def _facts(study: Study, sources: Sources) -> dict[str, Any]:
    def describe(samples: Sequence[SampleFile]) -> str:
        jobs = [sample.job for sample in samples if sample.job]
        if not jobs:
            return ", ".join(sample.path.name for sample in samples)
        kind = "with the sub-shower library" if jobs[0].fast else "in full Geant4"
        low, high = jobs[0].energy
        spectrum = f", {jobs[0].spectrum} from {low:.4g} to {high:.4g} GeV" if low < high else ""
        return f"{sum(job.events for job in jobs)} events {kind}{spectrum}"

    facts = {"Training events": describe(sources.train), "Test events": describe(sources.test), "Seed": study.seed}
    if sources.geometry and study.detector.geometry:
        facts["Geometry"] = f"{Path(study.detector.geometry).name}, fingerprint {sources.geometry['fingerprint']}"
    if (study.train.events or study.test.events) and study.beam:
        facts["Beam (mm, rad)"] = ", ".join(f"{k} {v}" for k, v in study.beam.model_dump(exclude_defaults=True).items())
        facts["Physics"] = ", ".join([study.detector.physics_list, *paths.BUILD.read_text().splitlines()])
    return facts | {"calograin": version("calograin")}


def make_plan(study_file: Path, folder: Path) -> Plan:
    study = load_study(study_file)
    with blaming(str(study_file)):
        sources = find_sources(study, study_file.absolute().parent)
        designs = _plan_designs(study, sources)
    facts = _facts(study, sources)
    provenance = {name: value for name, value in facts.items() if name != "Test events"}
    training = Training(
        sources.train, sources.test, sorted(study.test.energies), study.train.schedule, study.seed, provenance
    )
    fits = [(design, estimator) for design in designs for estimator in study.estimators_of(design.name)]

    samples = [*sources.train, *sources.test]
    checks = []
    if sources.simulations and sources.simulations.fast and study.test.events:
        energy = min(study.test.energies, key=lambda each: max(each / LIBRARY_CHECK_GEV, LIBRARY_CHECK_GEV / each))
        full, library = sources.simulations.test()[energy], sources.simulations.library_check(energy)
        checks.append(CheckLibrary(full, library, designs[0], energy))
    extra = [*(design.muons for design in designs if design.muons), *(s for check in checks for s in check.library)]
    tasks = [*_simulation_tasks([*samples, *extra]), *checks]

    # A step covers only what is missing, so that adding a design or an estimator repeats nothing.
    missing = {
        training.estimates_path(*fit): fit for fit in fits if not (folder / training.estimates_path(*fit)).exists()
    }
    unfinished = {design.key: design for design, _ in missing.values()}
    for sample in samples:
        if unmerged := [design for design in unfinished.values() if not (folder / cache_path(sample, design)).exists()]:
            tasks.append(Merge(sample, unmerged))
    for key, design in unfinished.items():
        names = [name for each, name in missing.values() if each.key == key]
        quick = [name for name in names if name not in SECONDS_PER_EVENT]
        groups = [*([quick] if quick else []), *([name] for name in names if name in SECONDS_PER_EVENT)]
        tasks += [Train(training, design, group) for group in groups]
    if missing:
        require_tensorflow()

    tasks.append(Report(study.title, training, fits, facts, sources.warnings, checks[0].outputs[0] if checks else None))
    return Plan(folder, tasks, sources.warnings)
