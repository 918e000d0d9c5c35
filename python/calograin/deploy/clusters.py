"""Giving each cluster the model of each task that covers it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from calograin.deploy.findings import Finding, Models
from calograin.deploy.rules import Checks, ask, primaries_of
from calograin.edm.events import MC_PARTICLE, Events, Offsets, offsets_from, owners
from calograin.edm.reconstructed import Objects


class Members(NamedTuple):
    """The hits that clusters have in one collection: for each, its cluster and its place in the chunk."""

    cluster: Offsets
    hit: Offsets


class ClusterEstimator:
    def __init__(self, models: Models, offered: Sequence[str], ids: dict[str, int], checks: Checks):
        """`offered` are the collections among which the models have theirs, and `ids` those of all hit collections."""
        self._models, self._offered, self._ids, self._checks = models, offered, ids, checks

    def __call__(self, events: Events, clusters: Objects, pdg: NDArray[np.int32] | None) -> list[Finding]:
        """`pdg` is that of each cluster's particle, or zero where it has none. It is None if no particles are known."""
        models = self._models
        if pdg is None:
            self._checks.judge(ask("unidentified", models=models.details, events=primaries_of(events)))
        members = {
            name: Members(*clusters.follow("hits", self._ids[name], hits.offsets)) for name, hits in events.hits.items()
        }
        summaries = self._summarise(events, clusters, members, pdg)
        given = ask("clusters", models=models.details, clusters=summaries, allowed=list(self._checks.allowed))

        findings = []
        for number, (candidate, chosen) in enumerate(zip(models.candidates, given, strict=True)):
            candidate.match.check_positions(events)
            if chosen:
                places = np.array(chosen)
                showers = _as_events(events, clusters, places, {name: members[name] for name in candidate.match.names})
                findings.append(models.usable(number, models.find(number, showers, places)))
        return findings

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


def _as_events(events: Events, clusters: Objects, places: Offsets, members: dict[str, Members]) -> Events:
    """An event for the cluster at each of the rising `places`, which holds only that cluster's hits."""
    chosen = np.zeros(len(clusters.structs), bool)
    chosen[places] = True
    hits = {}
    for name, (cluster, hit) in members.items():
        counts = np.bincount(cluster, minlength=len(chosen))[chosen]
        hits[name] = events.hits[name].take(hit[chosen[cluster]], offsets_from(counts))
    header = events.header[owners(clusters.offsets)[chosen]]
    return Events(header, np.zeros(len(header) + 1, np.int64), np.zeros(0, MC_PARTICLE), hits)
