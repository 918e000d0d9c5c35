"""Which merged cells polygons cover, and where the covered part of each is centred.

By Green's theorem, an area and its first moments are integrals along its boundary. Each piece of boundary adds a strip
that reaches from it to the left end of its row of cells, and the strips of the far side take away what is too much.
Between two pieces all cells of a row are covered alike, so the work grows with the perimeter and not with the area.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from calograin.edm.events import offsets_from, owners
from calograin.edm.geometry import Footprint, GridAxis
from calograin.readout.cellmap import OVERFLOW
from calograin.readout.steps import Mask, Values

Floats = NDArray[np.float64]

SMALLEST_CELL = 1e-5
"""Less than this part of a fine cell is no cell: the polygon of a curved edge errs by that much."""
SMALLEST_SHIFT_MM = 1e-4


@dataclass(frozen=True)
class Line:
    """The cells along one axis of a sensor's bounding box. Its merged cells are numbered from 0, as columns."""

    pitch: float
    edges: Floats
    """Of the fine cells, with the first and the last cut to the box."""
    read: Mask
    columns: Values
    """Each fine cell's column. One that is not read has that of its left neighbour."""
    indices: Values
    """Each column's merged index."""

    @classmethod
    def of(cls, axis: GridAxis, extent: Floats, merged: Values) -> "Line":
        """`merged` has the merged index of each fine cell that the extent overlaps."""
        first = axis.cells(extent)[0]
        edges = np.clip(axis.offset + axis.pitch * (first - 0.5 + np.arange(len(merged) + 1)), *extent)
        read = merged > OVERFLOW
        indices = np.unique(merged[read])
        columns = np.maximum.accumulate(np.where(read, np.searchsorted(indices, merged), 0))
        return cls(axis.pitch, edges, read, columns, indices)

    @property
    def fine_widths(self) -> Floats:
        return np.diff(self.edges) * self.read

    @property
    def fine_moments(self) -> Floats:
        return self.fine_widths * (self.edges[:-1] + self.edges[1:]) / 2

    def per_column(self, fine: Floats) -> Floats:
        return np.bincount(self.columns, fine)[: len(self.indices)].astype(np.float64)

    def before(self, fine: Floats) -> Floats:
        """For each fine cell, the sum over those to its left in the same column."""
        running = np.cumsum(fine) - fine
        return running - running[np.searchsorted(self.columns, self.columns)]

    @property
    def widths(self) -> Floats:
        return self.per_column(self.fine_widths)

    @property
    def centres(self) -> Floats:
        return self.per_column(self.fine_moments) / self.widths

    def fine_cell(self, position: Floats) -> Values:
        return np.searchsorted(self.edges[1:-1], position, side="right")


class Sheet(NamedTuple):
    """A flat piece of sensor, whose point (u, v) lies at frame[0] + u * frame[1] + v * frame[2]."""

    footprint: Footprint
    frame: Floats
    weight: float
    plane: int
    """Its column along a third axis, or 0."""


class Coverage(NamedTuple):
    """Cells are numbered by their columns, with that of the first axis changing fastest."""

    starts: Values
    lengths: Values
    """The runs of cells that exist."""
    cut: Values
    shifts: Floats
    """The cells whose centres are not the regular ones, and how far they are from those."""
    area: float
    """The sum over the sheets, with their weights."""


class _Strips(NamedTuple):
    """What pieces of boundary add to cells."""

    cell: Values
    own: Floats
    """Shape (pieces, 4): the area and its three moments, for the cell that the piece lies in."""
    left: Floats
    """Shape (pieces, 2, 4): the same for a cell to its left, as width * (left[0] + centre * left[1])."""


def _ranges(starts: Values, lengths: Values) -> tuple[Values, Values]:
    """Every number in the ranges, and the range that it is from."""
    offsets = offsets_from(lengths)
    owner = owners(offsets)
    return starts[owner] + np.arange(len(owner)) - offsets[owner], owner


def _split(segments: Floats, axis: int, line: Line) -> Floats:
    """Cut segments of shape (n, 2 ends, 2 coordinates) where they cross the edges of fine cells."""
    low, high = np.sort(segments[:, :, axis]).T
    first = line.fine_cell(low)
    cell, source = _ranges(first, line.fine_cell(high) - first + 1)
    start, stop = segments[source, :1], segments[source, 1:]
    limits = np.concatenate([[-np.inf], line.edges[1:-1], [np.inf]])
    ends = np.clip(segments[source, :, axis], limits[cell, None], limits[cell + 1, None])
    run = (stop - start)[..., axis]
    fractions = np.divide(ends - start[..., axis], run, out=np.tile([0.0, 1.0], (len(cell), 1)), where=run != 0)
    return start + fractions[..., None] * (stop - start)


