"""What one estimator gives on one design, for one beam of any task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from calograin.evaluation.bootstrap import Replicas
from calograin.evaluation.measured import FAILED, Measured
from calograin.evaluation.moments import Sample
from calograin.readout.size import Size

SHOWN_AS = {"%": ("%", 100), "mm": ("mm", 1), "rad": ("mrad", 1000), "": ("", 1)}
"""For each unit in which figures are kept: that in which they are shown, and the factor."""


class Quantity(NamedTuple):
    """What a figure means."""

    label: str
    unit: Literal["%", "mm", "rad", ""] = "%"
    """Figures in "%" are kept as fractions."""
    ideal: float = 0
    """A requirement limits the distance from this value."""
    highest: float | None = None
    """The most that it can be."""
    overall: bool = False
    """It describes all test energies together."""

    @property
    def in_text(self) -> str:
        """The label within a sentence, where only an abbreviation keeps its capitals."""
        return self.label if self.label[:2].isupper() else self.label[:1].lower() + self.label[1:]

    @property
    def shown_unit(self) -> str:
        return SHOWN_AS[self.unit][0]

    @property
    def scale(self) -> float:
        return SHOWN_AS[self.unit][1]


class Scores(ABC):
    """The figures of one fit. Lists follow the rising test energies."""

    @property
    @abstractmethod
    def energies(self) -> list[float]: ...

    @property
    @abstractmethod
    def counts(self) -> list[int]:
        """Of the test events."""

    @property
    @abstractmethod
    def figures(self) -> list[dict[str, Measured]]: ...

    @property
    @abstractmethod
    def logs(self) -> Replicas:
        """Shape (replicas, energies): the logarithm of the figure that ranks the designs. NaN where it fails."""

    @property
    @abstractmethod
    def answers(self) -> list[Sample]:
        """Numbers that vary from event to event as the errors do. They show how far two trainings disagree."""

    @property
    def overall(self) -> dict[str, Measured]:
        return {}

    def column(self, name: str) -> list[Measured]:
        return [figures[name] for figures in self.figures]

    def figure(self, name: str, energy: float | None) -> Measured:
        return self.overall[name] if energy is None else self.figures[self.energies.index(energy)][name]


Validation = Callable[[str, float | None], Measured]
"""Like Scores.figure, from training events that the estimator has not seen. Designs are chosen on it."""


def unvalidated(name: str, energy: float | None) -> Measured:
    return FAILED


@dataclass(frozen=True, eq=False)
class Result:
    design: str
    estimator: str
    scores: Scores
    history: Mapping[str, list[float]] = field(default_factory=dict)
    size: Size | None = None
    repeats: Sequence[Scores] = ()
    """Of further trainings, each with its own seed and half of the training events."""
    validation: Validation = unvalidated
    missed: Sequence[int] = ()
    """At each energy, how many test events were left out because they miss the calorimeter."""

    @cached_property
    def disagreement(self) -> Sample:
        """At each energy: the variance of an event's answers between the repeats, over that between events."""
        shares = []
        for answers in zip(*(repeat.answers for repeat in self.repeats), strict=True):
            values = np.array(answers)
            values -= values.mean(axis=1, keepdims=True)
            shares.append(values.var(axis=0, ddof=1).mean() / (values.var() or 1))
        return np.array(shares)

    @property
    def energies(self) -> list[float]:
        return self.scores.energies
