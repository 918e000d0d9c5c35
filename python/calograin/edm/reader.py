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
    OBJECT_ID,
    Contributions,
    Events,
    Hits,
    Offsets,
    offsets_from,
    owners,
)
from calograin.edm.kinds import HIT_TYPES, readable_types, unreadable_hits
from calograin.edm.podio import PodioFile
from calograin.edm.provenance import joint_provenance
from calograin.errors import UserError, choices

SAMPLE_FORMAT = 1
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
        with self.reading():
            self.podio = PodioFile(self.path)
        try:
            with self.reading():
                self._tree = self.podio.events
                self.types = readable_types(self._tree)
                """Each collection's type, like "SimCalorimeterHit"."""
                self._parts = self.podio.string_parameters()
                self._check_parts()
        except BaseException:
            self.podio.close()
            raise
        self.events = self._tree.entries

    def _check_parts(self) -> None:
        if self.provenance.get("format", SAMPLE_FORMAT) > SAMPLE_FORMAT:
            raise UserError(f"{self.path} was written by a later calograin. Upgrade to read it.")
        tables = self.podio.collection_names() if len(self._parts) > 1 else []
        if any(table != tables[0] for table in tables):
            names = [set(table.values()) for table in tables]
            odd = ", ".join(sorted(set.union(*names) - set.intersection(*names))) or "their IDs"
            raise UserError(
                f"{self.path} was joined from files with different collections ({odd}). Use those files separately."
            )

    def parameter(self, key: str) -> list[str]:
        """A string parameter of the metadata, such as a collection's shapeParameterNames. Empty if there is none."""
        lists = [part.get(key, []) for part in self._parts] or [[]]
        if any(each != lists[0] for each in lists):
            raise UserError(f"{self.path} was joined from files that differ in {key}. Use those files separately.")
        return lists[0]

    def _distinct_values(self, key: str) -> list[str]:
        return list(dict.fromkeys(text for part in self._parts for text in part.get(key, [])))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.podio.close()

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Explains a failure to read the file inside the block."""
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
        with self.reading():
            return self.podio.rewritten()

    @property
    def hit_collections(self) -> list[str]:
        return [name for name, kind in self.types.items() if kind in HIT_TYPES]

    @cached_property
    def unreadable(self) -> dict[str, str]:
        """The collections that look like calorimeter hits and cannot be read, each with the reason."""
        with self.reading():
            return unreadable_hits(self.podio)

    @property
    def distinct_collections(self) -> list[str]:
        """The hit collections that hold each deposit once, where some were digitised or merged from others."""
        known = self.hit_collections
        simulated = [name for name in known if self.types[name] == "SimCalorimeterHit"]
        return simulated or [name for name in known if name not in {f"{other}Merged" for other in known}]

    def choose_collections(self, names: Sequence[str] = ()) -> list[str]:
        """Check names of hit collections. With none, take the file's only one."""
        known = self.hit_collections
        for name in names:
            if name in known:
                continue
            if name in self.unreadable:
                raise UserError(f"{name} of {self.path} cannot be read: {self.unreadable[name]}.")
            raise UserError(f"{self.path} has no calorimeter collection '{name}'. {choices(name, known)}")
        if not names and not known:
            reasons = "".join(f" {name} cannot be read: {reason}." for name, reason in self.unreadable.items())
            raise UserError(f"One calorimeter collection is needed, and {self.path} has none.{reasons}")
        if not names and len(known) > 1:
            raise UserError(
                f"One calorimeter collection is needed, and {self.path} has several: {', '.join(known)}. Name the "
                "collection to use."
            )
        return list(dict.fromkeys(names or known))

    def stored_encoding(self, collection: str) -> str | None:
        stored = self._distinct_values(f"{collection}__CellIDEncoding") or [""]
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
        texts = [part.get("calograin__provenance", ["{}"])[0] for part in self._parts]
        return joint_provenance([json.loads(text) for text in texts], self.path)

    @cached_property
    def geometry(self) -> dict[str, Any]:
        """The description of each collection's calorimeter, where the file has one."""
        descriptions = [json.loads(text)["collections"] for text in self._distinct_values("calograin__geometry")]
        if any(description != descriptions[0] for description in descriptions):
            raise UserError(f"{self.path} was joined from files of different geometries. Use those files separately.")
        return descriptions[0] if descriptions else {}

    def chunks(self, requests: Sequence[Request] = (), extra_per_event: float = 0, start: int = 0) -> Iterator[Events]:
        """The events, in chunks of about CHUNK_ITEMS hits, contributions and particles, with those the caller adds."""
        step = 16
        while start < self.events:
            stop = min(start + step, self.events)
            with self.reading():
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
        with self.reading():
            return self._tree.flat(name, start, self.events if stop is None else stop)

    def structs(self, name: str, dtype: np.dtype[np.void], start: int, stop: int) -> tuple[Offsets, NDArray[np.void]]:
        """A collection with all its members, so that it can be written again unchanged."""
        with self.reading():
            offsets, structs = self._structs(name, dtype, start, stop)
            stored = self._tree.members(name)
            ends = [member for member in stored if member.endswith(("_begin", "_end"))]
            found = {member.partition(".")[0] for member in stored} | ({"iPhi"} if "phi" in stored else set())
            wanted = set(dtype.names or ())
            if wanted - found - {"ranges"} or ("ranges" in wanted and dtype["ranges"].shape != (len(ends),)):
                raise UserError(
                    f"{name} of {self.path} is from an EDM4hep with other members. Write it again with a newer one."
                )
            for at, member in enumerate(ends if "ranges" in wanted else ()):
                structs["ranges"][:, at] = self._tree.flat(f"{name}.{member}", start, stop)[1]
            for member in stored:
                matrix, _, part = member.partition(".")
                if part.startswith("values") or member == "phi":
                    target = "iPhi" if member == "phi" else matrix  # Its name before EDM4hep 1.0.
                    structs[target] = self._tree.flat(f"{name}.{member}", start, stop)[1]
        return offsets, structs

    def relation(self, branch: str, start: int, stop: int) -> tuple[Offsets, NDArray[np.void]]:
        """The OBJECT_IDs of a branch such as "_Clusters_hits"."""
        return self.structs(branch, OBJECT_ID, start, stop)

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
        position = self._vectors(f"{name}.position", start, stop) if request.positions else None
        for what, values in (("energy", energy), ("position", position)):
            if values is not None and not np.isfinite(values).all():
                event = start + owners(offsets)[np.argwhere(~np.isfinite(values))[0, 0]]
                raise UserError(f"{name} has a non-finite {what} in event {event} of {self.path}. Fix what wrote it.")
        digitised = self.types[name] == "CalorimeterHit"
        hits = Hits(
            offsets,
            self._tree.flat(f"{name}.cellID", start, stop)[1].astype(np.uint64, copy=False),
            energy,
            position,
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
        ours = [key for key, name in self.collection_names.items() if name == request.name]
        if links is None or not ours:
            raise UserError(f"{self.path} does not record which hits {clusters} has. Use the hits without clusters.")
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
            target = self.collection_names.get(collection_id)
            if target not in self.types:
                return None
            here = links.collection == collection_id
            for member, values in (("energy", energy), ("time", time)):
                target_offsets, stored = self._tree.flat(f"{target}.{member}", start, stop)
                values[here] = stored[target_offsets[links.event[here]] + links.target[here]]
        return Contributions(links.offsets, energy, time)

    @cached_property
    def collection_names(self) -> dict[int, str]:
        """The collection that each ID in a relation stands for."""
        with self.reading():
            return next(iter(self.podio.collection_names()), {})
