"""Reconstructed events for the tests. Most are made up, so that every energy is known."""

from typing import NamedTuple

import numpy as np
import pytest
from calograin.deploy.card import describe_beam
from calograin.deploy.model import NOT_COVERED, OUT_OF_RANGE
from calograin.edm.encoding import Encoding
from calograin.edm.events import CLUSTER, LINK, OBJECT_ID, RECONSTRUCTED_PARTICLE, Hits, offsets_from
from calograin.edm.extending import extend
from calograin.edm.links import collection_id, link_type, object_ids
from calograin.edm.reader import EventFile
from calograin.edm.reconstructed import FLOAT, Objects, member_types
from calograin.edm.writer import TRUTH, hit_column, metadata, truth_columns, write
from calograin.readout.files import merge_file
from calograin.readout.readout import Collection, Readout, Rule
from deployment import BASELINE_RULE, hit_rows, summing_model
from helpers import calograin, make_events, read_hits

ENCODING = Encoding.parse("system:8,layer:12,x:32:-16,y:-16")
COLLECTIONS = ("Ecal", "Hcal")
HIT_GEV, OLD_GEV, NEUTRON_GEV = 0.01, 7, 0.94
FORWARD, SIDEWAYS = (0, 0, 2000), (2000, 0, 0)
KEPT = OUT_OF_RANGE | NOT_COVERED


class Shower(NamedTuple):
    pdg: int
    """Zero for a cluster with no particle."""
    hits: tuple[int, int]
    """In each of the collections."""
    expected_gev: float
    flags: int = 0
    place: tuple[int, int, int] = FORWARD
    charge: int = 0


# The photon model multiplies the hits by 10, that for the side by 15, and the hadron model by 20.
EVENTS = [
    [Shower(22, (30, 0), 3), Shower(2112, (10, 30), 8), Shower(211, (5, 5), 2, charge=1)],
    [],
    [
        Shower(22, (20, 20), OLD_GEV, KEPT),  # Half of it is outside the photon models' collection.
        Shower(22, (99, 1), 9.9),
        Shower(22, (20, 0), 3, place=SIDEWAYS),
        Shower(2112, (20, 0), OLD_GEV, KEPT, place=SIDEWAYS),  # No hadron model is for the side.
        Shower(13, (3, 9), OLD_GEV, KEPT, charge=-1),
        Shower(0, (30, 0), OLD_GEV, KEPT),
        Shower(22, (110, 0), 11, OUT_OF_RANGE),
        Shower(22, (500, 0), OLD_GEV, KEPT),  # Five times the highest training energy.
    ],
]
SHOWERS = [shower for event in EVENTS for shower in event]


def hits_of(groups, column):
    """Each group of showers as one event."""
    showers = [shower for group in groups for shower in group]
    counts = [shower.hits[column] for shower in showers]
    offsets = offsets_from(np.array([sum(shower.hits[column] for shower in group) for group in groups]))
    position = np.repeat(np.array([shower.place for shower in showers], np.float32), counts, axis=0)
    cell_id = np.arange(sum(counts), dtype=np.uint64) << np.uint64(32)
    return Hits(offsets, cell_id, np.full(sum(counts), HIT_GEV, np.float32), position)


def lists(rows, dtype):
    return offsets_from(np.array([len(row) for row in rows])), np.array([x for row in rows for x in row], dtype)


def make_clusters():
    references = []
    for event in EVENTS:
        used = [0, 0]
        for shower in event:
            references.append([])
            for column, name in enumerate(COLLECTIONS):
                references[-1] += [(used[column] + at, collection_id(name)) for at in range(shower.hits[column])]
                used[column] += shower.hits[column]
    structs = np.zeros(len(SHOWERS), CLUSTER)
    structs["energy"], structs["type"], structs["position"] = OLD_GEV, 5, [shower.place for shower in SHOWERS]
    nothing = [[]] * len(SHOWERS)
    members = {
        "shapeParameters": lists([[0.5], *[[0.25, 0.75]] * (len(SHOWERS) - 1)], FLOAT),
        "subdetectorEnergies": lists([shower.hits for shower in SHOWERS], FLOAT),
        "clusters": lists(nothing, OBJECT_ID),
        "hits": lists(references, OBJECT_ID),
    }
    return Objects("Cluster", offsets_from(np.array([len(event) for event in EVENTS])), structs, members)


