"""One training of one estimator on one design: its events, its seed and its files."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from calograin.campaign.cache import cache_path
from calograin.campaign.designs import PlannedDesign
from calograin.campaign.tasks import PlannedTask
from calograin.campaign.training import DesignEvents, Training
from calograin.estimators.catalogue import Method
from calograin.files import code_digest, digest
from calograin.tasks.kinds import task_digest

VALIDATION_EVENTS = 10_000
HELD_OUT_EVENTS = 2000
HELD_OUT_SHARE = 0.1


class Split(NamedTuple):
    """Each has a flag for every training event."""

    learnt_from: NDArray[np.bool_]
    unseen: NDArray[np.bool_]
    """The validation events that the fit does not learn from."""


@dataclass(frozen=True)
class Fit:
    training: Training
    design: PlannedDesign
    estimator: str
    schedule: float
    most_events: int | None
    repeat: int | Literal["validator"] | None = None
    """Only a fit with None here is exported.

    A numbered repeat has its own seed and half of the events. Repeats 0 and 1 share none, and so on. The validator has
    all but a few, on which it shows how much better the exported fit is than those.
    """

    @property
    def method(self) -> Method:
        return self.training.task.methods[self.estimator]

    @cached_property
    def _key(self) -> str:
        task = self.training.task
        hits = [[str(cache_path(sample, self.design)) for sample in beam.train] for beam in self.training.beams]
        settings = self.estimator, self.schedule, self.most_events, self.repeat, self.training.seed
        return digest(task.kind, task_digest(task), hits, self.design.roles, settings, code_digest())

    @property
    def model_path(self) -> Path:
        return Path(f"work/models/{self._key}.onnx")

    @cached_property
    def estimates_path(self) -> Path:
        hits = [str(cache_path(sample, self.design)) for sample in self.training.test]
        energies = [beam.test_energies for beam in self.training.beams]
        return Path(f"work/estimates/{digest(self._key, hits, energies)}.npz")

    @property
    def paths(self) -> list[Path]:
        return [self.estimates_path, *([self.model_path] if self.repeat is None else [])]

    @property
    def seed(self) -> int:
        return int(digest(self.training.seed, self.repeat)[:7], 16)

    def split(self, events: DesignEvents) -> Split:
        """The usable events are put in a random order, so a limit takes them from all over the sample."""
        usable = self.training.task.usable(events.truth)
        count = int(usable.sum())
        places = np.full(len(usable), count)
        places[usable] = np.random.default_rng(self.training.seed).permutation(count)
        used = min(count, self.most_events or count)
        chosen = self._chosen(places, used)
        validating = places < min(used, VALIDATION_EVENTS)
        return Split(chosen & ~events.missed, validating & ~chosen & ~events.missed)

    def _chosen(self, places: NDArray[np.int64], used: int) -> NDArray[np.bool_]:
        if self.repeat is None:
            return places < used
        if self.repeat == "validator":
            return (min(HELD_OUT_SHARE * used, HELD_OUT_EVENTS) <= places) & (places < used)
        pair, side = divmod(self.repeat, 2)
        halves = np.random.default_rng([self.training.seed, pair]).permutation(used) % 2
        return np.isin(places, np.flatnonzero(halves == side))


class Fits(NamedTuple):
    """All those of one estimator, on one design, for one task."""

    exported: Fit
    repeats: list[Fit]
    validator: Fit | None

    @property
    def all(self) -> list[Fit]:
        return [self.exported, *self.repeats, *filter(None, [self.validator])]


def plan_fits(task: PlannedTask, training: Training, design: PlannedDesign, estimator: str, limited: bool) -> Fits:
    """`limited` says that requirements name the task."""
    fit = Fit(training, design, estimator, task.schedule(estimator), task.most_events(estimator))
    repeats = [replace(fit, repeat=number) for number in range(task.repeats_of(design.name, estimator))]
    validated = limited and task.task.has_validator and estimator == task.ranking_estimator
    return Fits(fit, repeats, replace(fit, repeat="validator") if validated else None)
