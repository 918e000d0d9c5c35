"""The default estimator: learnt weights for each hit, a small network on the whole shower, and a calibration."""

from collections.abc import Iterator

import keras
import numpy as np
import tensorflow as tf

from calograin.estimators import networks
from calograin.estimators.base import Array, Estimator, History, Spread, feature_chunks
from calograin.estimators.calibration import Calibration, PullScale
from calograin.estimators.inputs import Sample, first_events
from calograin.estimators.reweighting import Reweighting, Rows, smooth_precision
from calograin.estimators.spectra import CONTEXT_KNOTS, CONTEXTS, ENERGY_KNOTS, PROFILE_KNOTS, Spectra
from calograin.estimators.sums import Scale, Totals
from calograin.estimators.tensors import HitBatch, Tensor, log

SUM_KNOTS = 6
HIDDEN = (64, 64)
STEPS = 6000
MOST_EPOCHS = 40
BATCH = 256
RATE = 2e-3
MOST_WIDTHS = 3.0
"""The network moves an estimate by at most this many of its uncertainties, so rare inputs give no wild answers."""
MOST_LOG_WIDTH = 2.0
MAP_ENTRIES = 2_000_000
BLOCK_EVENTS = 5000


class Default(Estimator):
    def fit(self, sample: Sample) -> History:
        example, example_truth = first_events(sample, 500_000)
        self._spectra = Spectra(self.layout, example)
        self._scale = Scale(Totals(self.layout)(HitBatch.of(example)).numpy(), example_truth)
        self.batch_events = int(np.clip(MAP_ENTRIES // self._spectra.setting.neighbours.map_size, 1, 1024))

        # Half precision halves the largest thing in memory, and its error is far below the fluctuations.
        blocks = [
            (shares.numpy().astype(np.float16), total.numpy(), summary.numpy(), truth)
            for features, truth in self._blocks(sample)
            for shares, total, summary in [self._split(features)]
        ]
        total, summary, truth = (np.concatenate([block[column] for block in blocks]) for column in (1, 2, 3))
        spread = Spread(total, truth)
        rows = [Rows.of(block[0], block[1], block[3], spread) for block in blocks]
        smooth = np.kron(smooth_precision(ENERGY_KNOTS, 6), smooth_precision(CONTEXT_KNOTS, 3))
        precision = np.kron(self._spectra.setting.kinship, np.kron(np.eye(CONTEXTS), smooth))
        self._reweighting = Reweighting(rows, precision, max(2, SUM_KNOTS // self.layout.collections))
        linear = self._reweighting.unseen_estimates(rows).astype(np.float32)
        del blocks, rows

        features = self._network_features(linear, total, summary).numpy()
        self._spread = Spread(features[:, 0], truth)
        inside = total < self._reweighting.ceiling
        history = self._fit_network(features[inside], truth[inside])
        estimate, width = networks.in_blocks(lambda x: tf.stack(self._refine(x), axis=1), features).T
        estimate *= np.concatenate([np.diff(inputs.offsets) > 0 for inputs, _ in sample])
        self._calibration = Calibration(estimate, truth, self._spread(truth))
        self._pull_scale = PullScale(self._calibration(estimate).numpy(), truth, width)
        return history

    def _blocks(self, sample: Sample) -> Iterator[tuple[Array, Array]]:
        """The features, in blocks that are large enough for matrix products to be efficient."""
        pending: list[tuple[Array, Array]] = []
        for chunk in feature_chunks(self._spectra, sample, events=self.batch_events):
            if sum(len(truth) for _, truth in pending) >= BLOCK_EVENTS:
                yield np.concatenate([p[0] for p in pending]), np.concatenate([p[1] for p in pending])
                pending = []
            pending.append(chunk)
        yield np.concatenate([p[0] for p in pending]), np.concatenate([p[1] for p in pending])

    def _split(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The spectra as shares of the calibrated sum, that sum, and the features of the whole shower."""
        collections, weights = self.layout.collections, self._scale.weights[:, None]
        # One typical hit is added to the sum, so that the shares of a nearly empty event stay small.
        total = self._scale(features[:, :, 0] + self.layout.hit_energies[:, 1])
        per_total = weights / total[:, None, None]
        profiles, size = 2 + 2 * PROFILE_KNOTS, self._spectra.summary
        summary = [
            features[:, :, :1] * per_total,
            log((1 + features[:, :, 1:2]) / total[:, None, None]),
            tf.sqrt(features[:, :, 2:profiles] * per_total + 1e-4),
            features[:, :, profiles:size],
        ]
        shares = tf.reshape(features[:, :, size:] * per_total, [-1, collections * Spectra.SPECTRA])
        return shares, total, tf.reshape(tf.concat(summary, axis=2), [-1, collections * size])

    def _network_features(self, linear: Tensor, total: Tensor, summary: Tensor) -> Tensor:
        """The first is the linear estimate itself."""
        linear = tf.maximum(linear, total / 20)
        own = [linear, log(tf.minimum(total, self._reweighting.ceiling)), log(linear / total)]
        return tf.concat([tf.stack(own, axis=1), summary], axis=1)

    def _fit_network(self, features: Array, truth: Array) -> History:
        self._standardise = networks.Standardise(features[:, 1:])
        hidden = [keras.layers.Dense(width, "silu") for width in HIDDEN]
        last = keras.layers.Dense(2, kernel_initializer="zeros")
        self._network = keras.Sequential([keras.Input((features.shape[1] - 1,)), *hidden, last])

        def losses(x: Tensor, y: Tensor, _: bool) -> Tensor:
            """A Gaussian likelihood whose tails are linear beyond three widths."""
            estimate, width = self._refine(x)
            pull = tf.abs(estimate - y) / width
            core = tf.minimum(pull, 3.0)
            return core * (pull - core / 2) + tf.math.log(width / self._spread(x[:, 0]))

        epochs = self.epochs(int(np.clip(STEPS * BATCH // len(truth), 3, MOST_EPOCHS)))
        return networks.train(self._network, losses, features, truth, epochs, BATCH, RATE)

    def _refine(self, features: Tensor) -> tuple[Tensor, Tensor]:
        output = self._network(self._standardise(features[:, 1:]))
        linear = features[:, 0]
        width = self._spread(linear) * tf.exp(MOST_LOG_WIDTH * tf.tanh(output[:, 1] / MOST_LOG_WIDTH))
        return tf.nn.relu(linear + width * MOST_WIDTHS * tf.tanh(output[:, 0] / MOST_WIDTHS)), width

    def __call__(self, hits: HitBatch) -> tuple[Tensor, Tensor]:
        features = self._spectra(hits)
        shares, total, summary = self._split(features)
        estimate, width = self._refine(self._network_features(self._reweighting(shares, total), total, summary))
        energy = self._calibration(estimate * tf.sign(tf.reduce_sum(features[:, :, 1], axis=1)))
        return energy, width * self._pull_scale(energy)
