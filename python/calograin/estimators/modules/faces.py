"""Finding the flat faces of a calorimeter from its hits alone, so that files without a geometry work too.

A face is all that lies in one set of parallel layers: a stave with its modules, or an endcap. Three hits that form a
corner in the cell indices give the directions of both indices, and so a normal. Each common normal is a face.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from calograin.edm.events import owners
from calograin.estimators.inputs import Inputs

Array = NDArray[Any]

GLIMPSE_HITS = 40_000
"""So many of a collection tell whether it is one flat stack."""
MOST_HITS = 600_000
MOST_CORNERS = 30_000
MOST_FACES = 36
LEAST_CORNERS = 4
"""Of a face."""
LONGEST_STEP = 1.5
"""In usual steps of the layer. A hit that is farther has the next index by chance, in another module."""
CANDIDATES = 40
PARALLEL = math.cos(math.radians(1))
DISTINCT = math.cos(math.radians(5))
"""Normals between these two cosines are those of a curved surface."""
FACING = math.cos(math.radians(25))
"""A face shades another if their normals are as close as this, whatever the numbers of sides of two barrels."""
EXPLAINED = 0.7
"""The share of a collection's corners, and of its hits, that must lie on its faces."""
NEARLY_ALL = 0.98
MINOR_SHARE = 0.1
"""A collection with less of the hits, as an HCAL behind photons, may have too few to show its faces."""
PLANE_TOLERANCE = 1.0
"""In mm."""
REPEATED = 0.1
"""If this share of the indices that come twice are in two places, they are local to modules."""


@dataclass(frozen=True)
class Faces:
    """Those of all collections. One whose faces are unknown has a single one, with a normal and axes of zero."""

    collection: Array
    """Shape (faces,)."""
    normals: Array
    """Shape (faces, 3): unit vectors toward the deeper layers."""
    axes: Array
    """Shape (faces, 2, 3): unit vectors along the two cell indices."""
    fronts: Array
    """Shape (faces,): how far the first layer's plane is from the origin, in mm."""
    depths: Array
    """Shape (layers,): how far each lies behind its collection's first, in mm."""
    pitches: Array
    """Shape (layers, 2), in mm."""
    indexed: Array
    """Shape (collections,): whether the cell indices run through a whole face, and do not start anew in modules."""

    @property
    def tiers(self) -> Array:
        """Shape (collections,): how many collections lie in front of each. A barrel and its endcap are in one tier."""
        shades = (self.normals @ self.normals.T > FACING) & (self.fronts[:, None] < self.fronts)
        members = np.eye(len(self.indexed))[self.collection]
        in_front = members.T @ shades @ members > 0
        np.fill_diagonal(in_front, False)
        unknown = members.T @ self.normals.any(axis=1) == 0
        return np.where(unknown, len(unknown) + np.arange(len(unknown)), in_front.sum(axis=0))


class Cells(NamedTuple):
    """The hits of one collection."""

    event: Array
    layer: Array
    """From 0, without gaps."""
    indices: Array
    position: Array


class Corners(NamedTuple):
    """Hits that have a neighbour along each index."""

    layer: Array
    position: Array
    steps: Array
    """Shape (corners, 2, 3): the vectors to the next cell along each index."""
    normal: Array
    """It points away from the origin."""


def find_faces(inputs: Inputs, layer: Array, counts: Array) -> Faces | None:
    """`layer` is each hit's within its collection, and `counts` are the collections' numbers of layers.

    There are none for flat stacks in a row, whose indices say all, and none for curved layers.
    """
    chosen = [np.flatnonzero((inputs.cell[:, 0] == number) & (inputs.energy > 0)) for number in range(len(counts))]
    event = owners(inputs.offsets)

    def cells(number: int, most: int) -> Cells:
        """Those of whole events from all over the sample."""
        hits = chosen[number]
        hits = hits[event[hits] % math.ceil(len(hits) / most) == 0] if len(hits) > most else hits
        return Cells(event[hits], layer[hits], inputs.cell[hits, 2:], inputs.position[hits].astype(float))

    if _in_one_row([cells(number, GLIMPSE_HITS) for number in range(len(counts))]):
        return None
    parts = []
    for number, count in enumerate(counts):
        part = _faces_of(cells(number, MOST_HITS), count)
        if part is None and len(chosen[number]) > MINOR_SHARE * sum(map(len, chosen)):
            return None
        parts.append(part or _unknown(count))
    joined = {name: np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])}
    joined["collection"] = np.repeat(np.arange(len(parts)), [len(part.fronts) for part in parts])
    faces = Faces(**joined)
    known = faces.normals[faces.normals.any(axis=1)]
    return None if faces.indexed.all() and (known @ known.T > DISTINCT).all() else faces


def _in_one_row(collections: list[Cells]) -> bool:
    """Whether all layers are parallel, and no index comes twice in one of them."""
    normals = []
    for cells in collections:
        corners = _corners(cells)
        if len(corners.layer) and _indices_repeat(cells, 0 * cells.layer, corners):
            return False
        normals.append(corners.normal)
    joined = np.concatenate(normals)
    return not len(joined) or np.mean(np.abs(joined @ _commonest(joined)) > DISTINCT) > NEARLY_ALL


def _keys(*columns: Array) -> Array:
    """One number for each row. A step of one in a column never gives the number of another row."""
    keys = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        steps = column.astype(np.int64) - column.min(initial=0)
        keys = keys * np.uint64(steps.max(initial=0) + 2) + steps.astype(np.uint64)
    return keys


