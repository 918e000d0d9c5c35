"""What the default estimator of energy knows of a hit's place: its neighbours, and its distance from the axis."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from calograin.estimators.base import Array
from calograin.estimators.inputs import Inputs
from calograin.estimators.layout import Layout
from calograin.estimators.neighbours import Neighbours, Surroundings
from calograin.estimators.tensors import TINY, HitBatch, Tensor


class Setting(NamedTuple):
    distance: Tensor
    """Shape (hits,): from the shower's axis, in mm."""
    features: Tensor
    """Shape (events, collections, FEATURES): where the shower is, and how it lies."""
    surroundings: Surroundings


class Axes(NamedTuple):
    """A line in each collection. All but the distances have the shape (events, collections, values)."""

    distance: Tensor
    centre: Tensor
    slope: Tensor
    """The path for each mm of depth."""
    length: Tensor
    """The shower's RMS in depth."""


def fit_axes(layout: Layout, hits: HitBatch, layer: Tensor) -> Axes:
    """Fits each collection's positions against the depths of their layers."""
    energy = tf.nn.relu(hits.energy)
    total = hits.collection_sums(layout, energy) + TINY
    owner = hits.event * layout.collections + hits.collection

    def mean(values: Tensor) -> tuple[Tensor, Tensor]:
        means = hits.collection_sums(layout, energy * values) / total
        return means, tf.gather(tf.reshape(means, [-1]), owner)

    depth = tf.gather(layout.layer_depths, layer)
    depth -= mean(depth)[1]
    variance, variance_at_hit = mean(depth * depth)
    squared, centre, slope = 0.0, [], 0.0
    for coordinate in tf.unstack(hits.position, 3, axis=1):
        middle, middle_at_hit = mean(coordinate)
        offset = coordinate - middle_at_hit
        covariance, covariance_at_hit = mean(depth * offset)
        # One mm² keeps the slope at zero for a shower in one layer.
        squared += tf.square(offset - covariance_at_hit / (variance_at_hit + 1) * depth)
        centre.append(middle)
        slope += tf.square(covariance / (variance + 1))
    return Axes(tf.sqrt(squared), tf.concat(centre, axis=2), tf.sqrt(slope), tf.sqrt(variance))


class StackSetting:
    """In flat stacks."""

    FEATURES = 5

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.neighbours = Neighbours(layout)
        self.kinship = np.eye(layout.collections)
        """The inverse of the correlations that are expected between the collections' weights."""

    def distances(self, example: Inputs) -> tuple[Array, Array]:
        """Of the showers' hits from their axes. Then their energies."""
        hits = HitBatch.of(example)
        return fit_axes(self._layout, hits, hits.layer(self._layout)).distance.numpy(), np.maximum(example.energy, 0)

    def __call__(self, hits: HitBatch, layer: Tensor) -> Setting:
        distance, *line = fit_axes(self._layout, hits, layer)
        return Setting(distance, tf.concat(line, axis=2), self.neighbours(hits, layer))
