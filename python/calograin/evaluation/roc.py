"""How well a score tells signal from background."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, ndtr

from calograin.evaluation.bootstrap import Replicas, Resampling, summarised
from calograin.evaluation.measured import FAILED, Measured
from calograin.evaluation.moments import Sample


class Separation(NamedTuple):
    passing: Replicas
    """Shape (replicas, efficiencies): the share of the background that passes."""
    auc: Replicas
    """The chance that a signal event scores higher than a background event."""


def separation(
    score: Sample, is_signal: NDArray[np.bool_], efficiencies: Sequence[float], resampling: Resampling
) -> Separation:
    """Each replica sets its own cuts. Of events with equal scores a cut takes a share, so a constant gains nothing.

    >>> found = separation(np.zeros(200), np.arange(200) < 100, [0.9], Resampling(200, 0))
    >>> float(found.passing[0, 0]), float(found.auc[0])
    (0.9, 0.5)
    """
    levels, level = np.unique(-score, return_inverse=True)
    place = 1 + level + np.where(is_signal, 0, len(levels) + 1)
    passing, auc = [], []
    for weights in resampling.weights():
        above = np.bincount(place, weights, 2 * (len(levels) + 1)).reshape(2, -1).cumsum(axis=1)
        if not above[:, -1].all():
            passing.append(np.full(len(efficiencies), np.nan))
            auc.append(np.nan)
            continue
        signal, background = above / above[:, -1:]
        reached = np.searchsorted(signal, efficiencies)
        share_of_level = (efficiencies - signal[reached - 1]) / (signal[reached] - signal[reached - 1])
        passing.append(background[reached - 1] + share_of_level * (background[reached] - background[reached - 1]))
        auc.append(np.trapezoid(signal, background))
    return Separation(np.array(passing), np.array(auc))


def least_error(share: float, events: int) -> float:
    """The distance to Clopper and Pearson's limit of one standard error, toward the middle.

    A bootstrap cannot draw what was never seen. With this error, two errors above a share of zero are the upper limit
    at 97.5% confidence.

    >>> round(least_error(0, 1000), 5)
    0.00184
    """
    rare = min(share, 1 - share)
    return float(betaincinv(rare * events + 1, (1 - rare) * events, ndtr(1)) - rare)


def counted_share(flags: NDArray[np.bool_]) -> Measured:
    """The share of the events that have a flag."""
    if not len(flags):
        return FAILED
    share = float(flags.mean())
    return Measured(share, least_error(share, len(flags)))


def summarised_share(replicas: Replicas, events: int) -> Measured:
    """Of so many events, with no less than the least error."""
    found = summarised(replicas)
    return found if found.failed else Measured(found.value, max(found.error, least_error(found.value, events)))
