"""An event's leading shower, as one flat stack would have recorded it.

Positions stay as they are. Layers and indices are replaced by ones that run on across the edges of faces.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from calograin.edm.events import offsets_from, owners
from calograin.estimators.base import BATCH_HITS, Array
from calograin.estimators.inputs import Inputs
from calograin.estimators.layout import Layout
from calograin.estimators.modules.places import Locator, Places, alike
from calograin.estimators.tensors import TINY, HitBatch, Tensor, hottest_first

SEEDS = 12
"""So many hits, from the hottest down to the median, are tried as the middle of the leading shower."""
SIZE_QUANTILE = 0.8
"""Among events, so that hadrons set the size where they are mixed with electrons."""
SIZE_EVENTS = 500
REACH = 6.0
FADING = 3.0
"""In sizes of a shower. Hits count in full within the reach, and fade to nothing over this distance beyond."""
SAME_THICKNESS = 0.1


class Flattened(NamedTuple):
    hits: HitBatch
    """Those that are far from the leading shower have no energy."""
    normal: Tensor
    """Shape (events, 3): the mean of the faces that the shower is in."""
    outside: Tensor
    """Shape (events,): the share of the signal that is far from it."""


class Flattening:
    """For flat stacks, which it leaves as they are."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        """That of the hits that come out."""

    def __call__(self, hits: HitBatch) -> Flattened:
        return Flattened(hits, tf.zeros([hits.events, 3]), tf.zeros([hits.events]))

    def inputs(self, events: Inputs) -> Inputs:
        return events


class FaceFlattening(Flattening):
    """Collections of one tier with the same layers and cells, as a barrel and its endcap often are, become one."""

    def __init__(self, layout: Layout, example: Inputs) -> None:
        """The events of `example` give the size of a shower."""
        self._real, self.locator = layout, Locator(layout)
        faces = self.locator.faces
        kept, stacks = np.unique(_first_twins(layout), return_inverse=True)
        self.stacks = stacks.astype(np.int32)
        """Shape (collections,): the collection that each becomes."""
        super().__init__(layout.of_collections(kept))
        typical = layout.hit_energies[:, 1]
        self._gains = typical[kept][stacks] / typical
        self._same_stack = stacks[faces.collection][:, None] == stacks[faces.collection]
        signal = HitBatch.of(example).signal(layout).numpy()
        self._size = max(_shower_size(example, signal), float(np.median(faces.pitches)))

    def __call__(self, hits: HitBatch) -> Flattened:
        return self.located(hits, self.locator(hits))

    def located(self, hits: HitBatch, places: Places) -> Flattened:
        locator = self.locator
        signal = hits.signal(self._real)
        nearness = self._nearness(hits, signal)
        sums = locator.face_sums(hits, places, signal * nearness)
        indices = locator.indices_on(hits, places, locator.fullest(hits, places, sums, self._same_stack))
        layer = locator.layer_at(places, locator.depth(hits, places))
        layer -= tf.gather(self._real.first_layers, hits.collection)
        cell = tf.concat([tf.stack([tf.gather(self.stacks, hits.collection), layer], axis=1), indices], axis=1)
        energy = hits.energy * nearness * tf.gather(self._gains, hits.collection)

        normal = tf.matmul(sums, locator.faces.normals.astype(np.float32)) / tf.reduce_sum(sums, axis=1, keepdims=True)
        outside = hits.sums(signal * (1 - nearness)) / (hits.sums(signal) + TINY)
        return Flattened(hits._replace(energy=energy, cell=cell), normal, outside[:, 0])

    def _nearness(self, hits: HitBatch, signal: Tensor) -> Tensor:
        """1 for the hits of the leading shower, and 0 for those of a second one far away, or splashed back."""
        ranking = hottest_first(signal, hits.event, hits.events)
        shares = np.linspace(0, 1, SEEDS, dtype=np.float32) ** 3 / 2
        ranks = tf.cast(tf.cast(ranking.sizes, tf.float32)[:, None] * shares, tf.int32)
        squares = 0.0
        for coordinate in tf.unstack(hits.position / self._size, 3, axis=1):
            squares += tf.square(tf.gather(ranking.take(coordinate, ranks), hits.event) - coordinate[:, None])
        crowds = tf.math.unsorted_segment_sum(signal[:, None] / tf.square(1 + squares / 4), hits.event, hits.events)
        # The hotter seed wins a tie.
        best = tf.argmax(crowds * np.linspace(1, 0.99, SEEDS, dtype=np.float32), axis=1, output_type=tf.int32)
        square = tf.gather(tf.reshape(squares, [-1]), tf.range(tf.size(signal)) * SEEDS + tf.gather(best, hits.event))
        return tf.clip_by_value(1 + (REACH - tf.sqrt(square)) / FADING, 0.0, 1.0)

    def inputs(self, events: Inputs) -> Inputs:
        """Without the hits that have no energy left."""
        parts = [self(HitBatch.of(batch)).hits for batch in events.batches(10 * BATCH_HITS, 2000)]
        energy, cell = np.concatenate([part.energy for part in parts]), np.concatenate([part.cell for part in parts])
        near = energy > 0
        offsets = offsets_from(np.bincount(owners(events.offsets)[near], minlength=len(events)))
        return Inputs(offsets, energy[near], events.position[near], cell[near])


def flattening(layout: Layout, example: Inputs) -> Flattening:
    return Flattening(layout) if layout.faces is None else FaceFlattening(layout, example)


def _first_twins(layout: Layout) -> list[int]:
    """For each collection, the first that has the same tier, layers and cells."""
    faces = layout.faces
    assert faces is not None
    tiers, depths, pitches = (
        faces.tiers,
        *(np.split(x, layout.first_layers[1:-1]) for x in (faces.depths, faces.pitches)),
    )

    def are_twins(one: int, other: int) -> bool:
        if tiers[one] != tiers[other] or len(depths[one]) != len(depths[other]):
            return False
        same_depths = np.abs(depths[one] - depths[other]).max() <= SAME_THICKNESS * depths[one].max()
        return bool(same_depths and alike(np.median(pitches[one], axis=0), np.median(pitches[other], axis=0)))

    numbers = range(layout.collections)
    return [next(other for other in numbers if are_twins(one, other)) for one in numbers]


def _shower_size(example: Inputs, signal: Array) -> float:
    """The distance from its hottest hit that holds half of a shower's signal, in mm."""
    sizes = []
    for start, stop in zip(example.offsets[:SIZE_EVENTS], example.offsets[1:], strict=False):
        weights, position = signal[start:stop], example.position[start:stop]
        if weights.any():
            distances = np.linalg.norm(position - position[weights.argmax()], axis=1)
            sizes.append(np.quantile(distances, 0.5, weights=weights, method="inverted_cdf"))
    return float(np.quantile(sizes or [0.0], SIZE_QUANTILE))
