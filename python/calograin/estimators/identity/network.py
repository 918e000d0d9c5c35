"""A small network that reads a shower slice by slice."""

import math

import keras
import tensorflow as tf

from calograin.estimators.base import Array
from calograin.estimators.identity.features import Shapes
from calograin.estimators.identity.patches import Patches
from calograin.estimators.networks import Standardise
from calograin.estimators.tensors import Tensor

SLICE_WIDTH = 32
DIRECTIONS = 4
WIDTH = 48
DROPOUT = 0.2
"""Of the whole shower's features. They are many and are seen once an event, so they are the ones that overfit."""
DECAY = 1e-4
SPARSITY = 0.13
"""Over the root of the number of events, which is how a useless input's chance correlation with the class falls."""
MOST_LOGIT = 25.0
"""Keeps every probability within the range of single precision, so that its logarithm is finite."""


class SliceNetwork(keras.Model):
    """From the features of Shapes to a logit for each class.

    All slices share their weights, so each event teaches them many times. A slice sees its two neighbours, and the sums
    over slices join the features of the whole shower.
    """

    def __init__(self, example: Array, slices: int, classes: int) -> None:
        """The features of `example` set the scales."""
        super().__init__()
        self._slices = slices
        of_slices, _, of_whole = self._split(example)
        self._scale_slices, self._scale_whole = Standardise(of_slices.numpy()), Standardise(of_whole.numpy())
        self._embed = keras.layers.Dense(SLICE_WIDTH, use_bias=False)
        self._depth = self.add_weight(shape=(slices, SLICE_WIDTH), initializer="zeros")
        self._mix = keras.layers.Dense(SLICE_WIDTH, "relu")
        self._pointing = keras.layers.Dense(4 * DIRECTIONS)
        self._dropout = keras.layers.Dropout(DROPOUT)
        self._whole = keras.layers.Dense(WIDTH, "silu")
        self._hidden = keras.layers.Dense(WIDTH, "silu")
        self._last = keras.layers.Dense(classes, kernel_initializer="zeros")
        self(example[:1])

    def _split(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """A row for each slice, how its patch was turned, and a row for each whole shower."""
        edge = self._slices * Shapes.PER_SLICE
        slices = tf.cast(tf.reshape(features[:, :edge], [-1, Shapes.PER_SLICE]), tf.float32)
        return slices[:, : -Patches.TURNS], slices[:, -Patches.TURNS :], tf.cast(features[:, edge:], tf.float32)

    def _pooled(self, rows: Tensor) -> Tensor:
        return tf.reduce_sum(tf.reshape(rows, [-1, self._slices, rows.shape[1]]), axis=1) / math.sqrt(self._slices)

    def _alignments(self, hidden: Tensor, turns: Tensor) -> Tensor:
        """Two showers widen all slices in one direction, while fluctuations widen each in another.

        So each slice gives vectors and quadrupoles, which are turned back into the frame of the cells and summed. Only
        the sizes of the sums go on.
        """
        a, b, straight, diagonal = tf.split(self._pointing(hidden), 4, axis=1)
        first, second, order = tf.split(turns, Patches.TURNS, axis=1)
        mean, half = (a + b) / 2, order * (a - b) / 2
        turned = [first * (mean + half), second * (mean - half), order * straight, first * second * diagonal]
        x, y, straight, diagonal = tf.split(self._pooled(tf.concat(turned, axis=1)) ** 2, 4, axis=1)
        return tf.sqrt(tf.concat([x + y, straight, diagonal, straight + diagonal], axis=1) + 0.01)

    def call(self, features: Tensor, training: bool = False) -> Tensor:
        slices, turns, whole = self._split(features)
        embedded = tf.reshape(self._embed(self._scale_slices(slices)), [-1, self._slices, SLICE_WIDTH])
        alone = tf.nn.relu(embedded + self._depth)
        padded = tf.pad(alone, [[0, 0], [1, 1], [0, 0]])
        triples = tf.concat([padded[:, :-2], alone, padded[:, 2:]], axis=2)
        mixed = self._mix(tf.reshape(triples, [-1, 3 * SLICE_WIDTH]))
        # The first feature grows with a slice's share of the shower.
        weighted = mixed * slices[:, :1] / 2
        whole = self._whole(self._dropout(self._scale_whole(whole), training=training))
        parts = [2 * tf.reduce_mean(alone, axis=1), self._pooled(weighted), self._alignments(weighted, turns), whole]
        return MOST_LOGIT * tf.tanh(self._last(self._hidden(tf.concat(parts, axis=1))) / MOST_LOGIT)

    def penalty(self, events: int) -> Tensor:
        """For a sample of so many events. The sum of each input's norm switches off those that only bring noise."""
        matrices = [each for each in self.trainable_variables if len(each.shape) == 2]
        squares = tf.add_n([tf.reduce_sum(tf.square(each)) for each in matrices])
        per_input = [tf.reduce_sum(tf.square(layer.kernel), axis=1) for layer in (self._embed, self._whole)]
        norms = tf.reduce_sum(tf.sqrt(tf.concat(per_input, axis=0) + 1e-8))
        return DECAY * squares + SPARSITY / math.sqrt(events) * norms
