import numpy as np
import pytest
from calograin.edm.events import offsets_from
from calograin.edm.geometry import Absorber
from calograin.estimators.inputs import Inputs
from calograin.estimators.placement import choose_layers
from calograin.estimators.tridiagonal import BlockCholesky
from calograin.evaluation.costs import cost
from calograin.evaluation.ranking import Ranking, judge
from calograin.evaluation.recommendation import Limit, Option, Recommendation, Subject
from calograin.evaluation.results import Result
from calograin.readout.size import Size
from calograin.study.costs import Prices
from calograin.tasks.energy import Energy
from calograin.tasks.energy.scores import EnergyScores
from calograin.tasks.energy.validation import HeldOut, resolution_in_spectrum
from test_evaluation import ENERGIES, check_coverage, estimates


def showers(generator, events=2000):
    return {e: generator.normal(0, 0.1 * np.sqrt(e), events) for e in ENERGIES}


def measured(errors, factor=1):
    return EnergyScores({e: estimates(e + factor * each) for e, each in errors.items()})


def compare(first, second):
    return Ranking([first, second], second.design, "default").order()[first.design]


def test_the_paired_bootstrap_covers_and_cancels_the_showers():
    generator = np.random.default_rng(6)

    def ratio():
        sharp = showers(generator, 300)
        blunt = {
            e: each + 0.3 * extra
            for (e, each), extra in zip(sharp.items(), showers(generator, 300).values(), strict=True)
        }
        return compare(Result("blunt", "default", measured(blunt)), Result("sharp", "default", measured(sharp)))

    ratios = [ratio() for _ in range(50)]
    check_coverage(ratios, np.hypot(1, 0.3))
    unpaired = np.sqrt(1 / (300 * len(ENERGIES)))
    assert np.mean([each.error for each in ratios]) < unpaired / 2


def test_a_difference_within_the_spread_of_trainings_is_none():
    errors = showers(np.random.default_rng(1))

    def verdict(spread):
        repeats = [measured(errors, 1 + sign * spread) for sign in (-1, 1)]
        pair = (
            Result(name, "default", measured(errors, factor), repeats=repeats)
            for name, factor in (("a", 1.02), ("b", 1))
        )
        return judge(compare(*pair))

    assert (verdict(0.001), verdict(0.02)) == ("worse", "indistinguishable")


def test_each_design_has_its_own_spread_between_trainings():
    errors = showers(np.random.default_rng(1))

    def result(name, factor, spread):
        repeats = [measured(errors, factor * (1 + sign * spread)) for sign in (-1, 1)]
        return Result(name, "default", measured(errors, factor), repeats=repeats)

    designs = [result("coarse", 1, 0.001), result("coarser", 1.02, 0.001), result("fine", 0.98, 0.05)]
    ranking = Ranking(designs, "coarse", "default")
    assert ranking.spreads() == pytest.approx(np.sqrt(2) * np.array([0.001, 0.001, 0.05]), rel=0.05)
    assert [judge(ratio) for ratio in ranking.order().values()] == ["indistinguishable", "indistinguishable", "worse"]


def test_a_design_that_is_still_learning_is_pointed_out():
    errors = showers(np.random.default_rng(2))

    def result(name, now, at_half):
        return Result(name, "default", measured(errors, now), repeats=[measured(errors, at_half)] * 2)

    ranking = Ranking(
        [result("plain", 1, 1), result("fine", 1.05, 1.2), result("coarse", 1.5, 1.5)], "plain", "default"
    )
    assert ranking.doubling(ranking.results[1]).value == pytest.approx(1.05 / 1.2, rel=1e-3)
    assert ranking.unsettled() == ["fine"]


def test_all_designs_are_averaged_over_the_same_energies():
    errors = showers(np.random.default_rng(8))
    sharp, blunt, plain = (measured(errors, factor) for factor in (0.5, 0.6, 1))
    # One far event makes the sharp design's figure fail at an energy where the blunt one does unusually well.
    last = max(ENERGIES)
    sharp.estimates[last].energy[0], blunt.estimates[last] = 0, measured(errors, 0.01).estimates[last]
    results = [Result(name, "default", each) for name, each in (("sharp", sharp), ("blunt", blunt), ("plain", plain))]
    sharp.estimates[last].energy[1:] = blunt.estimates[last].energy[1:]
    assert results[0].scores.points[-1].resolution.failed
    order = Ranking(results, "plain", "default").order()
    assert [each.value for each in order.values()] == pytest.approx([0.5, 0.6, 1], abs=0.01)


def spectrum(generator, stochastic, events=20_000):
    truth = np.geomspace(0.3, 75, events)
    return np.array([generator.normal(truth, stochastic * np.sqrt(truth)), truth])


@pytest.mark.parametrize("energy", [1, 10, 50])
def test_the_resolution_in_a_spectrum_is_not_fooled_by_shrinking(energy):
    estimate, truth = spectrum(np.random.default_rng(3), 0.1)
    assert resolution_in_spectrum([3 + estimate / 2, truth], energy).value == pytest.approx(0.1 / energy**0.5, rel=0.04)


