"""Writing clusters again with what their models find, and with them the particles and links that point at them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from calograin.deploy.card import ENERGY, IDENTITY
from calograin.deploy.clusters import ClusterEstimator
from calograin.deploy.findings import Candidate, Finding, Models, record
from calograin.deploy.outcome import Outcome
from calograin.deploy.rules import Checks
from calograin.edm.events import LINK, OBJECT_ID, owners
from calograin.edm.extending import extend
from calograin.edm.links import LinkBranches, collection_id, find_links, link_type
from calograin.edm.reader import EventFile, Request
from calograin.edm.reconstructed import (
    Objects,
    collections_of,
    collections_pointed_at,
    member_types,
    redirect,
    require_collection,
)
from calograin.edm.writer import TRUTH, Chunk, Column, truth_columns, write
from calograin.errors import UserError

USUAL_PARTICLES = "PandoraPFOs"
CLUSTER, PARTICLE = "Cluster", "ReconstructedParticle"


def find_particles(file: EventFile, clusters: str, name: str | None) -> str | None:
    """The particles that are made of these clusters: the named ones, or else Pandora's, or else the only ones."""
    if name:
        require_collection(file, name, PARTICLE)
    known = [name] if name else collections_of(file, PARTICLE)
    fitting = [each for each in known if _may_point_at(file, f"_{each}_clusters", clusters)]
    if name and not fitting:
        raise UserError(f"{name} is not made of {clusters}. Give --particles the particles that are.")
    if USUAL_PARTICLES in fitting:
        return USUAL_PARTICLES
    if len(fitting) > 1:
        raise UserError(f"{file.path} has several collections of particles: {', '.join(fitting)}. Give --particles.")
    return fitting[0] if fitting else None


def _may_point_at(file: EventFile, relation: str, collection: str) -> bool:
    """An empty relation counts, so that all files of one production gain the same collections."""
    targets = collections_pointed_at(file, relation)
    return collection in targets or not targets


class Recalibration:
    def __init__(
        self,
        file: EventFile,
        candidates: Sequence[Candidate],
        offered: Sequence[str],
        clusters: str,
        particles: str | None,
        checks: Checks,
        prefix: str,
    ) -> None:
        self._file, self._clusters, self._particles = file, clusters, particles
        self._ids = {name: number for number, name in file.collection_names.items()}
        if clusters not in self._ids:
            raise UserError(f"{file.path} does not record which hits {clusters} has. Write it again with podio.")
        self._prefix, self._new_clusters, self._new_particles = prefix, f"{prefix}Clusters", f"{prefix}Particles"
        self._copies = {clusters: self._new_clusters} | ({particles: self._new_particles} if particles else {})
        self._moves = {self._ids[old]: collection_id(new) for old, new in self._copies.items()}
        tasks = {each.model.task for each in candidates}
        self._old_names = file.parameter(f"{clusters}__shapeParameterNames")
        if tasks & {ENERGY, IDENTITY}:
            self._old_names = self._name_every_parameter(self._old_names)
        raw = ["rawE"] if ENERGY in tasks else []
        self._models = Models(candidates, whole_events=False, shape_names=[*self._old_names, *raw])
        self._find = ClusterEstimator(self._models, offered, self._ids, checks)
        self.outcome = Outcome(events=file.events, waived=checks.waived)

    def write(self, path: Path, parameters: dict[str, list[str]], keep: bool) -> None:
        """With `keep`, add to a copy of the file. Otherwise write the clusters alone, with nothing to point at."""
        name = self._new_clusters
        if self._models.shape_names:
            parameters = parameters | {f"{name}__shapeParameterNames": self._models.shape_names}
        if not keep:
            members = {key: dtype for key, dtype in member_types(name, CLUSTER).items() if dtype != OBJECT_ID}
            write(path, TRUTH | {name: CLUSTER}, parameters, self._chunks([], keep), members=members)
            return
        if name in self._ids:
            raise UserError(f"{self._file.path} has {name} already. To add other clusters, give another --prefix.")
        types, members, links = {}, {}, []
        for old, new in self._copies.items():
            kind = types[new] = self._file.types[old]
            members |= member_types(new, kind)
            for link in find_links(self._file, kind, "MCParticle"):
                if not _may_point_at(self._file, link.source, old):
                    continue
                links.append(link)
                types[self._prefix + link.name] = link_type(kind, "MCParticle")
                members |= {f"_{self._prefix}{link.name}_{end}": OBJECT_ID for end in ("from", "to")}
        extend(self._file, path, types, parameters, self._chunks(links, keep), members)

    def _name_every_parameter(self, names: Sequence[str]) -> list[str]:
        """So that more can follow. The shape parameters of clusters converted from LCIO come with no names."""
        begin, end = (self._file.column(f"{self._clusters}.shapeParameters_{side}")[1] for side in ("begin", "end"))
        return [*names, *(f"unnamed{at}" for at in range(len(names), (end - begin).max(initial=0)))]

    def _chunks(self, links: Sequence[LinkBranches], keep: bool) -> Iterator[Chunk]:
        start = 0
        for events in self._file.chunks([Request(name) for name in collections_of(self._file, "CalorimeterHit")]):
            span = start, start + len(events)
            start += len(events)
            clusters = Objects.read(self._file, self._clusters, *span)
            particles = Objects.read(self._file, self._particles, *span) if self._particles else None
            pdg = self._identify(clusters, particles) if particles else None
            findings = self._find(events, clusters, pdg)
            clusters = _recalibrated(clusters, self._models, findings, len(self._old_names))
            self.outcome.count(clusters.structs["type"], self._models.tasks)
            if not keep:
                yield truth_columns(events) | _without_relations(clusters).columns(self._new_clusters)
                continue
            chunk = clusters.columns(self._new_clusters)
            if particles:
                particles = _updated(particles, clusters, self._ids[self._clusters], findings)
                particles = particles.redirected("clusters", self._moves).redirected("particles", self._moves)
                chunk |= particles.columns(self._new_particles)
            for link in links:
                chunk |= self._relinked(link, *span)
            yield chunk

    def _identify(self, clusters: Objects, particles: Objects) -> NDArray[np.int32]:
        """The PDG code of the first particle that has each cluster, or zero."""
        particle, cluster = particles.follow("clusters", self._ids[self._clusters], clusters.offsets)
        owned, first = np.unique(cluster, return_index=True)
        pdg = np.zeros(len(clusters.structs), np.int32)
        pdg[owned] = particles.structs["PDG"][particle[first]]
        return pdg

    def _relinked(self, link: LinkBranches, start: int, stop: int) -> dict[str, Column]:
        name = self._prefix + link.name
        offsets, sources = self._file.relation(link.source, start, stop)
        return {
            name: self._file.structs(link.name, LINK, start, stop),
            f"_{name}_from": (offsets, redirect(sources, self._moves)),
            f"_{name}_to": self._file.relation(link.target, start, stop),
        }


