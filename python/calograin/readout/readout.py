"""One collection's whole readout: the time window, merging, digitisation and positions."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from calograin.edm.curved import CurvedCalorimeter
from calograin.edm.encoding import Encoding
from calograin.edm.events import Events, Hits
from calograin.edm.geometry import Calorimeter
from calograin.edm.reader import EventFile, Request
from calograin.errors import UserError, choices
from calograin.readout import steps as merging
from calograin.readout.cellmap import CellMap
from calograin.readout.channels import Channels
from calograin.readout.curved import CurvedChannels
from calograin.readout.digitise import Digitisation, Digitiser, within_window
from calograin.readout.identify import Description, choose, difference, misfit, whole_readouts
from calograin.readout.merge import Merger
from calograin.readout.randomness import fingerprints, mix
from calograin.readout.steps import Step, Values

WHOLE_ID = Encoding.parse("cellID:0:-64")
"""Stands in for an unknown encoding."""
NO_HITS = Hits(np.zeros(1, np.int64), np.zeros(0, np.uint64), np.zeros(0, np.float32))
GLIMPSE_HITS = 5000
GLIMPSE_CHUNKS = 3


@dataclass(frozen=True)
class Rule:
    """A readout design in terms of cell-ID fields, GeV and ns, as files and models record it."""

    steps: tuple[Step, ...] = ()
    digitisation: Digitisation = field(default_factory=Digitisation)

    def to_json(self) -> dict[str, Any]:
        record = {"steps": merging.to_json(self.steps), "digitisation": self.digitisation.to_json()}
        return json.loads(json.dumps(record))

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Rule":
        return cls(merging.from_json(data["steps"]), Digitisation.from_json(data["digitisation"]))

    def __str__(self) -> str:
        return "; ".join([merging.describe(self.steps), *self.digitisation.describe()])


@dataclass(frozen=True)
class Collection:
    """A collection of hits, and all that is known of its cells."""

    name: str
    encoding: Encoding | None
    geometry: Mapping[str, Any] | None = None
    """The description of the fine cells."""
    history: tuple[Rule, ...] = ()
    """What has been done to the fine cells already."""
    time_edges: tuple[float, ...] = ()
    """Where times are kept in bins, their edges."""
    clusters: str | None = None
    """With a cluster collection named, only the hits of each event's most energetic cluster count."""
    glimpse: Hits | None = field(default=None, compare=False, repr=False)
    """Some of the file's hits, where the file does not say where its cells are."""

    @classmethod
    def of(
        cls, file: EventFile, name: str, encoding: str | None = None, geometry: Mapping[str, Any] | None = None
    ) -> "Collection":
        """A file's collection. An encoding, or a whole geometry's description, stands in where the file has none.

        The geometry must be that of the hits. Its calorimeter for them may have another name than they do.
        """
        carried = _carried(file, name)
        collection = cls(
            name,
            file.encoding(name, encoding),
            carried,
            tuple(map(Rule.from_json, file.provenance.get("readouts", {}).get(name, []))),
            tuple(file.provenance.get("time_edges_ns", ())),
            glimpse=None if carried and carried["sensors"] else _glimpse(file, name),
        )
        if not geometry:
            return collection
        description = collection._find_in(geometry["collections"], file)
        return replace(
            collection, encoding=collection.encoding or Encoding.parse(description["encoding"]), geometry=description
        )

    def mismatch(self, description: Description) -> str | None:
        """Why these hits are not from the calorimeter of a description, if there is a reason."""
        if self.geometry:
            return difference(self.geometry, description)
        return misfit(description, self.encoding, self.applied_steps, self.glimpse or NO_HITS)

    def _find_in(self, known: Mapping[str, Description], file: EventFile) -> Description:
        """The calorimeter of the same name, or else the only one that fits."""
        namesake = next((each for each in (self.name, re.sub("(Merged)+$", "", self.name)) if each in known), None)
        if namesake:
            reasons = {namesake: self.mismatch(known[namesake])}
        else:
            reasons = {name: self.mismatch(description) for name, description in known.items()}
        if not namesake and all(reasons.values()):
            # A digitiser may have joined the collections of a split readout.
            wholes = whole_readouts(known)
            reasons |= {name: self.mismatch(description) for name, description in wholes.items()}
            known = {**known, **wholes}
        if not namesake and not self.geometry:
            # A calorimeter that does not say where its cells are can fit by its encoding alone, which is weaker.
            placed = any(reason is None and known[name]["sensors"] for name, reason in reasons.items())
            for name in known:
                if not known[name]["sensors"] and (placed or self.encoding is None):
                    reasons[name] = reasons[name] or "nothing ties the hits to it"
        what = f"calorimeter of the geometry fits {self.name} of {file.path}"
        return known[choose(reasons, what, "Name the geometry that the hits were simulated with, or none.")]

    @classmethod
    def described(cls, geometry: Mapping[str, Any], names: Sequence[str]) -> list["Collection"]:
        """The collections that simulating a geometry would give."""
        known = geometry["collections"]
        for name in names:
            if name not in known:
                raise UserError(f"The geometry has no calorimeter collection '{name}'. {choices(name, known)}")
        return [cls(name, Encoding.parse(known[name]["encoding"]), known[name]) for name in dict.fromkeys(names)]

    @cached_property
    def calorimeter(self) -> Calorimeter | None:
        """The geometry, if it says where the cells of a Cartesian grid are."""
        calorimeter = Calorimeter.from_json(self.geometry) if self.geometry else None
        return calorimeter if calorimeter and calorimeter.located else None

    @cached_property
    def curved(self) -> CurvedCalorimeter | None:
        """The geometry, if it says where the cells of a curved grid are."""
        return CurvedCalorimeter.from_json(self.geometry) if self.geometry and "curved" in self.geometry else None

    @property
    def outline(self) -> str | None:
        """A few figures that tell one calorimeter from another."""
        return self.geometry.get("outline") if self.geometry else None

    def values_in_use(self, field: str) -> Values | None:
        """A field's fine values, if the geometry is known. Rules that agree on them, as 3:120:4 and 3::4, are one."""
        return self.calorimeter.values(field) if self.calorimeter else None

    @property
    def applied_steps(self) -> tuple[Step, ...]:
        return tuple(step for rule in self.history for step in rule.steps)