@pytest.mark.parametrize("energy", [1, 10, 50])
def test_validation_figures_are_those_of_the_whole_training_and_their_errors_cover(energy):
    """The toy has a constant term and tails, is worse from half of the events, and is worst at its range's top."""
    generator = np.random.default_rng(9)

    def toy():
        truth = generator.permutation(np.geomspace(0.3, 75, 8000))
        width = np.hypot(0.15 * truth**0.5, 0.03 * truth) * np.where(truth > 70, 1.3, 1)
        whole = truth + width * generator.standard_t(12, len(truth)) * (10 / 12) ** 0.5
        half = whole + 0.5 * width * generator.normal(size=len(truth))
        return resolution_in_spectrum([half, truth], energy, HeldOut(whole[:800], half[:800], truth[:800]))

    check_coverage([toy() for _ in range(100)], np.hypot(0.15 / energy**0.5, 0.03))


ENERGY = Subject("energy", "beam")
AT_MOST_12 = Limit(ENERGY, "resolution", Energy.quantities["resolution"], 1, 0.12)


def validated(events):
    return lambda figure, energy: resolution_in_spectrum(events, energy)


def option(name, cost, scores, events):
    result = Result(name, "default", scores, validation=validated(events))
    return Option(name, cost, {ENERGY: result}, {ENERGY: "resolution"})


@pytest.mark.parametrize(
    ("validation", "test", "open_question"), [(1.21, 1.1, True), (1.5, 1.0, True), (1.5, 1.5, False)]
)
def test_no_design_is_ruled_out_against_its_test_events(validation, test, open_question):
    generator = np.random.default_rng(10)
    events = spectrum(generator, validation / 10, 200_000)
    advice = Recommendation([option("only", 1, measured(showers(generator), test), events)], [AT_MOST_12])
    assert (advice.chosen, bool(advice.undecided)) == (None, open_question)


def test_designs_are_chosen_on_validation_events_and_quoted_on_test_events():
    generator = np.random.default_rng(4)
    errors = showers(generator)
    designs = [("lucky", 10, 2, 1), ("right", 20, 1, 1), ("wasteful", 30, 1.4, 0.2), ("lavish", 40, 0.5, 0.5)]
    options = [
        option(name, cost, measured(errors, test), spectrum(generator, validation / 10))
        for name, cost, validation, test in designs
    ]
    advice = Recommendation(options, [AT_MOST_12])
    assert [each.design for each in advice.front(ENERGY)] == ["lucky", "right", "lavish"]
    assert (advice.chosen.design, AT_MOST_12.verdict(advice.chosen.tested(AT_MOST_12))) == ("right", "met")


def test_a_cost_adds_channels_sensors_and_each_absorber():
    size = Size(1000, 2, True, absorbers=(Absorber("Lead", 10, 1), Absorber("Tungsten", 500, 2)))
    prices = Prices(channel="0.5 EUR", sensor="3 EUR/cm2", absorber={"Lead": "2 EUR/kg", "Tungsten": "1e5 EUR/t"})
    assert cost(size, prices) == 500 + 60_000 + 20 + 50_000


def test_the_search_finds_the_layers_that_hold_the_signal():
    generator = np.random.default_rng(5)
    layers, busy = np.arange(10, 70, 2), [20, 22, 24, 26, 28]
    truth = generator.uniform(1, 3, 3000)
    counts = generator.poisson(truth[:, None] * np.where(np.isin(layers, busy), 3, 0.3))
    cell = np.zeros((counts.sum(), 4), np.int32)
    cell[:, 1] = np.repeat(np.tile(layers, len(truth)), counts.ravel())
    energy = generator.uniform(1, 2, len(cell)).astype(np.float32)
    sample = [(Inputs(offsets_from(counts.sum(axis=1)), energy, np.zeros((len(cell), 3), np.float32), cell), truth)]
    assert choose_layers(sample, layers.tolist(), 5, [2]) == busy
    assert choose_layers(sample, layers.tolist(), 1, [2])[0] in busy


def test_the_block_solver_agrees_with_a_dense_one():
    generator = np.random.default_rng(7)
    matrix, target = np.eye(12), generator.normal(size=12)
    spans = [slice(start, start + 6) for start in (0, 3, 6)]
    for span in spans:
        matrix[span, span] += np.cov(generator.normal(size=(6, 9)))
    blocks = matrix.reshape(4, 3, 4, 3)
    factors = BlockCholesky([blocks[k, :, k] for k in range(4)], [blocks[k, :, k + 1] for k in range(3)])
    np.testing.assert_allclose(factors.solve(target), np.linalg.solve(matrix, target))
    np.testing.assert_allclose(factors.inverse_pairs(), [np.linalg.inv(matrix)[span, span] for span in spans])
