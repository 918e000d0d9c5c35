"""What the networks on cached features share: scaling, losses and the training loop."""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from calograin.errors import UserError
from calograin.estimators.base import Array, History, is_validation
from calograin.estimators.tensors import Tensor

HUBER_DELTA = 0.05


def mse(estimate: Tensor, truth: Tensor) -> Tensor:
    return (estimate - truth) ** 2


def relative_mse(estimate: Tensor, truth: Tensor) -> Tensor:
    return (estimate / truth - 1) ** 2


def huber(estimate: Tensor, truth: Tensor) -> Tensor:
    """Of the relative residual, as in the SiW paper's text. Its formula prints the absolute one."""
    residual = tf.abs(estimate / truth - 1)
    quadratic = tf.minimum(residual, HUBER_DELTA)
    return quadratic * (residual - quadratic / 2)


class Standardise:
    """To mean 0 and width 1. Clipping keeps a rarely filled feature from giving a wild answer."""

    LIMIT = 8.0

    def __init__(self, features: Array) -> None:
        part = features[:: max(1, len(features) // 50_000)].astype(float)
        self._mean = part.mean(axis=0).astype(np.float32)
        # A feature that hardly varies would amplify rounding errors.
        width = np.maximum(part.std(axis=0), 1e-2 * np.abs(self._mean))
        self._scale = np.divide(1, width, out=np.zeros_like(width), where=width > 0).astype(np.float32)

    def __call__(self, features: Tensor) -> Tensor:
        return tf.clip_by_value((features - self._mean) * self._scale, -self.LIMIT, self.LIMIT)


class BestWeights:
    """Records the losses, and keeps the weights of the epoch with the least validation loss."""

    def __init__(self, model: keras.Model) -> None:
        self.history: History = {"training": [], "validation": []}
        self._model, self._best, self._weights = model, np.inf, None

    def record(self, training: float, validation: float) -> None:
        self.history["training"].append(training)
        self.history["validation"].append(validation)
        if validation < self._best:
            self._best, self._weights = validation, self._model.get_weights()

    def restore(self) -> History:
        if self._weights is None:
            raise UserError("Training gave no finite loss. Check the training events for extreme energies.")
        self._model.set_weights(self._weights)
        return self.history


def train(
    model: keras.Model,
    event_losses: Callable[[Tensor, Tensor, bool], Tensor],
    features: Array,
    truth: Array,
    epochs: int,
    batch: int,
    rate: float,
) -> History:
    """Adam with a cosine decay. `event_losses` takes features, true energies, and whether dropout is on.

    A whole epoch is one compiled call, since Keras's own loop costs more per step than these networks do.
    """
    held = is_validation(len(truth))
    fitted = np.flatnonzero(~held)
    batch = min(batch, len(fitted))
    steps = len(fitted) // batch
    optimizer = keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(rate, epochs * steps))
    optimizer.build(model.trainable_variables)
    x, y = tf.constant(features), tf.constant(truth, tf.float32)

    @tf.function(jit_compile=True, autograph=False)
    def run_steps(x: Tensor, y: Tensor) -> Tensor:
        def step(index: Tensor, total: Tensor) -> tuple[Tensor, Tensor]:
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(event_losses(x[index], y[index], True))
            optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
            return index + 1, total + loss

        return tf.while_loop(lambda index, _: index < steps, step, (0, 0.0))[1] / steps

    validate = tf.function(lambda x, y: tf.reduce_mean(event_losses(x, y, False)), autograph=False)
    validation = tf.constant(features[held]), tf.constant(truth[held], tf.float32)
    generator = np.random.default_rng(0)
    best = BestWeights(model)
    for _ in range(epochs):
        order = generator.permutation(fitted)[: steps * batch].reshape(steps, batch)
        best.record(float(run_steps(tf.gather(x, order), tf.gather(y, order))), float(validate(*validation)))
    return best.restore()


def in_blocks(function: Callable[[Tensor], Tensor], features: Array, size: int = 20_000) -> Array:
    return np.concatenate([function(features[start : start + size]).numpy() for start in range(0, len(features), size)])
