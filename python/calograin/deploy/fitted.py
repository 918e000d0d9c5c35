"""The models of a study's fits."""

import math
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import numpy as np

from calograin.campaign.fits import Fit
from calograin.campaign.fitting import EventRecord, Outcome, fit_estimator
from calograin.campaign.training import DesignEvents
from calograin.deploy.card import describe_beam, describe_input, make_card, with_card
from calograin.deploy.model import ESTIMATES, Model
from calograin.estimators.catalogue import train_estimator
from calograin.estimators.inputs import first_events
from calograin.estimators.mixing import Retargeted
from calograin.evaluation.results import Result
from calograin.tasks.energy import Energy
from calograin.tasks.energy.scores import EnergyScores

SUM_EVENTS = 10_000
"""So many calibrate the energy sum of a model of another task."""


def _task_card(fit: Fit) -> dict[str, Any] | None:
    task = fit.training.task
    return None if isinstance(task, Energy) else {"name": task.name, "kind": task.kind, "beams": list(task.beams)}


def export_fit(fit: Fit, train: DesignEvents) -> bytes:
    """Train, and return the model. Its card has the losses, until the study's figures take their place."""
    from calograin.deploy.export import export  # These import TensorFlow, which only training needs.
    from calograin.estimators.base import Joined

    estimator, history = fit_estimator(fit, train)
    learnt_from = fit.split(train).learnt_from
    sample, used = train.mixed(learnt_from), train.truth[learnt_from]
    sums = None
    if not set(ESTIMATES) <= set(estimator.outputs):
        spread_out = learnt_from & (np.cumsum(learnt_from) % math.ceil(len(used) / SUM_EVENTS) == 0)
        some = Retargeted(train.mixed(spread_out), lambda truth: truth["energy"])
        energy_sum, _ = train_estimator("sum-e", some, estimator.layout)
        estimator, sums = Joined(energy_sum, estimator), energy_sum.predict(some)["estimate"]
    flights = np.array([beam.stated.gun.distance if beam.stated.gun else 0 for beam in fit.training.beams])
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
        beam=describe_beam(used["vertex"], used["direction"], flights[used["beam"]]),
        simulated_with=fit.training.simulated_with,
        task=_task_card(fit),
        sums=sums,
    )
    card["history"] = {key: [x if np.isfinite(x) else None for x in losses] for key, losses in history.items()}
    return export(estimator, train.readouts, card, first_events(sample, 1)[0])


def run_exported(fit: Fit, test: DesignEvents, facts: EventRecord) -> Outcome:
    """A study's figures are those of the file that it hands over."""
    model = Model(fit.model_path)
    chunks = [model.outputs(merged, beam.encodings) for beam in test.beams for merged in beam.hits()]
    return Outcome(facts, {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]})


class FittedModel:
    def __init__(self, fit: Fit) -> None:
        self._fit, self._card = fit, Model(fit.model_path).card
        self.history = {key: np.array(losses, float).tolist() for key, losses in self._card.pop("history").items()}

    def published(self, results: Mapping[str, Result]) -> bytes:
        """With its figures for each beam. Designs and tasks that differ only in their names share a fit."""
        card: dict[str, Any] = self._card | {"design": self._fit.design.name}
        if task := _task_card(self._fit):
            card["task"] = card["task"] | task
        card["performance"] = [{"beam": beam} | each for beam, result in results.items() for each in _points(result)]
        return with_card(self._fit.model_path.read_bytes(), card)


def _points(result: Result) -> list[dict[str, Any]]:
    scores = result.scores
    # An energy model has the names of results.csv.
    figures = [point.figures() for point in scores.points] if isinstance(scores, EnergyScores) else scores.figures
    return [
        {"energy_gev": energy, "events": events} | {name: None if each.failed else each for name, each in named.items()}
        for energy, events, named in zip(scores.energies, scores.counts, figures, strict=True)
    ]