def make_particles():
    owned = [[(at, shower) for at, shower in enumerate(event) if shower.pdg] for event in EVENTS]
    pairs = [pair for event in owned for pair in event]
    structs = np.zeros(len(pairs), RECONSTRUCTED_PARTICLE)
    structs["PDG"], structs["charge"] = [s.pdg for _, s in pairs], [s.charge for _, s in pairs]
    structs["energy"], structs["momentum"] = 6, (3, 0, 4)
    structs["mass"][structs["PDG"] == 2112] = NEUTRON_GEV
    members = {
        "clusters": lists([[(at, collection_id("Clusters"))] for at, _ in pairs], OBJECT_ID),
        "tracks": lists([[]] * len(pairs), OBJECT_ID),
        "particles": lists([[]] * len(pairs), OBJECT_ID),
        "decayVertex": lists([[(-2, 0)]] * len(pairs), OBJECT_ID),
    }
    return Objects("ReconstructedParticle", offsets_from(np.array([len(event) for event in owned])), structs, members)


def reconstructed(path, with_particles=True, primary=22):
    hits = {name: hits_of(EVENTS, column) for column, name in enumerate(COLLECTIONS)}
    events = make_events(hits["Ecal"])
    events.primaries["PDG"] = primary
    chunk = truth_columns(events) | {name: hit_column(each) for name, each in hits.items()}
    types, members = TRUTH | dict.fromkeys(hits, "CalorimeterHit"), {}
    for name, objects in {
        "Clusters": make_clusters(),
        **({"PFOs": make_particles()} if with_particles else {}),
    }.items():
        links, count = f"{name}Truth", len(objects.structs)
        within_event = np.concatenate([np.arange(size) for size in np.diff(objects.offsets)])
        types |= {name: objects.kind, links: link_type(objects.kind, "MCParticle")}
        members |= member_types(name, objects.kind) | {f"_{links}_from": OBJECT_ID, f"_{links}_to": OBJECT_ID}
        chunk |= objects.columns(name) | {
            links: (objects.offsets, np.full(count, 0.5, LINK)),
            f"_{links}_from": (objects.offsets, object_ids(within_event, collection_id(name))),
            f"_{links}_to": (objects.offsets, object_ids(np.zeros(count, int), collection_id("MCParticles"))),
        }
    write(path, types, metadata({}, dict.fromkeys(hits, ENCODING), {}), [chunk], members=members)
    return path


@pytest.fixture(scope="module", name="models")
def models_fixture(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    ecal, hcal = (Readout(Collection(name, ENCODING, clusters="Clusters"), Rule()) for name in COLLECTIONS)
    forward, sideways = (describe_beam(np.zeros((1, 3)), np.array([to]) / 2000) for to in (FORWARD, SIDEWAYS))
    return [
        summing_model(folder / "photons.onnx", [ecal], 10, [22], (1, 10), beam=forward),
        summing_model(folder / "side.onnx", [ecal], 15, [22], (1, 10), beam=sideways),
        summing_model(folder / "hadrons.onnx", [ecal, hcal], 20, [130], (1, 10), beam=forward),
    ]


def read(path, name):
    with EventFile(path) as file:
        return Objects.read(file, name, 0, file.events)


def each_shower_as_an_event():
    """What the consumer takes for these clusters."""
    events = list(zip(*(hit_rows(hits_of([[s] for s in SHOWERS], column)) for column in (0, 1)), strict=True))
    return {"events": events, "pdg": [shower.pdg for shower in SHOWERS]}


def simulate_showers(path, particle, events):
    """Within the beams of the shipped siw-baseline, siw-axis and siw-pi0."""
    flags = ["--particle", particle, "--energy", "40GeV", "--events", events, "--seed", 1]
    flags += ["--position-spread", "15mm", "--angle-spread", "5deg"]
    calograin("simulate", "siw", *flags, *(["--distance", "2.15m"] if particle == "pi0" else []), "-o", path)
    return path


def clustered(sample, folder):
    """A sample's baseline hits, in one of "Clusters" for each event. Those have one shape parameter, with no name."""
    merge_file(sample, folder / "merged.root", BASELINE_RULE)
    offsets = read_hits(folder / "merged.root").offsets
    structs = np.zeros(len(offsets) - 1, CLUSTER)
    structs["energy"] = OLD_GEV
    places = np.concatenate([np.arange(count) for count in np.diff(offsets)])
    clusters = Objects.one_per_event("Cluster", structs).with_shape_parameters(np.full((len(structs), 1), 0.5, FLOAT))
    clusters = clusters.with_member("hits", offsets, object_ids(places, collection_id("EcalHitsMerged")))
    with EventFile(folder / "merged.root") as file:
        types, members = {"Clusters": "Cluster"}, member_types("Clusters", "Cluster")
        extend(file, folder / "clustered.root", types, {}, [clusters.columns("Clusters")], members)
    return folder / "clustered.root"


def shape_parameters(path, name="CalograinClusters"):
    """Their names, and a row of values for each cluster."""
    with EventFile(path) as file:
        names = file.parameter(f"{name}__shapeParameterNames")
    clusters = read(path, name)
    return names, clusters.members["shapeParameters"][1].reshape(len(clusters.structs), len(names))
