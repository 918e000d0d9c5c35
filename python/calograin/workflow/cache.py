"""A design's merged hits on disk, so that training reads neither ROOT files nor fine hits.

A file is a run of NumPy arrays. For each chunk: the true energies, then each collection's
offsets, cell IDs and energies, and its positions unless the geometry gives them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from calograin.edm.encoding import Encoding
from calograin.edm.events import Hits
from calograin.estimators.inputs import Inputs, Roles, assemble
from calograin.readout.readout import Readout


def write_chunk(
    file: BinaryIO, truth: NDArray[np.float64], readouts: Sequence[Readout], merged: Sequence[Hits]
) -> None:
    np.save(file, truth)
    for readout, hits in zip(readouts, merged, strict=True):
        for array in (hits.offsets, hits.cell_id, hits.energy, *([] if readout.channels else [hits.position])):
            np.save(file, np.asarray(array))


@dataclass(frozen=True)
class CachedSample:
    paths: Sequence[Path]
    readouts: Sequence[Readout]
    roles: Sequence[Roles]

    @property
    def encodings(self) -> list[Encoding | None]:
        return [readout.encoding for readout in self.readouts]

    def hits(self) -> Iterator[tuple[list[Hits], NDArray[np.float64]]]:
        for path in self.paths:
            with path.open("rb") as file:
                while file.peek(1):
                    truth = np.load(file)
                    merged = []
                    for readout in self.readouts:
                        offsets, cell_id, energy = (np.load(file) for _ in range(3))
                        position = readout.channels.centres(cell_id) if readout.channels else np.load(file)
                        merged.append(Hits(offsets, cell_id, energy, position))
                    yield merged, truth

    def __iter__(self) -> Iterator[tuple[Inputs, NDArray[np.float64]]]:
        return ((assemble(merged, self.encodings, self.roles), truth) for merged, truth in self.hits())
