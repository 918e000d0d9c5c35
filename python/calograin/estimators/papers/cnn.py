"""The software-compensation network of arXiv:2101.08150, and its five-step schedule."""

from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from calograin.errors import UserError
from calograin.estimators.base import Array, Estimator, History, Spread, cache_features
from calograin.estimators.inputs import Inputs, Sample
from calograin.estimators.layout import Layout
from calograin.estimators.papers.streaming import Trainer
from calograin.estimators.sums import Scale, Totals
from calograin.estimators.tensors import HitBatch, Tensor

MOST_CELLS = 1_000_000
CELLS_PER_PIECE = 100_000
COARSE = 6
PAPER_EVENTS = 5_000_000
LOSS_BINS = 10


class Stage(NamedTuple):
    epochs: int
    rate: float
    batch: int
    least_batch: int = 16
    normalising: bool = True
    binned: bool = False


SCHEDULE = (
    Stage(1, 1e-4, 256),
    Stage(19, 1e-4, 512),
    Stage(60, 1e-5, 1280),
    Stage(20, 1e-5, 1280, normalising=False),
    Stage(50, 1e-5, 1280, least_batch=256, normalising=False, binned=True),
)


class Image(keras.layers.Layer):
    """Shape (events, x, y, layers, 7): each cell's energy, its three coordinates and its three sizes."""

    def __init__(self, layout: Layout, weights: Array) -> None:
        super().__init__(autocast=False)
        self._layout, self._weights = layout, weights
        self.shape = (*(np.diff(layout.transverse_limits).max(axis=0)[:, 0] + 1).tolist(), layout.layers)
        if np.prod(self.shape) > MOST_CELLS:
            raise UserError(
                f"compensation-cnn would need an image of {self.shape} cells, and the limit is {MOST_CELLS}. Use it on "
                "a coarser design."
            )
        axes = [np.arange(self.shape[0]), np.arange(self.shape[1]), layout.layer_depths]
        sizes = [np.gradient(axis) if len(axis) > 1 else np.ones(1) for axis in axes]
        grids = [*np.meshgrid(*axes, indexing="ij"), *np.meshgrid(*sizes, indexing="ij")]
        self._cells = np.stack(grids, axis=-1).astype(np.float32)

    def call(self, hits: HitBatch) -> Tensor:
        index = 0
        for axis in range(2):
            steps = hits.cell[:, 2 + axis] - tf.gather(self._layout.transverse_limits[:, axis, 0], hits.collection)
            index = index * self.shape[axis] + tf.minimum(tf.maximum(steps, 0), self.shape[axis] - 1)
        index = index * self.shape[2] + hits.layer(self._layout)
        energy = hits.sums(hits.energy * tf.gather(self._weights, hits.collection), index, int(np.prod(self.shape)))
        energy = tf.reshape(energy, [-1, *self.shape, 1])
        return tf.concat([energy, tf.zeros_like(energy) + self._cells], axis=-1)


def compensation_block(x: Tensor) -> Tensor:
    """Channel 0 is the energy, before and after."""
    k, stride = (3, (2, 2, 2)) if min(x.shape[1:3]) >= COARSE else (1, (1, 1, 2))
    x = layers.ZeroPadding3D([(0, size % step) for size, step in zip(x.shape[1:4], stride, strict=True)])(x)
    energy = layers.AveragePooling3D(stride)(x[..., :1]) * float(np.prod(stride))
    direct = layers.Conv3D(16, stride, stride, activation="tanh")(x)

    def small(filters: int, kernel: tuple[int, ...], strides: tuple[int, ...] = (1, 1, 1)) -> layers.Layer:
        start, decay = keras.initializers.RandomNormal(stddev=1e-3), keras.regularizers.L2(1e-5)
        return layers.Conv3D(
            filters, kernel, strides, "same", activation="tanh", kernel_initializer=start, kernel_regularizer=decay
        )

    shapes = small(16, stride, stride)(small(32, (k, 1, 3))(small(32, (1, k, 3))(x)))
    return layers.Concatenate()([energy, direct + shapes])


def compensation_network(shape: tuple[int, ...]) -> keras.Model:
    """Blocks repeat while any dimension exceeds six cells and can still be halved. Coarse designs have none."""
    image = keras.Input((*shape, 7))
    normalised = layers.BatchNormalization(momentum=0.6)(image[..., 1:])
    x = layers.Concatenate()([image[..., :1], normalised])
    while x.shape[3] > COARSE or (min(x.shape[1:3]) >= COARSE and max(x.shape[1:3]) > COARSE):
        x = compensation_block(x)
    x = layers.Flatten()(x)
    for width in (128, 64):
        x = layers.Dense(width, "elu")(x)
    return keras.Model(image, layers.Dense(1)(x))


def calorimetric(estimate: Tensor, truth: Tensor) -> Tensor:
    return (estimate - truth) ** 2 / (truth + 0.1)


def binned_slopes(estimate: Array, truth: Array, generator: np.random.Generator) -> Array:
    """The derivative of the binned loss by each estimate, so that Σ slope * estimate has its gradient.

    That loss is Σ n (mean estimate - mean truth)² / (mean truth + 0.1 GeV) over bins of n events, with random edges.
    """
    bins = np.searchsorted(np.sort(generator.uniform(truth.min(), truth.max(), LOSS_BINS - 1)), truth)
    count = np.maximum(np.bincount(bins), 1)
    return 2 * (np.bincount(bins, estimate - truth) / count / (np.bincount(bins, truth) / count + 0.1))[bins]


class CompensationCnn(Estimator):
    def fit(self, sample: Sample) -> History:
        totals, truth = cache_features(Totals(self.layout), sample)
        self._image = Image(self.layout, Scale(totals, truth).weights)
        self._network = network = compensation_network(self._image.shape)
        size = max(1, CELLS_PER_PIECE // int(np.prod(self._image.shape)))
        trainer = Trainer(
            self._estimate, sample, lambda inputs: np.split(np.arange(len(inputs)), range(size, len(inputs), size))
        )
        dense = [v for layer in network.layers if isinstance(layer, layers.Dense) for v in layer.trainable_variables]
        generator = np.random.default_rng(0)

        def retarget(inputs: Inputs, truth: Array) -> Array:
            return binned_slopes(trainer.estimates(inputs), truth, generator)

        history: History = {"training": [], "validation": []}
        for stage in SCHEDULE:
            for layer in network.layers:
                layer.trainable = stage.normalising or not isinstance(layer, layers.BatchNormalization)
            # A smaller sample gets smaller batches, so that it gets more updates.
            batch = int(np.clip(stage.batch * len(truth) / PAPER_EVENTS, stage.least_batch, stage.batch))
            steps = self.epochs(stage.epochs), batch, keras.optimizers.Adam(stage.rate)
            if stage.binned:
                epochs = trainer.epochs(*steps, dense, tf.multiply, training=False, retarget=retarget)
            else:
                epochs = trainer.epochs(*steps, network.trainable_variables, calorimetric, lambda: sum(network.losses))
            for loss in epochs:
                history["training"].append(np.nan if stage.binned else loss)
                history["validation"].append(float(np.mean(calorimetric(*trainer.validation()))))
        self._spread = Spread(*trainer.validation())
        return history

    def _estimate(self, hits: HitBatch, training: bool = False) -> Tensor:
        return self._network(self._image(hits), training=training)[:, 0]

    def __call__(self, hits: HitBatch) -> tuple[Tensor, Tensor]:
        energy = tf.nn.relu(self._estimate(hits))
        return energy, self._spread(energy)
