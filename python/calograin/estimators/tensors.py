"""Hits as tensors, and the few operations on them that all feature layers share."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from calograin.edm.events import owners
from calograin.estimators.inputs import Inputs
from calograin.estimators.layout import Layout

Tensor = Any
TINY = 1e-20


class HitBatch(NamedTuple):
    """The hits of several events, in order. An exported model gets a batch of one."""

    energy: Tensor
    position: Tensor
    cell: Tensor
    event: Tensor
    events: Tensor

    @classmethod
    def of(cls, inputs: Inputs) -> "HitBatch":
        event = owners(inputs.offsets).astype(np.int32)
        return cls(inputs.energy, inputs.position, inputs.cell, event, np.int32(len(inputs)))

    @property
    def collection(self) -> Tensor:
        return self.cell[:, 0]

    def sums(self, values: Tensor, bins: Tensor = 0, size: int = 1) -> Tensor:
        """Shape (events, size): the sum of one value per hit, in each event's bins."""
        flat = tf.math.unsorted_segment_sum(values, self.event * size + bins, self.events * size)
        return tf.reshape(flat, [self.events, size])

    def collection_sums(self, layout: Layout, values: Tensor, bins: Tensor = 0, size: int = 1) -> Tensor:
        """Shape (events, collections, size)."""
        sums = self.sums(values, self.collection * size + bins, layout.collections * size)
        return tf.reshape(sums, [-1, layout.collections, size])

    def signal(self, layout: Layout) -> Tensor:
        """Each hit's energy, in units of a typical hit of its collection."""
        return tf.nn.relu(self.energy) / tf.gather(layout.hit_energies[:, 1], self.collection)

    def layer(self, layout: Layout) -> Tensor:
        low, high = (tf.gather(limit, self.collection) for limit in layout.depth_limits.T)
        step = tf.minimum(tf.maximum(self.cell[:, 1], low), high) - low
        return tf.gather(layout.layer_table.ravel(), self.collection * layout.layer_table.shape[1] + step)


BATCH_SPEC = HitBatch(
    tf.TensorSpec([None], tf.float32, "energy"),
    tf.TensorSpec([None, 3], tf.float32, "position"),
    tf.TensorSpec([None, 4], tf.int32, "cell"),
    tf.TensorSpec([None], tf.int32),
    tf.TensorSpec([], tf.int32),
)


class Ranking(NamedTuple):
    """The hits of each group, from the hottest down."""

    order: Tensor
    """One more hit, whose values are zero, comes last. It serves the empty groups at the end."""
    sizes: Tensor

    def take(self, values: Tensor, ranks: Tensor = None) -> Tensor:
        """The values of each group's hottest hit, or of the hits with `ranks` of shape (groups, any)."""
        starts = tf.cumsum(self.sizes) - self.sizes
        padded = tf.concat([values, tf.zeros([1, *values.shape[1:]], values.dtype)], axis=0)
        return tf.gather(padded, tf.gather(self.order, starts if ranks is None else starts[:, None] + ranks))


def hottest_first(signal: Tensor, groups: Tensor, count: Tensor) -> Ranking:
    """ONNX has no maximum over groups, so this sorts. The signals must not be negative."""
    precise = tf.cast(signal, tf.float64)
    keys = tf.concat([precise / (1 + precise) - tf.cast(groups, tf.float64), np.array([-1e18])], axis=0)
    sizes = tf.math.unsorted_segment_sum(tf.ones_like(groups), groups, count)
    return Ranking(tf.math.top_k(keys, tf.size(keys)).indices, sizes)


def log(values: Tensor) -> Tensor:
    return tf.math.log(tf.maximum(values, TINY))


def between_knots(fraction: Tensor, knots: int) -> tuple[Tensor, Tensor]:
    """For evenly spaced knots from 0 to 1: the knot below each value, and the weight of the one above."""
    place = tf.clip_by_value(fraction, 0.0, 1.0) * (knots - 1)
    below = tf.minimum(tf.floor(place), float(knots - 2))
    return tf.cast(below, tf.int32), place - below


def hats(fraction: Tensor, knots: int) -> Tensor:
    """Shape (..., knots): the weights of a linear interpolation, which is constant beyond 0 and 1."""
    place = tf.clip_by_value(fraction, 0.0, 1.0)[..., None] * (knots - 1)
    return tf.nn.relu(1 - tf.abs(place - np.arange(knots, dtype=np.float32)))


def log_fraction(values: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """0 at `low` and 1 at `high`, on a logarithmic scale."""
    return (log(values) - log(low)) / (log(high) - log(low))
