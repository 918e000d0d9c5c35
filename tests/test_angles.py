"""A collider's beam: figures against its angles, on toys with known answers, and SiD's geometry."""

import math

import numpy as np
import pytest
from calograin import paths
from calograin.campaign.beams import describe_beam
from calograin.campaign.conclusions import conclude
from calograin.campaign.contests import Contest, DesignFacts, EventFacts
from calograin.campaign.contests import Tested as Events
from calograin.campaign.profiles import angle_profiles
from calograin.campaign.tasks import plan_tasks
from calograin.edm.truth import TRUTH
from calograin.evaluation.angles import AngleRange, varying_angles
from calograin.evaluation.measured import Measured
from calograin.evaluation.planes import Planes
from calograin.evaluation.ranking import Ranking
from calograin.evaluation.results import Result
from calograin.readout.readout import Collection
from calograin.report import pages
from calograin.report.shower import side_views
from calograin.simulation.describe import describe_geometry
from calograin.study.beam import Beam
from calograin.study.load import load_study
from calograin.tasks.axis import Axis
from calograin.tasks.base import AngleBin, Answers
from calograin.tasks.energy import Energy
from calograin.workflow.plan import make_plan
from scipy.stats import norm
from test_evaluation import check_coverage
from test_plots import drawn, faults, words

STUDY = """
detector = { geometry = "sid", collections = ["EcalBarrelHits"] }
train.events = 1000
test = { energies = ["2 GeV", "10 GeV"], events = 400 }
designs = { baseline = {}, coarse.cell_size = "14 mm" }
beams.photons = { particle = "gamma", theta = "45 deg:135 deg" }
beams.pi0 = { particle = "pi0", theta = "45 deg:135 deg" }
tasks.energy = { kind = "energy", beams = ["photons"], estimators = ["default"] }
tasks.pointing = { kind = "axis", beams = ["photons"], estimators = ["default"] }
tasks.pi0.kind = "identity"
"""
THETA, PHI = varying_angles(Beam(particle="gamma", theta="45 deg:135 deg"), sides=12)
INNER_RADIUS = 1265


def towards(theta, phi):
    return np.column_stack([np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), np.cos(theta)])


def barrel(generator, events, energy=10.0, beams=(0,)):
    """The last third of each stave is a crack, and 10% of the events in the first third of θ miss.

    In the crack, the energy is 5% low and twice as wide, φ is 3 mrad high, and the classes are closer. θ is always 2
    mrad low.
    """
    count = events * len(beams)
    cosine, phi = generator.uniform(-(0.5**0.5), 0.5**0.5, count), generator.uniform(0, math.tau, count)
    theta, in_crack = np.arccos(cosine), np.degrees(phi) % 30 > 20
    truth = np.zeros(count, TRUTH)
    truth["energy"], truth["beam"], truth["direction"] = energy, np.repeat(beams, events), towards(theta, phi)
    turns = generator.normal([[-0.002], [0]], 0.01, (2, count)) + [[0], [0.003]] * in_crack
    found = towards(theta + turns[0], phi + turns[1] / np.sin(theta))
    signal = 1 / (1 + np.exp(generator.normal((3 - 1.5 * in_crack) * truth["beam"])))
    outputs = {
        "estimate": energy * (1 - 0.05 * in_crack) * generator.normal(1, 0.05 + 0.05 * in_crack),
        "axis_point": 1400 * (truth["direction"] + (found - truth["direction"]) / 14),
        "axis_direction": found,
        "probability": np.column_stack([signal, 1 - signal]),
        **dict.fromkeys(("uncertainty", "hits", "position_error", "angle_error"), np.ones(count)),
    }
    missed = (cosine > 0.5**0.5 / 3) & (generator.uniform(size=count) < 0.1)
    outputs["estimate"][missed] = 0
    return Events(Answers(outputs, truth), missed)


