"""Classical software compensation: each hit's weight depends on its energy density and on the event's energy sum."""

import keras
import numpy as np
import tensorflow as tf

from calograin.estimators.base import Estimator, History, Spread, cache_features
from calograin.estimators.calibration import Calibration
from calograin.estimators.inputs import Sample
from calograin.estimators.layout import Layout
from calograin.estimators.reweighting import Reweighting, Rows, smooth_precision
from calograin.estimators.sums import Scale
from calograin.estimators.tensors import TINY, HitBatch, Tensor, log_fraction

BINS = 10
SUM_KNOTS = 4


class DensityBins(keras.layers.Layer):
    """Shape (events, collections, BINS): the energy in bins of hit energy, which for equal cells is density."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(autocast=False)
        self._layout = layout

    def call(self, hits: HitBatch) -> Tensor:
        _, typical, high = (tf.gather(column, hits.collection) for column in self._layout.hit_energies.T)
        place = tf.clip_by_value(log_fraction(hits.energy, typical / 2, high) * BINS, 0.0, BINS - 0.5)
        sums = hits.sums(
            hits.energy, hits.collection * BINS + tf.cast(place, tf.int32), self._layout.collections * BINS
        )
        return tf.reshape(sums, [hits.events, self._layout.collections, BINS])


class SoftwareCompensation(Estimator):
    def fit(self, sample: Sample) -> History:
        self._bins = DensityBins(self.layout)
        bins, truth = cache_features(self._bins, sample)
        self._scale = Scale(bins.sum(axis=2), truth)
        shares, total = (tensor.numpy() for tensor in self._shares(bins))
        spread = Spread(total, truth)
        precision = np.kron(np.eye(self.layout.collections), smooth_precision(BINS, 3))
        self._reweighting = Reweighting([Rows.of(shares, total, truth, spread)], precision, SUM_KNOTS)
        estimate = np.maximum(self._reweighting(shares, total).numpy(), 0)
        self._calibration = Calibration(estimate, truth, spread(truth))
        self._spread = Spread(self._calibration(estimate).numpy(), truth)
        return {}

    def _shares(self, bins: Tensor) -> tuple[Tensor, Tensor]:
        total = self._scale(tf.reduce_sum(bins, axis=2))
        calibrated = tf.reshape(bins * self._scale.weights[:, None], [-1, self.layout.collections * BINS])
        return calibrated / (total[:, None] + TINY), total

    def __call__(self, hits: HitBatch) -> tuple[Tensor, Tensor]:
        energy = self._calibration(tf.nn.relu(self._reweighting(*self._shares(self._bins(hits)))))
        return energy, self._spread(energy)
