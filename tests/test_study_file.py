import sys

import pytest
from calograin import paths
from calograin.errors import UserError
from calograin.study.load import load_study
from calograin.workflow.plan import make_plan
from conftest import STUDY
from helpers import calograin, documented, refusal
from hypothesis import given
from hypothesis import strategies as st


def plan(folder, *changes):
    text = STUDY
    for old, new in changes:
        assert old in text
        text = text.replace(old, new, 1)
    (folder / "study.toml").write_text(text)
    return make_plan(folder / "study.toml", folder / "run")


@pytest.mark.parametrize("name", paths.STUDIES)
def test_shipped_studies_plan_after_init(name, tmp_path):
    calograin("init", name, cwd=tmp_path)
    assert "1 report" in calograin("run", f"{name}.toml", "--dry-run", cwd=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [f"{name}.toml"]
    assert "exists" in refusal("init", name, cwd=tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("threshold =", "treshold =", "designs.baseline.treshold: This key is unknown. Did you mean 'threshold'"),
        ('"22.8 keV"', "22.8", "designs.baseline.threshold: '22.8' has no unit"),
        ('"0.6 GeV"', "0.6 GeV", "not valid TOML"),
        ('"0.6 GeV"', '"0.6 mm"', r"test.energies\[1\]: .* unknown unit"),
        ('"0.6 GeV"', '"300 MeV"', "listed twice"),
        ('"n-hits"', '"nhits"', r"estimators\[1\]: Input should be 'sum-e'"),
        ("select.layer", "select.layr", "designs.baseline: The cell IDs have no field 'layr'. Did you mean 'layer'"),
        ('"5 mm"', '"5.5 mm"', "designs.baseline: cell_size 5.5 mm is not a multiple"),
        ('"5 mm"', '"5 mm"\ngroup.x = 2', "summed in two ways"),
        ('"5 mm"', '"5 mm"\ntime_window = "5 ns"', "detector.time_edges"),
        ('"5 mm"', '"5 mm"\ncollections.Hcal.threshold = "1 keV"', "does not use the collection 'Hcal'"),
        ('"siw"', '"missing.xml"', "detector.geometry: .* neither a file nor a shipped name"),
        ('"gamma"', '"gama"', "beam.particle: .* Did you mean 'gamma'"),
        ('"gamma"', '"proton"', "test.energies: .* mass"),
        ("events = 600", "events = 6", "train.events: Input should be greater than or equal to 100"),
        ("events = 600", 'events = 600\nenergy = "0.5 GeV:2 GeV"', "covers test.energies"),
        ("events = 600", 'files = ["none*.root"]', r"train.files: No file matches 'none\*.root'"),
        ("events = 150", "events = [1, 2]", "one for each energy"),
        ("designs.sparse", 'designs."<script>"', "also a folder's"),
        ("designs.sparse", 'designs."=1+1"', "also a folder's"),
        ("designs.sparse", 'designs."../up"', "also a folder's"),
        ("title", "version = 2\ntitle", "version: Input should be 1"),
    ],
)
def test_mistakes_name_the_key_and_the_remedy(tmp_path, old, new, message):
    with pytest.raises(UserError, match=message):
        plan(tmp_path, (old, new))
    assert not (tmp_path / "run").exists()


def test_files_as_people_save_them(tmp_path):
    (tmp_path / "clean.toml").write_text(STUDY)
    (tmp_path / "notepad.toml").write_text(STUDY.replace(" GeV", "GeV"), encoding="utf-8-sig", newline="\r\n")
    assert load_study(tmp_path / "notepad.toml") == load_study(tmp_path / "clean.toml")
    (tmp_path / "wide.toml").write_text(STUDY, encoding="utf-16")
    with pytest.raises(UserError, match="Save it as UTF-8"):
        load_study(tmp_path / "wide.toml")


VALUES = ["0", "-1", "1.5", "true", '""', '"5"', '"1:2:0"', '"nan GeV"', "[]", "[1]", '["a"]', "{}", "{ a = 1 }", "inf"]


@given(st.sampled_from([line for line in STUDY.splitlines() if " = " in line]), st.sampled_from(VALUES))
def test_any_value_is_accepted_or_explained(tmp_path_factory, line, value):
    try:
        assert plan(tmp_path_factory.mktemp("fuzz"), (line, f"{line.partition(' = ')[0]} = {value}")).tasks
    except UserError as error:
        assert "study.toml" in str(error)  # noqa: PT017


def test_large_training_samples_use_the_library_and_test_samples_never(tmp_path):
    def jobs(events):
        return [
            task for task in plan(tmp_path, ("events = 600", f"events = {events}")).tasks if task.kind == "simulate"
        ]

    assert not any(task.job.fast for task in jobs(600))
    many = jobs(200_000)
    assert {task.path.name.partition("-")[0] for task in many if task.job.fast} == {"train", "check"}
    assert len({task.job.seed for task in many}) == len(many)
    assert {task.path for task in many} < {task.path for task in jobs(300_000)}


@pytest.mark.parametrize("page", ["study-file.md", "key4hep.md"])
def test_documented_studies_are_valid(page, tmp_path):
    examples = documented("toml", page)
    assert examples
    for example in examples:
        (tmp_path / "study.toml").write_text(example.replace('"SiD', f'"{sys.prefix}/DDDetectors/compact/SiD'))
        if load_study(tmp_path / "study.toml").train.events:
            assert make_plan(tmp_path / "study.toml", tmp_path / "run").pending()
