"""One training of one estimator on one design: its events, its seed and its files."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from calograin.campaign import checks
from calograin.campaign.misses import containment
from calograin.campaign.summary import Summary
from calograin.evaluation.performance import Estimates
from calograin.files import code_digest, digest
from calograin.workflow.cache import CachedSample
from calograin.workflow.designs import PlannedDesign
from calograin.workflow.merging import cache_path, events_path
from calograin.workflow.samples import SampleFile

VALIDATION_EVENTS = 10_000
HELD_OUT_EVENTS = 2000
HELD_OUT_SHARE = 0.1


@dataclass(frozen=True)
class Training:
    """What all fits on one geometry share."""

    train: Sequence[SampleFile]
    test: Sequence[SampleFile]
    test_energies: Sequence[float]
    seed: int
    provenance: dict[str, Any]
    simulated_with: dict[str, Any]

    def hits(self, design: PlannedDesign) -> tuple[CachedSample, CachedSample]:
        """A design's training and test events."""
        readouts = design.readouts()
        train, test = ([cache_path(sample, design) for sample in samples] for samples in (self.train, self.test))
        return CachedSample(train, readouts, design.roles), CachedSample(test, readouts, design.roles)

    def training_events(self, design: PlannedDesign) -> Summary:
        return np.concatenate([np.load(events_path(sample, design)) for sample in self.train])

    def checked_events(self, design: PlannedDesign) -> tuple[Summary, Summary]:
        """The training and the test events, once they are known to be fit for use together."""
        train = self.training_events(design)
        test = np.concatenate([np.load(events_path(sample, design)) for sample in self.test])
        checks.check_particles(np.unique(train["pdg"]).tolist(), np.unique(test["pdg"]).tolist())
        samples = [*self.train, *self.test]
        if not all(sample.job for sample in samples):  # Each job has a seed of its own.
            counts, names = [sample.events for sample in samples], [str(sample.path) for sample in samples]
            checks.check_independent(np.concatenate([train, test]), counts, names, len(train))
        checks.check_spectrum(train[~containment(train).missed], self.test_energies)
        checks.check_test_events(test, self.test_energies)
        return train, test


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

    @cached_property
    def _key(self) -> str:
        hits = [str(cache_path(sample, self.design)) for sample in self.training.train]
        settings = self.estimator, self.schedule, self.most_events, self.repeat, self.training.seed
        return digest(hits, self.design.roles, settings, code_digest())

    @property
    def model_path(self) -> Path:
        return Path(f"work/models/{self._key}.onnx")

    @cached_property
    def estimates_path(self) -> Path:
        hits = [str(cache_path(sample, self.design)) for sample in self.training.test]
        return Path(f"work/estimates/{digest(self._key, hits, self.training.test_energies)}.npz")

    @property
    def paths(self) -> list[Path]:
        return [self.estimates_path, *([self.model_path] if self.repeat is None else [])]

    @property
    def seed(self) -> int:
        return int(digest(self.training.seed, self.repeat)[:7], 16)

    def _places(self, events: int) -> tuple[NDArray[np.int64], int]:
        """Each training event's place in a random order, and how many from its start are used."""
        return np.random.default_rng(self.training.seed).permutation(events), min(events, self.most_events or events)

    def chosen(self, events: int) -> NDArray[np.bool_]:
        """Which of the training events it learns from. A limit takes them from all over the sample."""
        places, used = self._places(events)
        if self.repeat is None:
            return places < used
        if self.repeat == "validator":
            return (min(HELD_OUT_SHARE * used, HELD_OUT_EVENTS) <= places) & (places < used)
        halves = np.random.default_rng([self.training.seed, self.repeat // 2]).permutation(used) % 2
        return np.isin(places, np.flatnonzero(halves == self.repeat % 2))

    def unseen(self, events: int) -> NDArray[np.bool_]:
        """The validation events that it does not learn from."""
        places, used = self._places(events)
        return (places < min(used, VALIDATION_EVENTS)) & ~self.chosen(events)

    def load(self, name: str) -> NDArray[Any]:
        with np.load(self.estimates_path) as arrays:
            return arrays[name]

    def estimates(self) -> dict[float, Estimates]:
        """Of the test events that reach the calorimeter."""
        energy, uncertainty = self.load("estimates").astype(float)
        hits, truth, missed = map(self.load, ("hits", "truth", "missed"))
        groups = {}
        for nominal, events in checks.by_test_energy(truth, self.training.test_energies).items():
            kept = events[~missed[events]]
            scale = nominal / truth[kept]
            left_out = len(events) - len(kept)
            groups[nominal] = Estimates(energy[kept] * scale, uncertainty[kept] * scale, hits[kept] == 0, left_out)
        return groups
