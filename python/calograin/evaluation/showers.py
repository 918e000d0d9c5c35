"""A chunk's hits in the frame of each event's primary, and their place in the bins of a comparison."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from calograin.edm.events import Events, Hits, owners
from calograin.errors import UserError
from calograin.evaluation.planes import Planes
from calograin.readout.readout import Readout

Array = NDArray[np.float64]

BINS = 16
BEFORE_FRONT = 0.05
"""Of the depth. Hits that lie farther forward have strayed, as to the other side of a barrel, and get no bins."""


class Edges(NamedTuple):
    """BINS + 1 of each. The first and last bins also hold what lies beyond them."""

    depth: Array
    radius: Array
    energy: Array


class Bins(NamedTuple):
    """Each hit's bin."""

    depth: NDArray[np.uint8]
    radius: NDArray[np.uint8]
    energy: NDArray[np.uint8]


@dataclass(frozen=True)
class Showers:
    collections: Sequence[Hits]
    event: NDArray[np.int64]
    """This and the rest have one row for each hit, one collection after another."""
    depth: Array
    """Along the primary's line: from where it enters the sensors, or else from its start."""
    sideways: NDArray[np.float32]
    """Shape (hits, 3): from the primary's line to the hit."""
    radius: Array
    energy: Array

    @classmethod
    def of(cls, events: Events, readouts: Sequence[Readout]) -> "Showers":
        if (np.diff(events.primary_offsets) != 1).any():
            raise UserError("Comparing showers needs exactly one primary in each event.")
        merged = [readout(events) for readout in readouts]
        event = np.concatenate([owners(hits.offsets) for hits in merged])
        axis = directions(events).astype(np.float32).take(event, axis=0)
        position = np.concatenate([hits.position for hits in merged if hits.position is not None])
        position -= events.primaries["vertex"].astype(np.float32).take(event, axis=0)
        depth = np.einsum("ij,ij->i", position, axis)
        position -= depth[:, None] * axis
        radius = np.sqrt(np.einsum("ij,ij->i", position, position))
        if sensors := Planes.of(readout.collection for readout in readouts):
            depth -= sensors.entries(events.primaries["vertex"], directions(events)).take(event)
        return cls(merged, event, depth, position, radius, np.concatenate([hits.energy for hits in merged]))

    @property
    def events(self) -> int:
        return self.collections[0].events

    def edges(self) -> Edges:
        """Bins that suit showers like these."""
        if not len(self.energy):
            raise UserError("The reference sample's first events have no hits to compare.")
        front, back = np.quantile(self.depth, [0, 0.9995])
        front = max(front, -BEFORE_FRONT * abs(back))
        core, halo = np.quantile(self.radius, [0.02, 0.995])
        softest, hardest = np.quantile(self.energy[self.energy > 0], [0.005, 0.9999]).astype(float)
        return Edges(
            np.linspace(front - 0.01, back + 0.01, BINS + 1),
            np.geomspace(core + 0.5, halo + 1, BINS + 1),
            np.geomspace(0.99 * softest, 1.01 * hardest, BINS + 1),
        )

    def bins(self, edges: Edges) -> Bins:
        return Bins(_bins(self.depth, edges.depth), _bins(self.radius, edges.radius), _bins(self.energy, edges.energy))

    def histograms(self, bins: Bins) -> Array:
        """Shape (events, 3, BINS): the energy by depth, the energy by radius, and the hits by their energy."""
        first = BINS * self.event
        size = BINS * self.events
        counts = [
            np.bincount(first + bins.depth, self.energy, size),
            np.bincount(first + bins.radius, self.energy, size),
            np.bincount(first + bins.energy, None, size),
        ]
        return np.stack([each.reshape(self.events, BINS) for each in counts], axis=1)


def directions(events: Events) -> Array:
    momentum = events.primaries["momentum"]
    return momentum / np.linalg.norm(momentum, axis=1, keepdims=True)


def _bins(values: Array, edges: Array) -> NDArray[np.uint8]:
    """For so few edges, counting those below is several times as fast as searchsorted."""
    bins = np.zeros(len(values), np.uint8)
    for edge in edges[1:-1].astype(values.dtype):
        bins += values > edge
    return bins
