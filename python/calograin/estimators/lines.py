"""Straight lines through showers. They turn and shift with the hits, so they suit any geometry."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from calograin.edm.truth import Truth
from calograin.estimators.base import Array
from calograin.estimators.inputs import Inputs
from calograin.estimators.layout import Layout
from calograin.estimators.tensors import TINY, HitBatch, Tensor

DEPTH_ROUNDS = 20
FOCUSING_ROUNDS = 2
LEAST_LEVER = 1e-3
"""In mm². Hits whose depths vary by less than this lie in one layer, and give no direction."""
LEAST_CORE = 0.5
"""In mm."""


def dot(a: Tensor, b: Tensor) -> Tensor:
    """Along the last axis, which is kept."""
    return tf.reduce_sum(a * b, axis=-1, keepdims=True)


def unit(vectors: Tensor) -> Tensor:
    return vectors * tf.math.rsqrt(dot(vectors, vectors) + TINY)


def cross(a: Tensor, b: Tensor) -> Tensor:
    """ONNX has no operator for it."""
    after, before = [1, 2, 0], [2, 0, 1]
    forward = tf.gather(a, after, axis=1) * tf.gather(b, before, axis=1)
    return forward - tf.gather(a, before, axis=1) * tf.gather(b, after, axis=1)


def group_means(values: Tensor, weights: Tensor, groups: Tensor, count: Tensor) -> Tensor:
    """Shape (count, columns): the weighted mean of the rows in each group. It is 0 for an empty one."""
    total = tf.math.unsorted_segment_sum(weights, groups, count)
    return tf.math.unsorted_segment_sum(values * weights[:, None], groups, count) / (total[:, None] + TINY)


def means(hits: HitBatch, values: Tensor, weights: Tensor) -> Tensor:
    """Shape (events, columns): the weighted mean over each event's hits."""
    return group_means(values, weights, hits.event, hits.events)


def centred(hits: HitBatch) -> tuple[HitBatch, Tensor]:
    """The hits about the middle of their event, and that middle, of shape (events, 3).

    Sums of positions that are metres from the origin lose the digits that matter, so centre the hits first.
    """
    middle = tf.round(means(hits, hits.position, tf.nn.relu(hits.energy)))
    return hits._replace(position=hits.position - tf.gather(middle, hits.event)), middle


class Line(NamedTuple):
    """Both have the shape (events, 3)."""

    point: Tensor
    direction: Tensor
    """A unit vector along the flight."""

    def offsets(self, hits: HitBatch) -> tuple[Tensor, Tensor]:
        """Each hit's place along its event's line, of shape (hits, 1), and its vector from the line."""
        offset = hits.position - tf.gather(self.point, hits.event)
        direction = tf.gather(self.direction, hits.event)
        along = dot(offset, direction)
        return along, offset - along * direction

    def at_shower_depth(self, hits: HitBatch) -> "Line":
        """The same line, with its point at the energy-weighted depth of the hits."""
        centre = means(hits, hits.position, tf.nn.relu(hits.energy))
        return Line(self.point + dot(centre - self.point, self.direction) * self.direction, self.direction)

    def across(self) -> tuple[Tensor, Tensor]:
        """Any two unit vectors that are square to the line and to each other. They do not turn with the shower."""
        near_x = tf.cast(tf.abs(self.direction[:, :1]) > 0.7, tf.float32)
        helper = near_x * [0.0, 1.0, 0.0] + (1 - near_x) * [1.0, 0.0, 0.0]
        first = unit(helper - dot(helper, self.direction) * self.direction)
        return first, cross(self.direction, first)


class LineFit:
    """Fits lines to hits that are `centred`. Calling it gives a first line that follows the shower's core.

    Positions are regressed on the depth of their layer. Unlike a principal axis, that is right at any angle of
    incidence and for a shower that is wider than it is long, and it tells front from back.
    """

    def __init__(self, layout: Layout, example: Inputs, truth: Truth) -> None:
        """The events of `example` give the layers' depths and the width of a shower."""
        self._layout = layout
        hits = HitBatch.of(example)
        along, across = (each.numpy() for each in Line(truth["vertex"], truth["direction"]).offsets(hits))
        signal = self.signal(hits).numpy()
        self.depths = _layer_depths(along[:, 0], signal, hits.event, hits.layer(layout).numpy(), layout.layers)
        """Shape (layers,): how far along the flight each lies, in mm from the middle of a typical shower."""
        distance = np.linalg.norm(across, axis=1)
        self.core = max(float(np.quantile(distance, 0.5, weights=signal, method="inverted_cdf")), LEAST_CORE)
        """The distance from the true line that holds half of the signal, in mm."""
        self._usual = usual_direction(truth)

    def signal(self, hits: HitBatch) -> Tensor:
        return hits.signal(self._layout)

    def weighted(self, hits: HitBatch, layer: Tensor, weights: Tensor) -> Line:
        """The least-squares line, with its point at the weighted mean of the hits."""
        places = tf.concat([hits.position, tf.gather(self.depths, layer)[:, None]], axis=1)
        centre = means(hits, places, weights)
        offset = places - tf.gather(centre, hits.event)
        covariance = means(hits, offset * offset[:, 3:], weights)
        has_lever = covariance[:, 3:] > LEAST_LEVER
        return Line(centre[:, :3], unit(tf.where(has_lever, covariance[:, :3], self._usual)))

    def __call__(self, hits: HitBatch, layer: Tensor) -> Line:
        signal = self.signal(hits)
        line = self.weighted(hits, layer, signal)
        for _ in range(FOCUSING_ROUNDS):
            _, across = line.offsets(hits)
            line = self.weighted(hits, layer, signal / (1 + dot(across, across)[:, 0] / self.core**2))
        return line


def usual_direction(truth: Truth) -> Array:
    """The beam's mean. Only hits that lie in one layer, and so have no direction of their own, are given it."""
    # The small term serves a beam whose directions cancel.
    mean = truth["direction"].mean(axis=0) + 1e-3 * truth["direction"][0]
    return (mean / np.linalg.norm(mean)).astype(np.float32)


def _layer_depths(along: Array, weights: Array, event: Array, layer: Array, layers: int) -> Array:
    """Splits each hit's path from the vertex into a term of its layer and one of its event, by turns."""

    def mean_by(groups: Array, values: Array, count: int = 0) -> Array:
        return np.bincount(groups, weights * values, count) / (np.bincount(groups, weights, count) + TINY)

    depths = np.zeros(layers)
    for _ in range(DEPTH_ROUNDS):
        starts = mean_by(event, along - depths[layer])
        depths = mean_by(layer, along - starts[event], layers)
    seen = np.unique(layer[weights > 0])
    return np.interp(np.arange(layers), seen, depths[seen]).astype(np.float32)
