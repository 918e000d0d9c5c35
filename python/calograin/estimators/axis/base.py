"""What the estimators of an axis share: their outputs, their training events and the scale of their errors."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf
from scipy.optimize import minimize

from calograin.edm.truth import Truth
from calograin.errors import UserError
from calograin.estimators.base import Array, Estimator
from calograin.estimators.calibration import energy_span
from calograin.estimators.inputs import Inputs, Sample
from calograin.estimators.lines import Line
from calograin.estimators.tensors import Tensor, hats, log_fraction

LEAST_EVENTS = 20
LEAST_SQUARES = np.array([1e-6, 1e-12], np.float32)
"""Of position and angle: a micrometre and a microradian. A beam with no spread would otherwise give errors of zero."""


class Events(NamedTuple):
    inputs: Inputs
    truth: Truth


def drawn_events(sample: Sample, hits: int) -> Events:
    """Events that have hits, drawn evenly from the whole sample, with about so many hits at most."""
    generator = np.random.default_rng(0)
    chunks: list[tuple[Inputs, Truth, Array]] = []
    share = 1.0

    def thinned(inputs: Inputs, truth: Truth, lots: Array) -> tuple[Inputs, Truth, Array]:
        kept = np.flatnonzero((lots < share) & (np.diff(inputs.offsets) > 0))
        return inputs.take(kept), truth[kept], lots[kept]

    for inputs, truth in sample:
        chunks.append(thinned(inputs, truth, generator.random(len(truth))))
        while sum(len(chunk[0].energy) for chunk in chunks) > hits and _count(chunks) > 4 * LEAST_EVENTS:
            share *= 0.8
            chunks = [thinned(*chunk) for chunk in chunks]
    if _count(chunks) < LEAST_EVENTS:
        raise UserError(
            f"Only {_count(chunks)} training events have hits, and an axis needs {LEAST_EVENTS}. Add events, aim the "
            "beam at the calorimeter, or lower the threshold."
        )
    return Events(Inputs.join([chunk[0] for chunk in chunks]), np.concatenate([chunk[1] for chunk in chunks]))


def _count(chunks: list[tuple[Inputs, Truth, Array]]) -> int:
    return sum(len(chunk[1]) for chunk in chunks)


def squared_misses(point: Array, direction: Array, truth: Truth) -> Array:
    """Shape (events, 2): the squared errors of position and angle, per transverse direction."""
    true_direction = truth["direction"].astype(float)
    distance = np.linalg.norm(np.cross(point - truth["vertex"], true_direction), axis=1)
    sine = np.linalg.norm(np.cross(direction, true_direction), axis=1)
    angle = np.arctan2(sine, np.sum(direction * true_direction, axis=1))
    return np.column_stack([distance, angle]) ** 2 / 2 + LEAST_SQUARES


class ErrorScale:
    """Smooth factors on the errors of position and angle, which give pulls of unit width at each signal."""

    KNOTS = 6
    CURVATURE_WIDTH = 0.2
    """The prior on the bend of ln(variance) at a knot. With few events it leaves a power law."""
    SLOPE_WIDTH = 2.0
    """The prior on its step between knots, which settles knots that no event is near."""

    def __init__(self, signal: Array, squared_pulls: Array) -> None:
        """`squared_pulls` has the shape (events, 2), and is of the errors that are to be scaled."""
        self._span = energy_span(signal + 1)
        basis = self._hats(signal.astype(np.float32)).numpy().astype(float)
        self._logs = np.column_stack([self._fit(basis, column) for column in squared_pulls.T]).astype(np.float32)

    def _fit(self, basis: Array, squares: Array) -> Array:
        """ln(variance) at the knots, by the likelihood of a Gaussian in two dimensions."""
        knots = np.eye(self.KNOTS)
        prior = np.vstack([np.diff(knots, 2, axis=0) / self.CURVATURE_WIDTH, np.diff(knots, axis=0) / self.SLOPE_WIDTH])

        def cost_and_gradient(logs: Array) -> tuple[float, Array]:
            fitted, strain = basis @ logs, prior @ logs
            scaled = squares * np.exp(-fitted)
            return np.sum(scaled + fitted) + strain @ strain / 2, basis.T @ (1 - scaled) + prior.T @ strain

        return minimize(cost_and_gradient, np.full(self.KNOTS, np.log(squares.mean())), jac=True).x

    def _hats(self, signal: Tensor) -> Tensor:
        return hats(log_fraction(signal + 1, *self._span), self.KNOTS)

    def __call__(self, signal: Tensor) -> Tensor:
        """Shape (events, 2)."""
        return tf.exp(tf.matmul(self._hats(signal), self._logs) / 2)


class AxisEstimator(Estimator):
    """The point is that of the axis at the shower's energy-weighted depth. Errors are per transverse direction."""

    outputs = ("axis_point", "axis_direction", "position_error", "angle_error")

    def _learn_blind_errors(self, truth: Truth) -> None:
        """An event with no hits gets the origin and the beam's usual direction, with the errors of that guess."""
        usual = np.broadcast_to(truth["direction"].mean(axis=0), (len(truth), 3))
        self._blind_errors = np.sqrt(squared_misses(np.zeros(3), usual, truth).mean(axis=0)).astype(np.float32)

    def _answer(self, line: Line, errors: Tensor, signal: Tensor) -> tuple[Tensor, ...]:
        errors = tf.where(signal[:, None] > 0, errors, self._blind_errors)
        return line.point, line.direction, errors[:, 0], errors[:, 1]
