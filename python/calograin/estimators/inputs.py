"""What every estimator takes: an event's hits, as three arrays."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from calograin.edm.encoding import USUAL_DEPTH_FIELDS, Encoding
from calograin.edm.events import Hits, Offsets, offsets_from, owners
from calograin.readout.readout import Collection
from calograin.study.schema import Fields

USUAL_TRANSVERSE_FIELDS = (
    *[("x", "y"), ("x", "z"), ("y", "z"), ("I", "J"), ("r", "phi")],
    *[("theta", "module"), ("theta", "phi"), ("eta", "phi")],
)

Roles = tuple[str | None, str | None, str | None]
"""The cell-ID fields that give a hit's depth and its two transverse indices. One that is absent counts as zero."""


def find_roles(collection: Collection, stated: Fields | None = None) -> Roles:
    """The fields that the user states, or else those of the geometry's grid, or else those with the usual names."""
    encoding = collection.encoding or Encoding(())
    grid = [axis["field"] for axis in collection.geometry["grid"]] if collection.geometry else []
    depth = (stated and stated.depth) or next((n for n in (*USUAL_DEPTH_FIELDS, *grid[2:]) if n in encoding), None)
    pairs = [*([(grid[0], grid[1])] if len(grid) > 1 else []), *USUAL_TRANSVERSE_FIELDS]
    usual = next((pair for pair in pairs if pair[0] in encoding and pair[1] in encoding), (None, None))
    u, v = stated.transverse if stated and stated.transverse else usual
    roles = (depth or None, u, v)
    for name in filter(None, roles):
        encoding[name]  # Refuses an unknown field.
    return roles


@dataclass(frozen=True)
class Inputs:
    """Events' hits from all collections. Those of event i lie from offsets[i] to offsets[i + 1]."""

    offsets: Offsets
    energy: NDArray[np.float32]
    position: NDArray[np.float32]
    cell: NDArray[np.int32]
    """Shape (hits, 4): the collection's number, and the values of the fields with its three Roles."""

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @classmethod
    def join(cls, chunks: Sequence["Inputs"]) -> "Inputs":
        columns = (
            np.concatenate([getattr(chunk, name) for chunk in chunks]) for name in ("energy", "position", "cell")
        )
        return cls(offsets_from(np.concatenate([np.diff(chunk.offsets) for chunk in chunks])), *columns)

    def between(self, start: int, stop: int) -> "Inputs":
        hits = slice(self.offsets[start], self.offsets[stop])
        return Inputs(
            self.offsets[start : stop + 1] - hits.start, self.energy[hits], self.position[hits], self.cell[hits]
        )

    def take(self, events: NDArray[np.int64]) -> "Inputs":
        offsets = offsets_from(np.diff(self.offsets)[events])
        hits = np.arange(offsets[-1]) + np.repeat(self.offsets[events] - offsets[:-1], np.diff(offsets))
        return Inputs(offsets, self.energy[hits], self.position[hits], self.cell[hits])

    def batches(self, hits: int, events: int) -> Iterator["Inputs"]:
        """Runs of at most so many events, and about so many hits."""
        block = self.offsets[:-1] // hits + np.arange(len(self)) // events
        edges = [*np.unique(block, return_index=True)[1].tolist(), len(self)]
        return (self.between(start, stop) for start, stop in pairwise(edges))


def assemble(collections: Sequence[Hits], encodings: Sequence[Encoding | None], roles: Sequence[Roles]) -> Inputs:
    parts = []
    for number, (hits, encoding, fields) in enumerate(zip(collections, encodings, roles, strict=True)):
        assert hits.position is not None
        cell = np.zeros((len(hits.energy), 4), np.int32)
        cell[:, 0] = number
        for column, name in enumerate(fields, 1):
            if name and encoding:
                cell[:, column] = encoding[name].decode(hits.cell_id)
        parts.append(Inputs(hits.offsets, hits.energy, hits.position, cell))
    if len(parts) == 1:
        return parts[0]
    order = np.argsort(np.concatenate([owners(part.offsets) for part in parts]), kind="stable")
    joined = Inputs.join(parts)
    offsets = np.sum([part.offsets for part in parts], axis=0)
    return Inputs(offsets, joined.energy[order], joined.position[order], joined.cell[order])


Targets = NDArray[Any]
"""What an estimator learns, for each event: the true energy in GeV, or for other tasks the whole Truth."""
Sample = Iterable[tuple[Inputs, Targets]]
"""Chunks of events with their targets. It is read several times, and never held whole."""


@dataclass(frozen=True)
class Part:
    """Some of a sample's events. `chosen` has a flag for each from the start, and any beyond it are left out."""

    sample: Sample
    chosen: NDArray[np.bool_]

    def __iter__(self) -> Iterator[tuple[Inputs, Targets]]:
        rest = self.chosen
        for inputs, truth in self.sample:
            events, rest = np.flatnonzero(rest[: len(truth)]), rest[len(truth) :]
            if len(events):
                yield (inputs, truth) if len(events) == len(truth) else (inputs.take(events), truth[events])
            if not rest.any():
                return


def first_events(sample: Sample, hits: int) -> tuple[Inputs, Targets]:
    """The start of a sample, up to the chunk that reaches so many hits."""
    chunks = []
    for chunk in sample:
        chunks.append(chunk)
        if (hits := hits - len(chunk[0].energy)) <= 0:
            break
    inputs, truths = zip(*chunks, strict=True)
    return Inputs.join(inputs), np.concatenate(truths)
