"""The cells around each slice's hottest. In coarse cells, how they share the energy is all that shows a width."""

import numpy as np
import tensorflow as tf

from calograin.estimators.base import Array
from calograin.estimators.tensors import Tensor, hottest_first

REACH = 2
SIDE = 2 * REACH + 1
STEPS = np.arange(-REACH, REACH + 1, dtype=np.float32)
PLACES = np.arange(SIDE**2).reshape(SIDE, SIDE)
TRACK_SLICES = 4.0
"""The width of the window in which the core's track through the cells is a straight line."""
LEAST_SHARE = 0.003
"""Shares enter by their logarithm above this, and linearly below."""
TIE = 1e-5
"""Above any rounding error, so that every runtime turns a balanced patch the same way."""


def _reordered(patch: Tensor, order: Array, condition: Tensor) -> Tensor:
    permutation = np.eye(SIDE**2, dtype=np.float32)[:, order.ravel()]
    turned = tf.reshape(tf.matmul(tf.reshape(patch, [-1, SIDE**2]), permutation), tf.shape(patch))
    return tf.where(condition, turned, patch)


def _minus_where(condition: Tensor) -> Tensor:
    return 1 - 2 * tf.cast(condition, tf.float32)


class Patches:
    """Shape (events, slices, FEATURES). Each patch is mirrored and transposed so that its heavier sides come last.

    The last TURNS features say how: they are -1 for a mirrored first axis, a mirrored second axis, and a transposition.
    """

    TURNS = 3
    FEATURES = SIDE**2 + 2 * SIDE + 6 + TURNS

    def __init__(self, collections: Array) -> None:
        """`collections` has that of each slice."""
        self._slices = len(collections)
        lever = np.arange(self._slices)[:, None] - np.arange(self._slices)
        window = np.exp(-0.5 * (lever / TRACK_SLICES) ** 2) * (collections[:, None] == collections)
        window[window < 1e-6] = 0  # Denormal numbers are slow.
        self._windows = [(window * lever**power).astype(np.float32) for power in range(3)]

    def __call__(self, signal: Tensor, indices: Tensor, groups: Tensor, count: Tensor) -> Tensor:
        """`indices` are each hit's two transverse ones. `groups` numbers its slice among the `count` of all events."""
        hottest = hottest_first(signal, groups, count).take(indices)
        steps = indices - tf.gather(hottest, groups)
        inside = tf.reduce_max(tf.abs(tf.cast(steps, tf.float32)), axis=1) <= REACH
        place = ((steps[:, 0] + REACH) * SIDE + steps[:, 1] + REACH) * tf.cast(inside, tf.int32)
        near = signal * tf.cast(inside, tf.float32)
        patch = tf.math.unsorted_segment_sum(near, groups * SIDE**2 + place, count * SIDE**2)
        patch = tf.reshape(patch, [-1, self._slices, SIDE**2])
        total = tf.reduce_sum(patch, axis=2)
        patch /= total[:, :, None] + 1

        hottest = tf.reshape(tf.cast(hottest, tf.float32), [-1, self._slices, 2])
        tracks, leanings, turns = [], [], []
        for axis, along_axis in enumerate((np.repeat(STEPS, SIDE), np.tile(STEPS, SIDE))):
            centre = tf.reduce_sum(patch * along_axis, axis=2)
            offset, slope = (tf.tanh(each) for each in self._track(total, hottest[:, :, axis], centre))
            # The track decides for a patch of one hit.
            leaning = (centre + 0.01 * offset)[:, :, None]
            patch = _reordered(patch, np.flip(PLACES, axis), leaning < -TIE)
            turns.append(_minus_where(leaning < -TIE))
            tracks.append(tf.stack([centre, offset, slope], axis=2) * turns[-1])
            leanings.append(tf.abs(leaning))
        transposed = leanings[1] > leanings[0] + TIE
        patch = _reordered(patch, PLACES.T, transposed)
        track = tf.where(transposed, tf.concat(tracks[::-1], axis=2), tf.concat(tracks, axis=2))

        square = tf.reshape(patch, [-1, self._slices, SIDE, SIDE])
        shares = tf.concat([patch, tf.reduce_sum(square, axis=2), tf.reduce_sum(square, axis=3)], axis=2)
        return tf.concat([tf.math.log(1 + shares / LEAST_SHARE), track, *turns, _minus_where(transposed)], axis=2)

    def _track(self, total: Tensor, hottest: Tensor, centre: Tensor) -> tuple[Tensor, Tensor]:
        """Where a line through the nearby slices' centres passes the hottest cell, and its slope, both in cells."""
        weights = total / (1 + tf.reduce_max(total, axis=1, keepdims=True))
        # Large indices would cost the digits that matter.
        hottest -= tf.round(tf.reduce_sum(weights * hottest, axis=1) / (tf.reduce_sum(weights, axis=1) + 1e-9))[:, None]
        count, first, second = (tf.matmul(weights, window) for window in self._windows)
        level, moment = (tf.matmul(weights * (hottest + centre), window) for window in self._windows[:2])
        count += 1e-9
        # A tenth of a slice squared keeps the slope at zero for a shower in one slice.
        slope = (moment - first * level / count) / (second - first**2 / count + 0.1 * count)
        is_hit = tf.sign(total)
        return ((level - slope * first) / count - hottest) * is_hit, slope * is_hit
