"""A model takes only hits like those that it was trained on, and Python and C++ agree on which those are."""

import json
from dataclasses import replace

import numpy as np
import pytest
from calograin import paths
from calograin.deploy.card import describe_beam
from calograin.deploy.model import Model
from calograin.edm.reader import EventFile
from calograin.edm.writer import TRUTH, hit_column, metadata, truth_columns, write
from calograin.errors import UserError
from calograin.readout.digitise import Digitisation
from calograin.readout.files import merge_file
from calograin.readout.readout import Collection, Readout, Rule
from calograin.readout.signature import signature
from calograin.readout.steps import Group
from deployment import (
    BASELINE_RULE,
    RELEASED_MODEL,
    SAMPLE,
    answers,
    collection_of,
    consumer_fixture,  # noqa: F401
    inferred,
    rewritten,
    summing_model,
)
from helpers import calograin, edited_geometry, make_events, read_hits, refusal, steered

SENSOR = '<slice material="sensor_material" thickness="sensor_thickness" sensitive="yes"/>'
DEAD_SILICON = '<slice material="sensor_material" thickness="0.225*mm"/>'


def photon_sample(compact, path):
    steered(compact, path, "--gun.particle", "gamma", "--gun.energy", "0.3*GeV", "-N", 3, "--random.seed", 1)
    return path


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    return photon_sample(paths.GEOMETRIES["siw"], tmp_path_factory.mktemp("sample") / "sample.root")


@pytest.fixture(scope="module")
def new_model(sample, tmp_path_factory):
    with EventFile(sample) as file:
        simulated_with = file.provenance
    beam = describe_beam(np.array([[-7.5, -7.5, 0], [12.5, 12.5, 0]]), np.array([[0.0, 0, 1]] * 2))
    readouts = [Readout(collection_of(sample), BASELINE_RULE)]
    path = tmp_path_factory.mktemp("model") / "model.onnx"
    return summing_model(path, readouts, beam=beam, simulated_with=simulated_with)


@pytest.fixture(scope="module")
def crystals(tmp_path_factory):
    """Photons in the PbWO4, under the name of the SiW's hits and with no metadata."""
    folder = tmp_path_factory.mktemp("crystals")
    source = photon_sample(paths.GEOMETRIES["pbwo4"], folder / "described.root")
    assert collection_of(source, "HcalHits").geometry["sensitive"] == "60 of 41.667 mm PbWO4", (
        "Released cards get this."
    )
    return rewritten(source, folder / "bare.root", "EcalHits", described=False)


@pytest.fixture(params=["new", "released"])
def model(request, new_model):
    return new_model if request.param == "new" else RELEASED_MODEL


@pytest.fixture
def agreed(consumer, tmp_path):
    """Gives the clusters that Python and C++ both find."""

    def run(model, source, allow=(), merged=False):
        python = inferred(model, source, tmp_path, allow=allow, merged=merged)
        cpp = answers(consumer(model, source, request={"allow": allow}, merged=merged))
        np.testing.assert_allclose(cpp, python, rtol=1e-5, atol=1e-5)
        return python

    return run


@pytest.fixture
def refused(consumer, tmp_path):
    """Asserts that Python and C++ refuse a file, by the same check and with the same cause."""

    def run(model, source, check, *causes):
        with pytest.raises(UserError) as python:
            inferred(model, source, tmp_path / "refused")
        assert not (tmp_path / "refused/clusters.root").exists()
        cause, _, advice = str(python.value).partition(" To go on regardless")
        assert advice == f", give --allow {check}."
        assert all(each in cause for each in causes), cause
        assert consumer(model, source).stderr == f"{cause} To go on regardless, allow '{check}'."

    return run


def test_signatures_are_those_of_the_release(sample):
    """Models and merged files store them."""
    (released,) = Model(RELEASED_MODEL).card["collections"]
    merged = Readout(collection_of(sample), BASELINE_RULE).merged
    assert signature(merged) == "181d8050f440734d"
    assert released["accepts"][signature(merged)]
    assert signature(replace(merged, geometry=None)) == "e6ee6da50afe35db"
    assert signature(replace(merged, history=(BASELINE_RULE, Rule((Group("x", 2),))))) == "c1d3c5622ac9ff23"


def test_old_and_new_samples_of_its_calorimeter_are_taken(model, sample, agreed, tmp_path):
    for source in (SAMPLE, sample):
        merge_file(source, tmp_path / "merged.root", BASELINE_RULE)
        np.testing.assert_allclose(agreed(model, tmp_path / "merged.root"), agreed(model, source), rtol=1e-5)


