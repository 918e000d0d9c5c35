"""Where hits lie among a calorimeter's faces.

Whatever is rounded to a whole number is computed in double precision, so that every runtime rounds it the same way.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from calograin.estimators.layout import Layout
from calograin.estimators.modules.faces import Array
from calograin.estimators.tensors import HitBatch, Tensor, hottest_first

FAR = 1e6
"""In mm, or in cells: beyond any calorimeter."""
HALF = 0.49
"""Rounding at a half would leave to chance the cells of a module that is shifted by half a cell."""
DEPTH_STEPS = 256
SAME_PITCH = 0.05


class Places(NamedTuple):
    """Each has a row for each hit, except the origins."""

    layer: Tensor
    face: Tensor
    position: Tensor
    """In double precision."""
    heights: Tensor
    """Shape (hits, faces): how far the hit is behind the first layer of each face, in mm."""
    indices: Tensor
    """Shape (hits, 2): its cell in a grid that runs through its whole face."""
    origins: Tensor
    """Shape (events * faces, 2): where along each face's axes that grid has its cell (0, 0)."""


def nearest_whole(values: Tensor) -> Tensor:
    return tf.cast(values + (FAR + HALF), tf.int32) - int(FAR)


def alike(pitches: Array, others: Array) -> Array:
    """Whether cells have the same size along both indices, which are the last axis."""
    return np.asarray(np.abs(np.log(pitches / others)).max(axis=-1) < SAME_PITCH)


class Locator:
    def __init__(self, layout: Layout) -> None:
        assert layout.faces is not None
        self._layout, self.faces = layout, layout.faces
        self.count = len(self.faces.fronts)
        self._foreign = FAR * (np.arange(layout.collections)[:, None] != self.faces.collection).astype(np.float32)
        tiers = self.faces.tiers
        self._other_tier = FAR * (tiers[:, None] != tiers[self.faces.collection]).astype(np.float32)

        # For each layer, a table of the layers at even steps of depth through its collection.
        depths, collection = self.faces.depths, layout.layer_collections
        thickness = np.array([depths[collection == number].max() for number in range(layout.collections)])
        self._steps = np.maximum(thickness[collection], 1.0) / DEPTH_STEPS
        self._layer_at = np.zeros((layout.layers, DEPTH_STEPS + 1), np.int32)
        for layer, (step, pitches) in enumerate(zip(self._steps, self.faces.pitches, strict=True)):
            same_kind = np.flatnonzero((collection == collection[layer]) & alike(self.faces.pitches, pitches))
            misses = np.abs(step * np.arange(DEPTH_STEPS + 1)[:, None] - depths[same_kind])
            self._layer_at[layer] = same_kind[misses.argmin(axis=1)]
            self._layer_at[layer, int(depths[layer] / step + HALF)] = layer

    def __call__(self, hits: HitBatch) -> Places:
        """A hit is on the face that has the hit's layer where the hit is."""
        faces, layer, position = self.faces, hits.layer(self._layout), tf.cast(hits.position, tf.float64)
        heights = tf.cast(tf.matmul(position, faces.normals.T) - faces.fronts, tf.float32)
        misses = tf.abs(heights - tf.gather(faces.depths.astype(np.float32), layer)[:, None])
        face = tf.argmin(misses + tf.gather(self._foreign, hits.collection), axis=1, output_type=tf.int32)

        # The hottest hit of each face ties its grid down, so no error in a pitch adds up over metres.
        own, along, pitches = hits.cell[:, 2:], self.along_axes(position, face), tf.gather(faces.pitches, layer)
        groups = hits.event * self.count + face
        ranking = hottest_first(hits.signal(self._layout), groups, hits.events * self.count)
        origins = ranking.take(along - tf.cast(own, tf.float64) * pitches)
        measured = nearest_whole((along - tf.gather(origins, groups)) / pitches)
        is_indexed = tf.gather(faces.indexed.astype(np.int32), hits.collection)[:, None]
        return Places(layer, face, position, heights, measured + is_indexed * (own - measured), origins)

    def along_axes(self, position: Tensor, face: Tensor) -> Tensor:
        """Shape (hits, 2): in mm along the axes of one face for each hit."""
        products = tf.gather(self.faces.axes, face) * position[:, None, :]
        return tf.add_n(tf.unstack(products, 3, axis=2))

    def indices_on(self, hits: HitBatch, places: Places, face: Tensor) -> Tensor:
        """Shape (hits, 2): the cell that each hit would be in, if the grid of a face went on to there."""
        offsets = self.along_axes(places.position, face) - tf.gather(places.origins, hits.event * self.count + face)
        projected = nearest_whole(offsets / tf.gather(self.faces.pitches, places.layer))
        is_own = tf.cast(tf.equal(face, places.face), tf.int32)[:, None]
        return projected + is_own * (places.indices - projected)

    def height_on(self, places: Places, face: Tensor) -> Tensor:
        """Shape (hits,): how far each hit is behind the first layer of one face, in mm."""
        return tf.gather(tf.reshape(places.heights, [-1]), tf.range(tf.size(face)) * self.count + face)

    def depth(self, hits: HitBatch, places: Places) -> Tensor:
        """How far each hit is behind the inner surface of its tier, in mm.

        That is more than its layer says where a shower must pass another stave first, or the rim of an endcap.
        """
        behind = tf.reduce_max(places.heights - tf.gather(self._other_tier, hits.collection), axis=1)
        own = tf.gather(self.faces.depths.astype(np.float32), places.layer)
        return own + behind - self.height_on(places, places.face)

    def layer_at(self, places: Places, depth: Tensor) -> Tensor:
        """The layer at a depth, among those with the collection and the cell size of each hit."""
        steps = tf.cast(depth, tf.float64) / tf.gather(self._steps, places.layer)
        column = tf.minimum(tf.maximum(nearest_whole(steps), 0), DEPTH_STEPS)
        return tf.gather(self._layer_at.ravel(), places.layer * (DEPTH_STEPS + 1) + column)

    def face_sums(self, hits: HitBatch, places: Places, values: Tensor) -> Tensor:
        """Shape (events, faces). A slight tilt settles ties, which rounding would settle otherwise."""
        tilt = 1 + 1e-4 * np.arange(self.count, dtype=np.float32)
        return (hits.sums(values, places.face, self.count) + 1e-12) * tilt

    def fullest(self, hits: HitBatch, places: Places, sums: Tensor, allowed: Array) -> Tensor:
        """For each hit, the face with the largest sum among those that `allowed` has in the row of its own face."""
        best = tf.argmax(sums[:, None, :] * allowed.astype(np.float32), axis=2, output_type=tf.int32)
        return tf.gather(tf.reshape(best, [-1]), hits.event * self.count + places.face)
