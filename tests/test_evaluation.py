import numpy as np
import pytest
from calograin.evaluation.curve import fit_curve
from calograin.evaluation.measured import Measured
from calograin.evaluation.peaks import gamma_fit, gauss_fit
from calograin.evaluation.performance import Estimates, evaluate, relative_rms, replicas, rms90
from calograin.evaluation.ranking import Ranking
from calograin.evaluation.results import Result
from calograin.tasks.energy.scores import EnergyScores
from calograin.tasks.energy.table import results_csv

ENERGIES = (1.0, 2.0, 5.0, 10.0, 20.0, 50.0)
TOYS = 120


def estimates(values):
    return Estimates(values, np.ones(len(values)), values == 0)


def toy(generator, response=lambda x: x, events=2000, stochastic=0.1):
    """A calorimeter with a resolution of stochastic/√E, and an estimator that passes its signal through `response`."""
    return {e: estimates(response(generator.normal(e, stochastic * np.sqrt(e), events))) for e in ENERGIES}


def check_coverage(results, truth):
    values, errors = np.array(results).T
    pulls = (values - truth) / errors
    assert values.mean() == pytest.approx(truth, abs=max(3.5 * values.std() / np.sqrt(len(values)), 0.003 * truth))
    assert 0.75 < pulls.std() < 1.25


@pytest.mark.parametrize(
    ("measure", "draw", "truth"),
    [
        (lambda x: gauss_fit(x).resolution, lambda g: g.normal(10, 1, 3000), 0.1),
        (lambda x: gamma_fit(x).resolution, lambda g: 2 + g.gamma(9, 0.5, 3000), 3 * 0.5 / (2 + 8 * 0.5)),
        (lambda x: gamma_fit(x).resolution, lambda g: g.normal(10, 0.2, 3000), 0.02),
        (relative_rms, lambda g: g.gamma(4, 1, 3000), 0.5),
        (rms90, lambda g: g.normal(10, 1, 1000), 0.0789),
    ],
    ids=["gauss", "gamma", "gamma of a gaussian", "rms", "rms90"],
)
def test_fits_are_unbiased_and_their_errors_cover(measure, draw, truth):
    generator = np.random.default_rng(1)
    check_coverage([measure(draw(generator)) for _ in range(TOYS)], truth)


def test_the_corrected_resolution_covers_at_the_ends_too():
    generator = np.random.default_rng(2)
    toys = [evaluate(toy(generator, lambda x: x**0.8, events=300)) for _ in range(60)]
    for index in (0, 3, 5):
        check_coverage([points[index].resolution for points in toys], 0.1 / np.sqrt(ENERGIES[index]))


@pytest.mark.parametrize("energies", [(0.3, 0.6, 1.0), (0.9, 1.0, 1.1)])
def test_the_slope_of_three_energies_does_not_follow_noise(energies):
    generator = np.random.default_rng(7)
    toys = [{e: estimates(generator.normal(e, 0.18 * e**0.5, 100)) for e in energies} for _ in range(100)]
    over_rms = np.array(
        [np.exp(replicas(each)[0]) / [relative_rms(each[e].energy).value for e in each] for each in toys]
    )
    assert np.isfinite(over_rms).mean() > 0.99
    assert np.nanquantile(np.abs(over_rms - 1), 0.85) < 0.01


def test_the_curve_is_unbiased_and_its_errors_cover():
    generator = np.random.default_rng(3)
    exact = np.sqrt(0.15**2 / np.array(ENERGIES) + 0.02**2)
    points = ([Measured(v, 0.02 * v) for v in generator.normal(exact, 0.02 * exact)] for _ in range(400))
    curves = [fit_curve(ENERGIES, each) for each in points]
    check_coverage([curve.stochastic for curve in curves], 0.15)
    check_coverage([curve.constant for curve in curves], 0.02)

    noisy = np.hypot(exact, 0.3 / np.array(ENERGIES))
    assert fit_curve(ENERGIES, [Measured(v, 0.01 * v) for v in noisy], noise_term=True).noise.value == pytest.approx(
        0.3
    )


@pytest.mark.parametrize("shrink", [lambda x: x**0.7 * 7**0.3, lambda x: 0.8 * x + 0.2])
def test_a_shrunken_estimator_does_not_look_better(shrink):
    honest, shrunken = (evaluate(toy(np.random.default_rng(4), f, events=20_000)) for f in (lambda x: x, shrink))
    assert shrunken[0].rms.value < 0.85 * honest[0].rms.value
    for a, b in zip(honest, shrunken, strict=True):
        assert b.resolution.value == pytest.approx(
            a.resolution.value, abs=max(2 * b.resolution.error, 0.01 * a.rms.value)
        )


def test_counts_with_few_values_still_fit():
    counts = np.random.default_rng(5).poisson(25, 5000) / 25
    assert gauss_fit(counts).resolution.value == pytest.approx(0.2, rel=0.06)
    assert gamma_fit(counts).resolution.value == pytest.approx(0.2, rel=0.06)


def test_a_distribution_that_peaks_at_zero_has_no_relative_width():
    clipped = np.maximum(np.random.default_rng(9).poisson(7, 10_000) - 5.5, 0)
    assert gamma_fit(clipped).resolution.failed


def test_a_failed_fit_is_no_number_and_empty_events_count():
    mostly_empty = np.where(np.arange(100) < 95, 0.0, 1.0)
    result = Result("design", "sum-e", EnergyScores({0.1: estimates(mostly_empty)}))
    header, row = (line.split(",") for line in results_csv({"beam": Ranking([result], "design", "sum-e")}).splitlines())
    row = dict(zip(header, row, strict=True))
    assert (row["resolution_gamma"], row["resolution_gauss"], row["events"], row["empty_events"]) == (
        "",
        "",
        "100",
        "95",
    )
    assert "resolution_gamma" in row["failed"]
    assert float(row["bias"]) == pytest.approx(-0.5)
