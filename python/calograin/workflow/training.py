"""The step that fits estimators to one design, exports them, and runs the exported files on the test events."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from calograin.campaign.checks import by_test_energy
from calograin.campaign.misses import containment
from calograin.campaign.summary import Summary
from calograin.deploy.card import describe_beam, describe_input, make_card
from calograin.deploy.model import Model
from calograin.errors import blaming
from calograin.estimators.catalogue import train_estimator
from calograin.estimators.inputs import Part, first_events
from calograin.estimators.layout import survey
from calograin.files import replacing
from calograin.workflow.cache import CachedSample
from calograin.workflow.fits import Fit
from calograin.workflow.merging import cache_path, events_path
from calograin.workflow.rates import Rates
from calograin.workflow.task import Task

if TYPE_CHECKING:
    from calograin.estimators.base import Estimator, History


class Cost(NamedTuple):
    """Seconds, measured on the prototypes."""

    fixed: float
    epochs_per_event: float
    """Of the whole schedule."""
    epochs_per_hit: float
    pass_per_event: float
    """Of one pass over the training or the test events."""
    pass_per_hit: float


SIMPLE = Cost(1, 0, 0, 3e-5, 1e-7)
NETWORKS = {
    "default": Cost(8, 2e-4, 0, 1.5e-4, 7e-7),
    "dgcnn": Cost(30, 0.1, 6e-3, 1e-3, 4e-5),
    "compensation-cnn": Cost(30, 0.05, 0, 3e-4, 1e-6),
    **dict.fromkeys(("mlp", "mlp-mse", "mlp-relative-mse"), Cost(8, 1.2e-3, 0, 1e-4, 1e-7)),
}


def fit_seconds(fit: Fit, rates: Rates) -> float:
    cost = NETWORKS.get(fit.estimator, SIMPLE)
    (train, train_hits), (test, test_hits) = (
        (sum(s.events for s in samples), rates.merged_hits(fit.design.key, sum(s.total_gev for s in samples)))
        for samples in (fit.training.train, fit.training.test)
    )
    share = min(1, (fit.most_events or train) / train) * (0.5 if isinstance(fit.repeat, int) else 1)
    epochs = fit.schedule * share * (train * cost.epochs_per_event + train_hits * cost.epochs_per_hit)
    passes = (share * train + test) * cost.pass_per_event + (share * train_hits + test_hits) * cost.pass_per_hit
    return cost.fixed + epochs + passes


@dataclass(frozen=True)
class Train(Task):
    kind = "train"
    memory_mb = 4000
    fits: Sequence[Fit]
    """All of one design."""
    missing: Sequence[Path]

    @property
    def inputs(self) -> Sequence[Path]:
        training, design = self.fits[0].training, self.fits[0].design
        samples = *training.train, *training.test
        return [*(path(sample, design) for sample in samples for path in (cache_path, events_path)), *design.inputs]

    @property
    def outputs(self) -> Sequence[Path]:
        return self.missing

    def seconds(self, rates: Rates) -> float:
        return 6 + sum(fit_seconds(fit, rates) for fit in self.fits)

    def run(self) -> None:
        training, design = self.fits[0].training, self.fits[0].design
        train_events, test_events = training.checked_events(design)
        train, test = training.hits(design)
        common = self._survey(test, test_events)
        common["trained_on"] = np.unique(train_events["pdg"])
        for done, fit in enumerate(self.fits, 1):
            with blaming(f"{fit.estimator} on the design {design.name}"):
                run = _run_exported if fit.repeat is None else _run_repeat
                arrays = run(fit, train, test, train_events)
            with replacing(fit.estimates_path) as temporary:
                np.savez(temporary, **(common | arrays))
            self.report_progress(done / len(self.fits))

    def _survey(self, test: CachedSample, events: Summary) -> dict[str, Any]:
        """What all fits' files say of the test events, and for the report the hits of one at the middle energy."""
        missed, faint = containment(events)
        groups = list(by_test_energy(events["energy"], self.fits[0].training.test_energies).values())
        middle = groups[len(groups) // 2]
        ((shower, _),) = Part(test, np.arange(len(events)) == middle[~missed[middle]][0])
        counts = [sum(np.diff(hits.offsets) for hits in merged) for merged, _ in test.hits()]
        return {
            "truth": events["energy"],
            "tested_on": np.unique(events["pdg"]),
            "missed": missed,
            "faint": faint,
            "hits": np.concatenate(counts).astype(np.int32),
            "shower": np.vstack([shower.position.T, shower.energy]),
        }


def _learnt_from(fit: Fit, events: Summary) -> NDArray[np.bool_]:
    return fit.chosen(len(events)) & ~containment(events).missed


def _fit(fit: Fit, train: CachedSample, learnt_from: NDArray[np.bool_]) -> tuple["Estimator", "History"]:
    sample = Part(train, learnt_from)
    return train_estimator(fit.estimator, sample, survey(sample, len(train.readouts)), fit.schedule, fit.seed)


def _run_repeat(fit: Fit, train: CachedSample, test: CachedSample, events: Summary) -> dict[str, Any]:
    estimator, _ = _fit(fit, train, _learnt_from(fit, events))
    unseen = fit.unseen(len(events)) & ~containment(events).missed
    (estimates, _), truth = estimator.estimate(Part(train, unseen))
    arrays = {"validation": np.vstack([estimates, truth]), "validation_events": np.flatnonzero(unseen)}
    return arrays if fit.repeat == "validator" else arrays | {"estimates": estimator.estimate(test)[0]}


def _run_exported(fit: Fit, train: CachedSample, test: CachedSample, events: Summary) -> dict[str, Any]:
    # New test events need no new fit.
    if not fit.model_path.exists():
        with replacing(fit.model_path) as temporary:
            temporary.write_bytes(_export(fit, train, events))
    model = Model(fit.model_path)
    return {"estimates": np.hstack([model(merged, test.encodings) for merged, _ in test.hits()])}


def _export(fit: Fit, train: CachedSample, events: Summary) -> bytes:
    from calograin.deploy.export import export  # It imports TensorFlow, which only this step needs.

    learnt_from = _learnt_from(fit, events)
    estimator, history = _fit(fit, train, learnt_from)
    used = events[learnt_from]
    card = make_card(
        fit.estimator,
        fit.design.name,
        [describe_input(readout, roles) for readout, roles in zip(train.readouts, train.roles, strict=True)],
        np.unique(used["pdg"]).tolist(),
        (used["energy"].min(), used["energy"].max()),
        {
            **fit.training.provenance,
            "training_events": len(used),
            "schedule": fit.schedule,
            "versions": {package: version(package) for package in ("calograin", "keras", "tf2onnx")},
        },
        beam=describe_beam(used["vertex"], used["direction"]),
        simulated_with=fit.training.simulated_with,
    )
    card["history"] = {key: [x if np.isfinite(x) else None for x in losses] for key, losses in history.items()}
    return export(estimator, train.readouts, card, first_events(Part(train, learnt_from), 1)[0])
