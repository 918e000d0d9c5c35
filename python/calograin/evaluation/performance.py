"""An estimator's bias and resolution on test events."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from calograin.evaluation import moments
from calograin.evaluation.bootstrap import log_resolutions
from calograin.evaluation.measured import FAILED, Measured
from calograin.evaluation.moments import Sample
from calograin.evaluation.peaks import PeakFit, gamma_fit, gauss_fit

BOOTSTRAPS = 50
TAIL_WIDTHS = 3
MOST_LOG_ERROR = 0.5


@dataclass(frozen=True)
class Estimates:
    """Of the events at one true energy, in GeV."""

    energy: Sample
    uncertainty: Sample
    empty: NDArray[np.bool_]
    """Events with no hits. They count like any others."""
    missed: int = 0
    """How many more were left out, because they miss the calorimeter."""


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


def replicas(estimates: Mapping[float, Estimates]) -> Sample:
    """ln(resolution) at each energy in rising order, for the sample and its bootstrap replicas. NaN where it fails."""
    energies = sorted(estimates)
    logs = log_resolutions(energies, [estimates[energy].energy for energy in energies])
    return np.where(logs[1:].std(axis=0) < MOST_LOG_ERROR, logs, np.nan)


def evaluate(estimates: Mapping[float, Estimates]) -> list[Performance]:
    """The performance at each true energy, in rising order."""
    results = []
    for energy, logs in zip(sorted(estimates), replicas(estimates).T, strict=True):
        sample = estimates[energy]
        mean, resolution = moments.mean(sample.energy), float(np.exp(logs[0]))
        results.append(
            Performance(
                energy,
                len(sample.energy),
                int(sample.empty.sum()),
                Measured(mean.value / energy - 1, mean.error / energy),
                Measured(resolution, resolution * float(logs[1:].std())),
                gamma_fit(sample.energy),
                gauss_fit(sample.energy),
                relative_rms(sample.energy),
                rms90(sample.energy),
                tail_fraction(sample.energy),
                moments.width((sample.energy - energy) / sample.uncertainty),
            )
        )
    return results
