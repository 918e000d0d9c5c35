"""Training the networks that need every hit at every step, with the sample streamed from disk."""

from collections.abc import Callable, Iterator, Sequence

import keras
import numpy as np
import tensorflow as tf

from calograin.estimators.base import Array, is_validation
from calograin.estimators.inputs import Inputs, Sample
from calograin.estimators.tensors import BATCH_SPEC, HitBatch, Tensor

Pieces = Callable[[Inputs], Sequence[Array]]
"""Splits a batch into lists of events that fit in memory together."""


class Trainer:
    """Steps an optimiser on batches of any size. A batch goes through the network in pieces, whose gradients add up."""

    def __init__(self, predict: Callable[[HitBatch, bool], Tensor], sample: Sample, pieces: Pieces) -> None:
        self._predict, self._sample, self._pieces = predict, sample, pieces
        self._generator = np.random.default_rng(0)
        self._infer = tf.function(lambda hits: predict(hits, False), input_signature=[BATCH_SPEC], autograph=False)

    def _batches(self, size: int) -> Iterator[tuple[Inputs, Array]]:
        """Shuffled within each chunk. What is left over from one chunk goes on with the next."""
        rest: list[tuple[Inputs, Array]] = []
        for inputs, truth in self._sample:
            order = self._generator.permutation(np.flatnonzero(~is_validation(len(truth))))
            parts = [*rest, (inputs.take(order), truth[order])]
            inputs, truth = Inputs.join([part[0] for part in parts]), np.concatenate([part[1] for part in parts])
            whole = len(truth) // size * size
            yield from ((inputs.between(at, at + size), truth[at : at + size]) for at in range(0, whole, size))
            rest = [(inputs.between(whole, len(truth)), truth[whole:])]
        yield from (part for part in rest if len(part[1]))

    def estimates(self, inputs: Inputs) -> Array:
        result = np.zeros(len(inputs), np.float32)
        for events in self._pieces(inputs):
            result[events] = self._infer(HitBatch.of(inputs.take(events)))
        return result

    def validation(self) -> tuple[Array, Array]:
        """The estimates and the true energies of the validation events."""
        held = ((inputs, truth, np.flatnonzero(is_validation(len(truth)))) for inputs, truth in self._sample)
        pairs = [(self.estimates(inputs.take(events)), truth[events]) for inputs, truth, events in held]
        return np.concatenate([pair[0] for pair in pairs]), np.concatenate([pair[1] for pair in pairs])

    def epochs(
        self,
        count: int,
        batch: int,
        optimizer: keras.Optimizer,
        variables: Sequence[keras.Variable],
        loss: Callable[[Tensor, Tensor], Tensor],
        penalty: Callable[[], Tensor] = lambda: 0.0,
        training: bool = True,
        retarget: Callable[[Inputs, Array], Array] | None = None,
    ) -> Iterator[float]:
        """Train, and yield each epoch's mean loss. `loss` takes estimates and true energies, and gives one per event.

        A loss that couples the events of a batch needs `retarget`, which sees the whole batch first and returns what
        to use in place of the true energies.
        """

        @tf.function(input_signature=[BATCH_SPEC, tf.TensorSpec([None], tf.float32)], autograph=False)
        def gradients(hits: HitBatch, targets: Tensor) -> tuple[Tensor, list[Tensor]]:
            with tf.GradientTape() as tape:
                total = tf.reduce_sum(loss(self._predict(hits, training), targets) + penalty())
            return total, [tf.convert_to_tensor(each) for each in tape.gradient(total, variables)]

        optimizer.build(variables)
        apply = tf.function(lambda grads: optimizer.apply(grads, variables), autograph=False)
        for _ in range(count):
            total = events = 0.0
            for inputs, truth in self._batches(batch):
                targets = (retarget(inputs, truth) if retarget else truth).astype(np.float32)
                parts = [gradients(HitBatch.of(inputs.take(piece)), targets[piece]) for piece in self._pieces(inputs)]
                apply([tf.add_n(grads) / len(truth) for grads in zip(*(part[1] for part in parts), strict=True)])
                total, events = total + sum(float(part[0]) for part in parts), events + len(truth)
            yield total / events
