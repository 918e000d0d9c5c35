"""A shower's fine structure in about 160 numbers, for the classifier that tries to tell two samples apart.

They need no geometry. Places are measured from the primary's line, and neighbours are found by cell ID.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from calograin.edm.encoding import Encoding, Field
from calograin.edm.events import Hits, owners
from calograin.evaluation.showers import BINS, Array, Bins, Showers

ZONE_OF_DEPTH_BIN = np.array([0, 1, 2, 3, 3, 4, 4, 4, 5, 5, 5, 5, 5, 5, 5, 5], np.uint8)
"""Zones are thin at the front, where the early core is."""
ZONES = 6
CLASSES = 4
"""The bins of radius, and those of hit energy, are joined into so many rings and classes."""
AXES = 3
MOST_NEIGHBOURS = 2 * AXES
LAGS = (1, 2, 4)
"""Layers are compared at these distances."""
LAYER_SLOTS = 256
"""A deeper calorimeter's layers share them."""

_HASH = np.uint64(0x9E3779B97F4A7C15)


class CellAxis(NamedTuple):
    """A field of the cell ID, and the step in it from one cell that is read to the next."""

    field: Field
    step: int


class Lattice(NamedTuple):
    """How the cells of one collection adjoin."""

    axes: Sequence[CellAxis]
    layers: CellAxis | None

    @classmethod
    def of(cls, hits: Hits, encoding: Encoding | None) -> "Lattice":
        """The axes are the fields that take the most values in these hits."""
        if encoding is None:
            return cls((), None)
        values = {name: np.unique(encoding[name].decode(hits.cell_id)) for name in encoding.names}
        varying = [name for name in values if len(values[name]) > 1]
        varying.sort(key=lambda name: (name != encoding.depth_field, -len(values[name])))
        axes = [CellAxis(encoding[name], int(np.diff(values[name]).min())) for name in varying[:AXES]]
        return cls(axes, axes[0] if encoding.depth_field in varying else None)


class Neighbours(NamedTuple):
    counts: NDArray[np.uint8]
    """For each hit, how many of the cells that share a face with it are hit."""
    pairs: Array
    """Shape (events, AXES): the pairs of adjoining hits."""
    shared: Array
    """Shape (events, AXES): the sum over those pairs of the lesser energy."""


@numba.njit(cache=True, nogil=True)
def _search(offsets: Any, cell_id: Any, energy: Any, masks: Any, steps: Any, found: Any) -> None:
    """Each event's hits go into a hash table. Each looks for the next cell along each axis, and a find serves both."""
    counts, pairs, shared = found
    for event in range(len(offsets) - 1):
        first, end = offsets[event], offsets[event + 1]
        # Most searches fail, and in a table this empty they do so at their first slot.
        bits = int(np.log2(end - first + 1)) + 4
        table = np.full(1 << bits, -1, np.int32)
        shift, last = np.uint64(64 - bits), np.uint64(len(table) - 1)
        for hit in range(first, end):
            slot = (cell_id[hit] * _HASH) >> shift
            while table[slot] >= 0:
                slot = (slot + np.uint64(1)) & last
            table[slot] = hit
        for axis in range(len(masks)):
            for hit in range(first, end):
                wanted = (cell_id[hit] & ~masks[axis]) | ((cell_id[hit] + steps[axis]) & masks[axis])
                slot = (wanted * _HASH) >> shift
                while table[slot] >= 0 and cell_id[table[slot]] != wanted:
                    slot = (slot + np.uint64(1)) & last
                other = table[slot]
                if other >= 0:
                    counts[hit] += 1
                    counts[other] += 1
                    pairs[event, axis] += 1
                    shared[event, axis] += min(energy[hit], energy[other])


def find_neighbours(hits: Hits, lattice: Lattice) -> Neighbours:
    found = Neighbours(np.zeros(len(hits.energy), np.uint8), *np.zeros((2, hits.events, AXES)))
    masks = np.array([axis.field.mask for axis in lattice.axes], np.uint64)
    steps = np.array([axis.step << axis.field.offset for axis in lattice.axes], np.uint64)
    _search(hits.offsets, hits.cell_id, hits.energy, masks, steps, tuple(found))
    return found


class _Sums(NamedTuple):
    """Sums over each event's hits. The first dimension of each is the event."""

    ring_energy: Array
    """By zone and ring."""
    ring_hits: Array
    zone_moments: Array
    """By zone: the energy times the three components of the sideways vector, and times the radius."""
    hits_by_neighbours: Array
    energy_by_neighbours: Array
    lone_by_class: Array
    """The hits with no neighbour, by their energy's class."""
    lone_by_ring: Array
    squares: Array
    """By zone: the squares of the hits' energies."""
    hottest: Array
    """The largest hit's energy, and its bins of depth and radius."""

    @classmethod
    def zeros(cls, events: int) -> "_Sums":
        by_zone = [(ZONES, CLASSES), (ZONES, CLASSES), (ZONES, 4)]
        lengths = [MOST_NEIGHBOURS + 1, MOST_NEIGHBOURS + 1, CLASSES, CLASSES, ZONES, 3]
        return cls(*(np.zeros((events, *shape)) for shape in by_zone), *(np.zeros((events, n)) for n in lengths))


