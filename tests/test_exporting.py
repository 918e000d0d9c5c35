from calograin.deploy.card import make_card
from calograin.deploy.model import Model
from helpers import succeed_in_python


def test_every_output_is_exported_and_checked_against_keras(tmp_path):
    succeed_in_python(f"import toy_estimators; toy_estimators.check_export({str(tmp_path)!r})")
    card = Model(tmp_path / "moments.onnx").card
    assert (card["format"], card["task"]["kind"]) == (2, "moments")


def test_an_energy_model_keeps_the_first_format():
    task = {"name": "calibration", "kind": "energy", "beams": ["photons"]}
    assert [make_card("sum", "design", [], [22], (1, 2), {}, task=each)["format"] for each in (None, task)] == [1, 1]
