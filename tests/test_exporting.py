import pytest
from calograin.deploy.card import make_card
from calograin.deploy.model import Model
from deployment import SAMPLE, answers, consumer_fixture  # noqa: F401
from helpers import succeed_in_python


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    succeed_in_python(f"import toy_estimators; toy_estimators.check_export({str(folder)!r})")
    return folder


def test_an_event_with_no_hits_is_reduced_along_its_last_axis_in_cpp(exported, consumer):
    """The C++ library may have an older onnxruntime than that in which the export is checked."""
    energy, uncertainty, *_ = answers(consumer(exported / "distances.onnx", SAMPLE, request={"events": [[[]]]}))
    assert (energy, uncertainty) == (0, 1)


def test_every_output_is_exported_and_checked_against_keras(exported):
    card = Model(exported / "moments.onnx").card
    assert (card["format"], card["task"]["kind"]) == (2, "moments")


def test_an_energy_model_keeps_the_first_format():
    task = {"name": "calibration", "kind": "energy", "beams": ["photons"]}
    assert [make_card("sum", "design", [], [22], (1, 2), {}, task=each)["format"] for each in (None, task)] == [1, 1]
