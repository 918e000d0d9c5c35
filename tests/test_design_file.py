"""A design, applied by the C++ library from its file."""

import json
from dataclasses import replace

import numpy as np
import pytest
from calograin.deploy.design_file import design_file
from calograin.deploy.model import Model
from calograin.errors import UserError
from calograin.readout.digitise import Digitisation
from calograin.readout.linking import find_parts
from calograin.readout.readout import Collection, Readout, Rule
from calograin.readout.steps import Bin, Group, Select
from deployment import BASELINE_RULE, RELEASED_MODEL, SAMPLE, collection_of, consumer_fixture, hit_rows  # noqa: F401
from helpers import BASELINE, calograin, make_events, read_hits

ZONED = Rule((Group("x", 3, -7, Select("layer", 0, 30)), Group("y", 7), Bin("layer", (2, 9, 30, 90))))


@pytest.mark.parametrize("rule", [BASELINE_RULE, ZONED], ids=["baseline", "zoned"])
@pytest.mark.parametrize("known_geometry", [True, False])
def test_cpp_merges_as_the_readout_does(consumer, tmp_path, rule, known_geometry):
    source = collection_of(SAMPLE)
    readout = Readout(source if known_geometry else Collection(source.name, source.encoding), rule)
    (tmp_path / "design.onnx").write_bytes(design_file([readout]))
    fine = read_hits(SAMPLE)
    events = [[rows] for rows in [*hit_rows(fine), []]]
    result = consumer(None, SAMPLE, request={"design": str(tmp_path / "design.onnx"), "events": events})
    *found, empty = json.loads(result.stdout)
    assert empty == {"hits": [], "targets": []}

    merged = readout(make_events(fine, name=source.name))
    rows = [row for event in found for row in event["hits"]]
    assert [row[0] for row in rows] == merged.cell_id.tolist()
    expected = np.column_stack([merged.energy, merged.position])
    np.testing.assert_allclose([row[1:] for row in rows], expected, rtol=1e-6)

    parts = find_parts(readout, fine, merged)
    targets = np.full(len(fine.energy), -1)
    targets[parts.fine] = parts.merged
    counted = [
        -1 if at < 0 else at + start
        for event, start in zip(found, merged.offsets, strict=False)
        for at in event["targets"]
    ]
    assert counted == targets.tolist()


def test_merge_writes_one_that_is_no_model(consumer, tmp_path):
    design = tmp_path / "design.onnx"
    calograin("merge", SAMPLE, "-o", tmp_path / "merged.root", *BASELINE, "--design-file", design)
    request = {"design": str(design)}
    assert consumer(None, SAMPLE, request=request).returncode == 0
    assert "has had 'select layer" in consumer(None, tmp_path / "merged.root", request=request).stderr
    assert "holds a design and no estimator" in consumer(design, SAMPLE).stderr
    assert "is a model" in consumer(None, SAMPLE, request={"design": str(RELEASED_MODEL)}).stderr
    with pytest.raises(UserError, match="holds a design and no estimator"):
        Model(design)


def test_effects_that_it_cannot_hold_are_refused():
    rule = replace(BASELINE_RULE, digitisation=Digitisation(dead_fraction=0.1))
    with pytest.raises(UserError, match="only merging and a threshold"):
        design_file([Readout(collection_of(SAMPLE), rule)])
