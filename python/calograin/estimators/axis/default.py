"""The default axis: line fits whose weights and sub-cell corrections are learnt."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from calograin.estimators import networks
from calograin.estimators.axis.base import (
    LEAST_SQUARES,
    AxisEstimator,
    ErrorScale,
    SplitErrors,
    drawn_events,
    on_course,
)
from calograin.estimators.axis.features import LIMIT, Frame, Viewer
from calograin.estimators.axis.network import Network
from calograin.estimators.base import BATCH_HITS, Array, History, is_validation
from calograin.estimators.inputs import Sample
from calograin.estimators.lines import centred
from calograin.estimators.tensors import BATCH_SPEC, HitBatch, Tensor

EXAMPLE_HITS = 100_000
MOST_EVENTS = 120_000
"""More would gain little, and this bounds the memory."""
QUANTUM = LIMIT / 2**15 * 1.001
"""Features are kept as 16-bit multiples of this."""
EVENTS_FOR_ROUND = (0, 15_000, 40_000)
"""A further round gains a few per cent, if there are so many events to learn it from."""
EPOCHS = (5, 12)
LEAST_PASSES = 50_000
"""A small sample gets more epochs, until so many events have been seen. Still more would learn it by heart."""
BATCH = (16, 64)
EPOCH_STEPS = 400
"""The batch grows once an epoch has so many steps."""
RATE = 8e-3
TAIL = 8.0
"""In squared widths. The loss is the squared miss, since the figures are RMS, and grows linearly beyond this."""
EARLIER_ROUNDS = 0.05
ERRORS = 0.2
"""The weights in the loss of the earlier rounds' lines, and of the errors."""
EXPECTED_GAIN = 3.0
"""About the first line's variance over the last one's."""
MOST_STRETCH = 0.5
"""Where the angle's variance is a larger share of the beam's, the hits say too little to undo all shrinking."""
CALIBRATION_EVENTS = 30_000
TRUSTED_EVENTS = 1000
"""With so many, the network's say in an event's error counts half. With fewer it is mostly chance."""
OPTIMISM = 4.0
"""After a fit to n events, the variance on new ones is larger by about this over √n, for n from 200 to 10,000."""
PRIOR_EVENTS = 100
"""That rule counts as much as so many validation events."""
NORMAL_RIDGE = 1e-3
"""Normals whose variance is far below this count as one."""
ALL_AROUND = 0.5
"""A beam whose mean direction is shorter has no direction of its own."""


class Beam(NamedTuple):
    """The direction that is usual where a shower is. It serves only to undo a bias in training.

    In a flat stack it is the beam's mean. In a barrel it turns with the normal of the stave.
    """

    constant: Array
    turning: float

    @classmethod
    def of(cls, directions: Array, normals: Array) -> "Beam":
        offsets = normals - normals.mean(axis=0)
        turning = float(np.sum(offsets * directions) / (np.sum(offsets**2) + NORMAL_RIDGE * len(normals)))
        constant = directions.mean(axis=0) - turning * normals.mean(axis=0)
        if not normals.any() and np.linalg.norm(constant) < ALL_AROUND:
            # Curved layers have no normals. A mean of zero would make the beam seem as narrow as a fit's error.
            constant = directions[0]
        return cls(constant, turning)

    def usual(self, normals: Array) -> Array:
        return self.constant + self.turning * normals