def _corners(cells: Cells) -> Corners:
    u, v = cells.indices.T
    following = []
    for across, along in ((v, u), (u, v)):
        keys = _keys(cells.event, cells.layer, across, along)
        order = np.argsort(keys)
        adjacent = np.diff(keys[order]) == 1
        neighbour = np.full(len(keys), -1)
        neighbour[order[:-1][adjacent]] = order[1:][adjacent]
        following.append(neighbour)
    hits = np.flatnonzero(np.minimum(*following) >= 0)
    hits = hits[:: len(hits) // MOST_CORNERS + 1]
    position = cells.position[hits]
    steps = np.stack([cells.position[neighbour[hits]] - position for neighbour in following], axis=1)
    normal = np.cross(steps[:, 0], steps[:, 1])
    normal[np.sum(normal * position, axis=1) < 0] *= -1
    layer, is_real = cells.layer[hits], normal.any(axis=1)
    for lengths in np.linalg.norm(steps, axis=2).T if len(hits) else ():
        is_real &= lengths < LONGEST_STEP * _medians(lengths, layer, layer.max() + 1)[layer]
    return Corners(layer[is_real], position[is_real], steps[is_real], _unit(normal[is_real]))


def _indices_repeat(cells: Cells, face: Array, corners: Corners) -> bool:
    """Whether the same indices, in the same layer of the same face, stand for cells that are apart."""
    keys = _keys(face, cells.layer, *cells.indices.T)
    order = np.argsort(keys, kind="stable")
    distances = np.linalg.norm(np.diff(cells.position[order], axis=0)[np.diff(keys[order]) == 0], axis=1)
    longest_side = np.quantile(np.linalg.norm(corners.steps, axis=2), 0.9)
    return bool(np.sum(distances > 2 * longest_side) > REPEATED * len(distances))


def _unit(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def _commonest(directions: Array) -> Array:
    candidates = directions[:: len(directions) // CANDIDATES + 1]
    agree = candidates @ directions.T > PARALLEL
    return _unit(np.median(directions[agree[agree.sum(axis=1).argmax()]], axis=0))


def _normals(corners: Corners) -> Array:
    normals: list[Array] = []
    rest = corners.normal
    while len(rest) and len(normals) < MOST_FACES:
        normal = _commonest(rest)
        if np.sum(rest @ normal > PARALLEL) < LEAST_CORNERS:
            break
        normals.append(normal)
        rest = rest[rest @ normal < DISTINCT]
    return np.reshape(normals, (-1, 3))


def _axes(steps: Array, normal: Array) -> Array:
    """Shape (2, 3), from the steps of one face's corners. Where its modules are turned, the commonest decides."""
    directions = _unit(steps[:, 0])
    alike = directions @ _commonest(directions) > FACING
    first, second = np.median(steps[alike], axis=0)
    side = _unit(np.cross(normal, first))
    return np.array([np.cross(side, normal), side if side @ second > 0 else -side])


def _medians(values: Array, groups: Array, count: int) -> Array:
    """Shape (count,). It is not a number for an empty group."""
    order = np.lexsort((values, groups))
    sizes = np.bincount(groups, minlength=count)
    middles = np.minimum(np.cumsum(sizes) - sizes + sizes // 2, len(values) - 1)
    return np.where(sizes > 0, values[order[middles]], np.nan)


def _filled(by_layer: Array) -> Array:
    """A layer that has no value gets that of the nearest."""
    known = np.flatnonzero(np.isfinite(by_layer))
    return by_layer[known[np.abs(np.arange(len(by_layer))[:, None] - known).argmin(axis=1)]]


def _faces_of(cells: Cells, layers: int) -> Faces | None:
    corners = _corners(cells)
    normals = _normals(corners)
    cosines = corners.normal @ normals.T
    on_a_face = (cosines > PARALLEL).any(axis=1)
    if on_a_face.sum() <= EXPLAINED * len(corners.layer):
        return None
    corners, face = Corners(*(each[on_a_face] for each in corners)), cosines[on_a_face].argmax(axis=1)

    # A plane's distance is a term of its face plus one of its layer. They are fitted by turns.
    distance, shifts = np.sum(corners.position * normals[face], axis=1), np.zeros(len(normals))
    for _ in range(3):
        planes = _medians(distance - shifts[face], corners.layer, layers)
        shifts = _medians(distance - planes[corners.layer], face, len(normals))
    # A layer with no corner takes its plane from its hits, most of which lie on the face that they are farthest along.
    some = Cells(*(each[:: len(each) // GLIMPSE_HITS + 1] for each in cells))
    heights = some.position @ normals.T - shifts
    planes = _filled(np.where(np.isnan(planes), _medians(heights.max(axis=1), some.layer, layers), planes))
    misses = np.abs(heights - planes[some.layer, None])
    if np.mean(misses.min(axis=1) < PLANE_TOLERANCE) < EXPLAINED or planes.argmin() > layers // 4:
        return None

    pitches = [_filled(_medians(lengths, corners.layer, layers)) for lengths in np.linalg.norm(corners.steps, axis=2).T]
    return Faces(
        collection=np.zeros(len(normals), int),
        normals=normals,
        axes=np.array([_axes(corners.steps[face == number], normal) for number, normal in enumerate(normals)]),
        fronts=planes.min() + shifts,
        depths=planes - planes.min(),
        pitches=np.column_stack(pitches),
        indexed=np.array([not _indices_repeat(some, misses.argmin(axis=1), corners)]),
    )


def _unknown(layers: int) -> Faces:
    """Its hits keep their layers and indices. The depths give only the layers' order."""
    return Faces(
        collection=np.zeros(1, int),
        normals=np.zeros((1, 3)),
        axes=np.zeros((1, 2, 3)),
        fronts=np.zeros(1),
        depths=np.arange(layers, dtype=float),
        pitches=np.ones((layers, 2)),
        indexed=np.array([True]),
    )
