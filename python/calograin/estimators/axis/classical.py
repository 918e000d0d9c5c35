"""The classical axis: a line through hits with logarithmic weights, tuned for each design."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from calograin.estimators.axis.base import (
    AxisEstimator,
    ErrorScale,
    Events,
    SplitErrors,
    drawn_events,
    on_course,
    squared_misses,
)
from calograin.estimators.base import Array, History
from calograin.estimators.inputs import Sample
from calograin.estimators.lines import Line, LineFit, centred, dot, group_means
from calograin.estimators.tensors import TINY, HitBatch, Tensor, log

TUNING_HITS = 400_000
STEP_SIZES = (1.0, 0.5, 0.25)
MOST_SWEEPS = 3
EDGE = 0.05
"""A cut fades over this share of its value, so that rounding cannot move a hit from one side to the other."""
TRACE = 1e-4
"""The weight that goes by energy alone, which gives a line even if no hit passes the cuts."""
SHARPENINGS = 3


class Settings(NamedTuple):
    w0: Tensor
    """At the typical signal."""
    w0_slope: Tensor
    """Its change with ln(signal)."""
    log_window: Tensor
    """ln of the window's radius, in units of the shower's core."""
    window_slope: Tensor
    """Its change with ln(signal)."""
    log_start: Tensor
    """ln of the share of the signal that must be reached for a layer to count."""
    log_end: Tensor
    """ln of the share that must remain."""
    layer_power: Tensor
    """A layer's weight is multiplied by its signal to this power."""


STEPS = Settings(w0=0.8, w0_slope=0.3, log_window=0.5, window_slope=0.2, log_start=2.0, log_end=1.0, layer_power=0.4)
WHOLE_SHOWER = Settings(
    w0=5.5, w0_slope=0.3, log_window=0.7, window_slope=-0.2, log_start=-8.0, log_end=-3.0, layer_power=0.0
)
BY_LAYER = Settings(
    w0=3.0, w0_slope=0.0, log_window=0.7, window_slope=-0.2, log_start=-6.0, log_end=-3.0, layer_power=0.4
)


class Shower(NamedTuple):
    """What does not depend on the settings. `hits` are centred, and `total` is each event's signal."""

    hits: HitBatch
    layer: Tensor
    signal: Tensor
    distance: Tensor
    """From the middle of the window."""
    total: Tensor