def contest_of(task, tested):
    (beam,) = task.judged
    results = [
        Result(name, "default", task.scores({energy: each[~missed] for energy, (each, missed) in points.items()}, beam))
        for name, points in tested.items()
    ]
    events = EventFacts("pi0", "gamma and pi0", against="gamma") if beam else EventFacts("gamma", "gamma")
    return Contest(task, task.beams[beam], Ranking(results, "baseline", "default"), events, [THETA, PHI], tested)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    path = tmp_path_factory.mktemp("angles") / "study.toml"
    path.write_text(STUDY)
    return path


def near(figure, value):
    return abs(figure.value - value) < 3.5 * figure.error


def test_each_task_shows_the_crack_and_the_misses_where_they_are(study):
    generator, found = np.random.default_rng(1), {}
    for task in (each.task for each in plan_tasks(load_study(study))):
        tested = {"baseline": {10.0: barrel(generator, 6000, beams=task.beams_behind(task.judged[0]))}}
        found[task.kind] = angle_profiles(contest_of(task, tested), ["baseline"])

    theta, phi = found["energy"]
    assert sum(each.events for each in theta.bins) == sum(each.events for each in phi.bins) == 6000
    assert all(near(each.missed_share, 0.1) for each in theta.bins[:4])
    assert [each.missed_share.value for each in theta.bins[4:]] == [0] * 8
    assert all(near(each.figures["angle_bias"], -0.002) for each in found["axis"][0].bins)
    for place, in_crack in enumerate(np.arange(12) >= 8):
        energy, axis, identity = (found[kind][1].bins[place].figures for kind in ("energy", "axis", "identity"))
        assert near(energy["bias"], -0.05 * in_crack)
        assert near(energy["resolution"], 0.05 + 0.05 * in_crack)
        assert near(axis["angle_bias"], 0.003 * in_crack)
        assert near(axis["position_bias"], 0.3 * in_crack)
        assert axis["angle_core"].value == pytest.approx(0.0102, rel=0.1)
        assert axis["position_core"].value == pytest.approx(1.02, rel=0.1)
        assert near(identity["pass_90"], norm.sf(3 - 1.5 * in_crack - norm.ppf(0.9)))


@pytest.mark.parametrize(
    ("task", "known"),
    [
        (Energy("energy", ("photons",)), {"resolution": 0.05 / 0.8, "bias": 0}),
        (Axis("pointing", ("photons",)), {"angle_core": 0.0101, "angle_bias": -0.002, "position_bias": -0.2}),
    ],
)
def test_the_errors_of_a_bin_of_100_events_cover(task, known):
    """The estimates rise with only 0.8 of the energy, which the resolution must make up for."""
    generator = np.random.default_rng(2)
    answers, missed = barrel(generator, 16_000)
    answers = answers[~missed & (PHI.values(answers.truth["direction"]) < math.radians(19))]
    whole = {"resolution": Measured(1, 0), "resolution_rms": Measured(0.8, 0)}
    bins = (answers[np.arange(first, first + 100)] for first in range(0, 9000, 100))
    found = [task.measure_bin(AngleBin(each, THETA.rising(each.truth["direction"]), whole), 0) for each in bins]
    for name, value in known.items():
        check_coverage([each[name] for each in found], value)