class DefaultAxis(AxisEstimator):
    def fit(self, sample: Sample) -> History:
        example, events = drawn_events(sample, EXAMPLE_HITS)
        flat_example = self._learn_stack(example)
        self._viewer = Viewer(self._stack, flat_example)
        self._beam = Beam.of(example.truth["direction"], self._flatten(HitBatch.of(example.inputs)).normal.numpy())
        parts = zip(*self._training_chunks(sample, MOST_EVENTS / events), strict=True)
        features, corrections, tilts, signal, outside = (np.concatenate(part) for part in parts)
        kept = on_course(signal, outside, (corrections[:, 0] ** 2).sum(axis=1))
        self._splits = SplitErrors(outside, (corrections**2).mean(axis=2) * self._viewer.units**2, kept)
        features, corrections, tilts, signal = (each[kept] for each in (features, corrections, tilts, signal))

        # Misses count in units of those that are usual at their signal, so that all energies matter alike.
        least = LEAST_SQUARES / self._viewer.units**2
        some = slice(None, None, len(signal) // CALIBRATION_EVENTS * 10 + 1)
        self._usual = ErrorScale(signal[some], (corrections[some] ** 2).mean(axis=2) / EXPECTED_GAIN + least)
        usual = self._usual(signal).numpy()
        targets = np.concatenate([corrections, usual[:, None], tilts[:, None]], axis=1).astype(np.float32)
        self._beam_variance = float(np.mean(tilts**2) + least[1])
        self._network = Network(self._viewer, sum(len(signal) >= needed for needed in EVENTS_FOR_ROUND))
        epochs = self.epochs(int(np.clip(LEAST_PASSES // len(signal), *EPOCHS)))
        batch = int(np.clip(len(signal) // EPOCH_STEPS // 16 * 16, *BATCH))
        history = networks.train(self._network, self._losses, features, targets, epochs, batch, RATE)
        self._calibrate(features, targets, signal)
        return history

    def _training_chunks(self, sample: Sample, share: float) -> Iterator[tuple[Array, ...]]:
        """The features, true corrections, tilts, signals and shares of signal outside the leading shower.

        They are of about this share of the events that have hits. A tilt is the true slope from the usual direction.
        """

        @tf.function(input_signature=[BATCH_SPEC], autograph=False)
        def view(hits: HitBatch) -> tuple[Tensor, Frame, Tensor, Tensor, Tensor, Tensor]:
            flat = self._flatten(hits)
            hits, middle = centred(flat.hits)
            features, frame = self._viewer(hits)
            quanta = tf.cast(tf.round(features / QUANTUM), tf.int16)
            return quanta, frame, middle, self._signal(hits), flat.normal, flat.outside

        generator = np.random.default_rng(0)
        for inputs, truth in sample:
            if share < 1:
                drawn = np.flatnonzero(generator.random(len(truth)) < share)
                inputs, truth = inputs.take(drawn), truth[drawn]
            if not len(truth):
                continue
            views = [view(HitBatch.of(batch)) for batch in inputs.batches(BATCH_HITS, self.batch_events)]
            joined = tf.nest.map_structure(lambda *parts: np.concatenate(parts), *views)
            features, frame, middle, signal, normal, outside = joined
            corrections = self._viewer.correction(frame, truth["vertex"].astype(float) - middle, truth)
            from_usual = truth["direction"] - self._beam.usual(normal)
            tilts = np.einsum("eaj,ej->ea", frame.axes, from_usual) / self._viewer.units[1]
            yield tuple(each[signal > 0] for each in (features, corrections, tilts, signal, outside))

    def _signal(self, hits: HitBatch) -> Tensor:
        return hits.sums(self._viewer.lines.signal(hits))[:, 0]

    def _lines(self, features: Tensor) -> tuple[list[Tensor], Tensor]:
        return self._network.lines(tf.cast(features, tf.float32) * QUANTUM)

    def _losses(self, features: Tensor, targets: Tensor, _: bool) -> Tensor:
        lines, variances = self._lines(features)
        correction, usual, tilt = _unpacked(targets)
        # Least squares shrinks an angle toward the beam's mean, by its variance over the beam's, as far as coarse cells
        # betray that direction. A target that is stretched by as much leaves no bias.
        stretch = tf.minimum(tf.stop_gradient(variances * usual**2)[:, 1:] / self._beam_variance, MOST_STRETCH)
        aim = correction + tf.stack([0 * tilt, stretch * tilt], axis=1)
        *earlier, last = (2 * TAIL * (tf.sqrt(1 + _squares(line - aim, usual) / TAIL) - 1) for line in lines)
        likelihood = tf.stop_gradient(_squares(lines[-1] - correction, usual)) / variances + tf.math.log(variances)
        return tf.reduce_mean(last + EARLIER_ROUNDS * sum(earlier) + ERRORS * likelihood, axis=1)

    def _calibrate(self, features: Array, targets: Array, signal: Array) -> None:
        """All events say how the pulls vary with the signal, and those that entered no fit say how wide they are."""
        self._trust = len(signal) / (len(signal) + TRUSTED_EVENTS)
        signature = [tf.TensorSpec([None, *each.shape[1:]], each.dtype) for each in (features, targets)]

        @tf.function(input_signature=signature, autograph=False)
        def squared_pulls(features: Tensor, targets: Tensor) -> Tensor:
            lines, variances = self._lines(features)
            correction, usual, _ = _unpacked(targets)
            return _squares(lines[-1] - correction, usual) / variances**self._trust + 1e-6

        held = is_validation(len(signal))
        stride = len(signal) // CALIBRATION_EVENTS + 1
        chosen = np.flatnonzero(held | (np.arange(len(signal)) % stride == 0))
        blocks = np.array_split(chosen, len(chosen) // self.batch_events + 1)
        pulls = np.concatenate([squared_pulls(features[block], targets[block]) for block in blocks])
        self._pull_scale = ErrorScale(signal[chosen], pulls)
        scaled = pulls / self._pull_scale(signal[chosen]).numpy() ** 2
        unseen = scaled[held[chosen]].mean(axis=1)
        expected = 1 + OPTIMISM / np.sqrt(len(signal))
        # A fit is never better on unseen events. If it seems so, that is their chance.
        self._optimism = max((unseen.sum() + PRIOR_EVENTS * expected) / (len(unseen) + PRIOR_EVENTS), 1.0) ** 0.5

    def __call__(self, hits: HitBatch) -> tuple[Tensor, ...]:
        flat = self._flatten(hits)
        hits, middle = centred(flat.hits)
        features, frame = self._viewer(hits)
        corrections, variances = self._network.lines(features)
        line = self._viewer.corrected(frame, corrections[-1]).at_shower_depth(hits)
        signal = self._signal(hits)
        errors = variances ** (self._trust / 2) * self._usual(signal) * self._pull_scale(signal)
        return self._answer(flat, middle, line, errors * (float(self._optimism) * self._viewer.units))


def _unpacked(targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The true shift and slope in both directions, the usual misses of each, and the tilt in both directions."""
    return targets[:, :2], targets[:, 2], targets[:, 3]


def _squares(misses: Tensor, usual: Tensor) -> Tensor:
    """Shape (events, 2): of shift and slope, per direction, in units of the usual."""
    return tf.reduce_mean(tf.square(misses), axis=2) / tf.square(usual)
