import json
import shutil
import sys

import numpy as np
import pytest
from calograin.edm.encoding import Encoding
from calograin.edm.events import Hits, offsets_from
from calograin.estimators.catalogue import ENERGY_METHODS
from calograin.workflow.plan import make_plan
from conftest import STUDY
from helpers import calograin, refusal, results, write_hits


def test_a_study_from_compact_file_to_report(study_run):
    rows = results(study_run)
    assert {row["estimator"] for row in rows} == set(ENERGY_METHODS)
    assert len(rows) == 11 * 3
    assert all((study_run / "models" / row["design"] / f"{row['estimator']}.onnx").is_file() for row in rows)

    at_1_gev = {(row["design"], row["estimator"]): row for row in rows if row["energy_gev"] == "1.0"}
    plain = at_1_gev["baseline", "sum-e"]
    assert float(plain["resolution_rms"]) == pytest.approx(0.19, abs=0.04)
    assert abs(float(plain["bias"])) < 0.06
    assert (plain["events"], plain["channels"]) == ("150", "48000")
    assert float(at_1_gev["baseline", "default"]["resolution_rms"]) < 0.9 * float(plain["resolution_rms"])
    assert float(at_1_gev["sparse", "sum-e"]["resolution_rms"]) > 1.3 * float(plain["resolution_rms"])

    page = (study_run / "report.html").read_text()
    assert "<b>baseline</b> has the best resolution" in page
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert page.count('src="') == page.count('src="data:') > 4


def test_only_what_is_new_is_done_even_after_a_move(study_run, tmp_path):
    folder = shutil.copytree(study_run, tmp_path / "moved")
    study = folder / "study.toml"
    assert "Steps to do: none" in calograin("run", study, "-o", folder)

    before = results(folder)
    twin = (
        '[designs.twin]\nselect.layer = "3::4"\ngroup = { x = 5, y = 5 }\nthreshold = "22.8keV"\nestimators = ["sum-e"]'
    )
    study.write_text(STUDY.partition("[designs.sparse]")[0] + twin)
    assert "Steps to do: 4 merge, 1 train, 1 report" in calograin("run", study, "-o", folder)
    after = results(folder)
    assert after[:15] == before[:15]
    assert [row | {"design": "baseline"} for row in after[15:]] == before[:3]
    assert sorted(path.name for path in (folder / "models").iterdir()) == ["baseline", "twin"]

    study.write_text(STUDY.replace('"siw"', '"siw-thin-si"'))
    assert sum(step.kind == "simulate" for step in make_plan(study, folder).pending()) == 5


def test_a_folder_of_other_things_is_left_alone(tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    assert "not a run folder" in refusal("run", "siw-quick", "-o", tmp_path)
    assert (tmp_path / "results.csv").read_text() == "mine"


ENCODING = "K:8,I:-8,J:-8"


def counted_sample(path, energies, seed):
    """A file of somebody else's, with other field names and no geometry. Its hit count is Poisson, at 30 per GeV."""
    generator = np.random.default_rng(seed)
    offsets = offsets_from(generator.poisson(30 * energies))
    cells = generator.integers([1, -40, -40], [20, 40, 40], (offsets[-1], 3))
    ids = Encoding.parse(ENCODING).encode(K=cells[:, 0], I=cells[:, 1], J=cells[:, 2])
    energy = generator.uniform(0.9e-3, 1.1e-3, len(ids)).astype(np.float32)
    write_hits(path, Hits(offsets, ids, energy, cells[:, ::-1].astype(np.float32)), None, energies)


def test_a_study_of_existing_files(tmp_path):
    spectrum = np.geomspace(0.3, 9, 1000)
    for seed in range(2):
        counted_sample(tmp_path / f"train {seed}.root", spectrum, seed)
    counted_sample(tmp_path / "test.root", np.repeat([1.0, 2.02, 4.0, 7.0], 600), 2)
    study = tmp_path / "study.toml"
    study.write_text(f"""
        estimators = ["sum-e", "default"]
        detector.fields.Hits.encoding = "{ENCODING}"
        train = {{ files = ["train*.root"], schedule = 0.1 }}
        test = {{ files = ["test.root"], energies = ["1 GeV", "2 GeV", "4 GeV"] }}
        designs.coarse = {{ group = {{ I = 4, J = 4, K = "2@1" }} }}
    """)
    assert "Disk: about" in calograin("run", study, "-o", tmp_path / "run", "--dry-run")
    calograin("run", study, "-o", tmp_path / "run")
    for row in results(tmp_path / "run"):
        assert float(row["resolution"]) == pytest.approx((30 * float(row["energy_gev"])) ** -0.5, rel=0.15)
        assert (abs(float(row["bias"])) < 0.03, row["events"], row["channels"]) == (True, "600", "")
    assert "600 test events are near none" in (tmp_path / "run/report.html").read_text()

    shutil.copy(tmp_path / "test.root", tmp_path / "train 2.root")
    assert "2400 events are in both the training and the test files" in refusal("run", study, "-o", tmp_path / "run")


def test_a_study_of_sid_with_ecal_and_hcal(tmp_path):
    (tmp_path / "sid.toml").write_text(f"""
        estimators = ["sum-e", "default"]
        detector.geometry = "{sys.prefix}/DDDetectors/compact/SiD.xml"
        detector.collections = ["EcalBarrelHits", "HcalBarrelHits"]
        beam = {{ particle = "pi-", direction = [1, 0, 0], angle_spread = "20 deg" }}
        train = {{ events = 150, energy = "2 GeV:6 GeV", schedule = 0.1, repeats = 0 }}
        test = {{ events = 40, energies = ["4 GeV"] }}

        [designs.coarse]
        collections.EcalBarrelHits.cell_size = "14 mm"
        collections.HcalBarrelHits = {{ group = {{ layer = "2@1" }}, threshold = "100 keV" }}
    """)
    calograin("run", tmp_path / "sid.toml", "-o", tmp_path / "run")
    for row in results(tmp_path / "run"):
        assert abs(float(row["bias"])) < 0.25
        assert 0.1 < float(row["resolution"]) < 0.6
    assert "no Birks constant" in (tmp_path / "run/report.html").read_text()

    (sample,) = tmp_path.glob("run/samples/test-*.root")
    calograin("infer", tmp_path / "run/models/coarse/default.onnx", sample, "-o", tmp_path / "out.root")
    clusters = json.loads(calograin("inspect", tmp_path / "out.root", "--json"))["clusters"]["CalograinClusters"]
    assert clusters["energy_gev"] / 40 / 4 - 1 == pytest.approx(float(row["bias"]), abs=1e-5)
