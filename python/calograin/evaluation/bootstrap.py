"""Resampling test events in the same way for every design, so that what the showers do to all of them cancels."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from calograin.evaluation import moments
from calograin.evaluation.moments import Sample
from calograin.evaluation.response import log_slopes

REPLICAS = 1000
MOST_GROUPS = 1000
"""Events are independent, so drawing groups of them is as good, and bounds the cost."""


@lru_cache(maxsize=16)
def _draws(groups: int, stream: int) -> Sample:
    """Shape (1 + REPLICAS, groups): how often each group is drawn. The first row is the sample itself."""
    counts = np.random.default_rng([groups, stream]).multinomial(groups, np.full(groups, 1 / groups), REPLICAS)
    return np.vstack([np.ones(groups), counts])


def _means_and_widths(values: Sample, stream: int) -> tuple[Sample, Sample]:
    groups, centred = min(len(values), MOST_GROUPS), values - values.mean()
    sums = np.array([np.bincount(np.arange(len(values)) % groups, centred**power) for power in range(3)])
    count, first, second = sums @ _draws(groups, stream).T
    return values.mean() + first / count, np.sqrt((second - first**2 / count) / (count - 1))


def log_resolutions(energies: Sequence[float], estimates: Sequence[Sample]) -> Sample:
    """Shape (1 + REPLICAS, energies): ln(σ / (E dμ/dE)) of the sample, and then of each replica. NaN where unknown.

    The slopes follow each replica's means to first order.
    """
    slopes, gradients = log_slopes(np.array(energies), *np.array([moments.mean(values) for values in estimates]).T)
    with np.errstate(invalid="ignore", divide="ignore"):
        means, widths = np.stack([_means_and_widths(values, n) for n, values in enumerate(estimates)], axis=2)
        logs = np.log(widths) - np.log(means) - np.log(slopes + (means - means[0]) @ gradients.T)
    known = np.isfinite(logs).mean(axis=0) > 0.99
    logs = np.where(np.isfinite(logs), logs, logs[0])
    return np.where(known, logs, np.nan)
