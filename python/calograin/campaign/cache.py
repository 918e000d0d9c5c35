"""A design's merged hits on disk, so that training reads neither ROOT files nor fine hits.

A file is a run of NumPy arrays. For each chunk, it has each collection's offsets, cell IDs and energies, and its
positions unless the geometry gives them. The truth is in a file of its own, which all designs and tasks share.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from calograin.campaign.designs import PlannedDesign
from calograin.campaign.samples import SampleFile
from calograin.edm.encoding import Encoding
from calograin.edm.events import Hits
from calograin.edm.truth import Truth
from calograin.estimators.inputs import Inputs, Roles, assemble
from calograin.files import code_digest, digest
from calograin.readout.readout import Readout


def cache_path(sample: SampleFile, design: PlannedDesign) -> Path:
    return Path(f"work/hits/{digest(sample.key, design.key, code_digest())}.arrays")


def events_path(sample: SampleFile, design: PlannedDesign) -> Path:
    """The file of the events' summaries."""
    collections = [(each.name, each.clusters) for each in design.collections]
    return Path(f"work/hits/{digest(sample.key, collections, code_digest())}.events.npy")


def write_chunk(file: BinaryIO, readouts: Sequence[Readout], merged: Sequence[Hits]) -> None:
    for readout, hits in zip(readouts, merged, strict=True):
        for array in (hits.offsets, hits.cell_id, hits.energy, *([] if readout.channels else [hits.position])):
            np.save(file, np.asarray(array))


def _read_hits(file: BinaryIO, readout: Readout) -> Hits:
    offsets, cell_id, energy = (np.load(file) for _ in range(3))
    position = readout.channels.centres(cell_id) if readout.channels else np.load(file)
    return Hits(offsets, cell_id, energy, position)


@dataclass(frozen=True)
class CachedSample:
    paths: Sequence[Path]
    readouts: Sequence[Readout]
    roles: Sequence[Roles]
    truth: Truth

    @property
    def encodings(self) -> list[Encoding | None]:
        return [readout.encoding for readout in self.readouts]

    def hits(self) -> Iterator[list[Hits]]:
        for path in self.paths:
            with path.open("rb") as file:
                while file.peek(1):
                    yield [_read_hits(file, readout) for readout in self.readouts]

    def __iter__(self) -> Iterator[tuple[Inputs, Truth]]:
        done = 0
        for merged in self.hits():
            inputs = assemble(merged, self.encodings, self.roles)
            yield inputs, self.truth[done : done + len(inputs)]
            done += len(inputs)
