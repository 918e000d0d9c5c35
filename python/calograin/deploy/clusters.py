"""Estimating the energies of clusters, each with the model that covers it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from calograin.deploy.matching import Match
from calograin.deploy.model import Model
from calograin.deploy.rules import Checks, ask, primaries_of
from calograin.edm.events import MC_PARTICLE, Events, Offsets, offsets_from, owners
from calograin.edm.reconstructed import Objects


@dataclass(frozen=True)
class Candidate:
    """A model, ready for a file."""

    model: Model
    pdg: Sequence[int]
    """The particles that the user has stated for it, if any."""
    match: Match

    def to_json(self) -> dict[str, Any]:
        return {"card": json.dumps(self.model.card), "pdg": self.pdg, "collections": self.match.places}


class Estimates(NamedTuple):
    """One of each for every cluster."""

    covered: NDArray[np.bool_]
    energy: NDArray[np.float32]
    uncertainty: NDArray[np.float32]
    out_of_range: NDArray[np.bool_]


class Members(NamedTuple):
    """The hits that clusters have in one collection: for each, its cluster and its place in the chunk."""

    cluster: Offsets
    hit: Offsets


class ClusterEstimator:
    def __init__(self, candidates: Sequence[Candidate], offered: Sequence[str], ids: dict[str, int], checks: Checks):
        """`offered` are the collections among which the models have theirs, and `ids` those of all hit collections."""
        self._candidates, self._offered, self._ids, self._checks = candidates, offered, ids, checks
        self._models = [candidate.to_json() for candidate in candidates]

    def __call__(self, events: Events, clusters: Objects, pdg: NDArray[np.int32] | None) -> Estimates:
        """`pdg` is that of each cluster's particle, or zero where it has none. It is None if no particles are known."""
        if pdg is None:
            self._checks.judge(ask("unidentified", models=self._models, events=primaries_of(events)))
        members = {
            name: Members(*clusters.follow("hits", self._ids[name], hits.offsets)) for name, hits in events.hits.items()
        }
        summaries = self._summarise(events, clusters, members, pdg)
        answer = ask("clusters", models=self._models, clusters=summaries, allowed=list(self._checks.allowed))

        count = len(clusters.structs)
        found = Estimates(*(np.zeros(count, dtype) for dtype in (bool, np.float32, np.float32, bool)))
        for number, (candidate, (lowest, highest)) in enumerate(
            zip(self._candidates, answer["usable_gev"], strict=True)
        ):
            candidate.match.check_positions(events)
            chosen = np.array(answer["chosen"], np.int64) == number
            if not chosen.any():
                continue
            showers = _as_events(events, clusters, chosen, {name: members[name] for name in candidate.match.names})
            energy, uncertainty, _ = candidate.match.measure(candidate.model, showers)
            found.covered[chosen] = (energy >= np.float64(lowest)) & (energy <= np.float64(highest))
            found.energy[chosen], found.uncertainty[chosen] = energy, uncertainty
            found.out_of_range[chosen] = candidate.model.out_of_range(energy)
        return found

    def _summarise(
        self, events: Events, clusters: Objects, members: dict[str, Members], pdg: NDArray[np.int32] | None
    ) -> list[Any]:
        """For each cluster, the members of a ClusterSummary in plugins/matching."""
        count, others = len(clusters.structs), len(self._offered)
        hits, energy = np.zeros((2, count, others + 1))
        moment = np.zeros((count, 3))
        for name, (cluster, hit) in members.items():
            column = self._offered.index(name) if name in self._offered else others
            weights, position = events.hits[name].energy[hit].astype(np.float64), events.hits[name].position
            assert position is not None
            hits[:, column] += np.bincount(cluster, minlength=count)
            energy[:, column] += np.bincount(cluster, weights, count)
            for axis in range(3):
                moment[:, axis] += np.bincount(cluster, weights * position[hit, axis], count)
        # Hits whose collection is not in the file count too, though their energy is unknown.
        hits[:, others] += clusters.lengths("hits") - hits.sum(axis=1)
        total = energy.sum(axis=1, keepdims=True)
        centre = np.divide(moment, total, out=np.zeros_like(moment), where=total > 0)
        codes = [None] * count if pdg is None else pdg.tolist()
        return list(zip(codes, centre.tolist(), hits.tolist(), energy.tolist(), strict=True))


def _as_events(events: Events, clusters: Objects, chosen: NDArray[np.bool_], members: dict[str, Members]) -> Events:
    """An event for each chosen cluster, which holds only that cluster's hits."""
    hits = {}
    for name, (cluster, hit) in members.items():
        counts = np.bincount(cluster, minlength=len(chosen))[chosen]
        hits[name] = events.hits[name].take(hit[chosen[cluster]], offsets_from(counts))
    header = events.header[owners(clusters.offsets)[chosen]]
    return Events(header, np.zeros(len(header) + 1, np.int64), np.zeros(0, MC_PARTICLE), hits)
