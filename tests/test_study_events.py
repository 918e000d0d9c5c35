"""Which events a study simulates, and which of the user's it takes."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from calograin.campaign.checks import check_particles, check_physics
from calograin.campaign.copies import originals
from calograin.campaign.misses import containment
from calograin.campaign.summary import summarise_events
from calograin.edm.events import Hits, offsets_from
from calograin.edm.summary import summarise
from calograin.errors import UserError
from calograin.simulation.job import Job
from calograin.simulation.run import simulate
from calograin.study.schema import Beam
from calograin.workflow.plan import make_plan
from conftest import TINY_STUDY
from helpers import DATA, calograin, edited_geometry, make_events, results, write_hits
from hypothesis import given
from hypothesis import strategies as st


def plan(folder, text):
    (folder / "study.toml").write_text(text)
    return make_plan(folder / "study.toml", folder / "run")


@pytest.mark.parametrize(
    ("addition", "spread"),
    [
        ("", 2.5),
        ('designs.wide = { cell_size = ["10 mm", "20 mm"] }\ndesigns.whole = { grid = 1 }', 10),
        ('designs.other = { group.x = 4, constants.cell_size = "10 mm" }', 20),
        ('beam.position_spread = "0 mm"', 0),
    ],
)
def test_the_beam_covers_the_coarsest_cell_unless_it_is_stated(tmp_path, addition, spread):
    steps = plan(tmp_path, TINY_STUDY + addition).steps
    assert {step.job.beam.position_spread for step in steps if step.kind == "simulate"} == {spread}


def test_a_beam_takes_plain_numbers_from_python_but_not_from_a_file(tmp_path):
    beam = Beam(particle="gamma", position=np.array([1, 2.5, 0]), position_spread=np.float32(2), angle_spread=0.1)
    assert beam == Beam(
        particle="gamma", position=("1mm", "2.5mm", "0mm"), position_spread="2mm", angle_spread="0.1rad"
    )
    with pytest.raises(UserError, match="has no unit"):
        plan(tmp_path, TINY_STUDY + "beam.position = [1, 2, 3]")


def test_the_test_events_are_of_one_particle_that_was_trained_on(tmp_path, photons):
    check_particles([22, 211, -211], [211, -211])
    with pytest.raises(UserError, match=r"test events are of gamma and pi\+"):
        check_particles([22, 211], [22, 211])
    study = TINY_STUDY.replace('"gamma"', '"pi+"').replace("events = 100", f'files = ["{photons}"]')
    with pytest.raises(UserError, match=r"training events are of pi\+, and the test events of gamma"):
        plan(tmp_path, study)


def test_files_of_another_sensor_or_physics_are_not_pooled(tmp_path, photons):
    thin = '"0.3*mm" sensitive="yes"/><slice material="sensor_material" thickness="0.45*mm"/>'
    compact = edited_geometry("siw", tmp_path, ('"sensor_thickness" sensitive="yes"/>', thin))
    simulate(Job(compact, Beam(particle="gamma"), (1, 1), 1, 1), tmp_path / "thin.root")
    study = f'train.files = ["{photons}"]\ntest = {{ files = ["thin.root"], energies = ["1 GeV"] }}\n[designs.a]'
    with pytest.raises(UserError, match=r"thin\.root is from another calorimeter"):
        plan(tmp_path, study)
    with pytest.raises(UserError, match="different physics lists: FTFP_BERT in a and QBBC in c"):
        check_physics({"a": {"physics_list": "FTFP_BERT"}, "b": {}, "c": {"physics_list": "QBBC"}})


def test_a_study_simulates_with_the_steering_file_that_it_names(tmp_path, monkeypatch):
    steering = "from DDSim.DD4hepSimulation import DD4hepSimulation\nSIM = DD4hepSimulation()\nSIM.physics.rangecut = "
    (tmp_path / "steer.py").write_text(f"{steering}0.25")
    study = TINY_STUDY.replace("events = 100", "events = 2") + 'detector.steering = "steer.py"'
    step = [step for step in plan(tmp_path, study).steps if step.kind == "simulate"][-1]
    (tmp_path / "logs").mkdir()
    monkeypatch.chdir(tmp_path)
    step.run()
    assert summarise(step.sample.path)["provenance"]["range_cut_mm"] == 0.25
    (tmp_path / "steer.py").write_text(f"{steering}0.5")
    with pytest.raises(UserError, match="edited while the study ran"):
        step.run()


def test_two_stars_find_files_at_any_depth_and_a_dry_run_takes_a_mip_threshold(tmp_path, photons, soft_photons):
    for name in ("data/a.root", "data/b/a.root", "data/b/c.root/a.root"):
        (tmp_path / name).parent.mkdir()
        shutil.copy(soft_photons, tmp_path / name)
    study = f"""
        detector.geometry = "siw"
        beam.particle = "gamma"
        train.files = ["data/**/*.root"]
        test = {{ files = ["{photons}"], energies = ["10 GeV"] }}
        designs.baseline = {{ cell_size = "5 mm", threshold = "0.1 MIP" }}
    """
    assert len(plan(tmp_path, study).campaign.setups[0].trainings["energy"].train) == 3
    assert "Time: about" in calograin("run", tmp_path / "study.toml", "--dry-run", cwd=tmp_path)


def toy_hits(generator, energies, cells, step=0.0):
    """Each cell has a Poisson share of the energy. An ADC rounds it to steps."""
    signal = generator.gamma(20 * np.repeat(energies, cells), 1 / 20)
    signal = np.rint(signal / step) * step if step else signal
    ids = np.tile(np.arange(1, cells + 1, dtype=np.uint64), len(energies))
    position = np.ones((len(ids), 3), np.float32) * ids[:, None].astype(np.float32)
    hits = Hits(offsets_from(np.full(len(energies), cells)), ids, signal.astype(np.float32), position)
    return hits.where(hits.energy > 0)


def summary(generator, energies, cells, step=0.0):
    return summarise_events(make_events(toy_hits(generator, energies, cells, step), energies))


@given(st.integers(0, 1000), st.sampled_from([1, 3, 40]), st.sampled_from([0, 0.05, 0.5, 5]))
def test_independent_events_are_no_copies_however_alike(seed, cells, step):
    generator = np.random.default_rng(seed)
    spectrum, points = np.geomspace(0.3, 9, 300), np.repeat([0.5, 1.0, 4.0], 200)
    events = np.concatenate([summary(generator, each, cells, step) for each in (spectrum, spectrum, points, points)])
    assert (originals(events) == np.arange(len(events))).all()


@pytest.mark.parametrize(("cells", "step"), [(1, 0), (3, 0.2), (40, 0)])
def test_copied_files_are_found_in_any_design(cells, step):
    events = summary(np.random.default_rng(1), np.repeat([1.0, 4.0], 200), cells, step)
    found = originals(np.tile(events, 4))
    assert (found[:400] == np.arange(400)).all()
    assert np.mean(found[400:] % 400 == np.arange(1200) % 400) == 1
    assert np.mean(found[400:] < np.arange(400, 1600)) > 0.99


def test_one_copied_shower_is_found():
    events = summary(np.random.default_rng(2), np.full(100, 2.0), 40)
    assert originals(np.concatenate([events, events[[17]]]))[-1] == 17


def test_an_empty_event_is_a_miss_only_where_showers_have_many_hits():
    generator = np.random.default_rng(3)
    events = np.concatenate([summary(generator, np.full(100, energy), n) for energy, n in ((0.1, 3), (10, 300))])
    events["hits"][[0, 100, 101, 102]] = 0, 0, 2, 50
    events["deposit"][[0, 100, 101, 102]] = 0, 0, 1, 100
    missed, faint = containment(events)
    assert (np.flatnonzero(missed).tolist(), np.flatnonzero(faint).tolist()) == ([100, 101], [102])


@pytest.fixture(scope="module")
def toy_run(tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("toy")
    generator = np.random.default_rng(4)
    for name, energies in (
        ("train", np.geomspace(0.3, 9, 1200)),
        ("test", np.repeat([1, 2, 3, 4, 5], [600, 600, 3, 2, 1])),
    ):
        hits = toy_hits(generator, energies, 25)
        misses = (np.arange(len(energies)) % 6 == 5) & (np.arange(len(energies)) < 1200)
        write_hits(tmp_path / f"{name}.root", hits.where(~np.repeat(misses, 25)), "layer:8", energies)
    (tmp_path / "study.toml").write_text("""
        estimators = ["sum-e"]
        train.files = ["train.root"]
        test = { files = ["test.root"], energies = ["1 GeV", "2 GeV", "3 GeV", "4 GeV", "5 GeV"] }
        designs = { baseline = {}, half = { select.layer = "0:13" } }
    """)
    calograin("run", tmp_path / "study.toml", "-o", tmp_path / "run")
    return tmp_path / "run"


def test_the_results_of_a_study_are_pinned(toy_run):
    found, pinned = pd.read_csv(toy_run / "results.csv"), pd.read_csv(DATA / "pinned-results.csv")
    pd.testing.assert_frame_equal(found, pinned, rtol=1e-3, atol=1e-6)


def test_events_that_miss_are_left_out_and_named_and_three_test_events_are_enough(toy_run):
    rows = results(toy_run)[:5]
    assert [(row["events"], row["missed_events"]) for row in rows[1:]] == [
        ("500", "100"),
        ("3", "0"),
        ("2", "0"),
        ("1", "0"),
    ]
    assert float(rows[0]["resolution"]) == pytest.approx((20 * 25) ** -0.5, rel=0.1)
    assert abs(float(rows[0]["bias"])) < 0.01
    page = re.sub(r"\s+", " ", (toy_run / "report.html").read_text())
    assert "All figures are for <b>gamma</b>. <b>16.6% of the test events miss the calorimeter." in page
