"""The rules by which axis and identity models write into clusters, with models whose answers are constants."""

import json
import re

import numpy as np
import pytest
from calograin.deploy.card import describe_beam
from calograin.deploy.infer import infer_file
from calograin.deploy.model import FLAGS
from calograin.edm.reader import EventFile
from calograin.errors import UserError
from calograin.readout.readout import Collection, Readout, Rule
from deployment import (
    BASELINE_RULE,
    SAMPLE,
    assert_found_alike,
    collection_of,
    consumer_fixture,  # noqa: F401
    rewritten,
    summing_model,
)
from reconstruction import (
    ENCODING,
    OLD_GEV,
    SHOWERS,
    each_shower_as_an_event,
    models_fixture,  # noqa: F401
    read,
    reconstructed,
    shape_parameters,
)

THETA, PHI, POINT = 0.05, 2.0, (1, 2, 2010)
POSITION_ERROR, ANGLE_ERROR = 0.5, 0.01
PROBABILITIES = (0.75, 0.25)
ALONG_Z = describe_beam(np.zeros((1, 3)), np.array([[0.0, 0, 1]]))
ECAL = Readout(Collection("Ecal", ENCODING, clusters="Clusters"), Rule())
COVERED = [0, 4, 9]
"""The forward photons that lie in the ECAL, and whose sums of 3, 9.9 and 11 GeV are near 1 to 10 GeV."""


def axis_model(path, readout=ECAL, theta=THETA, **options):
    direction = np.sin(theta) * np.cos(PHI), np.sin(theta) * np.sin(PHI), np.cos(theta)
    constants = {"axis_point": POINT, "axis_direction": direction}
    constants |= {"position_error": POSITION_ERROR, "angle_error": ANGLE_ERROR}
    return task_model(path, "axis", readout, constants, **options)


def identity_model(path, readout=ECAL, beams=("photons", "pi0"), **options):
    return task_model(path, "identity", readout, {"probability": PROBABILITIES}, beams, **{"pdg": [22, 111]} | options)


def task_model(path, kind, readout, constants, beams=("photons",), **options):
    task = {"name": "mine", "kind": kind, "beams": list(beams)}
    options = {"scale": 10, "energies": (1, 10), "beam": ALONG_Z} | options
    return summing_model(path, [readout], constants=constants, task=task, **options)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return reconstructed(tmp_path_factory.mktemp("reco") / "reco.root")


@pytest.fixture
def axis(tmp_path):
    return axis_model(tmp_path / "axis.onnx")


@pytest.fixture
def identity(tmp_path):
    return identity_model(tmp_path / "identity.onnx")


@pytest.fixture(scope="module")
def siw_readout():
    return Readout(collection_of(SAMPLE), BASELINE_RULE)


def expected_types(task):
    types = np.full(len(SHOWERS), 5 | FLAGS[task].both)
    types[COVERED] = [5, 5, 5 | FLAGS[task].out_of_range]
    return types.tolist()


def test_an_axis_changes_only_its_own_members_of_the_clusters_that_it_covers(source, axis, tmp_path):
    outcome = infer_file(axis, source, tmp_path / "out.root")
    assert (outcome.flagged, outcome.flagged_by_task["axis"], outcome.not_covered_by_task["axis"]) == (0, 9, 8)
    old, new = (read(tmp_path / "out.root", name) for name in ("Clusters", "CalograinClusters"))
    expected = old.structs.copy()
    expected["type"] = expected_types("axis")
    members = {"position": POINT, "iTheta": THETA, "iPhi": PHI}
    members["positionError"] = POSITION_ERROR**2 * np.array([1, 0, 1, 0, 0, 1])
    members["directionError"] = ANGLE_ERROR**2, 0, (ANGLE_ERROR / np.sin(THETA)) ** 2
    for member in expected.dtype.names:
        if member in members:
            expected[member][COVERED] = members[member]
        np.testing.assert_allclose(new.structs[member], expected[member], rtol=1e-6 * (member in members))
    assert (new.members["shapeParameters"][1] == old.members["shapeParameters"][1]).all()
    assert (read(tmp_path / "out.root", "CalograinParticles").structs["energy"] == 6).all()
    with EventFile(tmp_path / "out.root") as file:
        assert file.parameter("CalograinClusters__shapeParameterNames") == []


