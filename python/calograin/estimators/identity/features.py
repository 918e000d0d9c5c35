"""What a shower looks like from its own axis. Shifting, turning or mirroring it changes nothing."""

import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from calograin.edm.truth import Truth
from calograin.estimators.inputs import Inputs
from calograin.estimators.layout import Layout
from calograin.estimators.lines import LineFit, centred, dot
from calograin.estimators.tensors import HitBatch, Tensor, between_knots, hats, log

MOST_SLICES = 32
SLICE_RINGS = 6
HOTTEST = 6
BAND_EDGES = (0.01, 0.05, 0.15, 0.35, 0.65)
"""The share of the mean shower that lies before each. A soft second shower stands out only at the front."""
MAP_RINGS = 10
SECTORS = 16
SECTOR_REACH = 1.5 * math.tau / SECTORS
"""Sectors overlap, so that a cluster weighs the same at any azimuth."""
SQUARINGS = 3
FAINT_SHARE = 0.01
"""Shares enter by their logarithm above this, and linearly below."""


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


class Shapes:
    """Shape (events, features): `slices` runs of features, one for each slice in depth, then `whole` of the shower.

    A slice is a layer, or a few where there are many.
    """

    PER_SLICE = 5 + 5 + 4 * SLICE_RINGS + 4 + 5 * (HOTTEST - 1)

    def __init__(self, layout: Layout, example: Inputs, truth: Truth) -> None:
        """The events of `example` set the scales of length and depth."""
        self._layout = layout
        self._fit = LineFit(layout, example, truth)
        stride = math.ceil(layout.layers / MOST_SLICES)
        starts = np.concatenate([np.arange(count) % stride == 0 for count in np.diff(layout.first_layers)])
        self._slice_of_layer = (np.cumsum(starts) - 1).astype(np.int32)
        self.slices = int(starts.sum())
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
        hits = centred(hits)[0]
        layer, signal = hits.layer(self._layout), self._fit.signal(hits)
        places = self._places(hits, layer, signal)
        in_slice = tf.gather(self._slice_of_layer, layer)
        groups = hits.event * self.slices + in_slice

        rows = tf.math.unsorted_segment_sum(self._rows(signal, places), groups, hits.events * self.slices)
        sums = tf.reshape(rows, [-1, self.slices, rows.shape[1]])
        slice_signal, counts = sums[:, :, 0], sums[:, :, 1]
        total = 1 + tf.reduce_sum(slice_signal, axis=1, keepdims=True)
        before = tf.matmul(slice_signal, self._is_before)
        per_slice = [
            tf.stack([squash(slice_signal / total / FAINT_SHARE), squash(before)], axis=2),
            self._summarise(sums),
            tf.reshape(self._hottest(signal, places, groups, slice_signal, counts), [-1, self.slices, 5 * HOTTEST - 1]),
        ]
        in_band = np.eye(self._bands, dtype=np.float32)[self._band_of_slice]
        band_sums = tf.reduce_sum(sums[:, :, None] * in_band[:, :, None], axis=1)
        whole = [
            log(total),
            squash(hits.sums(signal, hits.collection, self._layout.collections) / total / FAINT_SHARE),
            self._summarise(band_sums),
            self._clusters(hits, signal, places, tf.gather(self._band_of_slice, in_slice)),
        ]
        parts = [tf.concat(per_slice, axis=2), *whole]
        return tf.concat([tf.reshape(part, [-1, math.prod(part.shape[1:])]) for part in parts], axis=1)

    def _places(self, hits: HitBatch, layer: Tensor, signal: Tensor) -> Places:
        line = self._fit(hits, layer)
        if self._layout.layers == 1:
            # One layer gives no direction, and all distances in it are transverse.
            line = line._replace(direction=0 * line.direction)
        along, across = (each / self._fit.core for each in line.offsets(hits))
        squared = dot(across, across)
        weights = signal[:, None] / (1 + squared / 4)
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

    def _rows(self, signal: Tensor, places: Places) -> Tensor:
        """What each hit adds to its slice: its signal, one count, moments, and harmonics of the azimuth in rings."""
        along, u, v, radius = places
        core = signal / (1 + radius**2 / 4)
        moments = [
            signal,
            tf.sign(signal),
            signal * along,
            core * u,
            core * v,
            core * u * u,
            core * v * v,
            core * u * v,
        ]
        cos, sin = u / (radius + 0.1), v / (radius + 0.1)
        rings = hats(self._ring_fraction(places), SLICE_RINGS) * signal[:, None]
        harmonics = [rings * each[:, None] for each in (cos, sin, cos * cos - sin * sin)]
        return tf.concat([tf.stack(moments, axis=1), rings, *harmonics], axis=1)

    def _summarise(self, sums: Tensor) -> Tensor:
        """Features of summed rows. A slice with less than a typical hit in it has nearly none."""
        means = sums / (1 + sums[:, :, :1])
        u, v = means[:, :, 3:4], means[:, :, 4:5]
        widths = means[:, :, 5:8] - tf.concat([u * u, v * v, u * v], axis=2)
        scaled = [sums[:, :, :2], means[:, :, 2:3], 4 * u, 4 * v, 4 * widths, means[:, :, 8:] / (4 * FAINT_SHARE)]
        return squash(tf.concat(scaled, axis=2))

    def _hottest(self, signal: Tensor, places: Places, groups: Tensor, totals: Tensor, counts: Tensor) -> Tensor:
        """The hottest hits of each slice. In coarse cells, how they share the energy is all that shows a width."""
        precise = tf.cast(signal, tf.float64)
        keys = precise / (1 + precise) - tf.cast(groups, tf.float64)
        # One more hit, with no signal, sorts last and stands in for those that a slice lacks.
        keys = tf.concat([keys, np.array([-1e18])], axis=0)
        order = tf.math.top_k(keys, tf.size(keys)).indices
        table = tf.concat([tf.stack([signal, places.u, places.v], axis=1), np.zeros((1, 3), np.float32)], axis=0)

        sizes = tf.math.unsorted_segment_sum(tf.ones_like(signal), groups, tf.size(counts))
        ranks = np.arange(HOTTEST, dtype=np.int32)
        rows = tf.cast(tf.cumsum(sizes) - sizes, tf.int32)[:, None] + ranks
        present = tf.cast(ranks.astype(np.float32) < tf.reshape(counts, [-1, 1]), tf.float32)[:, :, None]
        hot = tf.gather(table, tf.gather(order, tf.minimum(rows, tf.size(signal)))) * present

        shares = hot[:, :, 0] / (1 + tf.reshape(totals, [-1, 1])) / FAINT_SHARE
        first = hot[:, 0, 1:]
        steps = (hot[:, 1:, 1:] - first[:, None]) * present[:, 1:]
        towards_second = dot(steps, _soft_unit(steps[:, :1], 0.1))
        others = tf.concat([steps, tf.sqrt(dot(steps, steps)), towards_second], axis=2)
        parts = [shares, first, tf.sqrt(dot(first, first)), tf.reshape(others, [-1, 4 * (HOTTEST - 1)])]
        return squash(tf.concat(parts, axis=1))

    def _clusters(self, hits: HitBatch, signal: Tensor, places: Places, band: Tensor) -> Tensor:
        """For each ring, and up to each band in depth: the fullest sector, and the mean of all."""
        angles = np.arange(SECTORS) * math.tau / SECTORS
        bearing = _soft_unit(tf.stack([places.u, places.v], axis=1), 0.1)
        cosines = tf.matmul(bearing, np.array([np.cos(angles), np.sin(angles)], np.float32))
        # The root keeps one hard hit from passing for a cluster.
        sectors = tf.nn.relu(cosines - math.cos(SECTOR_REACH)) * tf.sqrt(signal)[:, None] / (1 - math.cos(SECTOR_REACH))
        ring, outer = between_knots(self._ring_fraction(places), MAP_RINGS)
        groups, count = (hits.event * self._bands + band) * MAP_RINGS + ring, hits.events * self._bands * MAP_RINGS
        polar = tf.math.unsorted_segment_sum(sectors * (1 - outer[:, None]), groups, count)
        polar += tf.math.unsorted_segment_sum(sectors * outer[:, None], groups + 1, count)
        polar = tf.cumsum(tf.reshape(polar, [-1, self._bands, MAP_RINGS, SECTORS]), axis=1)
        fullest, mean = tf.reduce_max(polar, axis=3), tf.reduce_mean(polar, axis=3)
        return squash(tf.concat([(fullest - mean) * tf.math.rsqrt(1 + mean), mean], axis=2))
