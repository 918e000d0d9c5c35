import sys

import pytest
from calograin import paths
from calograin.campaign.tasks import plan_tasks
from calograin.errors import UserError
from calograin.study.load import load_study
from calograin.workflow.plan import make_plan
from conftest import STUDY
from helpers import calograin, documented, refusal

HUGE_GRID = "\n".join(f"group.{field} = {list(range(1, 1001))}" for field in ("x", "y", "layer"))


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
    assert make_plan(tmp_path / f"{name}.toml", tmp_path / "run").pending()[-1].kind == "report"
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
        ('"n-hits"', '"nhits"', r"estimators\[1\]: .* Did you mean 'n-hits'"),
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
        ("designs.sparse", 'designs."a b; c"', "also a folder's"),
        ("[designs.sparse]", '[scans.s]\nlabels = ["=1+1"]\ncell_size = ["5 mm"]\n[designs.x]', "also a folder's"),
        ("[designs.sparse]", '[scans.s]\ncel_size = ["5 mm"]\n[designs.x]', "scans.s.cel_size: .* mean 'cell_size'"),
        ("[designs.sparse]", '[scans.s]\nbas = "x"\ngrid = [2]\n[designs.x]', "scans.s.bas: .* mean 'base'"),
        ("[designs.sparse]", '[scans.s]\ncell_size = ["5 mm", "5mm"]\n[designs.x]', "scans.s: .* different labels"),
        ("[designs.sparse]", '[scans.s]\ncell_size = "5 mm"\n[designs.x]', "scans.s: A scan needs a list"),
        ("[designs.sparse]", f"[scans.s]\n{HUGE_GRID}\n[designs.x]", "1,000,000,000 designs, and the limit is 500"),
        ("[designs.sparse]", "[common]\nthreshold = 5\n[designs.x]", "common.threshold: '5' has no unit"),
        ("[designs.sparse]", "[comon]\n[designs.x]", "comon: .* Did you mean 'common'"),
        ("[designs.sparse]", "[sizes.big]\ntrain.evnts = 5\n[designs.x]", "sizes.big: train.evnts: .* 'events'"),
        ('"5 mm"', '"5 mm"\nconstants.absorber_thicknes = "1 mm"', "Did you mean 'absorber_thickness'"),
        ('"5 mm"', '"5 mm"\nconstants.absorber_thickness = 1.4', "needs a unit too"),
        ('"5 mm"', '"5 mm"\nconstants.absorber_material = "Cheese"', "cannot be built: .*Cheese"),
        ('"5 mm"', '"5 mm"\nchoose_layers = 30', "selects 30 layers"),
        ("repeats = 0", "[prices]\nchannel = 2", "prices.channel: '2' is not a price"),
        ("repeats = 0", '[prices]\nchannel = "2 EUR"\nsensor = "2 CHF/m2"', "one currency"),
        ("repeats = 0", '[prices]\nabsorber.Lead = "2 EUR/kg"', "Tungsten has no price"),
        ("repeats = 0", '[[requirements]]\nenergy = "7 GeV"\nresolution = "5%"', "one of test.energies"),
        ("repeats = 0", '[[requirements]]\nenergy = "1 GeV"\nresolution = 0.05', "has no unit"),
        ("title", 'size = "huge"\ntitle', "no table sizes.huge"),
        ("title", "version = 2\ntitle", "version: Input should be 1"),
    ],
)
def test_mistakes_name_the_key_and_the_remedy(tmp_path, old, new, message):
    with pytest.raises(UserError, match=message):
        plan(tmp_path, (old, new))
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("name", ["plain", "baseline"])
def test_a_design_with_only_sum_e_leaves_the_ranking_to_default(tmp_path, name):
    designs = f'[designs.a]\n[designs.b]\n[designs.{name}]\nestimators = ["sum-e"]'
    (tmp_path / "study.toml").write_text(STUDY.partition("[designs")[0] + designs)
    (task,) = plan_tasks(load_study(tmp_path / "study.toml"))
    assert task.ranking_estimator == "default"
    assert "default" in task.estimators_of(task.study.reference)


def test_files_as_people_save_them(tmp_path):
    (tmp_path / "clean.toml").write_text(STUDY)
    (tmp_path / "notepad.toml").write_text(STUDY.replace(" GeV", "GeV"), encoding="utf-8-sig", newline="\r\n")
    assert load_study(tmp_path / "notepad.toml") == load_study(tmp_path / "clean.toml")
    (tmp_path / "wide.toml").write_text(STUDY, encoding="utf-16")
    with pytest.raises(UserError, match="Save it as UTF-8"):
        load_study(tmp_path / "wide.toml")


def test_a_scan_is_every_combination_over_its_base(tmp_path):
    scan = """
        [common]
        noise = "1 keV"
        [scans.grid]
        base = "baseline"
        grid = [4, 8]
        select.layer = ["0:60", [1, 5]]
        dead_fraction = 0.1
    """
    (tmp_path / "study.toml").write_text(STUDY + scan)
    study = load_study(tmp_path / "study.toml")
    assert list(study.scans["grid"].values()) == ["grid-4-0_60", "grid-4-2", "grid-8-0_60", "grid-8-2"]
    last, baseline = study.designs["grid-8-2"], study.designs["baseline"]
    assert (last.grid, last.cell_size, last.select, last.dead_fraction) == ((8, 8), None, {"layer": {1, 5}}, 0.1)
    assert (last.threshold, last.noise) == (baseline.threshold, (1e-6, "GeV"))


@pytest.mark.parametrize(("name", "events"), [("siw-paper", 1_250_000), ("pbwo4-paper", 5_000_000)])
def test_one_line_gives_a_paper_its_full_statistics(name, events, tmp_path):
    (tmp_path / "full.toml").write_text(paths.STUDIES[name].read_text().replace("# size =", "size ="))
    train = load_study(tmp_path / "full.toml").train
    assert (train.events, train.fast, train.schedule) == (events, False, 1)
    assert not any(effort.events or effort.schedule for effort in train.each.values())


def test_large_training_samples_use_the_library_and_test_samples_never(tmp_path):
    def jobs(events):
        return [
            step for step in plan(tmp_path, ("events = 600", f"events = {events}")).steps if step.kind == "simulate"
        ]

    assert not any(step.job.fast for step in jobs(600))
    many = jobs(200_000)
    assert {step.sample.path.name.partition("-")[0] for step in many if step.job.fast} == {"train", "check"}
    assert len({step.job.seed for step in many}) == len(many)
    assert {step.sample.path for step in many} < {step.sample.path for step in jobs(300_000)}


@pytest.mark.parametrize("page", ["study-file.md", "key4hep.md", "scans.md", "batch.md", "tasks.md"])
def test_documented_studies_are_valid(page, tmp_path):
    examples = documented("toml", page)
    assert examples
    for example in examples:
        (tmp_path / "study.toml").write_text(example.replace('"SiD', f'"{sys.prefix}/DDDetectors/compact/SiD'))
        if load_study(tmp_path / "study.toml").train.events:
            assert make_plan(tmp_path / "study.toml", tmp_path / "run").pending()
