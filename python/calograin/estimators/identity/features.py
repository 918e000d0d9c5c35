"""What a shower looks like from its own axis. Shifting, turning or mirroring it changes nothing."""

import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from calograin.edm.truth import Truth
from calograin.estimators.identity.patches import Patches
from calograin.estimators.inputs import Inputs
from calograin.estimators.layout import Layout
from calograin.estimators.lines import LineFit, centred, dot
from calograin.estimators.modules.flattening import flattening
from calograin.estimators.tensors import HitBatch, Tensor, between_knots, hats, log

MOST_SLICES = 32
MOMENTS = 7
RINGS = 6
WINDOW = 2.0
"""In radii of the core. Hits beyond it count less and less in the moments."""
BAND_EDGES = (0.002, 0.01, 0.04, 0.1, 0.22, 0.42, 0.7)
"""The share of the mean shower that lies before each. A soft second shower stands out only at the front."""
MAP_RINGS = 10
SECTORS = 16
SECTOR_REACH = 1.25 * math.tau / SECTORS
"""Sectors overlap, so that a cluster weighs the same at any azimuth."""
SQUARINGS = 3
FAINT_SHARE = 0.01
FAINT_RING = 0.04
FINE_LENGTH = 0.25
"""A slice's share of the shower, a ring's share of a slice and the core's moments are squashed above these."""


class Places(NamedTuple):
    """Each hit's place in its shower's frame, in units of the core's radius. All have the shape (hits,)."""

    along: Tensor
    u: Tensor
    """In the direction in which the shower is widest, towards its heavier tail."""
    v: Tensor
    radius: Tensor


def squash(values: Tensor) -> Tensor:
    """Linear near zero and logarithmic far from it."""
    return tf.sign(values) * tf.math.log(1 + tf.abs(values))


def _soft_unit(vectors: Tensor, least: float) -> Tensor:
    """A vector much shorter than `least` is mostly rounding error, and stays short."""
    return vectors * tf.math.rsqrt(dot(vectors, vectors) + least**2)


def _event_sums(hits: HitBatch, rows: Tensor) -> Tensor:
    return tf.math.unsorted_segment_sum(rows, hits.event, hits.events)


def _sums(rows: Tensor, groups: Tensor, count: Tensor, per_event: int) -> Tensor:
    """Shape (events, per_event, columns)."""
    return tf.reshape(tf.math.unsorted_segment_sum(rows, groups, count), [-1, per_event, rows.shape[1]])


