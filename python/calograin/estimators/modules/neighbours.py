"""Sums over the 26 cells around each hit, within its face and across the edge to the next."""

import numpy as np
import tensorflow as tf

from calograin.estimators.layout import Layout
from calograin.estimators.modules.places import Locator, Places
from calograin.estimators.neighbours import Guests, Surroundings, TowerMap
from calograin.estimators.tensors import HitBatch, Tensor

SIDE = 160
"""In one face, cells that are at least this many apart may pass for neighbours."""
RINGS = 3
"""For each collection. Its two fullest faces have one each. All others, which have the strays, share the last."""
STAGGER = 61
"""In cells. It keeps the same indices of two faces apart on a shared ring."""
ADJACENT = -0.1
"""The least cosine between the normals of two faces that may touch."""


class FaceNeighbours:
    """Each hit is entered in its own face's grid. It is also a guest in the grid of the fullest face beside it, in the
    cell where it would be if that grid went on. So the cells along an edge see those on its other side.
    """

    def __init__(self, layout: Layout, locator: Locator) -> None:
        self._locator = locator
        self._map = TowerMap(layout.layers, layout.collections * RINGS, SIDE)
        self.map_size = self._map.size
        faces = locator.faces
        self._siblings = faces.collection[:, None] == faces.collection
        beside = self._siblings & (faces.normals @ faces.normals.T > ADJACENT) & ~np.eye(locator.count, dtype=bool)
        # A face with none beside it is its own host, and has no guests.
        self._hosts = beside | np.diag(~beside.any(axis=1))
        depths = np.split(faces.depths, layout.first_layers[1:-1])
        self._middles = np.array([each.max() / 2 for each in depths], np.float32)
        self._spacings = np.array([max(each.max() / max(len(each) - 1, 1), 1.0) for each in depths], np.float32)

    def __call__(self, hits: HitBatch, places: Places) -> Surroundings:
        locator = self._locator
        sums = locator.face_sums(hits, places, tf.nn.relu(hits.energy))
        fuller = tf.cast(sums[:, None, :] > sums[:, :, None], tf.float32) * self._siblings.astype(np.float32)
        ranks = tf.reshape(tf.cast(tf.minimum(tf.reduce_sum(fuller, axis=2), RINGS - 1.0), tf.int32), [-1])

        def spot(face: Tensor, indices: Tensor) -> tuple[Tensor, Tensor]:
            ring = hits.collection * RINGS + tf.gather(ranks, hits.event * locator.count + face)
            return self._map.spots(hits, ring, indices + STAGGER * face[:, None])

        host = locator.fullest(hits, places, sums, self._hosts)
        height = locator.height_on(places, host)
        # A guest may be one layer before its host's first, or one behind the last.
        middle, spacing = (tf.gather(each, hits.collection) for each in (self._middles, self._spacings))
        layers_beyond = (tf.abs(height - middle) - middle) / spacing
        step = tf.cast(layers_beyond > 0.5, tf.float32) * tf.sign(height - middle)
        host_layer = locator.layer_at(places, height) + tf.cast(step, tf.int32)
        is_guest = tf.cast(layers_beyond < 1.5, tf.float32) * tf.cast(tf.not_equal(host, places.face), tf.float32)
        guest_start, guest_place = spot(host, locator.indices_on(hits, places, host))
        guests = Guests(guest_start + guest_place, host_layer, hits.energy * is_guest)
        return self._map.surroundings(hits, *spot(places.face, places.indices), places.layer, guests)
