"""Making an estimate right on average at each true energy."""

import numpy as np
import tensorflow as tf

from calograin.estimators.base import Array
from calograin.estimators.tensors import Tensor, hats, log_fraction


def energy_span(truth: Array) -> tuple[float, float]:
    """The range that knots in ln E cover. A flat spectrum from zero has too few events at its very bottom."""
    low, high = np.quantile(truth, [0.002, 1])
    return float(low), float(max(high, 1.01 * low))


class Calibration:
    """A smooth factor on an estimate, fitted so that the mean at each true energy is that energy.

    Least squares gives the mean true energy at each estimate instead, which is biased by about the square of the
    resolution, and depends on the training spectrum.
    """

    KNOTS = 12

    def __init__(self, estimate: Array, truth: Array, width: Array) -> None:
        self._span = energy_span(truth)
        by_truth, by_estimate = (self._hats(x.astype(np.float32)).numpy().astype(float) for x in (truth, estimate))
        # Each row is the mean residual around one true energy, in units of its standard error.
        rows = (by_truth / np.sqrt((by_truth**2).sum(axis=0) + 1e-9)).T / width
        curvature = np.diff(np.eye(self.KNOTS), 2, axis=0) / 0.02
        system = np.vstack([rows @ (by_estimate * estimate[:, None]), curvature, np.eye(self.KNOTS) / 0.5])
        target = np.concatenate([rows @ (truth - estimate), np.zeros(2 * self.KNOTS - 2)])
        self._factors = (1 + np.linalg.lstsq(system, target)[0]).astype(np.float32)

    def _hats(self, energy: Tensor) -> Tensor:
        return hats(log_fraction(energy, *self._span), self.KNOTS)

    def __call__(self, estimate: Tensor) -> Tensor:
        return estimate * tf.reduce_sum(self._hats(estimate) * self._factors, axis=-1)
