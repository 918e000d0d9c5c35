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
from calograin.estimators.layout import Layout
from calograin.estimators.lines import Line, usual_direction
from calograin.estimators.modules.flattening import Flattened, flattening
from calograin.estimators.tensors import Tensor, hats, log_fraction

LEAST_EVENTS = 20
LEAST_SQUARES = np.array([1e-6, 1e-12], np.float32)
"""Of position and angle: a micrometre and a microradian. A beam with no spread would otherwise give errors of zero."""
STRAY_MEDIANS = 10
"""A shower that misses its line by so many times the median at its signal is not learnt from."""
BAND_EVENTS = 30
MOST_BANDS = 30


class Events(NamedTuple):
    inputs: Inputs
    truth: Truth


def drawn_events(sample: Sample, hits: int) -> tuple[Events, int]:
    """Events with a signal, drawn evenly from the whole sample, with about so many hits. Then how many there were.

    Each event draws a lot, and those with the lowest are kept.
    """
    generator = np.random.default_rng(0)
    kept: list[Events] = []
    lots, highest, events = np.zeros(0), 1.0, 0
    for inputs, truth in sample:
        hits_so_far = np.concatenate([[0], np.cumsum(inputs.energy > 0)])
        has_signal = np.diff(hits_so_far[inputs.offsets]) > 0
        events += int(has_signal.sum())
        new_lots = generator.random(len(truth))
        drawn = np.flatnonzero(has_signal & (new_lots < highest))
        inputs = Inputs.join([*(each.inputs for each in kept), inputs.take(drawn)])
        truth = np.concatenate([*(each.truth for each in kept), truth[drawn]])
        lots = np.concatenate([lots, new_lots[drawn]])

        order = np.argsort(lots)
        room = max(int(np.searchsorted(np.cumsum(np.diff(inputs.offsets)[order]), hits)), 5 * LEAST_EVENTS)
        if room < len(lots):
            highest = lots[order[room]]
        kept, lots = [Events(inputs.take(order[:room]), truth[order[:room]])], lots[order[:room]]
    if events < LEAST_EVENTS:
        raise UserError(
            f"Only {events} training events have hits, and an axis needs {LEAST_EVENTS}. Add events, aim the beam at "
            "the calorimeter, or lower the threshold."
        )
    return kept[0], events


def squared_misses(point: Array, direction: Array, truth: Truth) -> Array:
    """Shape (events, 2): the squared errors of position and angle, per transverse direction."""
    true_direction = truth["direction"].astype(float)
    distance = np.linalg.norm(np.cross(point - truth["vertex"], true_direction), axis=1)
    sine = np.linalg.norm(np.cross(direction, true_direction), axis=1)
    angle = np.arctan2(sine, np.sum(direction * true_direction, axis=1))
    return np.column_stack([distance, angle]) ** 2 / 2 + LEAST_SQUARES


def on_course(signal: Array, outside: Array, squares: Array) -> Array:
    """Whether each shower lies on its primary's line, by the squared distance of a first fit from that line.

    A photon that converts in a tracker showers far from it. No estimator can mend that, and a few such events would
    outweigh all others in a fit, and set every event's error. An event is set beside others with the same whole
    signal, which includes the share `outside` its leading shower.
    """
    signal = signal / np.maximum(1 - outside, 0.01)
    usual = np.zeros(len(signal))
    for band in np.array_split(np.argsort(signal), np.clip(len(signal) // BAND_EVENTS, 1, MOST_BANDS)):
        usual[band] = np.median(squares[band])
    return squares <= STRAY_MEDIANS**2 * usual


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


class SplitErrors:
    """Widens the errors of an event with much signal far from its leading shower.

    Such a photon has converted early, and a field has bent its two halves far off its line.
    """

    USUAL_QUANTILE = 0.99
    LEAST_SHARE = 0.02
    RISE = 2.0
    """The widening starts at the share that showers on course rarely exceed, and is full so many times farther on."""

    def __init__(self, outside: Array, squares: Array, is_on_course: Array) -> None:
        """`outside` is each event's share of far signal, and `squares` are the squared misses of a first line."""
        self._start = max(float(np.quantile(outside[is_on_course], self.USUAL_QUANTILE)), self.LEAST_SHARE)
        weights = self._weights(outside).numpy() ** 2
        self._widths = np.sqrt((weights * ~is_on_course) @ squares / (weights.sum() + 1)).astype(np.float32)

    def _weights(self, outside: Tensor) -> Tensor:
        return tf.clip_by_value((outside / self._start - 1) / self.RISE, 0.0, 1.0)

    def __call__(self, errors: Tensor, outside: Tensor) -> Tensor:
        """`errors` has the shape (events, 2)."""
        return tf.sqrt(tf.square(errors) + tf.square(self._weights(outside)[:, None] * self._widths))


class AxisEstimator(Estimator):
    """The point is that of the axis at the shower's energy-weighted depth. Errors are per transverse direction."""

    outputs = ("axis_point", "axis_direction", "position_error", "angle_error")

    _splits: SplitErrors

    def __init__(self, layout: Layout, schedule: float = 1) -> None:
        super().__init__(layout, schedule)
        self.batch_events = 256

    def _learn_stack(self, example: Events) -> Events:
        """Returns the events as a flat stack has them. All else that an estimator does is on such hits."""
        self._flatten = flattening(self.layout, example.inputs)
        self._stack = self._flatten.layout
        self._learn_blind_errors(example.truth)
        return Events(self._flatten.inputs(example.inputs), example.truth)

    def _learn_blind_errors(self, truth: Truth) -> None:
        """Those of guessing the origin and the beam's usual direction."""
        usual = np.broadcast_to(usual_direction(truth), (len(truth), 3))
        self._blind_errors = np.sqrt(squared_misses(np.zeros(3), usual, truth).mean(axis=0)).astype(np.float32)

    def _answer(self, flat: Flattened, middle: Tensor, line: Line, errors: Tensor) -> tuple[Tensor, ...]:
        """The outputs, from a line about `middle`. A position needs hits in one layer, and a direction in two."""
        hits = flat.hits
        if self.layout.faces is not None:
            errors = self._splits(errors, flat.outside)
        profile = hits.sums(tf.nn.relu(hits.energy), hits.layer(self._stack), self._stack.layers)
        layers = tf.reduce_sum(tf.sign(profile), axis=1, keepdims=True)
        errors = tf.where(layers > [0.5, 1.5], errors, self._blind_errors)
        return line.point + middle, line.direction, errors[:, 0], errors[:, 1]
