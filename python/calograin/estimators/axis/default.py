"""The default axis: line fits whose weights and sub-cell corrections are learnt."""

from collections.abc import Iterator
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from calograin.edm.truth import Truth
from calograin.estimators.axis.base import AxisEstimator, ErrorScale, drawn_events
from calograin.estimators.axis.features import Frame, View, Viewer
from calograin.estimators.axis.network import Correction, Network
from calograin.estimators.base import Array, History
from calograin.estimators.default import MAP_ENTRIES
from calograin.estimators.inputs import Sample
from calograin.estimators.lines import Line, column_sums, unit
from calograin.estimators.tensors import BATCH_SPEC, HitBatch, Tensor

EXAMPLE_HITS = 300_000
MOST_HITS = 25_000_000
BATCH = 32
RATE = 8e-3
TAIL = 8.0


class Batch(NamedTuple):
    view: View
    target: Tensor
    """Shape (events, 2, 2): the true line's shift and slope."""
    energy: Tensor
    signal: Tensor
    """It is 0 for the events that only fill the batch."""


class DefaultAxis(AxisEstimator):
    def fit(self, sample: Sample) -> History:
        example = drawn_events(sample, EXAMPLE_HITS)
        self._learn_blind_errors(example.truth)
        self._viewer = Viewer(self.layout, example)
        self.batch_events = int(np.clip(MAP_ENTRIES // self._viewer.neighbours.map_size, 1, 1024))
        counts = np.diff(example.inputs.offsets)
        batches = list(self._batches(sample, int(max(0.9 * BATCH * counts.mean(), 2 * counts.max()))))
        self._network = network = Network(self._viewer.pitches)
        network.run(batches[0].view)
        network.sums = tf.math.unsorted_segment_sum
        signal = np.concatenate([b.signal for b in batches])
        energy = np.concatenate([b.energy for b in batches])[signal > 0]
        first = np.concatenate([(b.target**2).mean(axis=2) for b in batches])[signal > 0]
        scale = ErrorScale(energy[:20000] * 100, np.minimum(first, 20 * first.mean(axis=0))[:20000] / 4 + 1e-8)
        self._signal_scale = ErrorScale(signal[signal > 0][:20000], first[:20000] / 4 + 1e-8)
        trend = tf.Variable(np.zeros((2, 2), np.float32))
        middle = float(np.log(energy).mean())
        variables = [*network.matrices.values(), trend]
        held, fitted = batches[9::10] or batches[-1:], [b for i, b in enumerate(batches) if i % 10 != 9]
        epochs = self.epochs(6)
        steps = epochs * len(fitted)
        rate = keras.optimizers.schedules.CosineDecay(
            0.0, steps - steps // 20, warmup_target=RATE, warmup_steps=steps // 20 + 1
        )
        optimizer = keras.optimizers.Adam(rate, beta_2=0.99, global_clipnorm=1.0)
        optimizer.build(variables)

        def misses(line: Correction, batch: Batch) -> Tensor:
            return tf.reduce_mean(tf.square(tf.stack(line, axis=1) - batch.target), axis=2)

        def losses(batch: Batch) -> tuple[Tensor, Tensor]:
            lines, variances = network.run(batch.view)
            logs = trend[0] + trend[1] * (tf.math.log(batch.energy)[:, None] - middle)
            usual = tf.square(scale(batch.energy * 100)) * tf.exp(logs)

            def cost(line):
                return 2 * TAIL * (tf.sqrt(1 + misses(line, batch) / usual / TAIL) - 1) + logs

            loss = cost(lines[-1]) + sum(0.1 * cost(line) for line in lines[:-1])
            pulls = tf.stop_gradient(misses(lines[-1], batch)) / variances / tf.square(self._signal_scale(batch.signal))
            loss += 0.3 * (pulls + tf.math.log(variances))
            return tf.reduce_sum(loss * tf.sign(batch.signal)[:, None]) / BATCH / 2, pulls

        @tf.function(jit_compile=True, autograph=False)
        def step(batch: Batch) -> Tensor:
            with tf.GradientTape() as tape:
                loss, _ = losses(batch)
            optimizer.apply(tape.gradient(loss, variables), variables)
            return loss

        history: History = {"training": []}
        generator = np.random.default_rng(0)
        for _ in range(epochs):
            history["training"].append(float(np.mean([step(fitted[i]) for i in generator.permutation(len(fitted))])))
        check = tf.function(losses, autograph=False)
        pulls = np.concatenate([check(b)[1] for b in held])
        signal = np.concatenate([b.signal for b in held])
        self._errors = ErrorScale(signal[signal > 0], pulls[signal > 0] + 1e-6)
        network.sums = column_sums
        return history

    def _batches(self, sample: Sample, room: int) -> Iterator[Batch]:
        viewer = self._viewer
        look = tf.function(viewer, input_signature=[BATCH_SPEC], autograph=False)
        for inputs, truth in sample:
            done = 0
            for part in inputs.batches(200_000, self.batch_events):
                view, frame = tf.nest.map_structure(np.asarray, look(HitBatch.of(part)))
                true = truth[done : done + len(part)]
                done += len(part)
                target = self._target(frame, true)
                start = 0
                while start < len(part):
                    stop = min(start + BATCH, np.searchsorted(part.offsets, part.offsets[start] + room, "right") - 1)
                    if stop == start:
                        start += 1
                        continue
                    hits, events = slice(part.offsets[start], part.offsets[stop]), slice(start, stop)

                    def pad(x, n, v=0):
                        return np.concatenate([x, np.full((n - len(x), *x.shape[1:]), v, x.dtype)])

                    yield Batch(
                        View(
                            *(pad(x[hits], room) for x in view[:3]),
                            pad(view.slot[hits] - np.int32(start * viewer.slices), room, BATCH * viewer.slices),
                            pad(view.slice_features[events], BATCH + 1),
                        ),
                        pad(target[events], BATCH + 1),
                        pad(true["energy"][events].astype(np.float32), BATCH + 1, 1),
                        pad(frame.signal[events], BATCH + 1),
                    )
                    start = stop

    def _target(self, frame: Frame, truth: Truth) -> Array:
        cosine = np.maximum(np.sum(truth["direction"] * frame.line.direction, axis=1, keepdims=True), 0.3)
        offset = truth["vertex"].astype(float) - frame.line.point
        offset -= np.sum(offset * truth["direction"], axis=1, keepdims=True) * truth["direction"]
        vectors = np.stack([offset, truth["direction"] / cosine * self._viewer.length], axis=1)
        return (vectors @ frame.axes.transpose(0, 2, 1) / self._viewer.core).astype(np.float32)

    def __call__(self, hits: HitBatch) -> tuple[Tensor, ...]:
        view, frame = self._viewer(hits)
        lines, variances = self._network.run(view)
        units = np.array([self._viewer.core, self._viewer.core / self._viewer.length], np.float32)
        shift, slope = (tf.reduce_sum(each[:, :, None] * frame.axes, axis=1) for each in lines[-1])
        line = Line(frame.line.point + units[0] * shift, unit(frame.line.direction + units[1] * slope))
        errors = tf.sqrt(variances) * self._signal_scale(frame.signal) * self._errors(frame.signal) * units
        return self._answer(line, errors, frame.signal)
