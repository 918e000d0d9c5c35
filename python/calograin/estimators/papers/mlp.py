"""The multi-layer perceptron of arXiv:2604.27853."""

import keras
import numpy as np
import tensorflow as tf

from calograin.estimators import networks
from calograin.estimators.base import Array, Estimator, History, Spread, cache_features
from calograin.estimators.inputs import Sample
from calograin.estimators.layout import Layout
from calograin.estimators.sums import Scale
from calograin.estimators.tensors import TINY, HitBatch, Tensor

HIDDEN = (256, 128, 64)
DROPOUT = 0.1
RATE = 5e-4
EPOCHS = 100
PAPER_BATCH = 4096
PAPER_EVENTS = 1_000_000


class LayerFeatures(keras.layers.Layer):
    """Per layer E, N, E/ΣE, N/ΣN and E/N, then ΣE and ΣN: 152 features for 30 layers."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(autocast=False)
        self._layout = layout

    def call(self, hits: HitBatch) -> Tensor:
        layer = hits.layer(self._layout)
        energy, count = (hits.sums(v, layer, self._layout.layers) for v in (hits.energy, tf.ones_like(hits.energy)))
        energy_sum, count_sum = (tf.reduce_sum(v, axis=1, keepdims=True) for v in (energy, count))
        ratios = [energy / (energy_sum + TINY), count / tf.maximum(count_sum, 1.0), energy / tf.maximum(count, 1.0)]
        return tf.concat([energy, count, *ratios, energy_sum, count_sum], axis=1)


class OnSum:
    """Turns a network's output into an energy, as a factor on the calibrated sum.

    The paper's networks give the energy itself. That needs their million events to span three decades of energy.
    """

    def __init__(self, layout: Layout, features: Array, truth: Array) -> None:
        layers = np.arange(layout.layers)[:, None]
        self._members = ((layers >= layout.first_layers[:-1]) & (layers < layout.first_layers[1:])).astype(np.float32)
        self._scale = Scale(features[:, : layout.layers] @ self._members, truth)

    def __call__(self, features: Tensor, output: Tensor) -> Tensor:
        total = self._scale(tf.matmul(features[:, : len(self._members)], self._members))
        return total * tf.exp(tf.tanh(output[:, 0] / 4))


def residual_network(inputs: int) -> keras.Model:
    x = start = keras.Input((inputs,))
    for width in HIDDEN:
        block = keras.layers.Dropout(DROPOUT)(keras.layers.PReLU()(keras.layers.Dense(width)(x)))
        x = block + keras.layers.Dense(width, use_bias=False)(x)
    return keras.Model(start, keras.layers.Dense(1, kernel_initializer="zeros")(x))


class Mlp(Estimator):
    LOSS = staticmethod(networks.huber)

    def fit(self, sample: Sample) -> History:
        self._features = LayerFeatures(self.layout)
        features, truth = cache_features(self._features, sample)
        self._standardise = networks.Standardise(features)
        self._on_sum = OnSum(self.layout, features, truth)
        self._network = residual_network(features.shape[1])
        # A smaller sample gets smaller batches, so that it gets about as many updates.
        batch = int(np.clip(PAPER_BATCH * len(truth) / PAPER_EVENTS, 256, PAPER_BATCH))

        def losses(x: Tensor, y: Tensor, training: bool) -> Tensor:
            return self.LOSS(self._estimate(x, training), y)

        history = networks.train(self._network, losses, features, truth, self.epochs(EPOCHS), batch, RATE)
        self._spread = Spread(networks.in_blocks(self._estimate, features), truth)
        return history

    def _estimate(self, features: Tensor, training: bool = False) -> Tensor:
        return self._on_sum(features, self._network(self._standardise(features), training=training))

    def __call__(self, hits: HitBatch) -> tuple[Tensor, Tensor]:
        energy = self._estimate(self._features(hits))
        return energy, self._spread(energy)


class MlpMse(Mlp):
    LOSS = staticmethod(networks.mse)


class MlpRelativeMse(Mlp):
    LOSS = staticmethod(networks.relative_mse)
