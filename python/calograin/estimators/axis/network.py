"""The network that moves a first line toward a shower's axis, in rounds of weighted line fits.

Its tensors have the shape (channels, slices, 2, events). Events come last since channels are too few to fill a
processor's vectors. Both directions share the weights.
"""

from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from calograin.estimators.axis.features import CENTROIDS, COLUMNS, Viewer
from calograin.estimators.tensors import Tensor

HIDDEN = 24
ERROR_HIDDEN = 16
SIGNED = CENTROIDS + 2
"""A slice's inputs that change sign in a mirror: its centroids, and two harmonics of the line's place in the cell."""
MIXED = 6
"""Learnt mixtures of those, over a slice and its two neighbours."""
LEVER_RIDGE = 1e-2
"""In squared shower lengths. It keeps the slope of a shower in one slice as it is."""


class Matrix(NamedTuple):
    outputs: int
    inputs: int
    gain: float
    """Of its random start. Small last layers make the untrained network a plain weighted fit."""


class Fit(NamedTuple):
    """A weighted line fit over the slices."""

    shift: Tensor
    slope: Tensor
    shares: Tensor
    """The slices' weights, which add up to 1."""
    leverage: Tensor
    """The variance of the line at each slice, over its least."""
    summary: Tensor
    """Three channels: how much weight there is, where, and how far it is spread."""


