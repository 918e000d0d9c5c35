"""The steps that a study needs. Planning changes nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from calograin.campaign.cache import cache_path, events_path
from calograin.campaign.campaign import Campaign, Setup, make_campaign
from calograin.campaign.designs import PlannedDesign
from calograin.campaign.fits import Fit
from calograin.estimators.catalogue import require_tensorflow
from calograin.paths import STUDIES, resolve
from calograin.study.schema import Study
from calograin.workflow.folder import RunFolder
from calograin.workflow.merging import Merge
from calograin.workflow.reporting import CheckLibrary, Report
from calograin.workflow.searching import Search
from calograin.workflow.simulating import simulation_steps
from calograin.workflow.step import Step
from calograin.workflow.training import Train


@dataclass(frozen=True)
class Plan:
    campaign: Campaign
    folder: RunFolder
    steps: list[Step]
    """The report is the last."""

    @property
    def study(self) -> Study:
        return self.campaign.study

    def pending(self) -> list[Step]:
        """The steps that the report still needs. What a finished step was made from may be deleted."""
        makers = {path: step for step in self.steps for path in step.outputs}
        needed: dict[int, Step] = {}

        def need(paths: Sequence[Path]) -> None:
            for path in paths:
                step = makers.get(path)
                if step and id(step) not in needed and not step.made(path, self.folder):
                    needed[id(step)] = step
                    need(step.inputs)

        need(self.steps[-1].outputs)
        return [step for step in self.steps if id(step) in needed]


def _merge_steps(setup: Setup, folder: RunFolder, trainings: Sequence[Train]) -> Iterator[Step]:
    """One pass over each file, and a second for the designs that wait for a search."""
    choices = {d.key: d.choice for d in setup.designs if d.choice and not folder.has(d.choice.path)}
    yield from (Search(setup.searched, choice) for choice in choices.values())

    readers: dict[str, dict[str, PlannedDesign]] = {sample.key: {} for sample in setup.samples}
    for fit in (step.fits[0] for step in trainings):
        for sample in (*fit.training.train, *fit.training.test):
            readers[sample.key][fit.design.key] = fit.design
    for sample in setup.searched.train:
        readers[sample.key] |= {choice.candidates.key: choice.candidates for choice in choices.values()}

    for sample in setup.samples:
        unmerged = [design for design in readers[sample.key].values() if not folder.has(cache_path(sample, design))]
        summary = events_path(sample, setup.designs[0])
        summaries = [summary] if readers[sample.key] and not folder.has(summary) else []
        for waiting in (False, True):
            designs = [design for design in unmerged if (design.key in choices) == waiting]
            if designs or summaries:
                yield Merge(sample, setup.designs[0].collections, designs, summaries)
                summaries = []


def _train_steps(fits: Sequence[Fit], folder: RunFolder) -> Iterator[Train]:
    """A step covers only what is missing. Each network has its own, and the simple estimators join the first."""
    missing: dict[Path, Fit] = {}
    for fit in fits:
        if not all(map(folder.has, fit.paths)):
            missing.setdefault(fit.estimates_path, fit)

    def events_of(fit: Fit) -> tuple[str, str]:
        return fit.design.key, fit.training.task.name

    first_network = {events_of(fit): fit.estimator for fit in reversed(missing.values()) if fit.method.is_network}
    groups: dict[object, list[Fit]] = {}
    for fit in missing.values():
        network = fit.estimator if fit.method.is_network else first_network.get(events_of(fit))
        groups.setdefault((events_of(fit), network), []).append(fit)

    # Tasks that differ only in their test events share a model. One step makes it, and the others wait for it.
    promised: set[Path] = set()
    for group in groups.values():
        lacking = [path for fit in group for path in fit.paths if not folder.has(path)]
        own = [path for path in lacking if path not in promised]
        yield Train(group, own, [path for path in lacking if path in promised])
        promised.update(own)


def make_plan(study_file: Path | str, run_folder: Path | str) -> Plan:
    """The study is a file or a shipped name."""
    study_file, folder = resolve(study_file, STUDIES, "study"), RunFolder(Path(run_folder))
    campaign = make_campaign(study_file)
    checks = [CheckLibrary(check) for check in campaign.setups[0].library_checks]
    steps: list[Step] = [*checks]
    for setup in campaign.setups:
        names = {design.name for design in setup.designs}
        fits = [fit for of_task in campaign.fits.values() for each in of_task for fit in each.all]
        trainings = list(_train_steps([fit for fit in fits if fit.design.name in names], folder))
        if trainings:
            require_tensorflow()
        samples = [*setup.samples, *(design.muons for design in setup.designs if design.muons)]
        if setup is campaign.setups[0]:
            samples += [sample for check in setup.library_checks for sample in check.library]
        steps += [*simulation_steps(samples, folder), *_merge_steps(setup, folder, trainings), *trainings]
    return Plan(campaign, folder, [*steps, Report(campaign, {step.check.beam: step.outputs[0] for step in checks})])
