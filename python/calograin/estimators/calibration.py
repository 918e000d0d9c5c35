"""Making an estimate, and its uncertainty, right on average at each true energy."""

import numpy as np
import tensorflow as tf
from scipy.optimize import least_squares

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


class PullScale:
    """A smooth factor on uncertainties, fitted so that the pulls at each true energy have unit width.

    It must be a function of the estimate. With few hits that is far from the true energy, so the two are kept apart.
    """

    KNOTS = 12
    MOST_PULL = 8

    def __init__(self, estimate: Array, truth: Array, width: Array) -> None:
        self._span = energy_span(truth)
        by_truth, by_estimate = (self._hats(x.astype(np.float32)).numpy().astype(float) for x in (truth, estimate))
        squares = np.minimum(((estimate - truth) / width) ** 2, self.MOST_PULL**2)
        # Each row is the mean squared pull around one true energy, in units of its standard error.
        rows = (by_truth / np.sqrt(2 * (by_truth**2).sum(axis=0) + 1e-9)).T
        response, common = rows @ (by_estimate * squares[:, None]), np.log(squares.mean() + 1e-12) / 2

        def residuals(logs: Array) -> Array:
            return np.concatenate([response @ np.exp(-2 * logs) - rows.sum(axis=1), np.diff(logs) / 0.15])

        self._precisions = np.exp(-2 * least_squares(residuals, np.full(self.KNOTS, common)).x).astype(np.float32)

    def _hats(self, energy: Tensor) -> Tensor:
        return hats(log_fraction(energy, *self._span), self.KNOTS)

    def __call__(self, estimate: Tensor) -> Tensor:
        return tf.reduce_sum(self._hats(estimate) * self._precisions, axis=-1) ** -0.5
