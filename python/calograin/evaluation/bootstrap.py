"""Resampling test events in the same way for every design, so that what the showers do to all of them cancels."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from calograin.evaluation.measured import FAILED, Measured
from calograin.evaluation.moments import Sample

REPLICAS = 1000
MOST_GROUPS = 1000
"""Events are independent, so drawing groups of them is as good, and bounds the cost."""
LEAST_FINITE_SHARE = 0.99
MOST_LOG_ERROR = 0.5
"""A figure that is less certain than this factor, in e-folds, has failed."""

Replicas = Sample
"""Shape (1 + REPLICAS, ...): a figure of the sample itself, and then of each resampling."""


@lru_cache(maxsize=16)
def _draws(groups: int, stream: int) -> Replicas:
    """How often each group is drawn."""
    counts = np.random.default_rng([groups, stream]).multinomial(groups, np.full(groups, 1 / groups), REPLICAS)
    return np.vstack([np.ones(groups), counts])


class Resampling:
    """The bootstrap of so many events. Samples that are independent of each other take different streams.

    >>> values = np.random.default_rng(1).normal(5, 2, 400)
    >>> summarised(Resampling(len(values), stream=0).mean(values)).text(1)
    '4.836 ± 0.090'
    """

    def __init__(self, events: int, stream: int) -> None:
        groups = min(events, MOST_GROUPS)
        self.stream = stream
        self._group = np.arange(events) % groups
        self._draws = _draws(groups, stream)

    def sum(self, values: Sample) -> Replicas:
        return self._draws @ np.bincount(self._group, values)

    def count(self) -> Replicas:
        return self._draws @ np.bincount(self._group)

    def mean(self, values: Sample) -> Replicas:
        return self.sum(values) / self.count()

    def width(self, values: Sample) -> Replicas:
        """The standard deviation."""
        centred, count = values - values.mean(), self.count()
        return np.sqrt((self.sum(centred**2) - self.sum(centred) ** 2 / count) / (count - 1))

    def quantile(self, values: Sample, share: float) -> Replicas:
        order = np.argsort(values)
        rising, groups = values[order], self._group[order]
        counts_below = (np.cumsum(draws[groups]) for draws in self._draws)
        return rising[[np.searchsorted(below, share * below[-1]) for below in counts_below]]

    def weights(self) -> Iterator[Sample]:
        """For figures that are no function of sums: how often each event is drawn, in one replica after another."""
        return (draws[self._group] for draws in self._draws)


def mended(replicas: Replicas) -> Replicas:
    """A rare replica that has no value takes the sample's own. Where they are not rare, all are NaN."""
    finite = np.isfinite(replicas)
    known = finite.mean(axis=0) > LEAST_FINITE_SHARE
    return np.where(known, np.where(finite, replicas, replicas[0]), np.nan)


def certain(logs: Replicas) -> Replicas:
    """Logarithms of a figure, with NaN where they are too uncertain to use."""
    logs = mended(logs)
    with np.errstate(invalid="ignore"):
        return np.where(logs[1:].std(axis=0) < MOST_LOG_ERROR, logs, np.nan)


def summarised(replicas: Replicas) -> Measured:
    replicas = mended(replicas)
    return Measured(float(replicas[0]), float(replicas[1:].std())) if np.isfinite(replicas).all() else FAILED


def from_logs(logs: Replicas) -> Measured:
    value = float(np.exp(logs[0]))
    return Measured(value, value * float(logs[1:].std()))
