"""Fitting estimators, and keeping what they say of events that they have not seen."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from calograin.campaign.checks import by_test_energy
from calograin.campaign.designs import LayerChoice
from calograin.campaign.fits import Fit
from calograin.campaign.training import DesignEvents, Training
from calograin.estimators.catalogue import train_estimator
from calograin.estimators.inputs import Part
from calograin.estimators.layout import survey
from calograin.estimators.mixing import Retargeted
from calograin.estimators.placement import choose_layers
from calograin.files import replacing
from calograin.tasks.base import Answers

if TYPE_CHECKING:
    from calograin.estimators.base import Estimator, History

Arrays = Mapping[str, NDArray[Any]]


class EventRecord(NamedTuple):
    """What all of a design's fits for a task say alike."""

    truth: NDArray[np.void]
    missed: NDArray[np.bool_]
    faint: NDArray[np.bool_]
    hits: NDArray[np.int32]
    """How many the design reads."""
    shower: NDArray[np.float32]
    """Shape (4, hits): x, y, z and the energy, for one event of the first beam at its middle energy."""
    trained_on: NDArray[np.int32]
    """The training events' PDG codes."""

    @classmethod
    def of(cls, training: Training, train: DesignEvents, test: DesignEvents) -> "EventRecord":
        groups = list(by_test_energy(test.beams[0].truth["energy"], training.beams[0].test_energies).values())
        middle = groups[len(groups) // 2]
        shown = middle[~test.missed[middle]][0]
        ((shower, _),) = Part(test, np.arange(len(test.truth)) == shown)
        counts = [sum(np.diff(hits.offsets) for hits in merged) for beam in test.beams for merged in beam.hits()]
        hits = np.concatenate(counts).astype(np.int32)
        points = np.vstack([shower.position.T, shower.energy])
        return cls(test.truth, test.missed, test.faint, hits, points, np.unique(train.truth["pdg"]))


class Outcome(NamedTuple):
    """What is kept of a fit."""

    facts: EventRecord
    tested: Arrays
    """Its outputs for the test events. A validator has none."""
    unseen: Answers | None = None

    def save(self, path: Path) -> None:
        groups = {"facts": self.facts._asdict(), "tested": self.tested}
        if self.unseen is not None:
            groups |= {"unseen": self.unseen.outputs, "unseen_events": {"truth": self.unseen.truth}}
        arrays: dict[str, Any] = {f"{group}.{name}": a for group, named in groups.items() for name, a in named.items()}
        with replacing(path) as temporary:
            np.savez(temporary, **arrays)

    @classmethod
    def load(cls, path: Path) -> "Outcome":
        groups: dict[str, dict[str, Any]] = {}
        with np.load(path) as arrays:
            for key, array in arrays.items():
                group, _, name = key.partition(".")
                groups.setdefault(group, {})[name] = array
        unseen = Answers(groups["unseen"], groups["unseen_events"]["truth"]) if "unseen" in groups else None
        return cls(EventRecord(**groups["facts"]), groups.get("tested", {}), unseen)

    @property
    def answers(self) -> Answers:
        """For all test events, also those that miss."""
        return Answers({**self.tested, "hits": self.facts.hits}, self.facts.truth)


def fit_estimator(fit: Fit, train: DesignEvents) -> tuple["Estimator", "History"]:
    task = fit.training.task
    sample = Retargeted(train.mixed(fit.split(train).learnt_from), task.targets)
    layout = survey(sample, len(train.readouts))
    return train_estimator(fit.estimator, sample, layout, fit.schedule, fit.seed, task.methods)


def run_repeat(fit: Fit, train: DesignEvents, test: DesignEvents, facts: EventRecord) -> Outcome:
    """Or the validator."""
    estimator, _ = fit_estimator(fit, train)
    unseen = fit.split(train).unseen
    answers = Answers(estimator.predict(Part(train, unseen)), train.truth[unseen])
    return Outcome(facts, {} if fit.repeat == "validator" else estimator.predict(test), answers)


def best_layers(training: Training, choice: LayerChoice) -> list[int]:
    """For the energy of the task's beams."""
    events = training.training_events(choice.candidates)
    sample = Retargeted(events.mixed(~events.missed), lambda truth: truth["energy"])
    return choose_layers(sample, choice.layers, choice.count, training.test_energies)