def test_the_report_draws_the_conclusions_and_a_bin_of_few_events_has_no_figure(study, monkeypatch):
    generator, stated = np.random.default_rng(3), load_study(study)
    designs = {name: DesignFacts([name], np.ones((4, 1)), "") for name in stated.designs}
    contests = []
    for task in (each.task for each in plan_tasks(stated)):
        beams, counts = task.beams_behind(task.judged[0]), {2.0: 40, 10.0: 400}
        tested = {name: {e: barrel(generator, n, e, beams) for e, n in counts.items()} for name in designs}
        contests.append(contest_of(task, tested))
    conclusions = conclude(stated, contests, designs, [])
    few, _, many, *_ = conclusions.rankings[0].against_angles
    assert (len(few.bins), len(many.bins)) == (3, 4)
    assert all(each.figures["bias"].measured.failed for each in few.bins)

    monkeypatch.setattr(pages, "as_pdf", lambda figure: figure)
    monkeypatch.setattr(pages, "as_data_url", lambda figure: "")
    monkeypatch.setattr(pages, "lay_out", lambda figure: None)
    page, figures = pages.study_page(stated, conclusions, contests, designs, {}, [], {})
    assert page.count("Against the angles") == 3
    for name in (f"{task}directions{kind}" for task in ("", "pointing-", "pi0-") for kind in ("", "-designs")):
        assert faults(drawn(figures[name])) == [], name
    assert {"θ [deg]", "φ modulo 30° [deg]", "Misses [%]"} <= set(words(figures["directions"]))
    points = figures["directions"].axes[0].containers[1].lines[0].get_ydata()
    assert points == pytest.approx([100 * each.figures["resolution"].value for each in many.bins])


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"angle_spread": 0.2}, []),
        ({"theta": (1, 1), "phi": (-0.5, 0.5)}, [AngleRange("phi", -0.5, 0.5)]),
        ({"theta": (1, 2), "phi": (0, 0)}, [AngleRange("theta", 1, 2)]),
        ({"theta": (1, 1), "position": (0, 0, 50)}, [PHI]),
        ({"theta": (1, 1), "position": (50, 0, 0)}, [AngleRange("phi", 0, math.tau)]),
    ],
)
def test_only_angles_that_vary_are_shown_and_phi_is_folded_only_about_the_axis(keys, expected):
    assert varying_angles(Beam(particle="gamma", **keys), sides=12) == expected


def test_a_range_of_phi_may_cross_180_degrees():
    phi = np.radians([170, 190])
    assert AngleRange("phi", 2.9, 3.4).values(towards(np.ones(2), phi)) == pytest.approx(phi)


def sensors_of(geometry, *names):
    return Planes.of(Collection.described(describe_geometry(paths.GEOMETRIES[geometry]), names))


@pytest.fixture(scope="module")
def sid():
    return sensors_of("sid", "EcalBarrelHits", "EcalEndcapHits")


def test_the_sides_and_the_front_come_from_the_geometry(sid):
    assert (sid.sides(), sensors_of("siw", "EcalHits").sides()) == (12, 1)
    directions = towards(np.radians([90, 45, 90, 160]), np.radians([0, 60, 10, 0]))
    expected = [*INNER_RADIUS / np.cos(np.radians([0, 45, 10])), 1657 / math.cos(math.radians(20))]
    assert sid.entries(np.zeros((4, 3)), directions) == pytest.approx(expected, abs=2)


def test_a_shower_in_a_tilted_stave_is_drawn_in_its_cells_whatever_strays(sid):
    normal = towards(np.radians([90]), np.radians([30]))[0]
    depth, z = np.mgrid[1270.005:1330:3.75, 500:535:3.5].reshape(2, -1)
    places = np.vstack([np.outer(depth, normal) + np.outer(z, [0, 0, 1]), [[-1300, 0, 0], [0, 1300, -900]]])
    shower = np.vstack([places.astype(np.float32).T, np.ones(len(places))])
    (panel, _) = side_views({"a": shower}, "gamma", 10, sid.frame_at(places[0])).axes
    assert np.ptp(panel.collections[0].get_paths()[0].vertices, axis=0) == pytest.approx([3.75, 3.5], abs=0.02)
    assert [*panel.get_xlim(), *panel.get_ylim()] == pytest.approx([1265, 1331, 495, 536], abs=1)


@pytest.mark.parametrize(
    ("theta", "expected"),
    [("45 deg:135 deg", "from one point, theta 45 to 135 deg"), ("90 deg", "over a square of 14 mm, theta 90 deg")],
)
def test_a_beam_stays_at_its_vertex_where_its_angles_cover_the_cells(tmp_path, theta, expected):
    (tmp_path / "study.toml").write_text(STUDY.partition("tasks")[0].replace("45 deg:135 deg", theta))
    gun = make_plan(tmp_path / "study.toml", tmp_path).campaign.beams["photons"].gun
    assert describe_beam(gun) == f"gamma, {expected}, phi 0 to 360 deg"
