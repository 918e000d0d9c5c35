"""`infer` on reconstructed events, which are made up here so that every energy is known."""

import json

import numpy as np
import pytest
from calograin.deploy.infer import infer_file
from calograin.edm.extending import extend
from calograin.edm.links import collection_id, object_ids
from calograin.edm.reader import EventFile
from calograin.edm.reconstructed import member_types
from calograin.errors import UserError
from deployment import consumer_fixture  # noqa: F401
from helpers import calograin, read_column
from reconstruction import (
    KEPT,
    OLD_GEV,
    SHOWERS,
    each_shower_as_an_event,
    make_clusters,
    models_fixture,  # noqa: F401
    read,
    reconstructed,
)


@pytest.fixture(scope="module")
def output(models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("recalibrated")
    source = reconstructed(folder / "reco.root")
    text = calograin("infer", models[0], source, "--model", models[1], "--model", models[2], "-o", folder / "out.root")
    assert "Wrote 11 clusters" in text
    assert "5 are covered by no model" in text
    return folder / "out.root"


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
    request = {"models": list(map(str, models)), **each_shower_as_an_event()}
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
