"""`infer` on reconstructed events, which are made up here so that every energy is known."""

import json
from typing import NamedTuple

import numpy as np
import pytest
from calograin.deploy.card import describe_beam
from calograin.deploy.infer import infer_file
from calograin.deploy.model import NOT_COVERED, OUT_OF_RANGE
from calograin.edm.encoding import Encoding
from calograin.edm.events import CLUSTER, LINK, OBJECT_ID, RECONSTRUCTED_PARTICLE, Hits, offsets_from
from calograin.edm.extending import extend
from calograin.edm.links import collection_id, link_type, object_ids
from calograin.edm.reader import EventFile
from calograin.edm.reconstructed import FLOAT, Objects, member_types
from calograin.edm.writer import TRUTH, hit_column, metadata, truth_columns, write
from calograin.errors import UserError
from calograin.readout.readout import Collection, Readout, Rule
from deployment import consumer_fixture, hit_rows, summing_model  # noqa: F401
from helpers import calograin, make_events, read_column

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


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    ecal, hcal = (Readout(Collection(name, ENCODING, clusters="Clusters"), Rule()) for name in COLLECTIONS)
    forward, sideways = (describe_beam(np.zeros((1, 3)), np.array([to]) / 2000) for to in (FORWARD, SIDEWAYS))
    return [
        summing_model(folder / "photons.onnx", [ecal], 10, [22], (1, 10), beam=forward),
        summing_model(folder / "side.onnx", [ecal], 15, [22], (1, 10), beam=sideways),
        summing_model(folder / "hadrons.onnx", [ecal, hcal], 20, [130], (1, 10), beam=forward),
    ]


@pytest.fixture(scope="module")
def output(models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("recalibrated")
    source = reconstructed(folder / "reco.root")
    text = calograin("infer", models[0], source, "--model", models[1], "--model", models[2], "-o", folder / "out.root")
    assert "Wrote 11 clusters" in text
    assert "5 are covered by no model" in text
    return folder / "out.root"


def read(path, name):
    with EventFile(path) as file:
        return Objects.read(file, name, 0, file.events)


def test_each_cluster_gets_the_model_that_covers_it_or_keeps_its_energy(output):
    clusters = read(output, "CalograinClusters")
    assert clusters.structs["energy"] == pytest.approx([shower.expected_gev for shower in SHOWERS], rel=1e-5)
    assert clusters.structs["type"].tolist() == [5 | shower.flags for shower in SHOWERS]
    originals = read(output, "Clusters")
    assert (clusters.structs["position"] == originals.structs["position"]).all()
    for member in ("hits", "subdetectorEnergies"):
        assert all(
            (new == old).all() for new, old in zip(clusters.members[member], originals.members[member], strict=True)
        )


def test_the_cpp_library_chooses_the_same(models, output, consumer):
    events = list(zip(*(hit_rows(hits_of([[s] for s in SHOWERS], column)) for column in (0, 1)), strict=True))
    request = {"models": list(map(str, models)), "events": events, "pdg": [shower.pdg for shower in SHOWERS]}
    found = json.loads(consumer(None, output, request=request).stdout)
    assert found == [None if s.flags == KEPT else pytest.approx(s.expected_gev, rel=1e-5) for s in SHOWERS]


def test_the_old_energy_has_the_name_of_its_place(output):
    with EventFile(output) as file:
        assert file.parameter("CalograinClusters__shapeParameterNames") == ["unnamed0", "unnamed1", "rawE"]
    shapes = read(output, "CalograinClusters").members["shapeParameters"][1].reshape(-1, 3)
    np.testing.assert_array_equal(shapes[:2], [[0.5, np.nan, OLD_GEV], [0.25, 0.75, OLD_GEV]])


def test_neutral_particles_get_the_new_energies(output):
    particles = read(output, "CalograinParticles")
    showers = [shower for shower in SHOWERS if shower.pdg]
    for particle, shower in zip(particles.structs, showers, strict=True):
        changed = shower.charge == 0 and shower.flags != KEPT
        momentum = np.sqrt(shower.expected_gev**2 - particle["mass"] ** 2) if changed else 5
        assert particle["energy"] == pytest.approx(shower.expected_gev if changed else 6, rel=1e-5)
        assert particle["momentum"] == pytest.approx(momentum * np.array([0.6, 0, 0.8]), rel=1e-5)
    new, old = (each.members["clusters"][1] for each in (particles, read(output, "PFOs")))
    assert (new == object_ids(old["index"], collection_id("CalograinClusters"))).all()


@pytest.mark.parametrize(("links", "copy"), [("ClustersTruth", "Clusters"), ("PFOsTruth", "Particles")])
def test_truth_links_start_at_the_copies(output, links, copy):
    assert (read_column(output, f"_Calograin{links}_from.collectionID") == collection_id(f"Calograin{copy}")).all()
    for column in ("_{}_from.index", "_{}_to.collectionID", "{}.weight"):
        assert (
            read_column(output, column.format(f"Calograin{links}")) == read_column(output, column.format(links))
        ).all()


def test_a_user_can_state_a_models_particles(models, tmp_path):
    source = reconstructed(tmp_path / "reco.root")
    infer_file([f"{models[2]}:211,13"], source, tmp_path / "out.root", keep=False)
    energies = read_column(tmp_path / "out.root", "CalograinClusters.energy")
    assert energies == pytest.approx([0.2 * sum(s.hits) if s.pdg in (211, 13) else OLD_GEV for s in SHOWERS])


def test_with_no_particles_a_photon_model_is_not_given_hadrons(models, tmp_path):
    source, output = reconstructed(tmp_path / "reco.root", with_particles=False, primary=2112), tmp_path / "out.root"
    with pytest.raises(UserError, match=r"a primary has 2112\. Name the reconstructed particles"):
        infer_file(models[0], source, output)
    with pytest.raises(UserError, match="different kinds of particle"):
        infer_file(models, source, output)
    assert infer_file(models[2], source, output).clusters == len(SHOWERS)


def test_particles_and_links_of_other_clusters_are_left_alone(models, tmp_path):
    source, output = tmp_path / "both.root", tmp_path / "out.root"
    with EventFile(reconstructed(tmp_path / "reco.root")) as file:
        extend(
            file, source, {"Cones": "Cluster"}, {}, [make_clusters().columns("Cones")], member_types("Cones", "Cluster")
        )
    assert infer_file(models[0], source, output, clusters="Cones").clusters == len(SHOWERS)
    with EventFile(output) as file:
        assert [name for name in file.collection_names.values() if "Calograin" in name] == ["CalograinClusters"]
    with pytest.raises(UserError, match="PFOs is not made of Cones"):
        infer_file(models[0], source, output, clusters="Cones", particles="PFOs")
