"""An estimator's bias and resolution on test events."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from calograin.evaluation import moments
from calograin.evaluation.bootstrap import Replicas, Resampling, certain, from_logs
from calograin.evaluation.measured import FAILED, Measured
from calograin.evaluation.moments import Sample
from calograin.evaluation.peaks import PeakFit, gamma_fit, gauss_fit
from calograin.evaluation.response import log_slopes

BOOTSTRAPS = 50
TAIL_WIDTHS = 3


@dataclass(frozen=True)
class Estimates:
    """Of the events at one true energy, in GeV."""

    energy: Sample
    uncertainty: Sample
    empty: NDArray[np.bool_]
    """Events with no hits. They count like any others."""


@dataclass(frozen=True)
class Performance:
    """At one true energy E, where the estimates have mean μ and standard deviation σ. All are fractions."""

    energy: float
    events: int
    empty_events: int
    bias: Measured
    """μ/E - 1"""
    resolution: Measured
    """σ / (E dμ/dE). An estimator gains nothing here by shrinking its answers toward the middle of its range."""
    gamma: PeakFit
    gauss: PeakFit
    rms: Measured
    """σ/μ"""
    rms90: Measured
    """σ/μ of the shortest interval that holds 90% of the events."""
    tail_fraction: Measured
    """Events more than 3 widths from the median, where a width is half the central 68% interval. 0.27% if Gaussian."""
    pull_width: Measured
    """The standard deviation of (estimate - E) / uncertainty."""

    @property
    def few_events_dominate(self) -> bool:
        """The width's error is over three times that of a Gaussian sample."""
        return self.rms.error > 3 * self.rms.value / (2 * self.events) ** 0.5

    def figures(self) -> dict[str, Measured]:
        """By their columns in results.csv."""
        return {
            "bias": self.bias,
            "resolution": self.resolution,
            "resolution_gamma": self.gamma.resolution,
            "resolution_gauss": self.gauss.resolution,
            "resolution_rms": self.rms,
            "resolution_rms90": self.rms90,
            "tail_fraction": self.tail_fraction,
            "pull_width": self.pull_width,
        }


def rms_influence(values: Sample) -> Sample:
    """Each event's first-order effect on ln(σ/μ)."""
    return moments.width_influence(values) / values.std() - (values - values.mean()) / values.mean()


def relative_rms(values: Sample) -> Measured:
    if len(values) < 2 or values.mean() <= 0 or values.std() == 0:
        return FAILED
    ratio = float(values.std(ddof=1) / values.mean())
    return Measured(ratio, ratio * moments.mean(rms_influence(values)).error)


def rms90(values: Sample) -> Measured:
    def measure(sample: Sample) -> float:
        ordered, count = np.sort(sample), int(np.ceil(0.9 * len(sample)))
        start = int(np.argmin(ordered[count - 1 :] - ordered[: len(ordered) - count + 1]))
        core = ordered[start : start + count]
        return float(core.std() / core.mean()) if core.mean() > 0 else np.nan

    if len(values) < 10:
        return FAILED
    generator = np.random.default_rng(0)
    replicas = [measure(generator.choice(values, len(values))) for _ in range(BOOTSTRAPS)]
    return Measured(measure(values), float(np.std(replicas, ddof=1)))


def tail_fraction(values: Sample) -> Measured:
    low, middle, high = np.quantile(values, [0.1587, 0.5, 0.8413])
    count = int(np.sum(np.abs(values - middle) > TAIL_WIDTHS * (high - low) / 2))
    # One event is added for the error, so that seeing none does not claim certainty.
    share = (count + 1) / (len(values) + 2)
    return Measured(count / len(values), float(np.sqrt(share * (1 - share) / len(values))))


def replicas(estimates: Mapping[float, Estimates]) -> Replicas:
    """ln(σ / (E dμ/dE)) at each energy in rising order. NaN where it fails.

    The slopes follow each replica's means to first order.
    """
    energies = sorted(estimates)
    samples = [estimates[energy].energy for energy in energies]
    resamplings = [Resampling(len(values), stream) for stream, values in enumerate(samples)]
    sample_means, mean_errors = np.array([moments.mean(values) for values in samples]).T
    slopes, gradients = log_slopes(np.array(energies), sample_means, mean_errors)
    with np.errstate(invalid="ignore", divide="ignore"):
        means = np.column_stack([each.mean(values) for each, values in zip(resamplings, samples, strict=True)])
        widths = np.column_stack([each.width(values) for each, values in zip(resamplings, samples, strict=True)])
        slopes = slopes + (means - means[0]) @ gradients.T
        return certain(np.log(widths) - np.log(means) - np.log(slopes))


def evaluate(estimates: Mapping[float, Estimates]) -> list[Performance]:
    """The performance at each true energy, in rising order. The resolution is σ / (E dμ/dE).

    >>> errors = np.random.default_rng(1).normal(0, 0.1, 2000)
    >>> (point,) = evaluate({2.0: Estimates(2 + errors, np.full(2000, 0.1), np.zeros(2000, bool))})
    >>> round(point.resolution.value, 2)
    0.05
    """
    results = []
    for energy, logs in zip(sorted(estimates), replicas(estimates).T, strict=True):
        sample = estimates[energy]
        mean = moments.mean(sample.energy)
        results.append(
            Performance(
                energy,
                len(sample.energy),
                int(sample.empty.sum()),
                Measured(mean.value / energy - 1, mean.error / energy),
                from_logs(logs),
                gamma_fit(sample.energy),
                gauss_fit(sample.energy),
                relative_rms(sample.energy),
                rms90(sample.energy),
                tail_fraction(sample.energy),
                moments.width((sample.energy - energy) / sample.uncertainty),
            )
        )
    return results
