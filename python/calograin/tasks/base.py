"""The interface of a task. docs/architecture.md shows how to add one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from calograin.edm.truth import Truth
from calograin.estimators.catalogue import Method
from calograin.estimators.inputs import Sample, Targets
from calograin.evaluation.bootstrap import Replicas, Resampling, certain, summarised
from calograin.evaluation.measured import FAILED, Measured
from calograin.evaluation.results import Quantity, Scores, Validation
from calograin.study.events import BeamEvents

WINDOW = np.log(1.4)
"""Validation events within this distance in ln E stand for an energy. It biases a figure ∝ 1/√E by about 1%."""
FEWEST_IN_WINDOW = 200
"""The window grows until it has so many."""


@dataclass(frozen=True)
class Answers:
    """An estimator's outputs for some events, and the truth."""

    outputs: Mapping[str, NDArray[Any]]
    """Test events also have "hits", the number that the design reads."""
    truth: Truth

    def __len__(self) -> int:
        return len(self.truth)

    def __getitem__(self, events: NDArray[Any]) -> "Answers":
        return Answers({name: values[events] for name, values in self.outputs.items()}, self.truth[events])

    @classmethod
    def join(cls, parts: Sequence["Answers"]) -> "Answers":
        outputs = {name: np.concatenate([part.outputs[name] for part in parts]) for name in parts[0].outputs}
        return cls(outputs, np.concatenate([part.truth for part in parts]))

    def near(self, energy: float) -> "Answers":
        """Of events with a spectrum. The window is even about the energy, so that the figures' slopes cancel."""
        distance = np.log(self.truth["energy"] / energy)
        if not len(distance):
            return self
        even_reach = min(WINDOW, distance.max(), -distance.min())
        enough = np.sort(np.abs(distance))[:FEWEST_IN_WINDOW][-1]
        return self[np.abs(distance) <= max(even_reach, enough)]


class Unseen(NamedTuple):
    """Answers for training events, from fits that have not learnt from them."""

    from_half: Answers
    """Of the two repeats, each for the other's events."""
    from_nearly_all: Answers | None = None
    """Of the validator, where the task has one."""


class Point(NamedTuple):
    """The figures at one energy."""

    figures: dict[str, Measured]
    logs: Replicas
    """Of the figure that ranks the designs."""
    errors: NDArray[np.float64]
    """One or more for each event. See Scores.answers."""


class AngleBin(NamedTuple):
    """The test events of one energy, within a narrow range of θ or of φ."""

    answers: Answers
    rising: NDArray[np.float64]
    """Shape (events, 3): unit vectors across the true direction, toward a larger value of that angle."""
    whole: Mapping[str, Measured]
    """The figures of that energy at all angles."""

    @property
    def resampling(self) -> Resampling:
        return Resampling(len(self.answers), 0)


@dataclass(frozen=True)
class Task:
    """A subclass states the class variables and `measure`. All else has a default. Nothing here imports TensorFlow."""

    name: str
    beams: tuple[str, ...]

    kind: ClassVar[str]
    methods: ClassVar[Mapping[str, Method]]
    """Its estimators. One is called "default"."""
    usual_estimators: ClassVar[Sequence[str]] = ("default",)
    quantities: ClassVar[Mapping[str, Quantity]]
    """Its figures."""
    ranked_by: ClassVar[str]
    """The figure that ranks the designs. It is positive, and smaller is better."""
    meaning: ClassVar[str] = ""
    """What a report says of its figures."""
    meaning_in_bins: ClassVar[str] = ""
    """And of those against the angles."""
    has_validator: ClassVar[bool] = False
    """Requirements need a further fit, on nearly all of the training events."""

    # Which events it needs

    def test_energies(self, beams: Sequence[BeamEvents]) -> list[list[float]]:
        """For each beam, in rising order."""
        return [sorted(beam.test.energies) for beam in beams]

    def check_beams(self, beams: Sequence[BeamEvents], sensors: NDArray[np.float64] | None) -> None:
        """Refuse what the study file shows to be unfit. `sensors` has their origins, where they are known."""

    def usable(self, train: Truth) -> NDArray[np.bool_]:
        """Which of its beams' training events it learns from."""
        return np.ones(len(train), bool)

    def check_events(self, train: Truth, test: Truth, hits: Sample) -> None:
        """Refuse what only the events show to be unfit. `hits` has those of `train`, with their truth."""

    def targets(self, truth: Truth) -> Targets:
        return truth

    # Its figures

    @property
    def judged(self) -> Sequence[int]:
        """The beams that have figures, and a ranking."""
        return range(len(self.beams))

    def beams_behind(self, beam: int) -> Sequence[int]:
        """The beams whose events give that one's figures."""
        return [beam]

    def measure(self, answers: Answers, beam: int, resampling: Resampling) -> Point:
        """The figures of events of one energy."""
        raise NotImplementedError

    def point(self, replicas: Mapping[str, Replicas], errors: NDArray[np.float64]) -> Point:
        """For `measure` to return, from the replicas of each figure."""
        with np.errstate(invalid="ignore", divide="ignore"):
            logs = certain(np.log(replicas[self.ranked_by]))
        return Point({name: summarised(values) for name, values in replicas.items()}, logs, errors)

    @property
    def angle_quantities(self) -> Mapping[str, Quantity]:
        """The figures that are shown against θ and φ."""
        return {self.ranked_by: self.quantities[self.ranked_by]}

    def measure_bin(self, events: AngleBin, beam: int) -> Mapping[str, Measured]:
        """At least the `angle_quantities`."""
        return self.measure(events.answers, beam, events.resampling).figures

    def scores(self, points: Mapping[float, Answers], beam: int) -> Scores:
        """`points` has the test events of `beams_behind`, by their energy."""
        return PointScores(self, points, beam)

    def validation(self, unseen: Unseen, beam: int, energies: Sequence[float]) -> Validation:
        """By default the repeats stand for the exported fit, and so a figure errs on the safe side."""

        @cache
        def figures(energy: float) -> dict[str, Measured]:
            answers = unseen.from_half.near(energy)
            return self.measure(answers, beam, Resampling(len(answers), 0)).figures if len(answers) else {}

        return lambda name, energy: figures(energy).get(name, FAILED)


@dataclass(frozen=True, eq=False)
class PointScores(Scores):
    """Of a task whose figures at one energy do not depend on the others."""

    task: Task
    events: Mapping[float, Answers]
    beam: int

    @cached_property
    def _points(self) -> list[Point]:
        samples = (self.events[energy] for energy in self.energies)
        return [self.task.measure(each, self.beam, Resampling(len(each), n)) for n, each in enumerate(samples)]

    @property
    def energies(self) -> list[float]:
        return sorted(self.events)

    @property
    def counts(self) -> list[int]:
        return [len(self.events[energy]) for energy in self.energies]

    @property
    def figures(self) -> list[dict[str, Measured]]:
        return [point.figures for point in self._points]

    @cached_property
    def logs(self) -> Replicas:
        return np.column_stack([point.logs for point in self._points])

    @property
    def answers(self) -> list[NDArray[np.float64]]:
        return [point.errors.ravel() for point in self._points]
