"""Random numbers that are functions of the event and the cell, so that chunks, jobs and order change nothing."""

import zlib

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from calograin.edm.events import Hits

Keys = NDArray[np.uint64]


def mix(keys: Keys) -> Keys:
    """SplitMix64's finaliser."""
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))


def salted(keys: Keys, *labels: object) -> Keys:
    """Keys that are independent of those with other labels."""
    return mix(mix(keys + np.uint64(1)) + np.uint64(zlib.crc32(repr(labels).encode())))


def uniform(keys: Keys) -> NDArray[np.float64]:
    """In (0, 1), without either end."""
    return ((keys >> np.uint64(12)) + 0.5) / 2.0**52


def normal(keys: Keys) -> NDArray[np.float64]:
    return ndtri(uniform(keys))


def fingerprints(hits: Hits) -> Keys:
    """A hash of each event's hits, in any order. It is zero for an event with none."""
    each = (hits.cell_id ^ (hits.cell_id >> np.uint64(31))) * (
        hits.energy.view(np.uint32) * np.uint64(2) + np.uint64(1)
    )
    running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(each, dtype=np.uint64)])
    return mix(np.diff(running[hits.offsets]))
