"""The step that fits estimators to one design, exports them, and runs the exported files on the test events."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from calograin.deploy.card import describe_input, make_card
from calograin.deploy.model import Model
from calograin.errors import UserError
from calograin.estimators.catalogue import train_estimator
from calograin.estimators.inputs import first_events
from calograin.estimators.layout import survey
from calograin.evaluation.performance import Estimates
from calograin.files import digest, replacing, source_digest
from calograin.workflow.cache import CachedSample
from calograin.workflow.designs import PlannedDesign
from calograin.workflow.merging import cache_path, events_path
from calograin.workflow.samples import SampleFile
from calograin.workflow.task import Task

ENERGY_TOLERANCE = 0.05
"""A test event belongs to a test energy within this fraction of its own. Its estimate is scaled by their ratio."""
FEWEST_TRAINING_EVENTS = 100
SECONDS_PER_EVENT = {
    "dgcnn": 5,
    "compensation-cnn": 0.5,
    "default": 8e-4,
    "mlp": 8e-4,
    "mlp-mse": 8e-4,
    "mlp-relative-mse": 8e-4,
}


@dataclass(frozen=True)
class Training:
    """What all fits of a study share."""

    train: Sequence[SampleFile]
    test: Sequence[SampleFile]
    test_energies: Sequence[float]
    schedule: float
    seed: int
    provenance: dict[str, Any]

    def model_path(self, design: PlannedDesign, estimator: str) -> Path:
        hits = [str(cache_path(sample, design)) for sample in self.train]
        code = source_digest("estimators", "deploy")
        return Path(f"work/models/{digest(hits, design.roles, estimator, self.schedule, self.seed, code)}.onnx")

    def estimates_path(self, design: PlannedDesign, estimator: str) -> Path:
        hits = [str(cache_path(sample, design)) for sample in self.test]
        return Path(f"work/estimates/{digest(str(self.model_path(design, estimator)), hits)}.npy")

    def events(self, samples: Sequence[SampleFile], design: PlannedDesign) -> np.ndarray:
        return np.concatenate([np.load(events_path(sample, design)) for sample in samples])

    def by_test_energy(self, design: PlannedDesign) -> dict[float, tuple[np.ndarray, np.ndarray]]:
        """Which test events belong to each energy, and their true energies."""
        truth = self.events(self.test, design)["energy"]
        energies = np.array(self.test_energies)
        nearest = np.abs(truth[:, None] / energies - 1).argmin(axis=1)
        groups = {}
        for index, energy in enumerate(self.test_energies):
            chosen = np.flatnonzero((nearest == index) & (np.abs(truth / energy - 1) <= ENERGY_TOLERANCE))
            if not len(chosen):
                raise UserError(
                    f"No test event is within {ENERGY_TOLERANCE:.0%} of {energy:g} GeV. Their total energies run from "
                    f"{truth.min():.4g} to {truth.max():.4g} GeV. Change test.energies."
                )
            groups[energy] = chosen, truth[chosen]
        return groups

    def estimates(self, design: PlannedDesign, estimator: str) -> dict[float, Estimates]:
        energy, uncertainty, hits = np.load(self.estimates_path(design, estimator)).astype(float)
        return {
            nominal: Estimates(
                energy[chosen] * nominal / truth, uncertainty[chosen] * nominal / truth, hits[chosen] == 0
            )
            for nominal, (chosen, truth) in self.by_test_energy(design).items()
        }

    def check_events(self, design: PlannedDesign) -> np.ndarray:
        """The training events, once they are known to be fit for use with the test events."""
        train, test = self.events(self.train, design), self.events(self.test, design)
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
        self.by_test_energy(design)
        return train


@dataclass(frozen=True)
class Train(Task):
    kind = "train"
    training: Training
    design: PlannedDesign
    estimators: Sequence[str]

    def _caches(self, samples: Sequence[SampleFile]) -> list[Path]:
        return [cache_path(sample, self.design) for sample in samples]

    @property
    def inputs(self) -> Sequence[Path]:
        return [*self._caches([*self.training.train, *self.training.test]), *self.design.inputs]

    @property
    def outputs(self) -> Sequence[Path]:
        return [self.training.estimates_path(self.design, name) for name in self.estimators]

    @property
    def seconds(self) -> float:
        events = sum(sample.job.events if sample.job else sample.total_gev / 10 for sample in self.training.train)
        return 5 + sum(
            2 + events * SECONDS_PER_EVENT.get(name, 2e-5) * self.training.schedule for name in self.estimators
        )

    def run(self) -> None:
        training, design = self.training, self.design
        events = training.check_events(design)
        readouts = design.readouts()
        train, test = (CachedSample(self._caches(s), readouts, design.roles) for s in (training.train, training.test))
        for name in self.estimators:
            # New test events need no new fit.
            if not (path := training.model_path(design, name)).exists():
                with replacing(path) as temporary:
                    temporary.write_bytes(self._fit(name, train, events))
            model = Model(path)
            columns = [
                np.vstack([model(merged, test.encodings), sum(np.diff(hits.offsets) for hits in merged)])
                for merged, _ in test.hits()
            ]
            with replacing(training.estimates_path(design, name)) as temporary:
                np.save(temporary, np.hstack(columns).astype(np.float32))

    def _fit(self, name: str, train: CachedSample, events: np.ndarray) -> bytes:
        from calograin.deploy.export import export  # It imports TensorFlow, which only this step needs.

        training = self.training
        layout = survey(train, len(train.readouts))
        estimator, history = train_estimator(name, train, layout, training.schedule, training.seed)
        card = make_card(
            name,
            self.design.name,
            [describe_input(readout, roles) for readout, roles in zip(train.readouts, train.roles, strict=True)],
            np.unique(events["pdg"]).tolist(),
            (events["energy"].min(), events["energy"].max()),
            {
                **training.provenance,
                "training_events": len(events),
                "schedule": training.schedule,
                "versions": {package: version(package) for package in ("calograin", "keras", "tf2onnx")},
            },
        )
        card["history"] = {key: [x if np.isfinite(x) else None for x in losses] for key, losses in history.items()}
        return export(estimator, train.readouts, card, first_events(train, 1)[0])
