"""A shower's position and direction."""

import math
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from calograin.edm.events import owners
from calograin.edm.truth import Truth
from calograin.errors import UserError
from calograin.estimators.catalogue import SIMPLE, Cost, Method
from calograin.estimators.inputs import Sample, first_events
from calograin.evaluation.bootstrap import Replicas, Resampling
from calograin.evaluation.results import Quantity
from calograin.study.beam import Beam
from calograin.study.events import BeamEvents
from calograin.tasks.base import Answers, Point, Task

Vectors = NDArray[np.float64]
"""Shape (events, 3)."""

# Standard deviations along each direction across the beam. They are several times a fine calorimeter's resolution.
LEAST_POSITION_SPREAD = 2.8
LEAST_ANGLE_SPREAD = 0.025
LEAST_RESPONSE = 0.1
"""An estimate that follows the truth less than this is as good as constant, and has no resolution."""
FEWEST_FOR_A_SPREAD = 50
SAMPLING_ALLOWANCE = 1.4
"""So many events may show a spread that is less than their beam's by this factor."""
SURVEYED_HITS = 500_000
FRONT_QUANTILE = 0.02
"""Of the distances to each event's first hit, this one marks the calorimeter's front."""


def _dot(first: Vectors, second: Vectors) -> NDArray[np.float64]:
    return np.sum(first * second, axis=1)


def _across(vectors: Vectors, direction: Vectors) -> Vectors:
    return vectors - direction * _dot(vectors, direction)[:, None]


class Accuracy(NamedTuple):
    resolution: Replicas
    response: Replicas
    pull: Replicas


def accuracy(errors: Vectors, offsets: Vectors, stated: NDArray[np.float64], resampling: Resampling) -> Accuracy:
    """Per transverse direction. `offsets` are the true values less their mean, and `stated` the estimator's errors.

    The response is the slope of the estimates against the truth. The resolution is the RMS about that line, over the
    response, so an estimator gains nothing by shrinking toward the middle of the beam. A constant shift counts in full.
    """
    squares, overlap = resampling.mean(_dot(errors, errors)), resampling.mean(_dot(errors, offsets))
    with np.errstate(invalid="ignore", divide="ignore"):
        tilt = overlap / resampling.mean(_dot(offsets, offsets))
        response = 1 + tilt
        resolution = np.sqrt((squares - tilt * overlap) / 2) / response
        pull = np.sqrt(resampling.mean(_dot(errors, errors) / stated**2) / 2)
    return Accuracy(np.where(response > LEAST_RESPONSE, resolution, np.nan), response, pull)


def _require_spread(beam: str, position: float, angle: float) -> None:
    """An estimator would learn a narrow beam by heart, and its response could not be measured."""
    if angle < LEAST_ANGLE_SPREAD:
        raise UserError(
            f"The directions of the beam '{beam}' spread by {1000 * angle:.2g} mrad, and an axis needs "
            f'{1000 * LEAST_ANGLE_SPREAD:g}. Give it an angle_spread like "10 deg", or ranges of both theta and phi.'
        )
    if position < LEAST_POSITION_SPREAD:
        raise UserError(
            f"The beam '{beam}' spreads by {position:.2g} mm where it enters the calorimeter, and an axis needs "
            f'{LEAST_POSITION_SPREAD:g}. Give it a position_spread like "20 mm".'
        )


def _angle_spread(gun: Beam) -> float:
    if gun.theta or gun.phi:
        return min(high - low for low, high in (gun.theta or (0, math.pi), gun.phi or (0, math.tau))) / math.sqrt(12)
    return gun.angle_spread / 2


def _narrower_spread(vectors: Vectors) -> float:
    """Of points that lie on a surface, the standard deviation in the direction along it where that is less."""
    return float(np.sqrt(max(np.linalg.eigvalsh(np.cov(vectors.T))[1], 0)))


def _distance_to_front(hits: Sample) -> float:
    inputs, truth = first_events(hits, SURVEYED_HITS)
    event = owners(inputs.offsets)
    flown = _dot(inputs.position - truth["vertex"][event], truth["direction"][event])
    starts = inputs.offsets[:-1][np.diff(inputs.offsets) > 0]
    return float(np.quantile(np.minimum.reduceat(flown, starts), FRONT_QUANTILE)) if len(starts) else 0


class Axis(Task):
    kind = "axis"
    methods: ClassVar = {
        "log-weighted": Method("axis.classical:LogWeighted", 0, SIMPLE._replace(fixed=9)),
        "default": Method("axis.default:DefaultAxis", 1, Cost(8, 2.7e-4, 0, 1.5e-4, 4e-7)),
    }
    usual_estimators = ("log-weighted", "default")
    ranked_by = "angle"
    meaning = (
        "The position is the RMS distance of the estimated point from the true line, and the angle the RMS angle to "
        "the true direction. Each is per transverse direction, and is corrected for its response, which is the slope "
        "of the estimates against the truth."
    )
    quantities: ClassVar = {
        "position": Quantity("Position resolution", "mm"),
        "angle": Quantity("Angular resolution", "rad"),
        "position_pull": Quantity("Position pull width", "", ideal=1),
        "angle_pull": Quantity("Angle pull width", "", ideal=1),
        "position_response": Quantity("Position response", "", ideal=1),
        "angle_response": Quantity("Angle response", "", ideal=1),
    }

    def check_beams(self, beams: Sequence[BeamEvents], sensors: NDArray[np.float64] | None) -> None:
        for name, beam in zip(self.beams, beams, strict=True):
            if beam.simulated and (gun := beam.gun):
                start = np.array(gun.position or (0, 0, 0))
                flight = math.inf if sensors is None else np.linalg.norm(sensors - start, axis=1).min()
                angle = _angle_spread(gun)
                _require_spread(name, math.hypot(gun.position_spread / math.sqrt(3), flight * angle), angle)

    def check_events(self, train: Truth, test: Truth, hits: Sample) -> None:
        flight = _distance_to_front(hits)
        for events in (train, test):
            for number, name in enumerate(self.beams):
                own = events[events["beam"] == number]
                if len(own) >= FEWEST_FOR_A_SPREAD:
                    entry = own["vertex"] + flight * own["direction"]
                    position, angle = (_narrower_spread(each) for each in (entry, own["direction"]))
                    _require_spread(name, position * SAMPLING_ALLOWANCE, angle * SAMPLING_ALLOWANCE)

    def measure(self, answers: Answers, beam: int, resampling: Resampling) -> Point:
        outputs = {name: values.astype(float) for name, values in answers.outputs.items()}
        vertex, direction = (answers.truth[name].astype(float) for name in ("vertex", "direction"))

        shifts = _across(outputs["axis_point"] - vertex, direction)
        on_true_line = outputs["axis_point"] - shifts
        offsets = _across(on_true_line - on_true_line.mean(axis=0), direction)
        position = accuracy(shifts, offsets, outputs["position_error"], resampling)

        turns = outputs["axis_direction"] - direction
        angle = accuracy(turns, direction - direction.mean(axis=0), outputs["angle_error"], resampling)
        replicas = {
            "position": position.resolution,
            "angle": angle.resolution,
            "position_pull": position.pull,
            "angle_pull": angle.pull,
            "position_response": position.response,
            "angle_response": angle.response,
        }
        return self.point(replicas, turns)
