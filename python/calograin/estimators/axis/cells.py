"""The size and orientation of the cells, read from the hits alone."""

import numpy as np
import tensorflow as tf

from calograin.estimators.base import Array
from calograin.estimators.lines import group_means, means, unit
from calograin.estimators.tensors import TINY, HitBatch, Tensor

LEAST_PAIRS = 10
"""A layer with fewer pairs of hits in one row of cells takes its pitches from the nearest that has enough."""
INDEX_RIDGE = 1e-2
SHOWER_VOTE = 1e-2
"""The say of the shower's own long side in the orientation, beside 1 for each index."""


def measure_pitches(hits: HitBatch, layer: Array, layers: int, widest: float) -> Array:
    """Shape (layers, 2): the distance between neighbouring cells along each index, in mm.

    It is `widest` where no shower has two cells in a row, as in a layer that is one cell across.
    """
    pitches, pairs = np.full((layers, 2), widest, np.float32), np.zeros(layers)
    for axis in range(2):
        index, row = hits.cell[:, 2 + axis], hits.cell[:, 3 - axis]
        order = np.lexsort((index, row, hits.event, layer))
        same_row = ~np.diff(np.column_stack([hits.event, layer, row])[order], axis=0).any(axis=1)
        steps = np.diff(index[order])
        paired = same_row & (steps > 0)
        distances = np.linalg.norm(np.diff(np.asarray(hits.position)[order], axis=0)[paired], axis=1) / steps[paired]
        for each, start, count in zip(*np.unique(layer[order][1:][paired], True, return_counts=True), strict=True):
            pitches[each, axis] = np.clip(np.median(distances[start : start + count]), 1e-3 * widest, widest)
            pairs[each] += count
    measured = np.flatnonzero(pairs >= min(LEAST_PAIRS, pairs.max()))
    return pitches[measured[np.abs(np.arange(layers)[:, None] - measured).argmin(axis=1)]]


def grid_turn(hits: HitBatch, layer: Tensor, pitches: Array, place: tuple[Tensor, Tensor], weights: Tensor) -> Tensor:
    """Shape (events, 2): the unit vector along which the first cell index runs, up to its sign.

    `place` has the hits' two coordinates across the shower, in the unit of `pitches`, and the vector is in those. It
    comes from regressing them on the indices within each layer, so it turns with the event.
    """
    groups, count = hits.event * len(pitches) + layer, hits.events * len(pitches)
    index = tf.cast(hits.cell[:, 2:], tf.float32)
    # Whole numbers go first, so that an index in the thousands leaves no rounding error to regress on.
    index -= tf.round(tf.gather(group_means(index, weights, groups, count), groups))
    index -= tf.gather(group_means(index, weights, groups, count), groups)
    u, v = tf.unstack(index * tf.gather(pitches, layer), 2, axis=1)
    x, y = place
    products = tf.stack([u * u, v * v, u * v, u * x, u * y, v * x, v * y, x * x - y * y, 2 * x * y], axis=1)
    uu, vv, uv, ux, uy, vx, vy, stretch, shear = tf.unstack(means(hits, products, weights), 9, axis=1)
    ridge = INDEX_RIDGE * (uu + vv + INDEX_RIDGE)
    uu, vv = uu + ridge, vv + ridge
    determinant = uu * vv - uv * uv
    x_by_u, y_by_u = (vv * ux - uv * vx) / determinant, (vv * uy - uv * vy) / determinant
    x_by_v, y_by_v = (uu * vx - uv * ux) / determinant, (uu * vy - uv * uy) / determinant

    # At twice the angle an axis has no sign, and the two indices vote for the same one.
    # Where neither varies the shower decides, and where its hits lie on one line any axis will do.
    vote = SHOWER_VOTE * tf.math.rsqrt(stretch * stretch + shear * shear + 1e-4)
    cosine = tf.square(x_by_u) - tf.square(y_by_u) - tf.square(x_by_v) + tf.square(y_by_v) + vote * stretch + 1e-9
    sine = 2 * (x_by_u * y_by_u - x_by_v * y_by_v) + vote * shear
    return _half_angle(cosine, sine)


def _half_angle(cosine: Tensor, sine: Tensor) -> Tensor:
    """Each of the two formulas cancels to nothing on one side."""
    norm = tf.sqrt(cosine * cosine + sine * sine)
    right, left = tf.stack([norm + cosine, sine], axis=1), tf.stack([sine, norm - cosine], axis=1)
    return unit(tf.where(cosine[:, None] >= 0, right, left) / (norm[:, None] + TINY))
