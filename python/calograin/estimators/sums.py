"""The classical estimators: a calibrated sum of energies, and a calibrated count of hits."""

import keras
import numpy as np
import tensorflow as tf
from scipy.interpolate import make_smoothing_spline
from scipy.optimize import nnls

from calograin.errors import UserError
from calograin.estimators.base import Array, Estimator, History, Spread, cache_features
from calograin.estimators.inputs import Sample
from calograin.estimators.layout import Layout
from calograin.estimators.tensors import HitBatch, Tensor, between_knots, log_fraction


class Totals(keras.layers.Layer):
    """Shape (events, collections): each collection's energy, or its number of hits."""

    def __init__(self, layout: Layout, count: bool = False) -> None:
        super().__init__(autocast=False)
        self._collections, self._count = layout.collections, count

    def call(self, hits: HitBatch) -> Tensor:
        return hits.sums(tf.ones_like(hits.energy) if self._count else hits.energy, hits.collection, self._collections)


class Scale:
    """The weighted sum of the collections' totals that is proportional to the energy, with no offset."""

    def __init__(self, totals: Array, truth: Array) -> None:
        weights = nnls(totals / np.sqrt(truth)[:, None], np.sqrt(truth))[0]
        if not (totals @ weights).sum() > 0:
            raise UserError(
                "The training events have no signal. Aim the beam at the calorimeter, or lower the threshold."
            )
        self.weights = (weights * truth.sum() / (totals @ weights).sum()).astype(np.float32)

    def __call__(self, totals: Tensor) -> Tensor:
        return tf.reduce_sum(totals * self.weights, axis=1)


class SumE(Estimator):
    """The energy sum, through the inverse of a straight line fitted to its mean against the true energy."""

    COUNT = False

    def fit(self, sample: Sample) -> History:
        self._totals = Totals(self.layout, self.COUNT)
        totals, truth = cache_features(self._totals, sample)
        self._scale = Scale(totals, truth)
        signal = self._scale(totals).numpy()
        self._fit_response(signal, truth)
        self._spread = Spread(self._invert(signal).numpy(), truth)
        return {}

    def _fit_response(self, signal: Array, truth: Array) -> None:
        slope, offset = np.polyfit(truth, signal, 1, w=truth**-0.5)
        # A count that cannot grow, as in a single cell, has no line to invert.
        self._slope, self._offset = (float(slope), float(offset)) if slope > 1e-3 else (1.0, 0.0)

    def _invert(self, signal: Tensor) -> Tensor:
        return tf.nn.relu((signal - self._offset) / self._slope)

    def __call__(self, hits: HitBatch) -> tuple[Tensor, Tensor]:
        energy = self._invert(self._scale(self._totals(hits)))
        return energy, self._spread(energy)


class NHits(SumE):
    COUNT = True


class NHitsSpline(NHits):
    """The hit count, through the inverse of a spline fitted to its mean against the true energy."""

    BINS = 40
    KNOTS = 256

    def _fit_response(self, signal: Array, truth: Array) -> None:
        groups = np.array_split(np.argsort(truth), np.clip(len(truth) // 50, 5, self.BINS))
        x = np.log([truth[group].mean() for group in groups])
        y = np.log([max(signal[group].mean(), 1e-3 * signal.max() / len(group)) for group in groups])
        grid = np.linspace(x[0], x[-1], self.KNOTS)
        # A small least slope keeps the response invertible where the count saturates.
        rises = np.maximum(np.diff(make_smoothing_spline(x, y)(grid)), 0.02 * np.diff(grid))
        response = make_smoothing_spline(x, y)(grid[0]) + np.concatenate([[0], np.cumsum(rises)])

        # Beyond the training range the response goes on as a power law, for a factor of ten in energy.
        reach = np.log(10)
        slopes = rises[[0, -1]] / (grid[1] - grid[0])
        response = np.concatenate([response[:1] - reach * slopes[0], response, response[-1:] + reach * slopes[1]])
        grid = np.concatenate([grid[:1] - reach, grid, grid[-1:] + reach])
        knots = np.linspace(response[0], response[-1], self.KNOTS)
        self._span = np.exp(knots[[0, -1]]).tolist()
        self._energies = np.exp(np.interp(knots, response, grid)).astype(np.float32)

    def _invert(self, signal: Tensor) -> Tensor:
        below, above = between_knots(log_fraction(signal, *self._span), self.KNOTS)
        energy = (1 - above) * tf.gather(self._energies, below) + above * tf.gather(self._energies, below + 1)
        return energy * tf.minimum(signal / self._span[0], 1.0)
