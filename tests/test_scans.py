import re
import shutil
import sys
from pathlib import Path

import pytest
from calograin.simulation.describe import describe_geometry
from calograin.simulation.run import simulate
from calograin.workflow.plan import make_plan
from conftest import TINY_STUDY
from helpers import as_table, calograin, edited_geometry, read_hits, results

SCANS = """
estimators = ["sum-e"]
detector.geometry = "siw"
beam.particle = "gamma"
train.events = 600
test = { energies = ["0.3 GeV", "0.6 GeV"], events = 400 }
prices = { channel = "0.01 $", absorber = { Tungsten = "100 $/kg", Lead = "3 $/kg" } }
requirements = [{ energy = "0.6 GeV", resolution = "21%" }]
common = { select.layer = "1:120:2", cell_size = "5 mm" }

designs.baseline = {}
designs.twin = { select.layer = "1::2" }
designs.lead = { constants = { absorber_material = "Lead", absorber_thickness = "0.8 mm" } }
designs.searched = { choose_layers = 8, noise = "5 keV", threshold = "25 keV" }
scans.layers = { select.layer = ["5:120:6", "1:120:2"], labels = ["20", "60"] }
"""


@pytest.fixture(scope="module")
def scans_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scans")
    (folder / "study.toml").write_text(SCANS)
    calograin("run", folder / "study.toml", "-o", folder)
    return folder


def test_equal_designs_are_indistinguishable_and_others_differ(scans_run):
    page = re.sub(r"\s+", " ", (scans_run / "report.html").read_text())
    verdicts = dict(re.findall(r"<tr><td>([\w-]+)</td> <td>[^<]*</td><td>([a-z]+)</td>", page))
    assert (verdicts["twin"], verdicts["layers-60"], verdicts["layers-20"]) == ("indistinguishable",) * 2 + ("worse",)
    assert "<b>lead</b> is the cheapest design that meets the requirements" in page
    assert "between repeated trainings" in page
    assert re.search(r"searched</summary>.*?layer=(\d+,){7}\d+;", page)
    for name in ("resolution", "linearity", "pareto", "terms", "showers", "distributions", "scan-layers-terms"):
        assert (scans_run / f"plots/{name}.pdf").read_bytes().startswith(b"%PDF")


def test_constants_get_their_own_simulation(scans_run):
    rows = {row["design"]: row for row in results(scans_run)}
    assert len(list(scans_run.glob("samples/train-*"))) == 2
    assert float(rows["baseline"]["absorber_kg"]) == pytest.approx(120 * 400 * 0.07 * 19.1e-3)
    assert float(rows["lead"]["absorber_kg"]) == pytest.approx(120 * 400 * 0.08 * 11.35e-3)
    assert float(rows["baseline"]["cost"]) == pytest.approx(960 + 100 * float(rows["baseline"]["absorber_kg"]))
    assert rows["lead"]["resolution"] != rows["baseline"]["resolution"] == rows["twin"]["resolution"]
    assert rows["searched"]["channels"] == str(8 * 1600)


def test_constants_equal_an_edit_of_the_file_even_in_an_included_one(tmp_path):
    edited = edited_geometry("siw", tmp_path, ('"0.7*mm"', '"1.4*mm"'))
    (tmp_path / "plain").mkdir()
    changed = describe_geometry(edited_geometry("siw", tmp_path / "plain"), {"absorber_thickness": "1.4 mm"})
    assert changed == describe_geometry(edited)

    sid = Path(sys.prefix) / "DDDetectors/compact/SiD.xml"
    sizes = [
        describe_geometry(sid, values)["collections"]["HcalBarrelHits"]["outline"]
        for values in ({}, {"HcalBarrel_layers": "25"})
    ]
    assert int(sizes[0].split()[0]) == 3 * int(sizes[1].split()[0])


def test_more_events_go_on_from_those_already_simulated(tiny_run, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(tiny_run, tmp_path / "run"))
    Path("study.toml").write_text(TINY_STUDY.replace("events = 200", "events = 230"))
    (step,) = (step for step in make_plan(Path("study.toml"), Path()).pending() if step.kind == "simulate")
    done = []
    simulate(step.job, step.sample.path, progress=done.append, beginning=step.beginning)
    assert min(done) == 200
    simulate(step.job, tmp_path / "whole.root")
    assert as_table(read_hits(step.sample.path)) == as_table(read_hits(tmp_path / "whole.root"))


def test_a_dry_run_estimates_time_and_disk_and_leaves_nothing(tiny_run, tmp_path):
    text = calograin("run", tiny_run / "study.toml", "--dry-run", "--jobs", 1, cwd=tmp_path)
    assert re.search(r"Time: about \d+ (s|min) on 1 core. On one: simulate \d+ s, merge", text)
    assert 1 < float(re.search(r"Disk: about ([\d.]+) MB", text)[1]) < 10
    assert not list(tmp_path.iterdir())