def test_every_cluster_gets_a_shape_parameter_for_each_class(source, identity, tmp_path):
    infer_file(identity, source, tmp_path / "out.root")
    names, values = shape_parameters(tmp_path / "out.root")
    assert names == ["unnamed0", "unnamed1", "probability_photons", "probability_pi0"]
    np.testing.assert_array_equal(values[:2], [[0.5, np.nan, *PROBABILITIES], [0.25, 0.75, np.nan, np.nan]])
    assert np.flatnonzero(np.isfinite(values[:, -1])).tolist() == COVERED
    structs = read(tmp_path / "out.root", "CalograinClusters").structs
    assert (structs["energy"] == OLD_GEV).all()
    assert structs["type"].tolist() == expected_types("identity")


def test_one_pass_gives_what_a_chain_of_passes_and_the_cpp_library_do(
    source, models, axis, identity, consumer, tmp_path
):
    everything = [identity, *models, axis]
    infer_file(everything, source, tmp_path / "once.root")
    once = read(tmp_path / "once.root", "CalograinClusters")
    request = {"find": True, "models": list(map(str, everything)), **each_shower_as_an_event()}
    assert_found_alike(consumer(None, source, request=request), once, FLAGS)

    path, clusters = source, "Clusters"
    for prefix, chosen in {"First": axis, "Second": models, "Third": identity}.items():
        infer_file(chosen, path, tmp_path / f"{prefix}.root", clusters=clusters, prefix=prefix)
        path, clusters = tmp_path / f"{prefix}.root", f"{prefix}Clusters"
    assert (read(path, clusters).structs == once.structs).all()
    assert (read(path, "ThirdParticles").structs == read(tmp_path / "once.root", "CalograinParticles").structs).all()
    np.testing.assert_equal(shape_parameters(path, clusters), shape_parameters(tmp_path / "once.root"))
    with EventFile(path) as file:
        assert [each["model"]["file"] for each in file.provenance["earlier_passes"]] == ["axis.onnx", "photons.onnx"]


def test_a_second_pass_needs_a_prefix_and_repeats_no_name(source, identity, tmp_path):
    first, second = tmp_path / "first.root", tmp_path / "second.root"
    infer_file(identity, source, first)
    with pytest.raises(UserError, match=r"has CalograinClusters already.*--prefix"):
        infer_file(identity, first, second, clusters="CalograinClusters")
    with pytest.raises(UserError, match="cannot start a collection's name"):
        infer_file(identity, first, second, prefix="a/b")
    neutrons = identity_model(tmp_path / "neutrons.onnx", beams=("photons", "neutrons"))
    infer_file(neutrons, first, second, clusters="CalograinClusters", prefix="More")
    names, _ = shape_parameters(second, "MoreClusters")
    assert names[2:] == ["probability_photons", "probability_pi0", "probability_photons_2", "probability_neutrons_2"]


def test_sums_that_training_has_seen_are_in_range(source, tmp_path):
    """The charged pion leaves half a GeV in the ECAL, though the model's beams had 20 to 50."""
    both = [ECAL, Readout(Collection("Hcal", ENCODING, clusters="Clusters"), Rule())]
    task = {"name": "mine", "kind": "identity", "beams": ["electrons", "pions"]}
    (pion,) = (at for at, shower in enumerate(SHOWERS) if shower.pdg == 211)
    for sums, flags in ((None, FLAGS["identity"].both), (np.linspace(0, 40, 200), 0)):
        options = {"constants": {"probability": PROBABILITIES}, "task": task, "sums": sums}
        model = summing_model(tmp_path / "model.onnx", both, 5, [11, 211], (20, 50), **options)
        infer_file(model, source, tmp_path / "out.root", keep=False)
        assert read(tmp_path / "out.root", "CalograinClusters").structs["type"][pion] == 5 | flags


