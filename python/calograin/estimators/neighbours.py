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


class Neighbours:
    """A tower is the cells that lie behind one another. A map says which towers are hit, and only those get a row
    of energies, so the cost hardly grows with the calorimeter's width.

    The map is a ring, on which tower (u, v) has the place u * side + v. A ring has no seam, so a shower has the same
    neighbours wherever it lies.
    """

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._side = int(min(np.diff(layout.transverse_limits).max() + 3, MOST_SIDE))
        self.map_size = layout.collections * self._side**2
        """For one event."""

    def _towers(self, hits: HitBatch) -> Tensor:
        """Shape (hits, 9): the row of each tower around a hit. It is 0 for an empty one."""
        side, ring = self._side, self._side**2
        place = (hits.cell[:, 2] % side) * side + hits.cell[:, 3] % ring
        steps = ((ACROSS @ [side, 1]) % ring).astype(np.int32)
        start = hits.event * self.map_size + hits.collection * ring
        around = start[:, None] + (place[:, None] + steps) % ring
        # A tower's row is the number of one of its hits. Any of them will do.
        numbers = tf.range(tf.size(place)) + 1
        empty_map = tf.zeros([hits.events * self.map_size], tf.int32)
        return tf.gather(tf.tensor_scatter_nd_update(empty_map, around[:, :1], numbers), around)

    def __call__(self, hits: HitBatch, layer: Tensor) -> Surroundings:
        row_length = self._layout.layers + 2  # An empty layer pads each end.
        slots = self._towers(hits) * row_length + (layer + 1)[:, None]
        table = tf.math.unsorted_segment_sum(hits.energy, slots[:, 0], (tf.size(layer) + 1) * row_length)
        energies = tf.gather(table, tf.concat([slots + step for step in ALONG], axis=1))

        along = np.repeat(np.array(ALONG) != 0, len(ACROSS))
        across = np.tile(ACROSS.any(axis=1), len(ALONG))
        groups = np.column_stack([~along & across, along & ~across, along & across]).astype(np.float32)
        beside, straight, diagonal = tf.unstack(tf.matmul(energies, groups), 3, axis=1)
        return Surroundings(beside, straight, diagonal, tf.reduce_sum(tf.sign(energies), axis=1))
