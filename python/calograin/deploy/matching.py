"""Finding a model's hits in a file, checking them, and working out what merging they still need."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from calograin.deploy.model import Model
from calograin.deploy.rules import Checks, ask
from calograin.edm.encoding import Encoding
from calograin.edm.events import Events, Hits
from calograin.edm.reader import EventFile, Request
from calograin.errors import UserError
from calograin.readout.readout import Collection, Readout, Rule
from calograin.readout.signature import merging_tables, signature
from calograin.readout.steps import condition

SHOWERS_CHECKED = 16
"""Of each chunk of events, for their hits' positions."""
HITS_CHECKED = 32
"""Of each of those showers."""
CHUNKS_CHECKED_FIRST = 3
"""A file that starts with empty events is searched this far for hits to check."""


@dataclass(frozen=True)
class Feed:
    """How one collection of a file reaches a model."""

    collection: Collection
    readout: Readout | None
    """Brings the hits to the design. Without it, the model's graph takes them as they are."""
    merged: bool = True
    """The graph is to skip its merging."""

    @property
    def encoding(self) -> Encoding | None:
        return self.readout.encoding if self.readout else self.collection.encoding

    @property
    def request(self) -> Request:
        if self.readout is None:
            return Request(self.collection.name)
        timed = bool(self.readout.rule.digitisation.time_window)
        return Request(self.collection.name, positions=self.readout.channels is None, times=timed)

    def __call__(self, events: Events) -> Hits:
        return self.readout(events) if self.readout else events.hits[self.collection.name]


class Match:
    """A model's collections in a file. Making one refuses what the metadata and the first hits show to be wrong."""

    def __init__(
        self,
        file: EventFile,
        card: dict[str, Any],
        checks: Checks,
        names: Sequence[str] = (),
        encoding: str | None = None,
        merged: bool = False,
        known: Sequence[str] | None = None,
        geometry: dict[str, Any] | None = None,
    ) -> None:
        """The model finds its collections among `names`, or else among those `known`, which are all by default.

        `merged` declares that hits with no history have the model's design. `geometry` stands in where the file has
        none.
        """
        self._file, self._card, self._checks = file, card, checks
        offered = file.choose_collections(names) if names else list(file.hit_collections if known is None else known)
        self.places: list[int] = ask(
            "collections", card=json.dumps(card), offered=offered, ordered=bool(names), allowed=list(checks.allowed)
        )
        """Those of the model's collections among the offered ones."""
        self.names = [offered[place] for place in self.places]
        collections = [Collection.of(file, name, encoding, geometry) for name in self.names]
        self._sources = [_source(file, collection, merged) for collection in collections]

        verdicts = self._verdicts(self._first_showers())
        self.feeds = [
            self._feed(collection, expected, verdict, merged)
            for collection, expected, verdict in zip(collections, card["collections"], verdicts, strict=True)
        ]

    def measure(self, model: Model, events: Events) -> dict[str, NDArray[Any]]:
        feeds = self.feeds
        return model.measure([feed(events) for feed in feeds], [f.encoding for f in feeds], [f.merged for f in feeds])

    def check_positions(self, events: Events) -> None:
        """A file that has no geometry may have been joined from those of several calorimeters."""
        if all(name in self._file.geometry for name in self.names):
            return
        for verdict in self._verdicts([_showers(events.hits[name]) for name in self.names]):
            self._checks.judge(each for each in verdict["mismatches"] if each["check"] == "positions")

    def _first_showers(self) -> list[list[Any]]:
        showers: list[list[Any]] = [[] for _ in self.names]
        for events in islice(self._file.chunks([Request(name) for name in self.names]), CHUNKS_CHECKED_FIRST):
            showers = [_showers(events.hits[name]) for name in self.names]
            if any(showers):
                break
        return showers

    def _verdicts(self, showers: Sequence[list[Any]]) -> list[dict[str, Any]]:
        verdicts: list[dict[str, Any]]
        verdicts = ask("inputs", card=json.dumps(self._card), sources=self._sources, showers=showers)
        return verdicts

    def _feed(self, collection: Collection, expected: dict[str, Any], verdict: dict[str, Any], merged: bool) -> Feed:
        # Merged hits must lie where they did in training: at their cells' centres, or at those of their energy.
        at_cell_centres = expected["calorimeter"] is not None
        if not at_cell_centres:
            collection = replace(collection, geometry=None)
        rule = None if merged and not signature(collection) else _remaining_rule(collection, expected)
        failed = {mismatch["check"] for mismatch in verdict["mismatches"]}
        # The graph applies only a threshold, and starts only from a design's ends. A readout can do the rest.
        self._checks.judge(each for each in verdict["mismatches"] if each["check"] != "design" or rule is None)

        has_the_cells = bool(collection.calorimeter or collection.curved) and not failed & {"calorimeter", "positions"}
        needs_the_graph = at_cell_centres and not has_the_cells
        if rule is None or (needs_the_graph and "design" not in failed):
            return Feed(collection, None, verdict["merged"])
        return Feed(collection, Readout(collection, rule))


