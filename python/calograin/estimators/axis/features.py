"""A shower as the default axis sees it: centroids by depth about a first line, with no word of where that line is."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from calograin.edm.truth import Truth
from calograin.estimators.axis.base import Events
from calograin.estimators.axis.cells import grid_turn, measure_pitches
from calograin.estimators.base import Array
from calograin.estimators.layout import Layout
from calograin.estimators.lines import LEAST_CORE, Line, LineFit, centred, dot, means, unit
from calograin.estimators.tensors import TINY, HitBatch, Tensor, log

MOST_SLICES = 32
WIDEST_PITCH = 30.0
"""In cores. A layer with one cell across counts as having cells of this size."""
STRIP_ROUNDS = 3
KERNEL_MEDIANS = 1.7
"""A kernel's width, in medians of the distance from the line in one direction. That is near the core's radius."""
KERNEL_PITCHES = 0.6
"""This much of the pitch is added in quadrature, so that a kernel always holds the cell that the line crosses."""
LEAST_COSINE = 0.3
"""A first line that is further off than this cannot be mended, and must not give an endless target."""
FURTHEST = 8.0
"""In lengths of a shower. A stray hit beyond gets no longer lever."""
LIMIT = 30.0
"""No feature is larger."""
CENTROIDS = 4
COLUMNS = {
    "centroids": CENTROIDS,
    "sizes": 2 * CENTROIDS,
    "sine": 1,
    "cosine": 1,
    "along": 1,
    "signal": 1,
    "context": 2,
}
"""The features of one slice in one direction, in order:

