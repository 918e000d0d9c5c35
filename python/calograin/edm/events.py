"""A chunk of events in memory, as flat arrays. Energies are in GeV, lengths in mm and times in ns."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Offsets = NDArray[np.int64]

_VECTOR = ("f8", 3)
# These mirror the C++ structs of EDM4hep, padding included, and the writer checks their sizes.
# "ranges" has the begin and the end of each vector member and each one-to-many relation, in EDM4hep's order.
EVENT_HEADER = np.dtype(
    [("eventNumber", "u8"), ("runNumber", "u4"), ("timeStamp", "u8"), ("weight", "f8"), ("ranges", "u4", 2)], align=True
)
MC_PARTICLE = np.dtype(
    [
        *[(name, "i4") for name in ("PDG", "generatorStatus", "simulatorStatus")],
        *[("charge", "f4"), ("time", "f4"), ("mass", "f8")],
        *[(name, *_VECTOR) for name in ("vertex", "endpoint", "momentum", "momentumAtEndpoint")],
        *[("helicity", "i4"), ("ranges", "u4", 4)],
    ],
    align=True,
)
CALORIMETER_HIT = np.dtype(
    [("cellID", "u8"), ("energy", "f4"), ("energyError", "f4"), ("time", "f4"), ("position", "f4", 3), ("type", "i4")],
    align=True,
)
CLUSTER = np.dtype(
    [
        *[("type", "i4"), ("energy", "f4"), ("energyError", "f4"), ("position", "f4", 3), ("positionError", "f4", 6)],
        *[("iTheta", "f4"), ("iPhi", "f4"), ("directionError", "f4", 3), ("ranges", "u4", 8)],
    ],
    align=True,
)
RECONSTRUCTED_PARTICLE = np.dtype(
    [
        *[("PDG", "i4"), ("energy", "f4"), ("momentum", "f4", 3), ("referencePoint", "f4", 3)],
        *[("charge", "f4"), ("mass", "f4"), ("goodnessOfPID", "f4"), ("covMatrix", "f4", 10), ("ranges", "u4", 6)],
    ],
    align=True,
)
LINK = np.dtype([("weight", "f4")])
OBJECT_ID = np.dtype([("index", "i4"), ("collectionID", "u4")])
"""An item of a relation: a place in a collection of the same event."""


def offsets_from(counts: NDArray[np.integer]) -> Offsets:
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def owners(offsets: Offsets) -> NDArray[np.int64]:
    """For each item, the index of the list that holds it."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def sum_lists(offsets: Offsets, values: NDArray[np.number]) -> NDArray[np.float64]:
    """The sum of each list, in double precision. An empty list gives zero."""
    sums = np.zeros(len(offsets) - 1)
    filled = np.diff(offsets) > 0
    sums[filled] = np.add.reduceat(values, offsets[:-1][filled], dtype=np.float64)
    return sums


@dataclass(frozen=True)
class Contributions:
    """The timed deposits of hits. Those of hit i lie from offsets[i] to offsets[i + 1]."""

    offsets: Offsets
    energy: NDArray[np.float32]
    time: NDArray[np.float32]


@dataclass(frozen=True)
class Hits:
    """One collection. The hits of event i lie from offsets[i] to offsets[i + 1]."""

    offsets: Offsets
    cell_id: NDArray[np.uint64]
    energy: NDArray[np.float32]
    position: NDArray[np.float32] | None = None
    """Shape (hits, 3), where it was read."""
    time: NDArray[np.float32] | None = None
    """Digitised hits have one time each."""
    contributions: Contributions | None = None

    @property
    def events(self) -> int:
        return len(self.offsets) - 1

    def energy_sums(self) -> NDArray[np.float64]:
        return sum_lists(self.offsets, self.energy)

    def where(self, keep: NDArray[np.bool_]) -> "Hits":
        """The hits that a mask keeps, without their contributions."""
        kept = np.flatnonzero(keep)
        return self.take(kept, np.searchsorted(kept, self.offsets))

    def take(self, indices: NDArray[np.int64], offsets: Offsets) -> "Hits":
        position, time = (None if a is None else a.take(indices, axis=0) for a in (self.position, self.time))
        return Hits(offsets, self.cell_id.take(indices), self.energy.take(indices), position, time)


@dataclass(frozen=True)
class Events:
    header: NDArray[np.void]
    """One EVENT_HEADER per event."""
    primary_offsets: Offsets
    primaries: NDArray[np.void]
    """The MC_PARTICLEs whose generatorStatus is 1."""
    hits: dict[str, Hits] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.header)


def total_energy(particles: NDArray[np.void]) -> NDArray[np.float64]:
    return np.hypot(np.linalg.norm(particles["momentum"], axis=1), particles["mass"])
