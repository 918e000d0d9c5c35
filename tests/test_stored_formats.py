"""Files of every released format must open, whole. Never write those in data/format-1 again."""

import json
import shutil

import onnx
import pytest
from calograin.deploy.infer import infer_file
from calograin.deploy.model import Model
from calograin.edm.summary import summarise
from calograin.errors import UserError
from calograin.workflow.plan import make_plan
from helpers import DATA, read_column

FORMAT_1 = DATA / "format-1"


def test_a_study_and_its_run_folder(tmp_path):
    shutil.copy(FORMAT_1 / "calograin-run.json", tmp_path)
    plan = make_plan(FORMAT_1 / "study.toml", tmp_path)
    assert list(plan.study.designs) == ["baseline", "digitised", "cells-fine", "cells-coarse"]
    assert (plan.study.test.counts(), plan.study.prices.sensor) == ({0.3: 100, 0.6: 80}, (30_000, "EUR"))
    assert plan.pending()[-1].kind == "report"


def test_a_sample_and_a_model(tmp_path):
    expected = json.loads((FORMAT_1 / "expected.json").read_text())
    summary = summarise(FORMAT_1 / "sample.edm4hep.root")
    assert (summary["events"], summary["provenance"]["seed"]) == (5, 1)
    assert summary["collections"]["EcalHits"]["hits"] == expected["hits"]
    assert summary["collections"]["EcalHits"]["energy_gev"] == pytest.approx(expected["energy_gev"])
    infer_file(FORMAT_1 / "model.onnx", FORMAT_1 / "sample.edm4hep.root", tmp_path / "out.root")
    for member in ("energy", "energyError"):
        found = read_column(tmp_path / "out.root", f"CalograinClusters.{member}")
        assert found == pytest.approx(expected[member], rel=1e-4)


@pytest.mark.parametrize(("change", "message"), [({"format": 3}, "Upgrade"), ({"collections": [{}]}, "is damaged")])
def test_a_later_or_damaged_model_is_refused(tmp_path, change, message):
    model = onnx.load(FORMAT_1 / "model.onnx")
    onnx.helper.set_model_props(model, {"calograin": json.dumps(Model(FORMAT_1 / "model.onnx").card | change)})
    onnx.save(model, tmp_path / "changed.onnx")
    with pytest.raises(UserError, match=message):
        Model(tmp_path / "changed.onnx")
