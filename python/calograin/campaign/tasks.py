"""A study's tasks, with the estimators that each trains on each design."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from calograin.errors import UserError, blaming, choices
from calograin.study.events import Effort
from calograin.study.schema import Study, TaskSettings
from calograin.tasks.base import Task
from calograin.tasks.energy import Energy
from calograin.tasks.kinds import task_class


@dataclass(frozen=True)
class PlannedTask:
    task: Task
    study: Study
    settings: TaskSettings
    test_energies: Sequence[Sequence[float]]
    """For each of the task's beams."""

    @property
    def _common_estimators(self) -> Sequence[str]:
        of_study = self.study.estimators if isinstance(self.task, Energy) else None
        return self.settings.estimators or of_study or self.task.usual_estimators

    def _stated_estimators(self, design: str) -> list[str]:
        of_design = self.study.designs[design].estimators if isinstance(self.task, Energy) else None
        return list(dict.fromkeys(of_design or self._common_estimators))

    def strength(self, estimator: str) -> int:
        return self.task.methods[estimator].strength

    @cached_property
    def ranking_estimator(self) -> str:
        """The strongest of the task's own estimators that can compare designs, so that no added design changes it.

        Failing that, the one of the reference design's that most designs have.
        """
        designs = self.study.designs
        counts = Counter(name for design in designs for name in self._stated_estimators(design))
        shared = [name for name in counts if name in self._common_estimators and counts[name] >= min(2, len(designs))]
        if shared:
            return max(shared, key=self.strength)
        return max(self._stated_estimators(self.study.reference), key=lambda name: (counts[name], self.strength(name)))

    def estimators_of(self, design: str) -> list[str]:
        """The reference always has the ranking estimator, since all ratios are to it."""
        needed = [self.ranking_estimator] if design == self.study.reference else []
        return list(dict.fromkeys([*self._stated_estimators(design), *needed]))

    def _own_effort(self, estimator: str) -> Effort:
        return self.study.train.each.get(estimator, Effort())

    def most_events(self, estimator: str) -> int | None:
        return min(filter(None, (self._own_effort(estimator).events, self.settings.events)), default=None)

    def schedule(self, estimator: str) -> float:
        return self.settings.schedule or self._own_effort(estimator).schedule or self.study.train.schedule

    def repeats_of(self, design: str, estimator: str) -> int:
        """An estimator that does not rank the designs is repeated only on request, and only on the reference."""
        own = self._own_effort(estimator).repeats
        if estimator == self.ranking_estimator:
            return next(count for count in (self.settings.repeats, own, self.study.train.repeats) if count is not None)
        return (own or 0) if design == self.study.reference else 0

    @property
    def validated(self) -> bool:
        """Designs are chosen on the repeats."""
        return self.repeats_of(self.study.reference, self.ranking_estimator) > 0


def _check_estimators(key: str, names: Sequence[str] | None, known: Mapping[str, object], kind: str) -> None:
    for place, name in enumerate(names or ()):
        if name not in known:
            raise UserError(f"{key}[{place}]: There is no {kind} estimator '{name}'. {choices(name, known)}")


def _unstated_tasks(study: Study) -> dict[str, TaskSettings]:
    """Each beam has an energy task of its own."""
    beams = list(study.by_beam)
    names = beams if len(beams) > 1 else [Energy.kind]
    return {name: TaskSettings(kind=Energy.kind, beams=[beam]) for name, beam in zip(names, beams, strict=True)}


def _plan_task(study: Study, name: str, settings: TaskSettings) -> PlannedTask:
    with blaming(f"tasks.{name}.kind"):
        kind = task_class(settings.kind)
    beams = settings.beams or list(study.by_beam)
    for beam in beams:
        if beam not in study.by_beam:
            raise UserError(f"tasks.{name}.beams: There is no beam '{beam}'. {choices(beam, study.by_beam)}")
        if beams.count(beam) > 1:
            raise UserError(f"tasks.{name}.beams: '{beam}' is listed twice. Remove one.")
    _check_estimators(f"tasks.{name}.estimators", settings.estimators, kind.methods, kind.kind)
    task = kind(name, tuple(beams))
    with blaming(f"tasks.{name}"):
        return PlannedTask(task, study, settings, task.test_energies([study.by_beam[beam] for beam in beams]))


def plan_tasks(study: Study) -> list[PlannedTask]:
    _check_estimators("estimators", study.estimators, Energy.methods, Energy.kind)
    for name, design in study.designs.items():
        _check_estimators(f"designs.{name}.estimators", design.estimators, Energy.methods, Energy.kind)
    tasks = [_plan_task(study, name, settings) for name, settings in (study.tasks or _unstated_tasks(study)).items()]
    known = {*Energy.methods, *(name for each in tasks for name in each.task.methods)}
    for name in study.train.each.keys() - known:
        raise UserError(f"train.each: There is no estimator '{name}'. {choices(name, sorted(known))}")
    if study.prices and not any(each.validated for each in tasks):
        raise UserError("prices choose designs on the repeats. Set train.repeats to 2 or more.")
    return tasks
