"""Reconstructed clusters and particles in memory, with their relations, as they are read and written again."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from calograin.edm.events import CLUSTER, OBJECT_ID, RECONSTRUCTED_PARTICLE, Offsets, offsets_from, owners
from calograin.edm.reader import EventFile
from calograin.edm.writer import Column
from calograin.errors import UserError, choices

FLOAT = np.dtype(np.float32)
EVENTS_SEARCHED_AT_ONCE = 1000


class Layout(NamedTuple):
    struct: np.dtype[np.void]
    lists: Mapping[str, np.dtype[Any]]
    """The vector members and the one-to-many relations, in the order of the struct's ranges."""
    single: tuple[str, ...] = ()
    """The one-to-one relations."""

    @property
    def members(self) -> dict[str, np.dtype[Any]]:
        return {**self.lists, **dict.fromkeys(self.single, OBJECT_ID)}


LAYOUTS = {
    "Cluster": Layout(
        CLUSTER, {"shapeParameters": FLOAT, "subdetectorEnergies": FLOAT, "clusters": OBJECT_ID, "hits": OBJECT_ID}
    ),
    "ReconstructedParticle": Layout(
        RECONSTRUCTED_PARTICLE, dict.fromkeys(("clusters", "tracks", "particles"), OBJECT_ID), ("decayVertex",)
    ),
}


def collections_of(file: EventFile, kind: str) -> list[str]:
    return [name for name, found in file.types.items() if found == kind]


def require_collection(file: EventFile, name: str, kind: str) -> None:
    if name not in (known := collections_of(file, kind)):
        raise UserError(f"{file.path} has no {kind} collection '{name}'. {choices(name, known)}")


def collections_pointed_at(file: EventFile, relation: str) -> set[str]:
    """By a branch such as "_Particles_clusters", in the first events in which it points at anything."""
    for start in range(0, file.events, EVENTS_SEARCHED_AT_ONCE):
        _, ids = file.column(f"{relation}.collectionID", start, min(start + EVENTS_SEARCHED_AT_ONCE, file.events))
        if names := {file.collection_names.get(each) for each in np.unique(ids).tolist()} - {None}:
            return set(map(str, names))
    return set()


def member_types(name: str, kind: str) -> dict[str, np.dtype[Any]]:
    """The branches beside a collection's own, as the writer takes them."""
    return {f"_{name}_{member}": dtype for member, dtype in LAYOUTS[kind].members.items()}


def redirect(references: NDArray[np.void], moves: Mapping[int, int]) -> NDArray[np.void]:
    """References in which each collection ID that is a key of `moves` is replaced with its value."""
    moved = references.copy()
    for old, new in moves.items():
        moved["collectionID"][references["collectionID"] == old] = new
    return moved


@dataclass(frozen=True)
class Objects:
    """One collection in a chunk of events. The objects of event i lie from offsets[i] to offsets[i + 1]."""

    kind: str
    offsets: Offsets
    structs: NDArray[np.void]
    members: Mapping[str, Column]
    """Each member's items, with an offset for each object."""

    @classmethod
    def read(cls, file: EventFile, name: str, start: int, stop: int) -> Self:
        layout = LAYOUTS[file.types[name]]
        offsets, structs = file.structs(name, layout.struct, start, stop)
        lengths = structs["ranges"][:, 1::2].astype(np.int64) - structs["ranges"][:, ::2]
        counts = dict(zip(layout.lists, lengths.T, strict=True))
        members = {}
        for member, dtype in layout.members.items():
            branch = f"_{name}_{member}"
            _, items = file.relation(branch, start, stop) if dtype == OBJECT_ID else file.column(branch, start, stop)
            # podio stores the objects' lists one after the other.
            starts = offsets_from(counts.get(member, np.ones(len(structs), np.int64)))
            if starts[-1] != len(items):
                raise UserError(f"{branch} of {file.path} does not fit its collection. Write the file again.")
            members[member] = starts, items
        return cls(file.types[name], offsets, structs, members)

    @classmethod
    def one_per_event(cls, kind: str, structs: NDArray[np.void]) -> Self:
        """With empty lists."""
        starts = np.zeros(len(structs) + 1, np.int64)
        members = {member: (starts, np.zeros(0, dtype)) for member, dtype in LAYOUTS[kind].lists.items()}
        return cls(kind, np.arange(len(structs) + 1), structs, members)

    def follow(self, relation: str, collection_id: int, offsets: Offsets) -> tuple[Offsets, Offsets]:
        """The references into one collection, whose events have these offsets: their owners and their targets."""
        starts, references = self.members[relation]
        chosen = (references["collectionID"] == collection_id) & (references["index"] >= 0)
        owner = owners(starts)[chosen]
        event = owners(self.offsets)[owner]
        target = offsets[event] + references["index"][chosen]
        if (target >= offsets[event + 1]).any():
            raise UserError(f"A {self.kind}'s {relation} point past the end of their collection. The file is damaged.")
        return owner, target

    def lengths(self, member: str) -> Offsets:
        return np.diff(self.members[member][0])

    def with_member(self, member: str, starts: Offsets, items: NDArray[Any]) -> Self:
        return replace(self, members={**self.members, member: (starts, items)})

    def with_shape_parameters(self, rows: NDArray[np.float32]) -> Self:
        """`rows` has the shape (clusters, parameters)."""
        count, width = rows.shape
        return self.with_member("shapeParameters", np.arange(count + 1) * width, rows.ravel())

    def redirected(self, relation: str, moves: Mapping[int, int]) -> Self:
        starts, references = self.members[relation]
        return self.with_member(relation, starts, redirect(references, moves))

    def columns(self, name: str) -> dict[str, Column]:
        """What the writer takes for a collection of this name."""
        structs = self.structs.copy()
        event = owners(self.offsets)
        for at, member in enumerate(LAYOUTS[self.kind].lists):
            starts, _ = self.members[member]
            before_event = starts[self.offsets][event]
            structs["ranges"][:, 2 * at] = starts[:-1] - before_event
            structs["ranges"][:, 2 * at + 1] = starts[1:] - before_event
        members = {f"_{name}_{key}": (starts[self.offsets], items) for key, (starts, items) in self.members.items()}
        return {name: (self.offsets, structs), **members}
