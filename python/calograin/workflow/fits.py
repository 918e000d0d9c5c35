"""One training of one estimator on one design: its events, its seed and its files."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from calograin.errors import UserError
from calograin.evaluation.performance import Estimates
from calograin.files import digest, source_digest
from calograin.workflow.cache import CachedSample
from calograin.workflow.designs import PlannedDesign
from calograin.workflow.merging import cache_path, events_path
from calograin.workflow.samples import SampleFile

ENERGY_TOLERANCE = 0.05
"""A test event belongs to a test energy within this fraction of its own. Its estimate is scaled by their ratio."""
FEWEST_TRAINING_EVENTS = 100


@dataclass(frozen=True)
class Training:
    """What all fits on one geometry share."""

    train: Sequence[SampleFile]
    test: Sequence[SampleFile]
    test_energies: Sequence[float]
    seed: int
    provenance: dict[str, Any]

    def hits(self, design: PlannedDesign) -> tuple[CachedSample, CachedSample]:
        """A design's training and test events."""
        readouts = design.readouts()
        train, test = ([cache_path(sample, design) for sample in samples] for samples in (self.train, self.test))
        return CachedSample(train, readouts, design.roles), CachedSample(test, readouts, design.roles)

    def by_test_energy(self, truth: NDArray[np.float64]) -> dict[float, NDArray[np.intp]]:
        """Which test events belong to each energy."""
        nearest = np.abs(truth[:, None] / np.array(self.test_energies) - 1).argmin(axis=1)
        groups = {}
        for index, energy in enumerate(self.test_energies):
            groups[energy] = np.flatnonzero((nearest == index) & (np.abs(truth / energy - 1) <= ENERGY_TOLERANCE))
            if not len(groups[energy]):
                raise UserError(
                    f"No test event is within {ENERGY_TOLERANCE:.0%} of {energy:g} GeV. Their total energies run from "
                    f"{truth.min():.4g} to {truth.max():.4g} GeV. Change test.energies."
                )
        return groups

    def checked_events(self, design: PlannedDesign) -> tuple[NDArray[np.void], NDArray[np.void]]:
        """The training and the test events, once they are known to be fit for use together."""
        train, test = (
            np.concatenate([np.load(events_path(s, design)) for s in each]) for each in (self.train, self.test)
        )
        shared = np.count_nonzero(np.intersect1d(train["fingerprint"], test["fingerprint"]))
        if shared:
            raise UserError(
                f"{shared} events are in both the training and the test files, so the results would flatter. Were they "
                "simulated with the same seed? Use different ones."
            )
        if len(train) < FEWEST_TRAINING_EVENTS:
            raise UserError(f"There are {len(train)} training events, and fitting needs {FEWEST_TRAINING_EVENTS}.")
        low, high = train["energy"].min(), train["energy"].max()
        if len(np.unique(train["energy"].round(4))) < 10:
            raise UserError(
                "The training events have fewer than ten energies, which a fit would learn by heart. Use a spectrum."
            )
        if min(self.test_energies) < 0.9 * low or max(self.test_energies) > 1.1 * high:
            raise UserError(f"The training events run from {low:.4g} to {high:.4g} GeV, and must cover test.energies.")
        self.by_test_energy(test["energy"])
        return train, test


@dataclass(frozen=True)
class Fit:
    training: Training
    design: PlannedDesign
    estimator: str
    schedule: float
    most_events: int | None
    repeat: int | None = None
    """A repeat has its own seed and half of the events, and is not exported. Repeats 0 and 1 share none, and so on."""

    @cached_property
    def _key(self) -> str:
        hits = [str(cache_path(sample, self.design)) for sample in self.training.train]
        settings = self.estimator, self.schedule, self.most_events, self.repeat, self.training.seed
        return digest(hits, self.design.roles, settings, source_digest("estimators", "deploy"))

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

    def chosen(self, events: int) -> NDArray[np.bool_]:
        """Which of the training events it learns from. A limit takes them from all over the sample."""
        places = np.random.default_rng(self.training.seed).permutation(events)
        used = min(events, self.most_events or events)
        if self.repeat is None:
            return places < used
        halves = np.random.default_rng([self.training.seed, self.repeat // 2]).permutation(used) % 2
        return np.isin(places, np.flatnonzero(halves == self.repeat % 2))

    def load(self, name: str) -> NDArray[np.float64]:
        with np.load(self.estimates_path) as arrays:
            return arrays[name].astype(float)

    def estimates(self) -> dict[float, Estimates]:
        (energy, uncertainty), hits, truth = map(self.load, ("estimates", "hits", "truth"))
        groups = {}
        for nominal, chosen in self.training.by_test_energy(truth).items():
            scale = nominal / truth[chosen]
            groups[nominal] = Estimates(energy[chosen] * scale, uncertainty[chosen] * scale, hits[chosen] == 0)
        return groups
