"""The figures of the axis and identity tasks, on toys with known answers."""

from types import SimpleNamespace

import numpy as np
import pytest
from calograin.edm.events import offsets_from
from calograin.edm.truth import TRUTH
from calograin.errors import UserError
from calograin.estimators.inputs import Inputs
from calograin.estimators.mixing import Interleaved
from calograin.evaluation.bootstrap import Resampling
from calograin.evaluation.measured import Measured
from calograin.evaluation.ranking import Ranking, judge
from calograin.evaluation.recommendation import Limit, Option, Recommendation, Subject
from calograin.evaluation.results import Result
from calograin.tasks.axis import Axis
from calograin.tasks.base import Answers, Unseen
from calograin.tasks.energy import Energy
from calograin.tasks.identity import Identity
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm
from test_evaluation import check_coverage

AXIS = Axis("pointing", ("photons",))
IDENTITY = Identity("pi0", ("photons", "pi0"))
DEPTH = 200


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def beam(generator, events, position=12.0, angle=0.08):
    truth = np.zeros(events, TRUTH)
    truth["energy"] = 10
    truth["vertex"][:, :2] = generator.normal(0, position, (events, 2))
    truth["direction"] = unit(np.column_stack([generator.normal(0, angle, (events, 2)), np.ones(events)]))
    return truth


def lines(generator, truth, position=0.7, angle=0.008, shrink=1.0):
    """Each event has errors of its own size, which the estimator knows. Their mean square is the stated one."""
    direction = truth["direction"].astype(float)
    scale = np.sqrt(generator.gamma(4, 1 / 4, len(truth)))
    sizes = position * scale, angle * scale
    shifts, turns = (np.cross(direction, generator.normal(size=(len(truth), 3))) * size[:, None] for size in sizes)
    point = truth["vertex"] + direction * generator.normal(DEPTH, 30, (len(truth), 1)) + shifts
    towards_middle = [shrink, shrink, 1]
    outputs = {"axis_point": point * towards_middle, "axis_direction": unit(unit(direction + turns) * towards_middle)}
    return Answers(outputs | {"position_error": sizes[0], "angle_error": sizes[1]}, truth)


def figures(task, answers, beam=0):
    return task.measure(answers, beam, Resampling(len(answers), 0)).figures


def test_the_errors_of_an_axis_s_figures_cover():
    generator = np.random.default_rng(1)
    found = [figures(AXIS, lines(generator, beam(generator, 500))) for _ in range(150)]
    known = {"position": 0.7, "angle": 0.008, "position_pull": 1, "angle_pull": 1, "angle_response": 1}
    population = figures(AXIS, lines(generator, beam(generator, 60_000)))
    known["angle_core"] = population["angle_core"].value
    for name, value in known.items():
        check_coverage([each[name] for each in found], value)


def test_a_shrunken_or_constant_axis_looks_no_better():
    truth = beam(np.random.default_rng(2), 4000, angle=0.03)

    def found(shrink):
        return figures(AXIS, lines(np.random.default_rng(3), truth, 10, 0.03, shrink))

    honest, shrunken, constant = found(1), found(0.5), found(0)
    assert shrunken["angle_response"].value == pytest.approx(0.5, abs=0.03)
    for name in ("position", "angle", "position_core", "angle_core"):
        assert shrunken[name].value == pytest.approx(honest[name].value, rel=0.03)
        assert constant[name].failed


def test_a_few_stray_showers_set_the_rms_and_not_the_core_that_ranks():
    generator = np.random.default_rng(13)
    truth = beam(generator, 4000)
    usual, wild = lines(generator, truth), lines(generator, truth, 200, 0.5)
    is_stray = np.arange(4000) % 25 == 0
    clean, found = (figures(AXIS, each) for each in (usual, Answers.join([usual[~is_stray], wild[is_stray]])))
    assert found["position"].value > 20 * clean["position"].value
    assert found["tail_fraction"].value == pytest.approx(0.04, abs=0.002)
    for name in ("position_core", AXIS.ranked_by):
        assert 1 < found[name].value / clean[name].value < 1.08


