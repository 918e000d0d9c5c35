"""A shower's position and direction."""

import math
from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from calograin.edm.events import owners
from calograin.edm.truth import Truth
from calograin.errors import UserError
from calograin.estimators.catalogue import SIMPLE, Cost, Method
from calograin.estimators.inputs import Sample, first_events
from calograin.evaluation.angles import stated_angles
from calograin.evaluation.bootstrap import Replicas, Resampling, summarised
from calograin.evaluation.measured import Measured
from calograin.evaluation.results import Quantity
from calograin.evaluation.roc import summarised_share
from calograin.study.beam import Beam
from calograin.study.events import BeamEvents
from calograin.tasks.base import AngleBin, Answers, Point, Task

Vectors = NDArray[np.float64]
"""Shape (events, 3)."""

# Standard deviations along each direction across the beam. They are several times a fine calorimeter's resolution.
LEAST_POSITION_SPREAD = 2.8
LEAST_ANGLE_SPREAD = 0.025
LEAST_RESPONSE = 0.1
"""An estimate that follows the truth less than this is as good as constant, and has no resolution."""
CORE_SHARE = 0.68
CORE_RADIUS = math.sqrt(-2 * math.log(1 - CORE_SHARE))
"""The circle that holds that share of a Gaussian in two dimensions, in standard deviations."""
FAR_RADII = 4
"""An event that misses by so many of those radii is in the tail. A Gaussian has none there."""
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
    core: Replicas
    response: Replicas
    pull: Replicas
    is_far: NDArray[np.bool_]


def _is_far(errors: Vectors) -> NDArray[np.bool_]:
    squares = _dot(errors, errors)
    return squares > FAR_RADII**2 * np.quantile(squares, CORE_SHARE)


def _tilt(errors: Vectors, offsets: Vectors, weights: NDArray[np.bool_] | int, resampling: Resampling) -> Replicas:
    """The slope of the errors against the truth, which is the response less 1."""
    return resampling.sum(weights * _dot(errors, offsets)) / resampling.sum(weights * _dot(offsets, offsets))


def _over_response(width: Replicas, tilt: Replicas) -> Replicas:
    return np.where(1 + tilt > LEAST_RESPONSE, width / (1 + tilt), np.nan)


@np.errstate(invalid="ignore", divide="ignore")
def accuracy(errors: Vectors, offsets: Vectors, stated: NDArray[np.float64], resampling: Resampling) -> Accuracy:
    """Per transverse direction. `offsets` are the true values less their mean, and `stated` the estimator's errors.

    The response is the slope of the estimates against the truth. The resolution is the RMS about that line, over the
    response, so an estimator gains nothing by shrinking toward the middle of the beam. A constant shift counts in full.
    The core is the same with a quantile in place of the RMS, and with a slope that far events do not pull.
    """
    squares = _dot(errors, errors)
    tilt = _tilt(errors, offsets, 1, resampling)
    rms = np.sqrt((resampling.mean(squares) - tilt * resampling.mean(_dot(errors, offsets))) / 2)
    pull = np.sqrt(resampling.mean(squares / stated**2) / 2)

    is_far = _is_far(errors)
    core_tilt = _tilt(errors, offsets, ~is_far, resampling)
    distances = np.linalg.norm(errors - core_tilt[0] * offsets, axis=1)
    core = resampling.quantile(distances, CORE_SHARE) / CORE_RADIUS
    return Accuracy(_over_response(rms, tilt), _over_response(core, core_tilt), 1 + tilt, pull, is_far)


def _bias(errors: Vectors, rising: Vectors, resampling: Resampling) -> Measured:
    """The mean error along `rising`, of the events that are not far."""
    is_near = ~_is_far(errors)
    return summarised(resampling.sum(is_near * _dot(errors, rising)) / resampling.sum(is_near.astype(float)))


def _errors(answers: Answers) -> tuple[Vectors, Vectors]:
    """From the true line to the estimated point, and from the true direction to the estimated one."""
    vertex, direction = (answers.truth[name].astype(float) for name in ("vertex", "direction"))
    return _across(answers.outputs["axis_point"] - vertex, direction), answers.outputs["axis_direction"] - direction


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
    if angles := stated_angles(gun):
        return min(each.high - each.low for each in angles) / math.sqrt(12)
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
    ranked_by = "angle_core"
    meaning = (
        "The position is the RMS distance of the estimated point from the true line, and the angle the RMS angle to "
        "the true direction. Each is per transverse direction, and is corrected for its response, which is the slope "
        "of the estimates against the truth. A few far events can set an RMS, as when photons convert in a tracker. So "
        "designs are ranked by the core: the width of a Gaussian that holds 68% of the events within the same radius."
    )
    meaning_in_bins = "A bias is the mean error toward a larger value of the angle below it, without the far events."
    quantities: ClassVar = {
        "position": Quantity("Position resolution", "mm"),
        "angle": Quantity("Angular resolution", "rad"),
        "position_core": Quantity("Core position resolution", "mm"),
        "angle_core": Quantity("Core angular resolution", "rad"),
        "tail_fraction": Quantity("Tail fraction"),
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
        direction = answers.truth["direction"].astype(float)
        shifts, turns = _errors(answers)

        on_true_line = outputs["axis_point"] - shifts
        offsets = _across(on_true_line - on_true_line.mean(axis=0), direction)
        position = accuracy(shifts, offsets, outputs["position_error"], resampling)

        angle = accuracy(turns, direction - direction.mean(axis=0), outputs["angle_error"], resampling)
        replicas = {
            "position": position.resolution,
            "angle": angle.resolution,
            "position_core": position.core,
            "angle_core": angle.core,
            "position_pull": position.pull,
            "angle_pull": angle.pull,
            "position_response": position.response,
            "angle_response": angle.response,
        }
        is_far = position.is_far | angle.is_far
        point = self.point(replicas, np.where(is_far[:, None], 0, turns))
        point.figures["tail_fraction"] = summarised_share(resampling.mean(is_far.astype(float)), len(answers))
        return point

    @property
    def angle_quantities(self) -> Mapping[str, Quantity]:
        return {
            "angle_core": self.quantities["angle_core"],
            "angle_bias": Quantity("Angular bias", "rad"),
            "position_core": self.quantities["position_core"],
            "position_bias": Quantity("Position bias", "mm"),
        }

    def measure_bin(self, events: AngleBin, beam: int) -> Mapping[str, Measured]:
        shifts, turns = _errors(events.answers)
        return {
            **super().measure_bin(events, beam),
            "position_bias": _bias(shifts, events.rising, events.resampling),
            "angle_bias": _bias(turns, events.rising, events.resampling),
        }
