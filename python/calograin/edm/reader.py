"""Reading events from an EDM4hep file, in chunks of bounded size."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from calograin.edm.encoding import Encoding
from calograin.edm.events import (
    EVENT_HEADER,
    MC_PARTICLE,
    Contributions,
    Events,
    Hits,
    Offsets,
    offsets_from,
    owners,
)
from calograin.edm.podio import PodioFile
from calograin.errors import UserError, choices

SAMPLE_FORMAT = 1
HIT_TYPES = ("SimCalorimeterHit", "CalorimeterHit")
CHUNK_ITEMS = 2_000_000
CHUNK_EVENTS = 20_000
MAX_HITS_PER_EVENT = 5_000_000


@dataclass(frozen=True)
class Request:
    """What to read of a collection, beyond cell IDs and energies."""

    name: str
    positions: bool = True
    times: bool = False
    clusters: str | None = None
    """Read only the hits of each event's most energetic cluster in this collection."""


class _Links(NamedTuple):
    """The links of object i lie from offsets[i] to offsets[i + 1]."""

    offsets: Offsets
    event: NDArray[np.int64]
    collection: NDArray[np.integer]
    target: NDArray[np.integer]


class EventFile:
    """An open EDM4hep file. Use it in a `with` block."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        with self._reading():
            self._podio = PodioFile(self.path)
            self._tree = self._podio.events
            self.types = self._tree.collections()
            self._parameters = self._podio.string_parameters()
        self.events = self._tree.entries
        if self.provenance.get("format", SAMPLE_FORMAT) > SAMPLE_FORMAT:
            self._podio.close()
            raise UserError(f"{self.path} was written by a later calograin. Upgrade to read it.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._podio.close()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (UserError, PermissionError, MemoryError):
            raise
        except Exception as error:  # uproot and its decompressors have no common exception for damaged data.
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            raise UserError(f"{self.path} is damaged or truncated ({cause}). Copy or write it again.") from error

    @property
    def rewritten(self) -> bool:
        """Whether another program than calograin wrote this file, whatever its provenance says."""
        with self._reading():
            return self._podio.rewritten()

    @property
    def hit_collections(self) -> list[str]:
        return [name for name, kind in self.types.items() if kind in HIT_TYPES]

    def choose_collections(self, names: Sequence[str] = ()) -> list[str]:
        """Check names of hit collections. With none, take the file's only one."""
        known = self.hit_collections
        for name in names:
            if name not in known:
                raise UserError(f"{self.path} has no calorimeter collection '{name}'. {choices(name, known)}")
        if not names and len(known) != 1:
            found = f"several: {', '.join(known)}. Name the collection to use" if known else "none"
            raise UserError(f"One calorimeter collection is needed, and {self.path} has {found}.")
        return list(dict.fromkeys(names or known))

    def stored_encoding(self, collection: str) -> str | None:
        stored = self._parameters.get(f"{collection}__CellIDEncoding") or [""]
        if len(stored) > 1:
            raise UserError(
                f"{self.path} was joined from files with conflicting encodings for {collection}: "
                f"{' and '.join(stored)}. Use those files separately."
            )
        return stored[0] or None

    def encoding(self, collection: str, given: str | None = None) -> Encoding | None:
        """A collection's encoding. One that the user gives fills a gap, and may not contradict the file."""
        stored = self.stored_encoding(collection)
        encodings = [Encoding.parse(text) for text in (stored, given) if text]
        if len(set(encodings)) > 1:
            raise UserError(
                f"The given encoding '{given}' conflicts with '{stored}', which {self.path} stores for {collection}. "
                "Leave it out."
            )
        return encodings[0] if encodings else None

    @cached_property
    def provenance(self) -> dict[str, Any]:
        """How calograin made this file. Empty for other people's files."""
        parts = [json.loads(text) for text in self._parameters.get("calograin__provenance", ["{}"])]
        if any(part.get("readouts") != parts[0].get("readouts") for part in parts):
            raise UserError(f"{self.path} was joined from files of different designs. Use those files separately.")
        # A joined file is not full Geant4 unless all its parts are.
        return next((part for part in parts if part.get("kind") == "library"), parts[0])

    @cached_property
    def geometry(self) -> dict[str, Any]:
        """The description of each collection's calorimeter, where the file has one."""
        descriptions = [json.loads(text)["collections"] for text in self._parameters.get("calograin__geometry", [])]
        if any(description != descriptions[0] for description in descriptions):
            raise UserError(f"{self.path} was joined from files of different geometries. Use those files separately.")
        return descriptions[0] if descriptions else {}

    def chunks(self, requests: Sequence[Request] = (), extra_per_event: float = 0, start: int = 0) -> Iterator[Events]:
        """The events, in chunks of about CHUNK_ITEMS hits, contributions and particles, with those the caller adds."""
        step = 16
        while start < self.events:
            stop = min(start + step, self.events)
            with self._reading():
                offsets, particles = self._particles(start, stop)
                hits = {request.name: self._hits(request, start, stop) for request in requests}
                header = self._header(start, stop)
            primary = np.flatnonzero(particles["generatorStatus"] == 1)
            yield Events(header, np.searchsorted(primary, offsets), particles[primary], hits)
            size = 8 * len(particles) + sum(
                len(h.energy) + (len(h.contributions.energy) if h.contributions else 0) for h in hits.values()
            )
            # A few small events do not show that the next thousands are small.
            step = int(
                np.clip(CHUNK_ITEMS / (size / (stop - start) + extra_per_event + 1), 1, min(16 * step, CHUNK_EVENTS))
            )
            start = stop

    def column(self, name: str, start: int = 0, stop: int | None = None) -> tuple[Offsets, NDArray[Any]]:
        """One member of a collection, such as "CalograinClusters.energy", and each event's offset into it."""
        with self._reading():
            return self._tree.flat(name, start, self.events if stop is None else stop)

    def _first_of_type(self, kind: str, usual_name: str) -> str | None:
        names = [name for name, found in self.types.items() if found == kind]
        return usual_name if usual_name in names else next(iter(names), None)

    def _structs(self, name: str, dtype: np.dtype[np.void], start: int, stop: int) -> tuple[Offsets, NDArray[np.void]]:
        """Read the members that this version of EDM4hep has, and leave the others zero."""
        members = dtype.names or ()
        offsets, first = self._tree.flat(f"{name}.{members[0]}", start, stop)
        structs = np.zeros(len(first), dtype)
        for member in members:
            if f"{name}.{member}.x" in self._tree:
                structs[member] = self._vectors(f"{name}.{member}", start, stop)
            elif f"{name}.{member}" in self._tree:
                structs[member] = self._tree.flat(f"{name}.{member}", start, stop)[1]
        return offsets, structs

    def _vectors(self, column: str, start: int, stop: int) -> NDArray[Any]:
        return np.column_stack([self._tree.flat(f"{column}.{axis}", start, stop)[1] for axis in "xyz"])

    def _header(self, start: int, stop: int) -> NDArray[np.void]:
        header = np.zeros(stop - start, EVENT_HEADER)
        header["eventNumber"] = np.arange(start, stop)
        header["weight"] = 1
        if name := self._first_of_type("EventHeader", "EventHeader"):
            offsets, stored = self._structs(name, EVENT_HEADER, start, stop)
            present = np.diff(offsets) > 0
            header[present] = stored[offsets[:-1][present]]
        return header

    def _particles(self, start: int, stop: int) -> tuple[Offsets, NDArray[np.void]]:
        name = self._first_of_type("MCParticle", "MCParticles")
        if name is None:
            return np.zeros(stop - start + 1, np.int64), np.zeros(0, MC_PARTICLE)
        return self._structs(name, MC_PARTICLE, start, stop)

    def _hits(self, request: Request, start: int, stop: int) -> Hits:
        name = request.name
        offsets, energy = self._tree.flat(f"{name}.energy", start, stop)
        if (counts := np.diff(offsets)).max() > MAX_HITS_PER_EVENT:
            raise UserError(
                f"{name} has {counts.max():,} hits in event {start + counts.argmax()} of {self.path}, and the limit is "
                f"{MAX_HITS_PER_EVENT:,}. Use coarser cells."
            )
        if not np.isfinite(energy).all():
            event = start + owners(offsets)[np.argmin(np.isfinite(energy))]
            raise UserError(f"{name} has a non-finite energy in event {event} of {self.path}. Fix what wrote it.")
        digitised = self.types[name] == "CalorimeterHit"
        hits = Hits(
            offsets,
            self._tree.flat(f"{name}.cellID", start, stop)[1].astype(np.uint64, copy=False),
            energy,
            self._vectors(f"{name}.position", start, stop) if request.positions else None,
            self._tree.flat(f"{name}.time", start, stop)[1] if digitised else None,
            self._contributions(name, offsets, start, stop) if request.times and not digitised else None,
        )
        return hits.where(self._in_leading_cluster(request, offsets, start, stop)) if request.clusters else hits

    def _in_leading_cluster(self, request: Request, hit_offsets: Offsets, start: int, stop: int) -> NDArray[np.bool_]:
        clusters = str(request.clusters)
        known = [name for name, kind in self.types.items() if kind == "Cluster"]
        if clusters not in known:
            raise UserError(f"{self.path} has no cluster collection '{clusters}'. {choices(clusters, known)}")
        if self.types[request.name] != "CalorimeterHit":
            raise UserError(
                f"Clusters hold digitised hits, and those of {request.name} are simulated. Name the others."
            )
        offsets, energy = self._tree.flat(f"{clusters}.energy", start, stop)
        leading = np.lexsort((-energy, owners(offsets)))[offsets[:-1][np.diff(offsets) > 0]]
        links = self._links(clusters, "hits", 1, offsets, start, stop)
        assert links is not None
        ours = [key for key, name in self._collection_names.items() if name == request.name]
        chosen = np.isin(owners(links.offsets), leading) & np.isin(links.collection, ours)
        member = np.zeros(hit_offsets[-1], bool)
        member[hit_offsets[links.event[chosen]] + links.target[chosen]] = True
        return member

    def _links(self, name: str, relation: str, number: int, offsets: Offsets, start: int, stop: int) -> _Links | None:
        """Follow each object's range of links. In the 2021 layout a relation has a number in place of a name."""
        branch = next((b for b in (f"_{name}_{relation}", f"{name}#{number}") if f"{b}.index" in self._tree), None)
        if branch is None:
            return None
        begin, end = (self._tree.flat(f"{name}.{relation}_{side}", start, stop)[1] for side in ("begin", "end"))
        ranges = offsets_from(end - begin)
        link_offsets, index = self._tree.flat(f"{branch}.index", start, stop)
        source = owners(ranges)
        event = owners(offsets)[source]
        link = link_offsets[event] + begin[source] + np.arange(len(source)) - ranges[source]
        return _Links(ranges, event, self._tree.flat(f"{branch}.collectionID", start, stop)[1][link], index[link])

    def _contributions(self, name: str, hit_offsets: Offsets, start: int, stop: int) -> Contributions | None:
        """None if the file lacks them."""
        links = self._links(name, "contributions", 0, hit_offsets, start, stop)
        if links is None:
            return None
        energy, time = np.zeros((2, len(links.target)), np.float32)
        for collection_id in np.unique(links.collection).tolist():
            target = self._collection_names.get(collection_id)
            if target not in self.types:
                return None
            here = links.collection == collection_id
            for member, values in (("energy", energy), ("time", time)):
                target_offsets, stored = self._tree.flat(f"{target}.{member}", start, stop)
                values[here] = stored[target_offsets[links.event[here]] + links.target[here]]
        return Contributions(links.offsets, energy, time)

    @cached_property
    def _collection_names(self) -> dict[int, str]:
        return self._podio.collection_names()