class Network(keras.layers.Layer):
    """Gives each slice a weight and a corrected centroid, fits a line through those, and starts again from that line.

    Hidden layers see only what a mirror leaves alone, and their outputs multiply what it flips. So a mirrored shower
    gets the mirrored line, and no direction is preferred.
    """

    def __init__(self, viewer: Viewer, rounds: int) -> None:
        super().__init__(autocast=False)
        self._rounds = rounds
        self._wave_numbers = (2 * np.pi / viewer.pitches)[None, :, :, None].astype(np.float32)
        self._log_precisions = -2 * np.log(viewer.widths / viewer.widths.min())[None, :, :, None].astype(np.float32)
        log_pitches = np.log(viewer.pitches) / 2
        labels = [np.column_stack([label, label]) for label in viewer.labels.T]
        self._constants = np.array([log_pitches, log_pitches[:, ::-1], *labels], np.float32)[..., None]

        # Beside the signed channels' sizes: the unsigned columns, the constants, two from the last fit, and a 1.
        unsigned = sum(COLUMNS.values()) - CENTROIDS - 1 + len(self._constants) + 3
        one_round = {
            "mix": Matrix(MIXED, 3 * SIGNED, 2.0),
            "first": Matrix(HIDDEN, SIGNED + MIXED + unsigned, 1.0),
            "second": Matrix(HIDDEN, HIDDEN, 1.0),
            "context": Matrix(HIDDEN, 2 * HIDDEN + 1, 0.5),
            "last": Matrix(1 + SIGNED + MIXED, HIDDEN + 1, 0.05),
        }
        self._shapes = [(f"{name} {n}", matrix) for n in range(rounds) for name, matrix in one_round.items()]
        self._shapes += [
            ("errors", Matrix(ERROR_HIDDEN, 2 * HIDDEN + 6, 1.0)),
            ("scale", Matrix(2, ERROR_HIDDEN + 1, 0.1)),
        ]
        # One variable holds all matrices, since the optimiser's time to compile grows with their number.
        widths = np.concatenate([np.full(m.outputs * m.inputs, m.gain / m.inputs**0.5) for _, m in self._shapes])
        self._flat = self.add_weight(widths.shape, keras.initializers.RandomNormal(stddev=1.0))
        self._flat.assign(self._flat * widths)

    def lines(self, features: Tensor) -> tuple[list[Tensor], Tensor]:
        """Each round's shift and slope, of shape (events, 2, 2). Then the last one's two relative variances."""
        pieces = tf.split(self._flat.value, [m.outputs * m.inputs for _, m in self._shapes])
        matrices = {name: tf.reshape(piece, m[:2]) for (name, m), piece in zip(self._shapes, pieces, strict=True)}

        def dense(name: str, *inputs: Tensor) -> Tensor:
            joined = tf.concat(inputs, axis=0)
            product = tf.matmul(matrices[name], tf.reshape(joined, [joined.shape[0], -1]))
            return tf.reshape(product, [product.shape[0], joined.shape[1], 2, -1])

        columns = tf.split(tf.transpose(features, [1, 2, 3, 0]), list(COLUMNS.values()))
        centroids, sizes, sine, cosine, along, signal, context = columns
        filled, ones = tf.sign(signal), tf.ones_like(along)
        one = ones[:, :1]
        fixed = tf.concat([sizes, along, signal, context, self._constants * ones, ones], axis=0)
        shift = slope = 0 * one
        hidden, feedback = 0.0, tf.concat([0 * ones, 0 * ones], axis=0)
        lines = []
        for n in range(self._rounds):
            line = shift + slope * along
            misses = (centroids - line) * filled
            phase = tf.stop_gradient(line) * self._wave_numbers
            off_centre = sine * tf.cos(phase) - cosine * tf.sin(phase)
            on_centre = cosine * tf.cos(phase) + sine * tf.sin(phase)
            signed = tf.concat([_bounded(misses, 2.0), off_centre / 5, off_centre * on_centre / 5], axis=0)
            padded = tf.pad(signed, [[0, 0], [1, 1], [0, 0], [0, 0]])
            signed = tf.concat([signed, dense(f"mix {n}", signed, padded[:, 2:], padded[:, :-2])], axis=0)

            first = tf.nn.relu(dense(f"first {n}", 2 * tf.abs(signed), on_centre, fixed, feedback) + hidden)
            mean = _over_slices(first * filled) / (_over_slices(filled) + 1)
            other_direction = tf.concat([mean[:, :, 1:], mean[:, :, :1]], axis=2)
            hidden = tf.nn.relu(dense(f"second {n}", first) + dense(f"context {n}", mean, other_direction, one))
            log_weight, gates = tf.split(dense(f"last {n}", hidden, ones), [1, SIGNED + MIXED])

            # Untrained, a slice counts by the root of its signal, and early ones more.
            weights = tf.exp(_bounded(2 * log_weight + signal - along + self._log_precisions, 10.0)) * filled
            fit = _fit(along, misses[:1] + tf.reduce_sum(gates * signed, axis=0, keepdims=True), weights)
            shift, slope = shift + fit.shift, slope + fit.slope
            lines.append(tf.transpose(tf.concat([shift, slope], axis=0)[:, 0], [2, 0, 1]))
            feedback = tf.stop_gradient(tf.concat([4 * fit.shares * fit.leverage, tf.math.log(fit.leverage) / 2], 0))

        # The errors follow the line, and never bend it.
        seen = [_over_slices(fit.shares * hidden), mean, fit.summary, 5 * tf.abs(fit.shift), 5 * tf.abs(fit.slope)]
        errors = tf.nn.relu(dense("errors", tf.stop_gradient(tf.concat(seen, axis=0)), one))
        variances = tf.exp(_bounded(dense("scale", errors, one), 8.0))
        return lines, tf.transpose(tf.reduce_mean(variances, axis=[1, 2]))


def _over_slices(values: Tensor) -> Tensor:
    return tf.reduce_sum(values, axis=1, keepdims=True)


def _bounded(values: Tensor, limit: float) -> Tensor:
    return values * tf.math.rsqrt(1 + tf.square(values / limit))


def _fit(along: Tensor, across: Tensor, weights: Tensor) -> Fit:
    total = _over_slices(weights) + 1e-6
    shares = weights / total
    centre = _over_slices(shares * along)
    lever = along - centre
    variance = _over_slices(shares * lever * lever) + LEVER_RIDGE
    slope = _over_slices(shares * lever * across) / variance
    shift = _over_slices(shares * across) - slope * centre
    summary = tf.concat([tf.math.log(total) / 3, centre, tf.math.log(variance)], axis=0)
    return Fit(shift, slope, shares, 1 + lever * lever / variance, summary)
