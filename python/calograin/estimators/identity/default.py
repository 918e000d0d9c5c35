"""The default estimator of identity: a small network on a shower's shapes, slice by slice."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from calograin.edm.truth import Truth
from calograin.errors import UserError
from calograin.estimators import networks
from calograin.estimators.base import Array, Estimator, History, feature_chunks
from calograin.estimators.identity.features import Shapes
from calograin.estimators.identity.network import SliceNetwork
from calograin.estimators.inputs import Inputs, Sample, first_events
from calograin.estimators.tensors import HitBatch, Tensor

EXAMPLE_HITS = 300_000
EXAMPLE_EVENTS = 1500
MOST_OF_A_CLASS = 60_000
"""Their features take 0.25 GB. Later events are not used."""
STEPS = 2500
FEWEST_EPOCHS = 8
MOST_EPOCHS = 14
BATCH = 128
SMALLEST_BATCH = 8
STEPS_PER_EPOCH = 50
"""A small sample gets smaller batches, so that it has about this many."""
RATE = 3e-3


class DefaultIdentity(Estimator):
    """The probability of each class, were all equally common. An event's class is its truth's "beam"."""

    outputs = ("probability",)

    def fit(self, sample: Sample) -> History:
        self.batch_events = 256
        self._shapes = Shapes(self.layout, *first_events(sample, EXAMPLE_HITS))
        return self._fit_network(*self._features(sample))

    def _features(self, sample: Sample) -> tuple[Array, Array]:
        """Then the classes. Half precision halves the largest thing in memory."""
        chunks = [
            (features.astype(np.float16), truth["beam"])
            for features, truth in feature_chunks(self._shapes, limited(sample))
        ]
        features, classes = (np.concatenate(column) for column in zip(*chunks, strict=True))
        # In this order every class gives a tenth of its events to validation, however the beams were interleaved.
        order = np.argsort(classes, kind="stable")
        return features[order], classes[order]

    def _fit_network(self, features: Array, classes: Array) -> History:
        counts = np.bincount(classes)
        if len(counts) < 2 or not counts.all():
            raise UserError(
                f"Telling particles apart needs training events of every beam, and two beams or more. Their numbers "
                f"of events are {counts.tolist()}."
            )
        weights = (counts.mean() / counts).astype(np.float32)
        example = features[:: max(1, len(features) // EXAMPLE_EVENTS)]
        self._network = SliceNetwork(example, self._shapes.slices, len(counts))

        def losses(x: Tensor, y: Tensor, training: bool) -> Tensor:
            """The cross-entropy, with the same total weight for each class."""
            chosen = tf.one_hot(tf.cast(y, tf.int32), len(counts)) * weights
            entropy = -tf.reduce_sum(chosen * tf.nn.log_softmax(self._network(x, training=training)), axis=1)
            return entropy + self._network.penalty(len(classes)) if training else entropy

        epochs = self.epochs(int(np.clip(STEPS * BATCH // len(classes), FEWEST_EPOCHS, MOST_EPOCHS)))
        batch = int(np.clip(len(classes) // STEPS_PER_EPOCH, SMALLEST_BATCH, BATCH))
        return networks.train(self._network, losses, features, classes, epochs, batch, RATE)

    def __call__(self, hits: HitBatch) -> tuple[Tensor]:
        return (tf.nn.softmax(self._network(self._shapes(hits))),)


def limited(sample: Sample) -> Iterator[tuple[Inputs, Truth]]:
    """Leaves out a class once it has MOST_OF_A_CLASS events, and goes on for the rarer ones."""
    seen: Counter[int] = Counter()
    for inputs, truth in sample:
        full = [beam for beam, count in seen.items() if count >= MOST_OF_A_CLASS]
        wanted = np.flatnonzero(~np.isin(truth["beam"], full))
        seen.update(truth["beam"][wanted].tolist())
        if len(wanted):
            yield (inputs, truth) if len(wanted) == len(truth) else (inputs.take(wanted), truth[wanted])
