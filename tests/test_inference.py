import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from calograin.deploy.card import describe_input, make_card, with_card
from calograin.deploy.graph import with_merging
from calograin.deploy.model import OUT_OF_RANGE, Model
from calograin.readout.digitise import Digitisation
from calograin.readout.readout import Collection, Readout, Rule
from calograin.readout.steps import Bin, Group, Keep, Select
from deployment import answers, consumer_fixture, inferred  # noqa: F401
from helpers import (
    BASELINE,
    CALOGRAIN,
    calograin,
    make_events,
    read_column,
    read_hits,
    refusal,
    succeed,
    succeed_in_python,
)


@pytest.fixture(scope="session")
def default_model(study_run):
    return study_run / "models/baseline/default.onnx"


def test_every_estimator_gives_the_same_in_cpp(study_run, soft_photons, consumer, tmp_path):
    calograin("merge", soft_photons, "-o", tmp_path / "merged.root", *BASELINE)
    assert {0, 1} <= set(np.diff(read_hits(tmp_path / "merged.root").offsets).tolist())
    for model in study_run.glob("models/*/*.onnx"):
        expected = inferred(model, soft_photons, tmp_path)
        found = answers(consumer(model, soft_photons))
        assert np.isfinite(expected).all()
        assert (expected[1] > 0).all()
        np.testing.assert_allclose(found[:2], expected[:2], rtol=1e-5, atol=1e-7, err_msg=str(model))
        assert (found[2] == expected[2]).all()
        np.testing.assert_allclose(found[3:], expected[3:], atol=1e-3)
        proto = onnx.load(model)
        assert (proto.ir_version, proto.opset_import[0].version) == (8, 17)


@pytest.mark.parametrize(
    "flags", [BASELINE, BASELINE[:6], ["--select", "layer=3::4"]], ids=["all", "no threshold", "layers"]
)
def test_merged_hits_give_what_fine_ones_do(default_model, soft_photons, consumer, tmp_path, flags):
    calograin("merge", soft_photons, "-o", tmp_path / "merged.root", *flags)
    expected = inferred(default_model, soft_photons, tmp_path)
    np.testing.assert_allclose(inferred(default_model, tmp_path / "merged.root", tmp_path), expected, rtol=1e-6)
    if "--group" in flags:
        found = answers(consumer(default_model, tmp_path / "merged.root"))
        np.testing.assert_allclose(found[:2], expected[:2], rtol=1e-5)