centroids: the distances from the first line, with each kernel's weights.
sizes: ln of each kernel's spread about its centroid, and of its total weight.
sine, cosine: of 2π (cell centre - line) / pitch, which says where in its cell the line passes.
along: the slice's place along the line.
signal: ln(1 + its signal), which is 0 only for an empty slice.
context: ln of the signal before it, and of the event's.
"""


class Frame(NamedTuple):
    """Where the features lie in the detector. Lengths across are in cores, and those along in shower lengths."""

    line: Line
    axes: Tensor
    """Shape (events, 2, 3): unit vectors across the line, along the two cell indices."""
    start: Tensor
    """Shape (events, 2, 2): the shift and the slope, along both axes, of the line that the features are about."""


class Places(NamedTuple):
    """Of the hits, in a Frame."""

    along: Tensor
    x: Tensor
    y: Tensor


class Viewer:
    """Takes hits that are `centred`. A slice is a layer, or a few neighbouring ones if there are many."""

    def __init__(self, layout: Layout, example: Events) -> None:
        self._layout = layout
        self.lines = LineFit(layout, *example)
        hits, _ = centred(HitBatch.of(example.inputs))
        layer, signal = hits.layer(layout).numpy(), self.lines.signal(hits).numpy()
        depths = self.lines.depths
        self._core = self.lines.core
        self._length = max(float(np.sqrt(np.cov(depths[layer], aweights=signal, ddof=0))), self._core)
        self.units = np.array([self._core, self._core / self._length], np.float32)
        """Of a shift in mm, and of a slope in rad."""

        self._pitches = measure_pitches(hits, layer, layout.layers, WIDEST_PITCH * self._core) / self._core
        collection = layout.layer_collections
        # It is 0 for cells that are within a factor of e of square, and otherwise says which way the strips run.
        strips = np.round(np.log(self._pitches[:, 0] / self._pitches[:, 1]) / 2).clip(-1, 1)
        self._strip_rounds = STRIP_ROUNDS if strips.any() else 0
        self._slice_of = _slices(np.column_stack([collection, strips]), depths)
        self._slices = int(self._slice_of.max()) + 1

        _, places = self._placed(hits, layer, signal)
        finer = np.where(self._pitches.argmin(axis=1)[layer] == 0, places.x, places.y)
        median = float(np.quantile(np.abs(finer), 0.5, weights=signal, method="inverted_cdf"))
        width = max(KERNEL_MEDIANS * median, LEAST_CORE / self._core)
        self._widths = np.hypot(width, KERNEL_PITCHES * self._pitches)

        members = np.eye(self._slices)[self._slice_of].T
        by_slice = members / members.sum(axis=1, keepdims=True)
        self.pitches = by_slice @ self._pitches
        """Shape (slices, 2), in cores."""
        self.widths = by_slice @ self._widths
        """Shape (slices, 2): those of the kernels, in cores."""
        self.labels = by_slice @ np.column_stack(
            [depths / self._length / 2, np.eye(layout.collections)[collection, 1:]]
        )
        """Shape (slices, collections): each one's depth, and which of the collections after the first it is in."""

    def __call__(self, hits: HitBatch) -> tuple[Tensor, Frame]:
        """The COLUMNS, in the shape (events, columns, slices, 2), and their frame."""
        layer, signal = hits.layer(self._layout), self.lines.signal(hits)
        frame, places = self._placed(hits, layer, signal)
        for _ in range(self._strip_rounds):
            frame, places = self._refitted(hits, layer, signal, frame, places)
        return tf.clip_by_value(self._columns(hits, layer, signal, places), -LIMIT, LIMIT), frame

    def _placed(self, hits: HitBatch, layer: Tensor, signal: Tensor) -> tuple[Frame, Places]:
        line = self.lines(hits, layer).at_shower_depth(hits)
        along, offset = line.offsets(hits)
        first, second = line.across()
        a, b = (dot(offset, tf.gather(axis, hits.event))[:, 0] / self._core for axis in (first, second))
        turn = grid_turn(hits, layer, self._pitches, (a, b), signal / (1 + a * a + b * b))
        cosine, sine = turn[:, :1], turn[:, 1:]
        axes = tf.stack([cosine * first + sine * second, cosine * second - sine * first], axis=1)
        cosine, sine = tf.gather(turn[:, 0], hits.event), tf.gather(turn[:, 1], hits.event)
        along = tf.clip_by_value(along[:, 0] / self._length, -FURTHEST, FURTHEST)
        return Frame(line, axes, 0 * axes[:, :, :2]), Places(along, cosine * a + sine * b, cosine * b - sine * a)

    def _focus(self, layer: Tensor, places: Places) -> Tensor:
        """It falls from 1 on the line to 1/2 at the kernels' width."""
        x_width, y_width = (tf.gather(widths, layer) for widths in self._widths.T)
        return 1 / (1 + tf.square(places.x / x_width) + tf.square(places.y / y_width))

    def _refitted(
        self, hits: HitBatch, layer: Tensor, signal: Tensor, frame: Frame, places: Places
    ) -> tuple[Frame, Places]:
        """A fit in each direction by itself, in which a strip counts for little along its length."""
        near, along = signal * self._focus(layer, places), places.along
        steps, moved = [], []
        for across, widths in zip((places.x, places.y), self._widths.T, strict=True):
            terms = tf.stack([along, along * along, across, along * across], axis=1)
            depth, square, offset, product = tf.unstack(
                means(hits, terms, near * tf.gather(widths**-2, layer)), 4, axis=1
            )
            slope = (product - depth * offset) / (square - depth * depth + 1e-2)
            shift = offset - slope * depth
            steps.append(tf.stack([shift, slope], axis=1))
            moved.append(across - tf.gather(shift, hits.event) - tf.gather(slope, hits.event) * along)
        return frame._replace(start=frame.start + tf.stack(steps, axis=2)), Places(along, *moved)

    def _columns(self, hits: HitBatch, layer: Tensor, signal: Tensor, places: Places) -> Tensor:
        slots = hits.event * self._slices + tf.gather(self._slice_of, layer)

        def summed(values: Tensor) -> Tensor:
            return tf.reshape(
                tf.math.unsorted_segment_sum(values, slots, hits.events * self._slices), [-1, self._slices]
            )

        def each_way(x_values: Tensor, y_values: Tensor) -> Tensor:
            return tf.stack([summed(x_values), summed(y_values)], axis=2)

        focus, root, (along, x, y) = self._focus(layer, places), tf.sqrt(signal), places
        core = signal * focus * focus
        hottest, halo, tracks = signal * signal * focus, root * tf.sqrt(focus), root * tf.square(focus * focus)
        centroids, spreads, totals = [], [], []
        # The constants bring each feature near to mean 0 and width 1, and keep those of an empty slice finite.
        for weights in (core, hottest, halo, tracks):
            total = summed(weights)[:, :, None] + 1e-4
            weighted_x, weighted_y = weights * x, weights * y
            centroid = each_way(weighted_x, weighted_y) / total
            variance = each_way(weighted_x * x, weighted_y * y) / total - centroid * centroid
            centroids.append(centroid)
            spreads.append(log(tf.nn.relu(variance) + 0.05) / 2 + 0.5)
            totals.append(log(total + 0.05) / 3 + 0 * centroid)

        core_total = summed(core) + TINY
        x_phase, y_phase = (u * tf.gather(2 * np.pi / p, layer) for u, p in zip((x, y), self._pitches.T, strict=True))
        waves = [each_way(core * f(x_phase), core * f(y_phase)) / core_total[:, :, None] for f in (tf.sin, tf.cos)]
        profile = summed(signal)
        earlier = np.triu(np.ones((self._slices, self._slices), np.float32), 1)
        common = [
            summed(core * along) / core_total,
            log(1 + profile) / 2,
            log(1 + tf.matmul(core_total, earlier)) / 3,
            log(1 + tf.reduce_sum(profile, axis=1, keepdims=True)) / 2 - 3 + 0 * profile,
        ]
        return tf.stack([*centroids, *spreads, *totals, *waves, *(tf.stack([c, c], axis=2) for c in common)], axis=1)

    def correction(self, frame: Frame, vertex: Array, truth: Truth) -> Array:
        """Shape (events, 2, 2): the shift and slope that lead to the true line, which starts at `vertex`."""
        forward = frame.line.direction
        cosine = np.sum(truth["direction"] * forward, axis=1, keepdims=True)
        offset = vertex - frame.line.point
        slope = truth["direction"] / np.maximum(cosine, LEAST_COSINE)
        # The point of the true line that is nearest, and then the one that is level with the frame's.
        offset -= np.sum(offset * truth["direction"], axis=1, keepdims=True) * truth["direction"]
        offset -= np.sum(offset * forward, axis=1, keepdims=True) * slope
        return np.stack([offset, slope], axis=1) @ frame.axes.transpose(0, 2, 1) / self.units[:, None] - frame.start

    def corrected(self, frame: Frame, correction: Tensor) -> Line:
        shift, slope = tf.unstack(tf.matmul((frame.start + correction) * self.units[:, None], frame.axes), 2, axis=1)
        return Line(frame.line.point + shift, unit(frame.line.direction + slope))


def _slices(kinds: Array, depths: Array) -> Array:
    """The slice of each layer, numbered along the flight. Layers whose rows of `kinds` differ are never mixed."""
    run = np.arange(len(depths)) // int(np.ceil(len(depths) / MOST_SLICES))
    _, group = np.unique(np.column_stack([kinds, run]), axis=0, return_inverse=True)
    mean_depths = np.bincount(group, depths) / np.bincount(group)
    return np.argsort(np.argsort(mean_depths))[group].astype(np.int32)