class Shapes:
    """Shape (events, features): `slices` runs of features, one for each slice in depth, then those of the whole.

    A slice is a layer, or a few where there are many. A band is a run of slices.
    """

    PER_SLICE = 1 + MOMENTS + RINGS + Patches.FEATURES

    def __init__(self, layout: Layout, example: Inputs, truth: Truth) -> None:
        """The events of `example` set the scales of length and depth."""
        self._has_faces = layout.faces is not None
        self._flatten = flattening(layout, example)
        self._layout = layout = self._flatten.layout
        example = self._flatten.inputs(example)
        self._fit = LineFit(layout, example, truth)
        stride = math.ceil(layout.layers / MOST_SLICES)
        starts = np.concatenate([np.arange(count) % stride == 0 for count in np.diff(layout.first_layers)])
        self._slice_of_layer = (np.cumsum(starts) - 1).astype(np.int32)
        self.slices = int(starts.sum())
        self._patches = Patches(layout.layer_collections[starts])
        depths = self._fit.depths[starts]
        self._is_before = (depths[:, None] < depths).astype(np.float32)

        hits = centred(HitBatch.of(example))[0]
        layer, signal = hits.layer(layout), self._fit.signal(hits)
        self._halo = float(np.quantile(self._places(hits, layer, signal).radius, 0.99)) + 1
        profile = np.bincount(self._slice_of_layer[layer], signal, self.slices)
        bands = np.searchsorted(BAND_EDGES, profile @ self._is_before / profile.sum())
        self._band_of_slice = np.unique(bands, return_inverse=True)[1].astype(np.int32)
        self._bands = int(self._band_of_slice.max()) + 1

    def __call__(self, hits: HitBatch) -> Tensor:
        flat = self._flatten(hits)
        hits = centred(flat.hits)[0]
        layer, signal = hits.layer(self._layout), self._fit.signal(hits)
        places = self._places(hits, layer, signal)
        in_slice = tf.gather(self._slice_of_layer, layer)
        groups, count = hits.event * self.slices + in_slice, hits.events * self.slices
        band = tf.gather(self._band_of_slice, in_slice)
        bands = hits.event * self._bands + band

        moments, rings = self._moments(signal, places), hats(self._ring_fraction(places), RINGS) * signal[:, None]
        rows = tf.concat([moments, rings], axis=1)
        slice_sums = _sums(rows, groups, count, self.slices)
        slice_signal = slice_sums[:, :, 0]
        total = 1 + tf.reduce_sum(slice_signal, axis=1, keepdims=True)
        before = tf.matmul(slice_signal, self._is_before)
        per_slice = [
            tf.stack([squash(slice_signal / total / FAINT_SHARE), squash(before)], axis=2),
            self._summarise(slice_sums),
            self._patches(signal, hits.cell[:, 2:], groups, count),
        ]

        cos, sin = (each[:, None] / (places.radius[:, None] + 0.1) for each in (places.u, places.v))
        harmonics = (rows, rings * cos, rings * (cos * cos - sin * sin))
        band_sums = [_sums(each, bands, hits.events * self._bands, self._bands) for each in harmonics]
        whole = [
            log(total),
            squash(hits.sums(signal, hits.collection, self._layout.collections) / total / FAINT_SHARE),
            self._summarise(tf.concat(band_sums, axis=2)),
            self._clusters(signal, places, bands, hits.events * self._bands),
        ]
        if self._has_faces:
            whole.append(squash(flat.outside[:, None] / FAINT_SHARE))
        parts = [tf.concat(per_slice, axis=2), *whole]
        return tf.concat([tf.reshape(part, [-1, math.prod(part.shape[1:])]) for part in parts], axis=1)

    def _places(self, hits: HitBatch, layer: Tensor, signal: Tensor) -> Places:
        line = self._fit(hits, layer)
        if self._layout.layers == 1:
            # One layer gives no direction, and all distances in it are transverse.
            line = line._replace(direction=0 * line.direction)
        along, across = (each / self._fit.core for each in line.offsets(hits))
        squared = dot(across, across)
        weights = signal[:, None] / (1 + squared / WINDOW**2)
        total = _event_sums(hits, weights) + 1

        # A high power of the second moments turns any vector to their main axis, and keeps its side.
        outer = tf.reshape((weights * across)[:, :, None] * across[:, None, :], [-1, 9])
        moments = _event_sums(hits, outer) / total
        for _ in range(SQUARINGS):
            matrix = tf.reshape(_soft_unit(moments, 1e-4), [-1, 3, 3])
            moments = tf.reshape(tf.matmul(matrix, matrix), [-1, 9])
        tail = _event_sums(hits, weights * across * squared) / total
        first = _soft_unit(tf.reduce_sum(tf.reshape(moments, [-1, 3, 3]) * tail[:, None, :], axis=2), 1e-3)
        peak = _event_sums(hits, weights * across * signal[:, None]) / (_event_sums(hits, signal[:, None] ** 2) + 1)
        second = _soft_unit(peak - dot(peak, first) * first, 1e-3)
        u, v = (dot(across, tf.gather(axis, hits.event))[:, 0] for axis in (first, second))
        return Places(along[:, 0], u, v, tf.sqrt(squared[:, 0]))

    def _ring_fraction(self, places: Places) -> Tensor:
        """0 on the axis and 1 at the edge of the halo, on a nearly logarithmic scale."""
        return tf.math.log(1 + 2 * places.radius) / math.log(1 + 2 * self._halo)

    def _moments(self, signal: Tensor, places: Places) -> Tensor:
        """What each hit adds: its signal, one count, its depth, and the first and second moments of the core."""
        along, u, v, radius = places
        core = signal / (1 + (radius / WINDOW) ** 2)
        transverse = [core * u, core * v, core * u * u, core * v * v]
        return tf.stack([signal, tf.sign(signal), signal * along, *transverse], axis=1)

    def _summarise(self, sums: Tensor) -> Tensor:
        """From sums of the moments and then of rings. With less than a typical hit in them, they give nearly zero."""
        means = sums / (1 + sums[:, :, :1])
        depth, u, v, second, rings = tf.split(means[:, :, 2:], [1, 1, 1, 2, sums.shape[2] - MOMENTS], axis=2)
        widths = second - tf.concat([u * u, v * v], axis=2)
        core = tf.concat([u, widths], axis=2)
        return squash(tf.concat([sums[:, :, :2], depth, core / FINE_LENGTH, rings / FAINT_RING], axis=2))

    def _clusters(self, signal: Tensor, places: Places, bands: Tensor, count: Tensor) -> Tensor:
        """For each ring, and down to each band in depth: how far the fullest sector stands out, and the mean of all."""
        angles = np.arange(SECTORS) * math.tau / SECTORS
        bearing = _soft_unit(tf.stack([places.u, places.v], axis=1), 0.1)
        cosines = tf.matmul(bearing, np.array([np.cos(angles), np.sin(angles)], np.float32))
        sectors = tf.nn.relu(cosines - math.cos(SECTOR_REACH))
        # A power below one keeps a single hard hit from passing for a cluster.
        amplitude = tf.sqrt(signal * tf.sqrt(signal)) / (1 - math.cos(SECTOR_REACH))
        ring, outer = between_knots(self._ring_fraction(places), MAP_RINGS)
        inner_part, outer_part = (
            tf.math.unsorted_segment_sum(sectors * share[:, None], bands * MAP_RINGS + ring + step, count * MAP_RINGS)
            for step, share in enumerate((amplitude * (1 - outer), amplitude * outer))
        )
        polar = tf.cumsum(tf.reshape(inner_part + outer_part, [-1, self._bands, MAP_RINGS, SECTORS]), axis=1)
        fullest, mean = tf.reduce_max(polar, axis=3), tf.reduce_mean(polar, axis=3)
        return squash(tf.concat([(fullest - mean) * tf.math.rsqrt(1 + mean), mean], axis=2))
