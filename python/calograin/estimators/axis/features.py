"""A shower as the default axis sees it: in the frame of a first line, with nothing that says where that line is."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from calograin.estimators.axis.base import Events
from calograin.estimators.base import Array
from calograin.estimators.inputs import Inputs
from calograin.estimators.layout import Layout
from calograin.estimators.lines import Line, LineFit, centred, dot, group_means, means, unit
from calograin.estimators.neighbours import Neighbours
from calograin.estimators.tensors import TINY, HitBatch, Tensor, log

MOST_SLICES = 32
WIDEST_PITCH = 30.0
"""In units of the core. A layer with one cell across counts as having cells of this size."""


class View(NamedTuple):
    """Lengths across the first line are in units of the shower's core, and those along it of its length."""

    hit_features: Tensor
    """Shape (hits, features). The first is ln(signal)."""
    across: Tensor
    """Shape (hits, 2), along the two axes of the cells."""
    along: Tensor
    """Shape (hits, 1), from the shower's energy-weighted depth."""
    slot: Tensor
    """Shape (hits,): event * slices + slice."""
    slice_features: Tensor
    """Shape (events, slices, features). The first two are the slice's place along the line, and ln(1 + signal)."""


class Frame(NamedTuple):
    """Where a View lies in the detector."""

    line: Line
    axes: Tensor
    """Shape (events, 2, 3): unit vectors across the line."""
    signal: Tensor
    """Shape (events,)."""


class Viewer:
    """A slice is a layer, or a few neighbouring ones if there are many."""

    def __init__(self, layout: Layout, example: Events) -> None:
        self._layout = layout
        self._lines = lines = LineFit(layout, *example)
        self.neighbours = Neighbours(layout)
        hits = HitBatch.of(example.inputs)
        layer, signal = hits.layer(layout).numpy(), lines.signal(hits).numpy()
        self.core = lines.core
        self.length = max(float(np.sqrt(np.cov(lines.depths[layer], aweights=signal))), lines.core)
        self._pitches = _pitches(example.inputs, layer, layout.layers, WIDEST_PITCH * lines.core)
        self._slice_of = _slices(layout, lines.depths, self._pitches)
        self.slices = int(self._slice_of.max()) + 1
        members = np.eye(self.slices, dtype=np.float32)[self._slice_of]
        self.pitches = members.T @ self._pitches / members.sum(axis=0)[:, None] / lines.core
        """Shape (slices, 2): the size of the cells, in units of the core."""
        collection = np.repeat(np.arange(layout.collections), np.diff(layout.first_layers))
        self._collections = np.eye(layout.collections, dtype=np.float32)[collection, 1:]

    def __call__(self, hits: HitBatch) -> tuple[View, Frame]:
        hits, middle = centred(hits)
        layer, signal = hits.layer(self._layout), self._lines.signal(hits)
        line = self._lines(hits, layer).at_shower_depth(hits)
        along, offset = line.offsets(hits)
        along, offset = along / self.length, offset / self.core
        near = signal / (1 + dot(offset, offset)[:, 0])
        axes = self._cell_axes(hits, layer, line, offset, near)
        across = tf.reduce_sum(tf.gather(axes, hits.event) * offset[:, None], axis=2)

        in_slice = tf.gather(self._slice_of, layer)
        slot = hits.event * self.slices + in_slice
        profile, near_profile = (hits.sums(each, in_slice, self.slices) for each in (signal, near))
        total = tf.reduce_sum(profile, axis=1, keepdims=True)
        earlier = np.triu(np.ones((self.slices, self.slices), np.float32), 1)
        columns = [
            hits.sums(near * along[:, 0], in_slice, self.slices) / (near_profile + TINY),
            log(1 + profile),
            log(1 + tf.matmul(near_profile, earlier)) / 2,
            log(1 + total) / 2 - 2 + 0 * profile,
        ]
        slice_features = tf.stack(columns, axis=2)

        around = self.neighbours(hits._replace(energy=signal), layer)
        own = [log(signal + 1e-2), *(log(1 + sums) for sums in around[:3]), log(1 + around.occupied)]
        of_slice = tf.gather(tf.reshape(slice_features, [-1, len(columns)]), slot)
        features = tf.concat([tf.stack(own, axis=1), of_slice], axis=1)
        if self._layout.collections > 1:
            features = tf.concat([features, tf.gather(self._collections, layer)], axis=1)
        frame = Frame(Line(line.point + middle, line.direction), axes, total[:, 0])
        return View(features, across, along, slot, slice_features), frame

    def _cell_axes(self, hits: HitBatch, layer: Tensor, line: Line, offset: Tensor, weights: Tensor) -> Tensor:
        """Shape (events, 2, 3): the directions across the line in which the two cell indices grow, up to their signs.

        They come from the event's own hits, by regressing position on index within layers, so they turn with it.
        """
        first, second = line.across()
        plane = tf.concat([dot(offset, tf.gather(axis, hits.event)) for axis in (first, second)], axis=1)
        groups, count = hits.event * self._layout.layers + layer, hits.events * self._layout.layers

        def within_layers(values: Tensor) -> Tensor:
            return values - tf.gather(group_means(values, weights, groups, count), groups)

        index = tf.cast(hits.cell[:, 2:], tf.float32)
        index -= tf.round(tf.gather(group_means(index, weights, groups, count), groups))
        u, v = tf.unstack(within_layers(index) * tf.gather(self._pitches / self.core, layer), 2, axis=1)
        x, y = tf.unstack(plane, 2, axis=1)
        products = tf.stack([u * u, v * v, u * v, u * x, u * y, v * x, v * y, x * x - y * y, 2 * x * y], axis=1)
        uu, vv, uv, ux, uy, vx, vy, stretch, shear = tf.unstack(means(hits, products, weights), 9, axis=1)
        ridge = 1e-2 * (uu + vv) + 1e-4
        uu, vv = uu + ridge, vv + ridge
        determinant = uu * vv - uv * uv
        u_x, u_y = (vv * ux - uv * vx) / determinant, (vv * uy - uv * vy) / determinant
        v_x, v_y = (uu * vx - uv * ux) / determinant, (uu * vy - uv * uy) / determinant

        # At twice the angle, an axis has no sign, and the two indices vote for the same one.
        # Where neither varies, the shower's own long side decides.
        vote = 1e-2 * tf.math.rsqrt(stretch * stretch + shear * shear + 1e-4)
        cosine = u_x * u_x - u_y * u_y - v_x * v_x + v_y * v_y + vote * stretch + 1e-9
        sine = 2 * (u_x * u_y - v_x * v_y) + vote * shear
        norm = tf.sqrt(cosine * cosine + sine * sine)
        halves = tf.stack([norm + cosine, sine], axis=1), tf.stack([sine, norm - cosine], axis=1)
        half = unit(tf.where(cosine[:, None] >= 0, *halves) / (norm[:, None] + TINY))
        c, s = half[:, :1], half[:, 1:]
        return tf.stack([c * first + s * second, c * second - s * first], axis=1)