@pytest.mark.parametrize("known_geometry", [True, False])
def test_the_graph_merges_as_the_readout_does(siw, photons, tmp_path, known_geometry):
    """With an estimator that sums each hit's energy times its position and indices."""
    probe = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        probe (float[N] energy, float[N, 3] position, int32[N, 4] cell) => (float[1] estimate, float[1] uncertainty) {
            row = Constant<value = int64[1] {1}>()
            indices = Cast<to = 1>(cell)
            columns = Concat<axis = 1>(position, indices)
            squares = Mul(columns, columns)
            weights = ReduceSum<keepdims = 0>(squares, row)
            weighted = Mul(weights, energy)
            estimate = ReduceSum(weighted)
            uncertainty = ReduceSum(weights)
        }""")
    zones = Group("x", 3, -7, Select("layer", 0, 30)), Group("x", 8, where=Select("layer", 30, 200))
    rule = Rule(
        (Keep("y", tuple(range(-9, 30))), *zones, Group("y", 7), Bin("layer", (2, 9, 30, 90))),
        Digitisation(threshold=1e-4),
    )
    readout = Readout(siw if known_geometry else Collection("EcalHits", siw.encoding), rule)
    roles = ("layer", "x", "y")
    card = make_card("probe", "zoned", [describe_input(readout, roles)], [22], (10, 10), {})
    (tmp_path / "probe.onnx").write_bytes(with_card(with_merging(probe, [readout], [roles]).SerializeToString(), card))

    model, fine = Model(tmp_path / "probe.onnx"), read_hits(photons)
    expected = model([readout(make_events(fine, name="EcalHits"))], [readout.encoding])
    assert expected.min() > 0
    np.testing.assert_allclose(model([fine], [siw.encoding], merged=False), expected, rtol=1e-6)


def test_the_remainder_of_a_negative_cell_index_is_exported_as_tensorflow_has_it():
    """With a negative one, a model of several collections took one's cells for neighbours of another's."""
    program = [
        "import numpy as np, tensorflow as tf, tf2onnx",
        "from calograin.deploy.export import IR_VERSION, OPSET, open_session",
        "spec = [tf.TensorSpec([None], tf.int32, 'index')]",
        "remainder = tf.function(lambda index: index % 5, autograph=False)",
        "proto, _ = tf2onnx.convert.from_function(remainder, spec, opset=OPSET)",
        "proto.ir_version = IR_VERSION",
        "print(open_session(proto.SerializeToString()).run(None, {'index': np.int32([-6, -5, -1, 7])})[0].tolist())",
    ]
    assert succeed_in_python("; ".join(program)).splitlines()[-1] == "[4, 0, 4, 2]"


def test_other_hits_are_refused_with_both_sides_named(default_model, soft_photons, pions, consumer, tmp_path):
    calograin("merge", soft_photons, "-o", tmp_path / "coarse.root", "--group", "x=10")
    cases = {tmp_path / "coarse.root": ["group x=5", "group x=10"], pions: ["1 x 1 mm", "33.333 x 33.333 mm"]}
    for path, sides in cases.items():
        messages = (
            refusal("infer", default_model, path, "-o", tmp_path / "out.root"),
            consumer(default_model, path, 0).stderr,
        )
        assert all(side in message for side in sides for message in messages)
    assert not (tmp_path / "out.root").exists()
    message = consumer(default_model, soft_photons, 0, encoding="system:8,plane:12,x:32:-16,y:-16").stderr
    assert "layer:8:12" in message
    assert "plane:12" in message
    swapped = consumer(default_model, soft_photons, encoding="system:8,x:-12,layer:32:16,y:-16")
    assert "not in the model's calorimeter" in swapped.stderr


def test_corrupt_and_foreign_models_are_refused(default_model, soft_photons, consumer, tmp_path):
    (tmp_path / "corrupt.onnx").write_bytes(default_model.read_bytes()[:5000])
    foreign = onnx.load(default_model)
    del foreign.metadata_props[:]
    onnx.save(foreign, tmp_path / "foreign.onnx")
    for name, cause in (("corrupt", "not a readable ONNX model"), ("foreign", "not made by calograin")):
        assert cause in refusal("infer", tmp_path / f"{name}.onnx", soft_photons, "-o", tmp_path / "out.root")
        assert cause in consumer(tmp_path / f"{name}.onnx", soft_photons, 0).stderr


def test_answers_outside_the_training_range_are_flagged(default_model, photons, tmp_path):
    energy, _, flags, *_ = inferred(default_model, photons, tmp_path)
    assert (flags == OUT_OF_RANGE).all()
    assert energy.mean() == pytest.approx(10, rel=0.25)
    card = Model(default_model).card
    assert (card["pdg"], card["design"], len(card["performance"])) == ([22], "baseline", 3)
    assert card["energy_range_gev"] == pytest.approx([0.09, 1.5], rel=0.05)


@pytest.mark.parametrize(
    ("model", "sample", "resolution"), [("siw-baseline", "photons", 0.06), ("pbwo4-finest", "pions", 0.05)]
)
def test_shipped_models_need_no_tensorflow(model, sample, resolution, request, tmp_path):
    without = "import sys; sys.modules.update(tensorflow=None, keras=None, onnx=None); " + CALOGRAIN[-1]
    succeed(sys.executable, "-c", without, "infer", model, request.getfixturevalue(sample), "-o", tmp_path / "out.root")
    energy = read_column(tmp_path / "out.root", "CalograinClusters.energy")
    assert energy.mean() == pytest.approx(10, rel=0.025)
    assert energy.std() < 10 * resolution
    assert Path(calograin("path", model).strip()).stat().st_size < 2_000_000
