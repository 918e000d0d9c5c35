"""The network that moves a first line toward a shower's axis, in rounds of weighted line fits."""

from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from calograin.estimators.axis.features import View
from calograin.estimators.base import Array
from calograin.estimators.lines import column_sums
from calograin.estimators.tensors import Tensor

HIT_WIDTH = 16
SLICE_WIDTH = 24
ODD = 6
PLAN = "hshs"
POWERS = np.array([2.5, 1.0, 0.5], np.float32)
FOCUS = np.array([1.0, 1.5, 0.5], np.float32)
CENTROIDS = len(POWERS)


class Correction(NamedTuple):
    """To the first line, in the units of a View. Both have the shape (events, 2)."""

    shift: Tensor
    slope: Tensor


def _bounded(x: Tensor, limit: float) -> Tensor:
    return x * tf.math.rsqrt(1 + tf.square(x / limit))


class Network(keras.layers.Layer):
    def __init__(self, pitches: Array) -> None:
        super().__init__(autocast=False)
        self._pitches = pitches.T.astype(np.float32)[None, :, :, None]
        self._slices = len(pitches)
        self.matrices: dict[str, Tensor] = {}
        self.sums = column_sums

    def _dense(self, name: str, x: Tensor, width: int, gain: float = 1.0, bias: bool = True) -> Tensor:
        if name not in self.matrices:
            start = keras.initializers.RandomNormal(stddev=gain / np.sqrt(x.shape[-1]) + 1e-9)
            self.matrices[name] = tf.Variable(start((x.shape[-1] + 1, width)))
        matrix = self.matrices[name]
        y = tf.matmul(tf.reshape(x, [-1, x.shape[-1]]), matrix[:-1])
        return tf.reshape(y + matrix[-1] if bias else y, [-1, *x.shape[1:-1], width])

    def _pool(self, name: str, view: View, line: Correction) -> tuple[Tensor, Tensor, Tensor]:
        events = tf.shape(view.slice_features)[0]
        at_hit = tf.gather(tf.stop_gradient(tf.concat(line, axis=1)), view.slot // self._slices)
        across = view.across - at_hit[:, :2] - at_hit[:, 2:] * view.along
        squares = tf.square(across)
        radius = tf.math.log(1 + tf.reduce_sum(squares, axis=1, keepdims=True))
        x = tf.concat([view.hit_features, radius, tf.exp(-2 * radius)], axis=1)
        hidden = tf.nn.relu(self._dense(name + "a", x - 0.5, HIT_WIDTH))
        logits = self._dense(name + "b", hidden, CENTROIDS, 0.1) + view.hit_features[:, :1] * POWERS - radius * FOCUS
        weights = tf.exp(_bounded(logits, 25.0))
        values = tf.concat([weights, *(weights * each[:, k : k + 1] for each in (across, squares) for k in (0, 1))], 1)
        sums = self.sums(values, view.slot, events * self._slices)
        sums = tf.transpose(tf.reshape(sums, [-1, self._slices, 5, CENTROIDS]), [0, 2, 1, 3])
        total = sums[:, :1] + 1e-3
        mean = sums[:, 1:3] / total
        spread = tf.nn.relu(sums[:, 3:] / total - tf.square(mean))
        return tf.math.log(total + 0.05) / 3, mean, tf.math.log(spread + 0.05) / 2

    def run(self, view: View) -> tuple[list[Correction], Tensor]:
        features = view.slice_features[:, None]
        along = features[..., :1]
        filled = tf.cast(features[..., 1:2] > 0, tf.float32)
        zero = tf.zeros_like(view.slice_features[:, 0, :2])
        line, lines, hidden = Correction(zero, zero), [], None
        both = tf.zeros([1, 2, 1, 1])
        for number, kind in enumerate(PLAN):
            name = str(number)
            if kind == "h":
                total, pooled, spread = self._pool(name, view, line)
                base = Correction(*(tf.stop_gradient(each) for each in line))
                continue
            shift, slope = ((a - b)[:, :, None, None] for a, b in zip(line, base, strict=False))
            mean = (pooled - shift - slope * along) * filled
            soft = _bounded(mean, 2.0)
            padded = tf.pad(soft, [[0, 0], [0, 0], [1, 1], [0, 0]])
            odd = self._dense(name + "o", tf.concat([soft, padded[:, :, 2:], padded[:, :, :-2]], 3), ODD, 2.0, False)
            odd = tf.concat([soft, odd], 3)
            pitch = np.log(self._pitches) / 2 + 0 * along
            even = tf.concat([tf.abs(odd) * 2, spread, total + both, features / 2 + both, pitch], 3)
            x = self._dense(name + "a", even, SLICE_WIDTH)
            if hidden is not None:
                x += hidden
            x = tf.nn.relu(x)
            context = tf.reduce_sum(x * filled, axis=2, keepdims=True) / (tf.reduce_sum(filled, 2, True) + 1)
            context = tf.concat([context, tf.reduce_mean(context, 1, True) + both], 3)
            hidden = tf.nn.relu(
                self._dense(name + "b", x, SLICE_WIDTH) + self._dense(name + "c", context, SLICE_WIDTH, 0.5)
            )
            out = self._dense(name + "d", hidden, 1 + CENTROIDS + ODD, 0.05)
            weight = tf.exp(_bounded(out[..., :1] * 2 + 0.5 * features[..., 1:2] - 0.5 * along, 10.0)) * filled
            target = mean[..., 1:2] + tf.reduce_sum(out[..., 1:] * odd, 3, True)
            mass = tf.reduce_sum(weight, 2, True) + 1e-6
            share = weight / mass
            centre = tf.reduce_sum(share * along, 2, True)
            lever = along - centre
            variance = tf.reduce_sum(share * lever * lever, 2, True) + 1e-2
            turn = tf.reduce_sum(share * lever * target, 2, True) / variance
            move = tf.reduce_sum(share * target, 2, True) - turn * centre
            line = Correction(line.shift + move[:, :, 0, 0], line.slope + turn[:, :, 0, 0])
            lines.append(line)
        summary = tf.concat(
            [
                tf.reduce_sum(share * hidden, 2, True),
                context[..., :SLICE_WIDTH],
                tf.math.log(mass) / 3,
                tf.math.log(variance),
                centre,
                tf.abs(turn) * 5,
                tf.abs(move) * 5,
            ],
            3,
        )
        summary = tf.stop_gradient(summary[:, :, 0])
        x = tf.nn.relu(self._dense("ea", summary, 24))
        variances = tf.reduce_mean(tf.exp(_bounded(self._dense("eb", x, 2, 0.1), 8.0)), axis=1)
        return lines, variances