def test_a_thinner_sensitive_part_is_refused(new_model, agreed, refused, tmp_path):
    """It lies in the middle of the same silicon, so that nothing else tells the calorimeters apart."""
    sliced = DEAD_SILICON + SENSOR.replace("sensor_thickness", "0.3*mm") + DEAD_SILICON
    thin = photon_sample(edited_geometry("siw", tmp_path, (SENSOR, sliced)), tmp_path / "thin.root")
    for each in (new_model, RELEASED_MODEL, "siw-baseline"):
        refused(each, thin, "calorimeter", "0.75 mm Silicon", "0.3 mm Silicon")
    assert agreed(RELEASED_MODEL, thin, ["calorimeter"])[0].mean() < 0.25


def test_sensors_at_other_depths_are_refused_with_no_metadata(new_model, sample, refused, tmp_path):
    hits = read_hits(sample)
    hits.position[:, 2] += 0.225
    chunk = truth_columns(make_events(hits)) | {"EcalHits": hit_column(hits)}
    parameters = metadata({}, {"EcalHits": collection_of(sample).encoding}, {})
    write(tmp_path / "shifted.root", TRUTH | {"EcalHits": "CalorimeterHit"}, parameters, [chunk])
    refused(new_model, tmp_path / "shifted.root", "positions", "is not at")


def test_another_particle_is_refused(model, agreed, refused, tmp_path):
    pions = rewritten(SAMPLE, tmp_path / "pions.root", primaries={"PDG": 211})
    refused(model, pions, "particle", "[22]", "211")
    expected = agreed(model, SAMPLE)
    assert (agreed(model, pions, ["particle"]) == expected).all()
    assert (agreed(f"{model}:22,211", pions) == expected).all()


def test_the_command_names_the_way_past_a_refusal(tmp_path):
    pions = rewritten(SAMPLE, tmp_path / "pions.root", primaries={"PDG": 211})
    command = "infer", "siw-baseline", pions, "-o", tmp_path / "out.root"
    assert "--allow particle" in refusal(*command)
    calograin(*command, "--allow", "particle")
    with EventFile(tmp_path / "out.root") as file:
        assert file.provenance["allowed"] == ["particle"]
    with pytest.raises(UserError, match="No check is called 'particles'"):
        inferred("siw-baseline", pions, tmp_path, allow=["particles"])


def test_several_primaries_are_not_one_shower(new_model, sample, refused, tmp_path):
    hits = read_hits(sample)
    events = make_events(hits)
    events = replace(events, primary_offsets=2 * events.primary_offsets, primaries=np.repeat(events.primaries, 2))
    parameters = metadata({}, {"EcalHits": collection_of(sample).encoding}, {})
    chunk = truth_columns(events) | {"EcalHits": hit_column(hits)}
    write(tmp_path / "pairs.root", TRUTH | {"EcalHits": "CalorimeterHit"}, parameters, [chunk])
    refused(new_model, tmp_path / "pairs.root", "particle", "2 primaries")


def test_a_beam_far_from_the_trained_one_is_refused(new_model, agreed, refused, tmp_path):
    tilted = rewritten(SAMPLE, tmp_path / "tilted.root", primaries={"momentum": (0.5, 0, 1)})
    for each in (new_model, RELEASED_MODEL):
        refused(each, tilted, "beam", "directions")
    refused(
        new_model, rewritten(SAMPLE, tmp_path / "edge.root", primaries={"vertex": (90, 0, 0)}), "beam", "(90, 0, 0)"
    )
    upstream = rewritten(SAMPLE, tmp_path / "upstream.root", primaries={"vertex": (20, 0, -500)})
    assert (agreed(new_model, upstream) == agreed(new_model, SAMPLE)).all()


def test_other_physics_is_refused_where_it_matters(model, new_model, agreed, refused, tmp_path):
    precise = rewritten(SAMPLE, tmp_path / "precise.root", physics_list="FTFP_BERT_EMZ")
    refused(model, precise, "physics", "FTFP_BERT,", "FTFP_BERT_EMZ")
    refused(new_model, rewritten(SAMPLE, tmp_path / "cut.root", range_cut_mm=50.0), "physics", "0.7 mm", "50.0 mm")
    agreed(model, rewritten(SAMPLE, tmp_path / "hadronic.root", physics_list="QGSP_BERT"))


def test_with_no_metadata_positions_tell_other_hits(model, crystals, refused, tmp_path):
    refused(model, crystals, "positions", "not in the model's calorimeter")
    merge_file(SAMPLE, tmp_path / "merged.root", BASELINE_RULE)
    bare = rewritten(tmp_path / "merged.root", tmp_path / "bare.root", described=False)
    refused(model, bare, "positions", "merged already")