def test_clusters_are_seen_from_the_beams_position_however_far_its_particles_flew(source, tmp_path):
    """The forward clusters are 0.14 rad off this beam, but seem nearer from upstream, where half of it starts."""
    direction, flight = np.tile([np.sin(0.14), 0, np.cos(0.14)], (2, 1)), np.array([0, 2150])
    for stated, covered in ((flight, 0), (0, len(COVERED))):
        beam = describe_beam(-flight[:, None] * direction, direction, stated)
        outcome = infer_file(identity_model(tmp_path / "tilted.onnx", beam=beam), source, tmp_path / "out.root")
        assert outcome.clusters - outcome.not_covered_by_task["identity"] == covered


def test_with_no_particles_the_tasks_must_share_a_kind(models, identity, tmp_path):
    source = reconstructed(tmp_path / "reco.root", with_particles=False)
    assert infer_file([models[0], identity], source, tmp_path / "out.root").clusters == len(SHOWERS)
    with pytest.raises(UserError, match="different kinds of particle"):
        infer_file([models[2], identity], source, tmp_path / "out.root")


@pytest.mark.parametrize(("theta", "flags"), [(0, 0), (0.3, FLAGS["axis"].out_of_range)])
def test_a_new_cluster_has_the_models_sum_and_a_flag_for_an_untrained_direction(
    siw_readout, consumer, tmp_path, theta, flags
):
    axis = axis_model(tmp_path / "axis.onnx", siw_readout, theta, energies=(1e-3, 10))
    infer_file(axis, SAMPLE, tmp_path / "axis.root")
    infer_file(summing_model(tmp_path / "sum.onnx", [siw_readout], 10), SAMPLE, tmp_path / "sum.root")
    found, summed = (read(tmp_path / name, "CalograinClusters") for name in ("axis.root", "sum.root"))
    assert (found.structs["energy"] == summed.structs["energy"]).all()
    assert (found.structs["type"] == flags).all()
    phi_variance = (ANGLE_ERROR / np.sin(theta)) ** 2 if theta else np.pi**2 / 3
    assert found.structs["directionError"][:, 2] == pytest.approx(phi_variance)
    assert_found_alike(consumer(None, SAMPLE, request={"find": True, "models": [str(axis)]}), found, ["energy", "axis"])


def test_python_and_cpp_refuse_the_same(siw_readout, consumer, tmp_path):
    axis, identity = axis_model(tmp_path / "a.onnx", siw_readout), identity_model(tmp_path / "i.onnx", siw_readout)
    other_classes = identity_model(tmp_path / "o.onnx", siw_readout, ("pi0", "photons"))
    unknown = task_model(tmp_path / "u.onnx", "depth", siw_readout, {"depth": 3})
    pi0 = rewritten(SAMPLE, tmp_path / "pi0.root", primaries={"PDG": 111, "vertex": (0, 0, -2150)})
    for models, sample, cause in [
        ([axis, axis], SAMPLE, "one model of each kind, and .*a.onnx and .*a.onnx are both for the axis"),
        ([identity, other_classes], SAMPLE, "has the classes photons, pi0, and .*o.onnx has pi0, photons"),
        ([unknown], SAMPLE, "u.onnx is for the task 'mine' of the kind 'depth'"),
        ([identity, axis], pi0, r"The axis model is for the PDG codes \[22\], and an event's primary has 111"),
        ([], SAMPLE, "at least one model"),
    ]:
        with pytest.raises(UserError, match=cause):
            infer_file(models, sample, tmp_path / "out.root")
        assert re.search(cause, consumer(None, sample, request={"find": True, "models": list(map(str, models))}).stderr)
    assert not (tmp_path / "out.root").exists()

    stated = [str(identity), f"{axis}:22,111"]
    assert infer_file(stated, pi0, tmp_path / "out.root").clusters == 5
    assert json.loads(consumer(None, pi0, request={"find": True, "models": stated}).stdout)["classes"] == [
        "photons",
        "pi0",
    ]