def test_an_axis_is_measured_alike_all_round_a_barrel():
    generator = np.random.default_rng(4)
    truth = beam(generator, 4000, position=0)
    truth["direction"] = unit(generator.normal(size=(4000, 3)))
    found = figures(AXIS, lines(generator, truth))
    assert (found["position"].value, found["angle"].value) == pytest.approx((0.7, 0.008), rel=0.04)


def one_hit_each(truth, flight=10):
    position = (truth["vertex"] + flight * truth["direction"]).astype(np.float32)
    ones = np.ones(len(truth), int)
    return [(Inputs(offsets_from(ones), ones.astype(np.float32), position, np.zeros((len(truth), 4), np.int32)), truth)]


@pytest.mark.parametrize(
    ("position", "angle", "flight", "message"),
    [(12, 0, 10, "directions"), (0, 0.08, 10, "where it enters"), (0, 0.08, 1300, None), (12, 0.08, 10, None)],
)
def test_files_of_a_narrow_beam_are_refused(position, angle, flight, message):
    truth = beam(np.random.default_rng(5), 300, position, angle)
    if message:
        with pytest.raises(UserError, match=message):
            AXIS.check_events(truth, truth, one_hit_each(truth, flight))
    else:
        assert AXIS.check_events(truth, truth, one_hit_each(truth, flight)) is None


def classified(scores):
    """The first half of the events is the signal."""
    truth = np.zeros(len(scores), TRUTH)
    truth["beam"] = np.arange(len(scores)) >= len(scores) // 2
    return Answers({"probability": 1 / (1 + np.exp(np.outer(scores, [-1, 1])).astype(np.float32))}, truth)


def two_peaks(generator, events, apart):
    return generator.normal(np.repeat([apart, 0], events))


def test_the_errors_of_an_identity_s_figures_cover():
    generator = np.random.default_rng(6)
    found = [figures(IDENTITY, classified(two_peaks(generator, 500, 2.5)), 1) for _ in range(80)]
    check_coverage([each["auc"] for each in found], norm.cdf(2.5 / np.sqrt(2)))
    for percent in (90, 95):
        check_coverage([each[f"pass_{percent}"] for each in found], norm.sf(2.5 - norm.ppf(percent / 100)))


def test_a_constant_answer_passes_as_much_background_as_signal():
    found = figures(IDENTITY, classified(np.full(600, 3.0)), 1)
    assert [each.value for each in found.values()] == pytest.approx([0.9, 0.95, 0.99, 0.5])


def test_a_share_of_zero_has_an_upper_limit_also_where_probabilities_round_to_one():
    found = figures(IDENTITY, classified(20 + two_peaks(np.random.default_rng(7), 1000, 20)), 1)
    assert (found["pass_99"].value, found["auc"].value) == (0, 1)
    assert 2 * found["pass_99"].error == pytest.approx(-np.log(0.025) / 1000, rel=0.01)
    assert found["auc"].error > 0


def ratio(first, second):
    results = [
        Result(name, "default", IDENTITY.scores({10: classified(s)}, 1)) for name, s in enumerate((first, second))
    ]
    return Ranking(results, 1, "default").order()[0]


def test_ratios_of_small_shares_cover_and_none_is_infinite():
    generator = np.random.default_rng(8)

    def toy():
        sharp = two_peaks(generator, 1000, 3)
        return ratio(sharp + generator.normal(0, 0.75, 2000), sharp)

    passing = [norm.sf(3 / width - norm.ppf(0.9)) for width in (1.25, 1)]
    check_coverage([toy() for _ in range(30)], passing[0] / passing[1])
    perfect, also_perfect = (two_peaks(generator, 1000, 30) for _ in range(2))
    assert judge(ratio(perfect, also_perfect)) == "indistinguishable"
    assert judge(ratio(perfect, two_peaks(generator, 1000, 2))) == "better"


