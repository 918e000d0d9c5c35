"""The interface of an estimator. To add one, subclass Estimator in a new file and name it in the catalogue."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from scipy.optimize import nnls

from calograin.estimators.inputs import Sample
from calograin.estimators.layout import Layout
from calograin.estimators.tensors import BATCH_SPEC, HitBatch, Tensor

Array = NDArray[Any]
History = dict[str, list[float]]
"""The "training" and "validation" losses by epoch, where there are epochs."""
BATCH_HITS = 30_000


class Estimator(ABC):
    """Takes hits and returns its `outputs` for each event, through TensorFlow operations alone.

    Exporting traces __call__, so the features and the calibration end up inside the ONNX file.
    """

    outputs: tuple[str, ...] = ("estimate", "uncertainty")
    """The names of the tensors that a call returns, of shape (events,) or (events, values). These are in GeV."""

    def __init__(self, layout: Layout, schedule: float = 1) -> None:
        """`schedule` scales the number of epochs."""
        self.layout = layout
        self.schedule = schedule
        self.batch_events = 16
        """How many events fit in memory together."""

    @abstractmethod
    def fit(self, sample: Sample) -> History: ...

    @abstractmethod
    def __call__(self, hits: HitBatch) -> tuple[Tensor, ...]: ...

    def predict(self, sample: Sample) -> dict[str, Array]:
        """Each output for all events of a sample."""
        compiled = tf.function(lambda hits: self(hits), input_signature=[BATCH_SPEC], autograph=False)
        batches = (batch for inputs, _ in sample for batch in inputs.batches(BATCH_HITS, self.batch_events))
        parts = [[tensor.numpy() for tensor in compiled(HitBatch.of(batch))] for batch in batches]
        return {name: np.concatenate([part[index] for part in parts]) for index, name in enumerate(self.outputs)}

    def estimate(self, sample: Sample) -> tuple[Array, Array]:
        """Shape (2, events): the energies and their uncertainties. Then the true energies."""
        chunks = feature_chunks(lambda hits: tf.stack(self(hits), axis=1), sample, events=self.batch_events)
        outputs, truth = zip(*chunks, strict=True)
        return np.concatenate(outputs).T, np.concatenate(truth)

    def epochs(self, full: int) -> int:
        return max(1, round(full * self.schedule))


class Joined(Estimator):
    """Several estimators in one model, with all their outputs."""

    def __init__(self, *parts: Estimator) -> None:
        super().__init__(parts[0].layout)
        self._parts = parts
        self.outputs = tuple(name for part in parts for name in part.outputs)
        self.batch_events = min(part.batch_events for part in parts)

    def fit(self, sample: Sample) -> History:
        raise TypeError("Its parts are fitted before they are joined, each to its own targets.")

    def __call__(self, hits: HitBatch) -> tuple[Tensor, ...]:
        return tuple(tensor for part in self._parts for tensor in part(hits))


def is_validation(events: int) -> NDArray[np.bool_]:
    """Every tenth event of a chunk chooses between fits, and enters none."""
    return np.arange(events) % 10 == 9


def feature_chunks(
    layer: Callable[[HitBatch], Tensor], sample: Sample, hits: int = BATCH_HITS, events: int = 256
) -> Iterator[tuple[Array, Array]]:
    """A feature layer's output and the true energies. Small batches keep its intermediate tensors in the cache."""
    compiled = tf.function(lambda batch: layer(batch), input_signature=[BATCH_SPEC], autograph=False)
    for inputs, truth in sample:
        yield np.concatenate([compiled(HitBatch.of(batch)).numpy() for batch in inputs.batches(hits, events)]), truth


def cache_features(layer: Callable[[HitBatch], Tensor], sample: Sample) -> tuple[Array, Array]:
    features, truth = zip(*feature_chunks(layer, sample), strict=True)
    return np.concatenate(features), np.concatenate(truth)


class Spread:
    """The width of an estimator's errors as a function of energy: √(a + bE + cE²)."""

    def __init__(self, estimate: Array, truth: Array) -> None:
        basis = np.vander(truth, 3, increasing=True)
        variance = truth * truth.mean()
        for _ in range(4):
            # Capping keeps one far event from setting the width.
            squares = np.minimum((estimate - truth) ** 2, 25 * variance)
            terms = nnls(basis / variance[:, None], squares / variance)[0]
            terms[0] = max(terms[0], 1e-4 * truth.min() ** 2, 1e-12)
            variance = basis @ terms
        # No estimate, not even that of an empty event, is more certain than one at the lowest training energy.
        self._terms, self._floor = terms.tolist(), float(np.quantile(variance, 0.002))

    def __call__(self, energy: Tensor) -> Tensor:
        a, b, c = self._terms
        variance = a + b * energy + c * energy * energy
        return (np.maximum if isinstance(energy, np.ndarray) else tf.maximum)(variance, self._floor) ** 0.5