def _strips(sheet: Sheet, across: Line, up: Line) -> _Strips:
    sides = [np.stack([corners, np.roll(corners, -1, axis=0)], axis=1) for corners in sheet.footprint]
    segments = np.concatenate([np.zeros((0, 2, 2)), *sides])
    segments = _split(_split(segments[segments[:, 0, 1] != segments[:, 1, 1]], 1, up), 0, across)
    (u, v), (du, dv) = segments.mean(axis=1).T, (segments[:, 1] - segments[:, 0]).T
    i, j = across.fine_cell(u), up.fine_cell(v)
    height = dv * up.read[j] * sheet.weight

    # Means along the piece, for the part of its column that lies to its left.
    edge, read = across.edges[i], across.read[i]
    width = across.before(across.fine_widths)[i] + read * (u - edge)
    u_moment = across.before(across.fine_moments)[i] + read * (u**2 + du**2 / 12 - edge**2) / 2
    v_moment = width * v + read * du * dv / 12

    # This takes an area and its moments in u and v to that area and its moments in space.
    to_space = np.column_stack([[1, 0, 0], sheet.frame])
    own = np.column_stack([width, u_moment, v_moment]) @ to_space
    left = np.stack([to_space[0] + v[:, None] * to_space[2], np.broadcast_to(to_space[1], own.shape)], axis=1)
    cell = (sheet.plane * len(up.indices) + up.columns[j]) * len(across.indices) + across.columns[i]
    return _Strips(cell, height[:, None] * own, height[:, None, None] * left)


def columns_of(cells: Values, lines: Sequence[Line]) -> list[Values]:
    return list(np.unravel_index(cells, [len(line.indices) for line in lines], order="F"))


def cover(sheets: Sequence[Sheet], lines: Sequence[Line], frame: Floats) -> Coverage:
    """A cell's regular centre is frame[0] + Σ lines[axis].centres[column] * frame[axis + 1]."""
    across, up = lines[:2]
    pieces = _Strips(*map(np.concatenate, zip(*(_strips(sheet, across, up) for sheet in sheets), strict=True)))
    crossed, place = np.unique(pieces.cell, return_inverse=True)
    own, left = np.zeros((len(crossed), 4)), np.zeros((len(crossed), 2, 4))
    np.add.at(own, place, pieces.own)
    np.add.at(left, place, pieces.left)
    # What lies to the right of each crossed cell. The strips of a whole row cancel, so one sum serves all rows.
    right = -np.cumsum(left, axis=0)
    widths, centres = across.widths, [line.centres for line in lines]

    def content(cells: Values, strips: Floats) -> Floats:
        column = cells % len(widths)
        return widths[column, None] * (strips[:, 0] + centres[0][column, None] * strips[:, 1])

    def shifts(cells: Values, contents: Floats) -> Floats:
        local = np.column_stack([each[column] for each, column in zip(centres, columns_of(cells, lines), strict=True)])
        return contents[:, 1:] / contents[:, :1] - frame[0] - local @ frame[1:]

    def moved(shift: Floats) -> Mask:
        return np.abs(shift).max(axis=1) > SMALLEST_SHIFT_MM

    own += content(crossed, right)
    exists = own[:, 0] > SMALLEST_CELL * across.pitch * up.pitch

    # The runs of cells between crossed ones. A shift is linear along a run, so its two ends tell of all of it.
    filled = np.flatnonzero((np.diff(crossed) > 1) & (right[:-1, 0, 0] > SMALLEST_CELL * up.pitch))
    first, last, strips = crossed[filled] + 1, crossed[filled + 1] - 1, right[filled]
    uneven = moved(shifts(first, content(first, strips))) | moved(shifts(last, content(last, strips)))
    inner, run = _ranges(first[uneven], (last - first + 1)[uneven])

    cells = np.concatenate([crossed[exists], inner])
    shift = shifts(cells, np.concatenate([own[exists], content(inner, strips[uneven][run])]))
    starts = np.concatenate([crossed[exists], first])
    lengths = np.concatenate([np.ones(exists.sum(), np.int64), last - first + 1])
    order = np.argsort(starts)
    reach = np.cumsum(widths)
    run_widths = reach[last % len(widths)] - reach[(first - 1) % len(widths)]
    area = own[:, 0].sum() + strips[:, 0, 0] @ run_widths
    return Coverage(starts[order], lengths[order], cells[moved(shift)], shift[moved(shift)], float(area))
