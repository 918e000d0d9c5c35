"""siw-axis and siw-pi0 on simulated showers, in Python and the C++ library."""

import json
import sys

import numpy as np
import pytest
from calograin.deploy.infer import infer_file
from calograin.deploy.model import FLAGS
from deployment import SAMPLE, assert_found_alike, consumer_fixture  # noqa: F401
from helpers import CALOGRAIN, read_primaries, succeed
from reconstruction import OLD_GEV, clustered, read, shape_parameters, simulate_showers

EVENTS = 8
ALL_THREE = ["siw-pi0", "siw-axis:22,111", "siw-baseline:22,111"]


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("showers")
    return {particle: simulate_showers(folder / f"{particle}.root", particle, EVENTS) for particle in ("gamma", "pi0")}


def test_the_axis_is_the_photons_line_within_the_stored_errors(samples, tmp_path):
    without = "import sys; sys.modules.update(tensorflow=None, keras=None, onnx=None); " + CALOGRAIN[-1]
    succeed(sys.executable, "-c", without, "infer", "siw-axis", samples["gamma"], "-o", tmp_path / "out.root")
    clusters, photons = read(tmp_path / "out.root", "CalograinClusters").structs, read_primaries(samples["gamma"])
    assert (clusters["type"] == 0).all()
    assert clusters["energy"].mean() == pytest.approx(40, rel=0.05)

    true = photons["momentum"] / np.linalg.norm(photons["momentum"], axis=1, keepdims=True)
    theta, phi = clusters["iTheta"], clusters["iPhi"]
    direction = np.column_stack([np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), np.cos(theta)])
    for miss, variance, largest in [
        (np.cross(clusters["position"] - photons["vertex"], true), clusters["positionError"][:, 0], 1),
        (direction - true, clusters["directionError"][:, 0], 0.015),
    ]:
        assert np.sqrt(np.mean(miss**2) * 3 / 2) < largest
        assert 0.4 < np.sqrt(np.mean(np.sum(miss**2, axis=1) / variance / 2)) < 2


@pytest.mark.parametrize(("particle", "column"), [("gamma", 0), ("pi0", 1)])
def test_each_particle_is_taken_for_its_class(samples, tmp_path, particle, column):
    infer_file("siw-pi0", samples[particle], tmp_path / "out.root")
    names, probabilities = shape_parameters(tmp_path / "out.root")
    assert names == ["probability_photons", "probability_pi0"]
    assert probabilities.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert probabilities[:, column].mean() > 0.7


def test_three_models_give_the_same_in_cpp_and_for_existing_clusters(samples, consumer, tmp_path):
    for sample in samples.values():
        infer_file(ALL_THREE, sample, tmp_path / "new.root")
        new = read(tmp_path / "new.root", "CalograinClusters")
        assert_found_alike(consumer(None, sample, request={"find": True, "models": ALL_THREE}), new, FLAGS)

    infer_file("siw-baseline:111", sample, tmp_path / "energy.root")
    assert (read(tmp_path / "energy.root", "CalograinClusters").structs["energy"] == new.structs["energy"]).all()

    source = clustered(sample, tmp_path)
    infer_file(ALL_THREE, source, tmp_path / "existing.root", clusters="Clusters")
    existing = read(tmp_path / "existing.root", "CalograinClusters")
    request = {"find": True, "models": ALL_THREE, "pdg": [22] * EVENTS}
    assert_found_alike(consumer(None, source, request=request), existing, FLAGS)
    names, values = shape_parameters(tmp_path / "existing.root")
    assert names == ["unnamed0", "rawE", "probability_photons", "probability_pi0"]
    assert (values[:, :2] == (0.5, OLD_GEV)).all()
    np.testing.assert_allclose(values[:, 2:], shape_parameters(tmp_path / "new.root")[1], atol=1e-4)
    np.testing.assert_allclose(existing.structs["position"], new.structs["position"], atol=2e-3)


def test_a_shower_far_below_the_trained_energies_is_flagged(tmp_path):
    """These have 1 GeV."""
    outcome = infer_file(["siw-baseline", "siw-pi0"], SAMPLE, tmp_path / "out.root")
    assert (outcome.flagged, outcome.flagged_by_task["identity"]) == (0, outcome.events)


def test_an_event_with_no_hits_is_flagged_in_cpp(consumer):
    result = consumer(None, SAMPLE, request={"find": True, "models": ALL_THREE, "events": [[[]]]})
    assert result.returncode == 0, result.stderr
    (found,) = json.loads(result.stdout)["found"]
    assert found["flagged"] == dict.fromkeys(FLAGS, True)
    assert np.isfinite([*found["position"], *found["probabilities"], found["iTheta"]]).all()