def _pitches(inputs: Inputs, layer: Array, layers: int, widest: float) -> Array:
    """Shape (layers, 2): the distance between neighbouring cells along each index, in mm."""
    event = HitBatch.of(inputs).event
    pitches = np.full((layers, 2), widest, np.float32)
    for axis in range(2):
        index, other = inputs.cell[:, 2 + axis], inputs.cell[:, 3 - axis]
        order = np.lexsort((index, other, layer, event))
        same_row = ~np.diff(np.column_stack([event, layer, other])[order], axis=0).any(axis=1)
        steps = np.diff(index[order])
        pairs = same_row & (steps > 0)
        distances = np.linalg.norm(np.diff(inputs.position[order], axis=0)[pairs], axis=1) / steps[pairs]
        pair_layer = layer[order][1:][pairs]
        for each in np.unique(pair_layer):
            pitches[each, axis] = np.clip(np.median(distances[pair_layer == each]), 1e-3 * widest, widest)
    return pitches


def _slices(layout: Layout, depths: Array, pitches: Array) -> Array:
    """The slice of each layer, numbered along the flight. Collections, and crossed strips, are never mixed."""
    collection = np.repeat(np.arange(layout.collections), np.diff(layout.first_layers))
    run = np.arange(layout.layers) // int(np.ceil(layout.layers / MOST_SLICES))
    shape = np.round(np.log(pitches[:, 0] / pitches[:, 1]) / 2).clip(-1, 1)
    _, group = np.unique(np.column_stack([collection, run, shape]), axis=0, return_inverse=True)
    mean_depths = np.bincount(group, depths) / np.bincount(group)
    return np.argsort(np.argsort(mean_depths))[group].astype(np.int32)