def _recalibrated(clusters: Objects, models: Models, findings: Sequence[Finding], width: int) -> Objects:
    """An energy model appends the old energy to the `width` shape parameters, and an identity model its probabilities.

    Parameters that a cluster lacks are not a number, so that each has the same place in all clusters.
    """
    structs = clusters.structs.copy()
    appended = record(structs, models.tasks, findings, models.classes)
    if ENERGY in models.tasks:
        appended = np.column_stack([clusters.structs["energy"], appended])
    clusters = replace(clusters, structs=structs)
    if appended.shape[1] == 0:
        return clusters

    starts, values = clusters.members["shapeParameters"]
    owner = owners(starts)
    existing = np.full((len(structs), width), np.nan, np.float32)
    existing[owner, np.arange(len(values)) - starts[owner]] = values
    return clusters.with_shape_parameters(np.hstack([existing, appended]))


def _without_relations(clusters: Objects) -> Objects:
    nothing: tuple[Any, Any] = np.zeros(len(clusters.structs) + 1, np.int64), np.zeros(0, OBJECT_ID)
    return clusters.with_member("hits", *nothing).with_member("clusters", *nothing)


def _updated(particles: Objects, clusters: Objects, clusters_id: int, findings: Sequence[Finding]) -> Objects:
    """A particle that only the calorimeter has measured gets its clusters' energy. Its direction and mass stay."""
    covered = np.zeros(len(clusters.structs), bool)
    for finding in findings:
        covered[finding.clusters] |= finding.task == ENERGY
    structs, count = particles.structs.copy(), len(particles.structs)
    particle, cluster = particles.follow("clusters", clusters_id, clusters.offsets)
    neutral = (structs["charge"] == 0) & (particles.lengths("tracks") == 0)
    wholly_ours = np.bincount(particle, minlength=count) == particles.lengths("clusters")
    changed = neutral & wholly_ours & (np.bincount(particle, covered[cluster], count) > 0)

    mass = structs["mass"][changed].astype(np.float64)
    energy = np.maximum(np.bincount(particle, clusters.structs["energy"][cluster], count)[changed], mass)
    direction = structs["momentum"][changed].astype(np.float64)
    # A particle at rest has no direction but that of its first cluster.
    at_rest = ~direction.any(axis=1)
    first_cluster = cluster[np.searchsorted(particle, np.flatnonzero(changed))]
    direction[at_rest] = clusters.structs["position"][first_cluster[at_rest]]
    length = np.linalg.norm(direction, axis=1)
    scale = np.divide(np.sqrt(energy**2 - mass**2), length, out=np.zeros_like(length), where=length > 0)
    structs["energy"][changed] = energy
    structs["momentum"][changed] = direction * scale[:, None]
    return replace(particles, structs=structs)
