"""Sums over the 26 cells around each hit."""

from itertools import product
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from calograin.estimators.layout import Layout
from calograin.estimators.tensors import HitBatch, Tensor

MOST_SIDE = 512
"""In a wider calorimeter, cells that are at least this many apart may pass for neighbours. Showers are narrower."""
ACROSS = np.array(list(product((0, -1, 1), repeat=2)))
"""The steps to the nine towers around a hit, its own first."""
ALONG = (0, -1, 1)


class Surroundings(NamedTuple):
    """Each has one value per hit."""

    beside: Tensor
    """The energy in the 8 cells of the same layer."""
    straight: Tensor
    """In the 2 cells straight before and behind."""
    diagonal: Tensor
    """In the other 16."""
    occupied: Tensor
    """How many of the 27 are hit."""


class Guests(NamedTuple):
    """Energies that count as neighbours, and need none of their own."""

    spot: Tensor
    layer: Tensor
    energy: Tensor


class TowerMap:
    """A tower is the cells that lie behind one another. A map says which towers are hit, and only those get a row
    of energies, so the cost hardly grows with the calorimeter's width.

    The map is made of rings, on which tower (u, v) has the place u * side + v. A ring has no seam, so a shower has the
    same neighbours wherever it lies.
    """

    def __init__(self, layers: int, rings: int, side: int) -> None:
        self._layers, self._side, self._length = layers, side, side**2
        self.size = rings * self._length
        """For one event."""

    def spots(self, hits: HitBatch, ring: Tensor, indices: Tensor) -> tuple[Tensor, Tensor]:
        """Where in the map each hit's ring starts, and the hit's place on it."""
        place = (indices[:, 0] % self._side) * self._side + indices[:, 1] % self._length
        return hits.event * self.size + ring * self._length, place % self._length

    def surroundings(
        self, hits: HitBatch, start: Tensor, place: Tensor, layer: Tensor, guests: Guests | None = None
    ) -> Surroundings:
        steps = ((ACROSS @ [self._side, 1]) % self._length).astype(np.int32)
        around = start[:, None] + (place[:, None] + steps) % self._length
        spots, layers, energy = start + place, layer, hits.energy
        if guests is not None:
            spots, layers, energy = (tf.concat(pair, 0) for pair in zip((spots, layers, energy), guests, strict=True))

        # A tower's row is the number of one of its hits, and any of them will do. It is 0 for an empty one.
        empty_map = tf.zeros([hits.events * self.size], tf.int32)
        rows = tf.tensor_scatter_nd_update(empty_map, spots[:, None], tf.range(tf.size(spots)) + 1)
        row_length = self._layers + 2  # An empty layer pads each end.
        entries = tf.gather(rows, spots) * row_length + layers + 1
        table = tf.math.unsorted_segment_sum(energy, entries, (tf.size(spots) + 1) * row_length)
        slots = tf.gather(rows, around) * row_length + (layer + 1)[:, None]
        energies = tf.gather(table, tf.concat([slots + step for step in ALONG], axis=1))

        along = np.repeat(np.array(ALONG) != 0, len(ACROSS))
        across = np.tile(ACROSS.any(axis=1), len(ALONG))
        groups = np.column_stack([~along & across, along & ~across, along & across]).astype(np.float32)
        beside, straight, diagonal = tf.unstack(tf.matmul(energies, groups), 3, axis=1)
        if guests is not None:
            # A cell that an edge cuts short shares its place with a guest.
            beside += energies[:, 0] - hits.energy
        return Surroundings(beside, straight, diagonal, tf.reduce_sum(tf.sign(energies), axis=1))


class Neighbours:
    """In flat stacks, where the cell indices say all. Each collection has one ring."""

    def __init__(self, layout: Layout) -> None:
        side = int(min(np.diff(layout.transverse_limits).max() + 3, MOST_SIDE))
        self._map = TowerMap(layout.layers, layout.collections, side)
        self.map_size = self._map.size

    def __call__(self, hits: HitBatch, layer: Tensor) -> Surroundings:
        return self._map.surroundings(hits, *self._map.spots(hits, hits.collection, hits.cell[:, 2:]), layer)