def test_hits_can_be_declared_as_merged(model, agreed, tmp_path):
    merge_file(SAMPLE, tmp_path / "merged.root", BASELINE_RULE)
    bare = rewritten(tmp_path / "merged.root", tmp_path / "bare.root", described=False)
    np.testing.assert_allclose(agreed(model, bare, merged=True), agreed(model, SAMPLE), rtol=1e-5)
    with pytest.raises(UserError, match="declared as merged, but has the fine cells"):
        inferred(model, SAMPLE, tmp_path, merged=True)


def test_a_file_with_no_geometry_gives_what_one_with_it_does(model, new_model, agreed, tmp_path):
    bare = rewritten(SAMPLE, tmp_path / "bare.root", described=False)
    np.testing.assert_allclose(agreed(model, bare), agreed(model, SAMPLE), rtol=1e-5)
    merge_file(bare, tmp_path / "merged.root", BASELINE_RULE)
    found = agreed(model, tmp_path / "merged.root")
    # A released graph cannot move merged hits from the centres of their energy to those of their cells.
    compared, tolerance = (slice(None), 1e-5) if model == new_model else (0, 0.01)
    np.testing.assert_allclose(found[compared], agreed(model, SAMPLE)[compared], rtol=tolerance)


def test_a_model_with_no_geometry_gets_the_positions_that_it_was_trained_on(agreed, refused, tmp_path):
    unknown = Collection("EcalHits", collection_of(SAMPLE).encoding)
    model = summing_model(tmp_path / "model.onnx", [Readout(unknown, BASELINE_RULE)])
    bare = rewritten(SAMPLE, tmp_path / "bare.root", described=False)
    np.testing.assert_allclose(agreed(model, SAMPLE), agreed(model, bare), rtol=1e-5)
    merge_file(SAMPLE, tmp_path / "merged.root", BASELINE_RULE)
    with pytest.raises(UserError, match="centres of their cells"):
        inferred(model, tmp_path / "merged.root", tmp_path)


def test_other_dead_cells_are_refused(agreed, refused, tmp_path):
    rule = replace(BASELINE_RULE, digitisation=Digitisation(dead_fraction=0.2, seed=1))
    model = summing_model(tmp_path / "model.onnx", [Readout(collection_of(SAMPLE), rule)])
    expected = inferred(model, SAMPLE, tmp_path)
    merge_file(SAMPLE, tmp_path / "own.root", rule)
    np.testing.assert_allclose(agreed(model, tmp_path / "own.root"), expected, rtol=1e-5)
    merge_file(SAMPLE, tmp_path / "other.root", rule, seed=2)
    refused(model, tmp_path / "other.root", "pattern", "seed 1", "seed 2")

    renamed = rewritten(SAMPLE, tmp_path / "renamed.root", "Silicon")
    np.testing.assert_allclose(inferred(model, renamed, tmp_path), expected, rtol=1e-5)
    merge_file(renamed, tmp_path / "other.root", rule)
    refused(model, tmp_path / "other.root", "pattern", "for EcalHits", "for Silicon")


def test_collections_are_found_by_name_in_any_order(consumer, tmp_path):
    encoding, hits = collection_of(SAMPLE).encoding, read_hits(SAMPLE)
    rules = {"Front": BASELINE_RULE, "Back": Rule()}
    model = summing_model(tmp_path / "m.onnx", [Readout(Collection(name, encoding), rules[name]) for name in rules])
    back = hits.where(hits.position[:, 2] > 200)
    columns = {"Front": hit_column(hits), "Back": hit_column(back), "Other": hit_column(back)}
    source, types = tmp_path / "two.root", dict.fromkeys(columns, "CalorimeterHit")
    parameters = metadata({}, dict.fromkeys(columns, encoding), {})
    write(source, TRUTH | types, parameters, [truth_columns(make_events(hits)) | columns])

    expected = inferred(model, source, tmp_path)
    for names in (["Back", "Front"], ["Front", "Other"]):
        assert (inferred(model, source, tmp_path, collections=names) == expected).all()
        np.testing.assert_allclose(answers(consumer(model, source, names=names)), expected, rtol=1e-5)
    with pytest.raises(UserError, match="takes Front, Back, and was offered Other, Front"):
        inferred(model, source, tmp_path, collections=["Other", "Front"])
    assert "was offered Other, Front" in consumer(model, source, names=["Other", "Front"]).stderr
    assert "Leave out the others" in consumer(model, source).stderr


def test_damaged_metadata_is_named(consumer, new_model):
    result = consumer(new_model, SAMPLE, provenance=json.dumps({"readouts": {"EcalHits": [{}]}}))
    assert result.returncode == 1
    assert "metadata" in result.stderr