@pytest.mark.parametrize("changed", ["energy", "vertex", "direction", None])
def test_classes_with_different_spectra_are_refused(changed):
    generator = np.random.default_rng(9)
    truth = beam(generator, 4000)
    truth["beam"], truth["energy"] = np.arange(4000) % 2, generator.uniform(10, 20, 4000)
    late = truth["beam"] == 1
    truth["vertex"][late] -= 2150 * truth["direction"][late]
    if changed:
        truth[changed][late] = {"energy": np.geomspace(10, 20, 2000) ** 2 / 20, "vertex": 0, "direction": [0, 0, 1]}[
            changed
        ]
        with pytest.raises(UserError, match="have different spectra"):
            IDENTITY.check_events(truth, truth, [])
    else:
        assert IDENTITY.check_events(truth, truth, []) is None


def test_validation_events_with_a_spectrum_give_the_figure_at_an_energy():
    generator = np.random.default_rng(10)
    truth = beam(generator, 40_000)
    truth["energy"] = energy = np.geomspace(0.5, 75, len(truth))
    axis = AXIS.validation(Unseen(lines(generator, truth, 2 / energy**0.5, 0.025 / energy**0.5)), 0, [1, 60])
    assert [axis("angle", each).value * each**0.5 for each in (1, 10, 60)] == pytest.approx([0.025] * 3, rel=0.04)

    width = 0.15 * energy**0.5
    unseen = Unseen(Answers({"estimate": generator.normal(energy, width), "uncertainty": width}, truth))
    validate = Energy("energy", ("photons",)).validation(unseen, 0, [1, 10, 60])
    assert validate("resolution_gauss", 10).value == pytest.approx(0.15 / 10**0.5, rel=0.06)
    assert validate("alpha", None).value == pytest.approx(0.15, rel=0.04)


def test_the_cheapest_design_meets_all_tasks_and_the_binding_requirement_is_named():
    subjects = {"resolution": Subject("energy", "photons"), "angle": Subject("pointing", "photons")}

    def option(name, cost, **values):
        def figure(name, energy):
            return Measured(values[name], 1e-4)

        result = Result(name, "default", SimpleNamespace(energies=[10], figure=figure), validation=figure)
        ranked_by = {subject: figure for figure, subject in subjects.items()}
        return Option(name, cost, dict.fromkeys(ranked_by, result), ranked_by)

    options = [
        option("coarse", 1, resolution=0.052, angle=0.016),
        option("deep", 2, resolution=0.04, angle=0.017),
        option("wasteful", 3, resolution=0.06, angle=0.02),
        option("fine", 4, resolution=0.05, angle=0.008),
    ]

    def advice(**stated):
        quantities = Energy.quantities | Axis.quantities
        found = Recommendation(options, [Limit(subjects[f], f, quantities[f], 10, x) for f, x in stated.items()])
        return found.chosen and found.chosen.design, [limit.figure for limit in found.binding()]

    assert advice(resolution=0.055, angle=0.01) == ("fine", ["angle"])
    assert advice(resolution=0.045, angle=0.03) == ("deep", ["resolution"])
    assert advice(resolution=0.07, angle=0.03) == ("coarse", [])
    assert advice(resolution=0.045, angle=0.01) == (None, ["resolution", "angle"])
    front = Recommendation(options, []).front(*subjects.values())
    assert [each.design for each in front] == ["coarse", "deep", "fine"]


@given(st.lists(st.lists(st.integers(1, 40), min_size=1, max_size=5), min_size=2, max_size=4))
def test_interleaved_samples_give_each_event_once_and_in_proportion(sizes):
    def chunks(number, counts):
        truth = np.zeros(sum(counts), TRUTH)
        truth["beam"], truth["number"] = number, np.arange(len(truth))
        truth["vertex"][:, 0], truth["vertex"][:, 1] = number, truth["number"]
        return [chunk for part in np.split(truth, np.cumsum(counts)[:-1]) for chunk in one_hit_each(part)]

    totals = np.array([sum(counts) for counts in sizes])
    seen = []
    for inputs, truth in Interleaved([chunks(*each) for each in enumerate(sizes)], totals):
        assert (inputs.position == truth["vertex"]).all()
        seen += truth[["beam", "number"]].tolist()
        given_so_far = np.bincount([beam for beam, _ in seen], minlength=len(sizes))
        assert (given_so_far > (given_so_far / totals).max() * totals - 1 - 1e-9).all()
    assert sorted(seen) == [(beam, number) for beam, total in enumerate(totals) for number in range(total)]