class LogWeighted(AxisEstimator):
    """A hit in a window about the hottest cell has the weight max(0, w0 + ln(E / ΣE)).

    Either the whole shower has one window and one sum, or each layer has its own and gives one centroid, as in CMS
    HGCAL (arXiv:2111.06855). Both are tuned, and the better is kept.
    """

    def fit(self, sample: Sample) -> History:
        drawn, _ = drawn_events(sample, TUNING_HITS)
        events = self._learn_stack(drawn)
        self._lines = LineFit(self._stack, *events)
        inputs, truth = self._set_strays_aside(events, self._flatten(HitBatch.of(drawn.inputs)).outside.numpy())
        hits, middle = centred(HitBatch.of(inputs))
        total = hits.sums(self._lines.signal(hits))[:, 0].numpy()
        self._typical = float(np.median(total)) + 1

        def tuned(by_layer: bool) -> tuple[float, bool, Settings, Array]:
            shower = self._shower(hits, by_layer)
            fitted = tf.function(lambda s, x: self._line(s, Settings(*tf.unstack(x)), by_layer), autograph=False)

            def misses(settings: Array) -> Array:
                line = fitted(shower, tf.constant(settings, tf.float32))
                return squared_misses((line.point + middle).numpy(), line.direction.numpy(), truth)

            start = np.array(BY_LAYER if by_layer else WHOLE_SHOWER)
            best, cost = _descend(lambda settings: _mean_log_variance(misses(settings), truth["energy"]), start)
            return cost, by_layer, Settings(*best.tolist()), misses(best)

        _, self.by_layer, self.settings, squares = min(tuned(False), tuned(True), key=lambda result: result[0])
        self._errors = ErrorScale(total, squares)
        return {}

    def _set_strays_aside(self, events: Events, outside: Array) -> Events:
        """They teach only the errors of split events. Returns the others."""
        hits, middle = centred(HitBatch.of(events.inputs))
        line = self._lines(hits, hits.layer(self._stack))
        squares = squared_misses((line.point + middle).numpy(), line.direction.numpy(), events.truth)
        is_on_course = on_course(hits.sums(self._lines.signal(hits))[:, 0].numpy(), outside, squares[:, 0])
        self._splits = SplitErrors(outside, squares, is_on_course)
        kept = np.flatnonzero(is_on_course)
        return Events(events.inputs.take(kept), events.truth[kept])

    def _groups(self, hits: HitBatch, layer: Tensor, by_layer: bool) -> tuple[Tensor, Tensor]:
        """The window that each hit belongs to, and the number of windows."""
        layers = self._stack.layers
        return (hits.event * layers + layer, hits.events * layers) if by_layer else (hits.event, hits.events)

    def _shower(self, hits: HitBatch, by_layer: bool) -> Shower:
        layer, signal = hits.layer(self._stack), self._lines.signal(hits)
        groups, count = self._groups(hits, layer, by_layer)
        # Raised to a high power, the shares pick the hottest cell, or the middle of several that tie.
        hottest = _shares(signal, groups, count)
        for _ in range(SHARPENINGS):
            hottest = _shares(tf.square(tf.square(hottest)), groups, count)
        offset = hits.position - tf.gather(group_means(hits.position, hottest, groups, count), groups)
        if not by_layer:
            # The window is a cylinder along a first line.
            direction = tf.gather(self._lines(hits, layer).direction, hits.event)
            offset -= dot(offset, direction) * direction
        return Shower(hits, layer, signal, tf.sqrt(dot(offset, offset))[:, 0], hits.sums(signal)[:, 0])

    def _line(self, shower: Shower, settings: Settings, by_layer: bool) -> Line:
        hits, layer, signal, distance, total = shower
        groups, count = self._groups(hits, layer, by_layer)
        size = log((total + 1) / self._typical)
        window = self._lines.core * tf.exp(settings.log_window + settings.window_slope * size)
        inside = _below(distance, tf.gather(window, hits.event))
        w0 = settings.w0 + settings.w0_slope * size
        weights = inside * tf.nn.relu(tf.gather(w0, hits.event) + log(_shares(signal * inside, groups, count)))
        if by_layer:
            weights = _shares(weights, groups, count)

        profile = hits.sums(signal, layer, self._stack.layers) / (total[:, None] + TINY)
        not_deeper = (self._lines.depths[:, None] <= self._lines.depths).astype(np.float32)
        reached, remaining = tf.matmul(profile, not_deeper), tf.matmul(profile, not_deeper.T)
        counts = _below(tf.exp(settings.log_start), reached) * _below(tf.exp(settings.log_end), remaining)
        layer_weights = counts * tf.exp(settings.layer_power * log(profile + 1e-6))
        weights *= tf.gather(tf.reshape(layer_weights, [-1]), hits.event * self._stack.layers + layer)
        weights = _shares(weights, hits.event, hits.events) + TRACE * _shares(signal, hits.event, hits.events)
        return self._lines.weighted(hits, layer, weights).at_shower_depth(hits)

    def __call__(self, hits: HitBatch) -> tuple[Tensor, ...]:
        flat = self._flatten(hits)
        hits, middle = centred(flat.hits)
        shower = self._shower(hits, self.by_layer)
        line = self._line(shower, self.settings, self.by_layer)
        return self._answer(flat, middle, line, self._errors(shower.total))


def _shares(values: Tensor, groups: Tensor, count: Tensor) -> Tensor:
    return values / (tf.gather(tf.math.unsorted_segment_sum(values, groups, count), groups) + TINY)


def _below(value: Tensor, limit: Tensor) -> Tensor:
    """1 if the value is below the limit, and 0 if it is well above."""
    return tf.clip_by_value(1 + (1 - value / (limit + 1e-9)) / EDGE, 0.0, 1.0)


def _mean_log_variance(squares: Array, energy: Array) -> float:
    """Over bands of energy, so that each band's RMS counts alike, and over position and angle."""
    bands = np.array_split(np.argsort(energy), np.clip(len(energy) // 100, 1, 6))
    return float(np.mean([np.log(squares[band].mean(axis=0)) for band in bands]))


def _descend(cost: Callable[[Array], float], start: Array) -> tuple[Array, float]:
    """Steps along one setting at a time, for as long as that helps. The cuts leave no gradient to follow."""
    best, least = start, cost(start)
    for size in STEP_SIZES:
        for _ in range(MOST_SWEEPS):
            before = least
            for step in np.diag(STEPS) * size:
                for sign in (1, -1):
                    origin = best
                    while (value := cost(best + sign * step)) < least - 1e-3:
                        best, least = best + sign * step, value
                    if best is not origin:
                        break
            if least > before - 0.01:
                break
    return best, least
