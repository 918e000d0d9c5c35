"""Writing EDM4hep files, through the C++ writer that ddsim also uses."""

import json
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from calograin.edm.events import (
    CALORIMETER_HIT,
    CLUSTER,
    EVENT_HEADER,
    LINK,
    MC_PARTICLE,
    RECONSTRUCTED_PARTICLE,
    Events,
    Hits,
    Offsets,
)
from calograin.edm.links import LINK_PREFIX
from calograin.edm.reader import SAMPLE_FORMAT, EventFile
from calograin.errors import UserError
from calograin.processes import child, native_program, require_libraries

Column = tuple[Offsets, NDArray[Any]]
Chunk = Mapping[str, Column]

TRUTH = {"EventHeader": "EventHeader", "MCParticles": "MCParticle"}
_STRUCTS = {
    "EventHeader": EVENT_HEADER,
    "MCParticle": MC_PARTICLE,
    "CalorimeterHit": CALORIMETER_HIT,
    "Cluster": CLUSTER,
    "ReconstructedParticle": RECONSTRUCTED_PARTICLE,
}


def truth_columns(events: Events) -> dict[str, Column]:
    return {
        "EventHeader": (np.arange(len(events) + 1), events.header),
        "MCParticles": (events.primary_offsets, events.primaries),
    }


def hit_column(hits: Hits) -> Column:
    structs = np.zeros(len(hits.energy), CALORIMETER_HIT)
    members = {"cellID": hits.cell_id, "energy": hits.energy, "position": hits.position, "time": hits.time}
    for member, values in members.items():
        if values is not None:
            structs[member] = values
    return hits.offsets, structs


def metadata(
    provenance: Mapping[str, Any], encodings: Mapping[str, object], geometry: Mapping[str, Any]
) -> dict[str, list[str]]:
    """The string parameters that EventFile reads back. An unknown encoding is left out."""
    return {
        "calograin__provenance": [json.dumps({**provenance, "format": SAMPLE_FORMAT})],
        "calograin__geometry": [json.dumps({"version": 1, "collections": geometry})],
        **{f"{name}__CellIDEncoding": [str(encoding)] for name, encoding in encodings.items() if encoding},
    }


def write(
    path: Path,
    types: Mapping[str, str],
    parameters: Mapping[str, list[str]],
    chunks: Iterable[Chunk] = (),
    append: Sequence[Path] = (),
    members: Mapping[str, DTypeLike] | None = None,
    existing: Mapping[str, list[dict[str, Any]]] | None = None,
) -> None:
    """Write collections of the given types: first the events of the files in `append`, then those of `chunks`.

    `members` has the dtypes of the relations and vector members that the chunks also fill, such as OBJECT_ID for
    "_Clusters_hits". The others stay empty. `existing` is for `extend`.
    """
    columns = {name: _STRUCTS[kind] for name, kind in types.items() if kind in _STRUCTS}
    columns |= {name: LINK for name, kind in types.items() if kind.startswith(LINK_PREFIX)}
    columns |= {name: np.dtype(dtype) for name, dtype in (members or {}).items()}
    header = {
        "path": str(path),
        "collections": list(types.items()),
        "columns": [(name, dtype.itemsize) for name, dtype in columns.items()],
        "metadata": parameters,
        "append": [str(part) for part in append],
        "existing": existing,
    }
    program = native_program("calograin-write")
    with TemporaryFile() as log, child([program], stdin=subprocess.PIPE, stderr=log) as process:
        assert process.stdin is not None
        # A writer that has failed closes the pipe, and its own message says why.
        with suppress(BrokenPipeError), process.stdin as pipe:
            pipe.write(json.dumps(header).encode() + b"\n")
            for chunk in chunks:
                any_offsets, _ = next(iter(chunk.values()))
                pipe.write(np.int64(len(any_offsets) - 1).tobytes())
                for name, dtype in columns.items():
                    offsets, structs = chunk[name]
                    pipe.write(np.diff(offsets).astype(np.int64).tobytes())
                    pipe.write(np.ascontiguousarray(structs, dtype).view(np.uint8).data)
            pipe.write(np.int64(-1).tobytes())
        if process.wait() != 0:
            log.seek(0)
            require_libraries(output := log.read().decode(errors="replace").strip())
            raise UserError(f"Writing {path.name} failed. {output[-500:]}")


def join(parts: Sequence[Path], output: Path, **changes: Any) -> None:
    """Copy the events of simulated files into one, with the first file's metadata and these keys of provenance."""
    with EventFile(parts[0]) as first:
        encodings = {name: first.stored_encoding(name) for name in first.hit_collections}
        parameters = metadata(first.provenance | changes, encodings, first.geometry)
        write(output, first.types, parameters, append=parts)