def _carried(file: EventFile, name: str) -> Description | None:
    """The description that the file has for a collection."""
    carried = file.geometry.get(name)
    # Version 0.1 gave each collection of a split readout all its sensors, and did not say which it takes.
    if carried and "shapes" not in carried and carried["sensors"] and list(file.geometry.values()).count(carried) > 1:
        return {**carried, "unknown_part": True}
    return carried


def _glimpse(file: EventFile, name: str) -> Hits:
    """Up to GLIMPSE_HITS hits from the first events, as if they were of one."""
    found, count = [replace(NO_HITS, position=np.zeros((0, 3), np.float32))], 0
    for events in islice(file.chunks([Request(name)]), GLIMPSE_CHUNKS):
        found.append(events.hits[name])
        if (count := count + len(found[-1].energy)) >= GLIMPSE_HITS:
            break
    stride = max(math.ceil(count / GLIMPSE_HITS), 1)
    cell_id, energy, position = (
        np.concatenate([getattr(hits, key) for hits in found])[::stride].copy()
        for key in ("cell_id", "energy", "position")
    )
    return Hits(np.array([0, len(energy)]), cell_id, energy, position)


class Readout:
    """A rule, prepared for one collection.

    A merged hit lies at its cell's geometric centre where the geometry tells that, and otherwise at the
    energy-weighted mean of its fine hits.
    """

    def __init__(self, collection: Collection, rule: Rule) -> None:
        self.collection, self.rule = collection, rule
        if collection.encoding is None and rule.steps:
            raise UserError(
                f"The cell-ID encoding of {collection.name} is unknown, and merging needs it. Give it with --encoding, "
                "or as detector.fields.NAME.encoding in a study."
            )
        window = rule.digitisation.time_window
        if window and collection.time_edges and not np.isclose(collection.time_edges, window, rtol=1e-9).any():
            edges = ", ".join(f"{edge:g}" for edge in collection.time_edges)
            raise UserError(f"The time window of {window:g} ns must be one of the sample's time edges: {edges} ns.")
        self.cell_map = CellMap(collection.encoding or WHOLE_ID, rule.steps)
        self.encoding = collection.encoding and self.cell_map.encoding
        self._merger = Merger(self.cell_map)

        self.channels: Channels | None = None
        curved = collection.curved
        if calorimeter := curved.chart if curved else collection.calorimeter:
            steps = collection.applied_steps + rule.steps
            whole = CellMap(calorimeter.encoding, steps) if collection.history else self.cell_map
            self.channels = CurvedChannels.of(curved, whole) if curved else Channels(calorimeter, whole)
        if curved and not self.channels and rule.digitisation.noise:
            raise UserError(
                f"Noise needs the cells' centres, and this design sums cells of {collection.name} that face different "
                "ways, or lie on both sides of φ = ±π in one module. Keep the modules apart, and group φ from 0."
            )
        self.digitiser = Digitiser(rule.digitisation, collection.name, self.channels)

    @property
    def merged(self) -> Collection:
        """The collection that this readout makes."""
        source = self.collection
        return Collection(f"{source.name}Merged", self.encoding, source.geometry, (*source.history, self.rule))

    def __call__(self, events: Events) -> Hits:
        fine = events.hits[self.collection.name]
        digitisation = self.rule.digitisation
        # Event numbers restart in every job, and empty events look alike, so neither alone tells events apart.
        keys = fingerprints(fine) + mix(events.header["eventNumber"]) if digitisation.noise else None
        if digitisation.time_window:
            fine = within_window(fine, digitisation.time_window, self.collection.name)
        if self.channels is None:
            return self.digitiser(self._merger(fine), keys)
        hits = self.digitiser(self._merger(replace(fine, position=None)), keys)
        return replace(hits, position=self.channels.centres(hits.cell_id))


def read_for(file: EventFile, readouts: Sequence[Readout]) -> Iterator[Events]:
    """One pass over a file that serves all these readouts."""
    users: dict[str, list[Readout]] = {}
    for readout in readouts:
        users.setdefault(readout.collection.name, []).append(readout)
    requests = [
        Request(
            name,
            positions=any(readout.channels is None for readout in group),
            times=any(readout.rule.digitisation.time_window for readout in group),
            clusters=group[0].collection.clusters,
        )
        for name, group in users.items()
    ]
    return file.chunks(requests, extra_per_event=max(readout.digitiser.noise_hits for readout in readouts))