@numba.njit(cache=True, nogil=True)
def _add_up(events: Any, energies: Any, sideways: Any, radius: Any, bins: Any, neighbours: Any, sums: Any) -> None:
    depth_bin, radius_bin, energy_bin = bins
    ring_energy, ring_hits, moments, hits_by, energy_by, lone_by_class, lone_by_ring, squares, hottest = sums
    for hit in range(len(events)):
        event, energy = events[hit], energies[hit]
        zone = ZONE_OF_DEPTH_BIN[depth_bin[hit]]
        ring = radius_bin[hit] // (BINS // CLASSES)
        ring_energy[event, zone, ring] += energy
        ring_hits[event, zone, ring] += 1
        for component in range(3):
            moments[event, zone, component] += energy * sideways[hit, component]
        moments[event, zone, 3] += energy * radius[hit]
        squares[event, zone] += energy * energy
        around = min(neighbours[hit], MOST_NEIGHBOURS)  # A file may have several hits in one cell.
        hits_by[event, around] += 1
        energy_by[event, around] += energy
        lone_by_class[event, energy_bin[hit] // (BINS // CLASSES)] += around == 0
        lone_by_ring[event, ring] += around == 0
        if energy > hottest[event, 0]:
            hottest[event, 0], hottest[event, 1], hottest[event, 2] = energy, depth_bin[hit], radius_bin[hit]


def _layer_energies(hits: Hits, layers: CellAxis | None) -> Array:
    """Shape (events, LAYER_SLOTS)."""
    if layers is None:
        return np.zeros((hits.events, LAYER_SLOTS))
    slot = layers.field.decode(hits.cell_id) // layers.step & (LAYER_SLOTS - 1)
    sums = np.bincount(owners(hits.offsets) * LAYER_SLOTS + slot, hits.energy, hits.events * LAYER_SLOTS)
    return sums.astype(float, copy=False).reshape(hits.events, LAYER_SLOTS)


def _share(part: Array, whole: Array) -> Array:
    """Zero where there is no whole."""
    return part / np.where(whole > 0, whole, np.inf)


def _layer_features(layers: Array, total: Array) -> dict[str, Array]:
    # A layer's energy fluctuates as its root does not: alike in faint layers and in bright ones.
    roots = np.sqrt(_share(layers.clip(0), total))
    steps = [np.abs(roots[:, lag:] - roots[:, :-lag]).sum(axis=1) for lag in LAGS]
    return {
        "layers hit": np.column_stack([(layers > 0).sum(axis=1), (layers > 0).argmax(axis=1)]),
        "steps from layer to layer": np.column_stack([*steps, _share(steps[0], steps[-1]), roots.max(axis=1)]),
    }


def describe(showers: Showers, bins: Bins, histograms: Array, lattices: Sequence[Lattice]) -> dict[str, Array]:
    """Groups of features by name, each of shape (events, features). There is a lattice for each collection."""
    collections = list(zip(showers.collections, lattices, strict=True))
    neighbours = [find_neighbours(hits, lattice) for hits, lattice in collections]
    counts = np.concatenate([each.counts for each in neighbours])
    sums = _Sums.zeros(showers.events)
    _add_up(showers.event, showers.energy, showers.sideways, showers.radius, tuple(bins), counts, tuple(sums))
    layers = np.sum([_layer_energies(hits, lattice.layers) for hits, lattice in collections], axis=0)

    zone_energy, zone_hits = sums.ring_energy.sum(axis=2), sums.ring_hits.sum(axis=2)
    energy, hits = zone_energy.sum(axis=1, keepdims=True), zone_hits.sum(axis=1, keepdims=True)
    groups = {
        "energy and hit count": np.hstack([energy, hits, _share(energy, hits)]),
        "longitudinal profile": _share(histograms[:, 0], energy),
        "radial profile": _share(histograms[:, 1], energy),
        "hit-energy spectrum": _share(histograms[:, 2], hits),
        "core and halo energy by depth": _share(sums.ring_energy, zone_energy[..., None]),
        "core and halo hits by depth": _share(sums.ring_hits, zone_hits[..., None]),
        "widths by depth": _share(sums.zone_moments[..., 3], zone_energy),
        "centres by depth": _share(np.linalg.norm(sums.zone_moments[..., :3], axis=2), zone_energy),
        "hit energies by depth": np.hstack([_share(zone_energy, zone_hits), _share(sums.squares, zone_energy)]),
        "hottest hit": np.hstack([_share(sums.hottest[:, :1], energy), sums.hottest[:, 1:]]),
        "numbers of neighbours": np.hstack(
            [_share(sums.hits_by_neighbours, hits), _share(sums.energy_by_neighbours, energy)]
        ),
        "isolated hits": _share(np.hstack([sums.lone_by_class, sums.lone_by_ring]), hits),
        "adjoining pairs": _share(np.sum([each.pairs for each in neighbours], axis=0), hits),
        "energy of adjoining pairs": _share(np.sum([each.shared for each in neighbours], axis=0), energy),
        **_layer_features(layers, energy),
    }
    return {name: values.reshape(showers.events, -1) for name, values in groups.items()}
