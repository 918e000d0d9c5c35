"""A small network that reads a shower slice by slice."""

import keras
import numpy as np
import tensorflow as tf

from calograin.estimators.base import Array
from calograin.estimators.identity.features import Shapes
from calograin.estimators.networks import Standardise
from calograin.estimators.tensors import Tensor

SLICE_WIDTH = 32
WIDTH = 64
DROPOUT = 0.1
MOST_LOGIT = 25.0
"""Keeps every probability within the range of single precision, so that its logarithm is finite."""


class SliceNetwork(keras.Model):
    """From the features of Shapes to a logit for each class.

    All slices share their weights, so each event teaches them many times. A slice sees its two neighbours, and the sum
    over slices joins the features of the whole shower.
    """

    def __init__(self, example: Array, slices: int, classes: int) -> None:
        """The features of `example` set the scales."""
        super().__init__()
        self._slices = slices
        self._scale_slices, self._scale_whole = (Standardise(part.numpy()) for part in self._split(example))
        self._embed = keras.layers.Dense(SLICE_WIDTH, use_bias=False)
        self._depth = self.add_weight(shape=(slices, SLICE_WIDTH), initializer="zeros")
        self._mix = keras.layers.Dense(SLICE_WIDTH, "relu")
        self._whole = keras.layers.Dense(WIDTH, "silu")
        self._dropout = keras.layers.Dropout(DROPOUT)
        self._hidden = keras.layers.Dense(WIDTH, "silu")
        self._last = keras.layers.Dense(classes, kernel_initializer="zeros")
        self(example[:1])

    def _split(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """A row for each slice, and one for each whole shower."""
        features, edge = tf.cast(features, tf.float32), self._slices * Shapes.PER_SLICE
        return tf.reshape(features[:, :edge], [-1, Shapes.PER_SLICE]), features[:, edge:]

    def call(self, features: Tensor, training: bool = False) -> Tensor:
        slices, whole = self._split(features)
        by_event = [-1, self._slices, SLICE_WIDTH]
        alone = tf.nn.relu(tf.reshape(self._embed(self._scale_slices(slices)), by_event) + self._depth)
        padded = tf.pad(alone, [[0, 0], [1, 1], [0, 0]])
        triples = tf.concat([padded[:, :-2], alone, padded[:, 2:]], axis=2)
        mixed = tf.reshape(self._mix(tf.reshape(triples, [-1, 3 * SLICE_WIDTH])), by_event)
        pooled = [tf.reduce_sum(each, axis=1) / np.sqrt(self._slices).item() for each in (alone, mixed)]
        joined = tf.concat([*pooled, self._whole(self._scale_whole(whole))], axis=1)
        logits = self._last(self._hidden(self._dropout(joined, training=training)))
        return MOST_LOGIT * tf.tanh(logits / MOST_LOGIT)