def matched_events(file: EventFile, matches: Sequence[Match]) -> Iterator[Events]:
    """The file's events, with what any of the feeds needs of them."""
    feeds = [feed for match in matches for feed in match.feeds]
    requests = []
    for name in dict.fromkeys(feed.collection.name for feed in feeds):
        needs = [feed.request for feed in feeds if feed.collection.name == name]
        requests.append(Request(name, any(need.positions for need in needs), any(need.times for need in needs)))
    noise_hits = max(feed.readout.digitiser.noise_hits if feed.readout else 0 for feed in feeds)
    for events in file.chunks(requests, extra_per_event=noise_hits):
        for match in matches:
            match.check_positions(events)
        yield events


def prepare(
    file: EventFile,
    card: dict[str, Any],
    names: Sequence[str] = (),
    encoding: str | None = None,
    allow: Sequence[str] = (),
    geometry: dict[str, Any] | None = None,
) -> list[Readout]:
    """For each collection of a model, the readout that takes the file's hits to its design."""
    readouts = []
    feeds = Match(file, card, Checks(allow), names, encoding, geometry=geometry).feeds
    for feed, expected in zip(feeds, card["collections"], strict=True):
        rule = _remaining_rule(feed.collection, expected)
        if rule is None:
            raise UserError(f"{feed.collection.name} cannot be merged to '{expected['description']}'. Use fine hits.")
        readouts.append(feed.readout or Readout(feed.collection, rule))
    return readouts


def _source(file: EventFile, collection: Collection, merged: bool) -> dict[str, Any]:
    """What the C++ library would be told of these hits."""
    names = {key: text for key, text in (collection.geometry or {}).items() if isinstance(text, str)}
    return {
        "name": collection.name,
        "encoding": str(collection.encoding or ""),
        "provenance": json.dumps(file.provenance),
        "geometry": json.dumps({"collections": {collection.name: names}}),
        "merged": merged,
    }


def _showers(hits: Hits) -> list[list[Any]]:
    """A few hits of a few events, as rows of the cell ID and the position."""
    if hits.position is None:
        return []
    showers = []
    filled = pairwise(np.unique(hits.offsets).tolist())
    for start, stop in islice(filled, SHOWERS_CHECKED):
        part = slice(start, min(stop, start + HITS_CHECKED))
        rows = zip(hits.cell_id[part].tolist(), hits.position[part].tolist(), strict=True)
        showers.append([[cell_id, *position] for cell_id, position in rows])
    return showers


def _remaining_rule(collection: Collection, expected: dict[str, Any]) -> Rule | None:
    """What takes hits to the model's design, from those that it was made from or any that are partway there.

    Partway means that each field is merged as the model needs or not at all, and that nothing is digitised yet.
    """
    recorded = Rule.from_json(expected["rule"])
    source = replace(collection, history=tuple(map(Rule.from_json, expected["history"])))
    target = replace(source, history=(*source.history, recorded))
    digitisation = recorded.digitisation.with_pattern_of(expected["name"])
    if signature(collection) == signature(source):
        return Rule(recorded.steps, digitisation)
    if signature(collection) == signature(target):
        return Rule()

    done, steps = merging_tables(collection), target.applied_steps
    rest = tuple(step for step in steps if step.field not in done)
    undigitised = all(rule.digitisation.does_nothing for rule in (*collection.history, *source.history))
    partway = done.items() <= merging_tables(target).items()
    zones_remain = rest and any(map(condition, steps))
    return Rule(rest, digitisation) if undigitised and partway and not zones_remain else None
