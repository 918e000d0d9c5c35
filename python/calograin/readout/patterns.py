"""The merged cells of one merged sensor. Sensors that are alike share a pattern, so few are ever worked out."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from calograin.edm.geometry import Footprint
from calograin.readout.coverage import Coverage, Floats, Line, Sheet, cover


@dataclass(frozen=True)
class Member:
    """The fine sensors of one shape in a merged sensor."""

    extents: Floats
    footprints: Sequence[Footprint] | None
    """None for a box."""
    count: int
    frame: Floats
    """Shape (1 + grid axes, 3): the mean of their origins and of their axes, in the merged sensor's basis."""

    def sheets(self, third: Line | None) -> Iterator[Sheet]:
        """A flat grid has one sheet. A grid in space has one for each fine cell along its third axis."""
        (left, right), (bottom, top) = self.extents[:2]
        box = (np.array([[left, bottom], [right, bottom], [right, top], [left, top]]),)
        if third is None:
            yield Sheet(self.footprints[0] if self.footprints else box, self.frame, self.count, 0)
            return
        edges = np.clip(third.edges, *self.extents[2])
        for number, cell in enumerate(np.flatnonzero(np.diff(edges) > 1e-6 * third.pitch)):
            frame = self.frame[:3].copy()
            frame[0] += self.frame[3] * (edges[cell] + edges[cell + 1]) / 2
            weight = self.count * third.read[cell] * (edges[cell + 1] - edges[cell]) / third.pitch
            yield Sheet(self.footprints[number] if self.footprints else box, frame, weight, third.columns[cell])


@dataclass(frozen=True)
class Pattern:
    members: Sequence[Member]
    lines: Sequence[Line]
    """One for each grid axis, across the box that holds all members."""

    @cached_property
    def coverage(self) -> Coverage:
        cells = math.prod(len(line.indices) for line in self.lines)
        if cells == 0 or (len(self.members) == 1 and self.members[0].footprints is None):
            # A box has all its cells, and the lines cut them to size.
            weights = [line.widths.sum() / (line.pitch if axis == 2 else 1) for axis, line in enumerate(self.lines)]
            area = self.members[0].count * math.prod(weights)
            return Coverage(np.array([0]), np.array([cells]), np.zeros(0, np.int64), np.zeros((0, 3)), float(area))
        third = self.lines[2] if len(self.lines) > 2 else None
        sheets = [sheet for member in self.members for sheet in member.sheets(third)]
        frame = np.average([each.frame for each in self.members], 0, [each.count for each in self.members])
        return cover(sheets, self.lines, frame)

    @property
    def count(self) -> int:
        return int(self.coverage.lengths.sum())

    @property
    def area(self) -> float:
        """Of the cells that are read, in mm². For a grid in space it is the mean over the third axis."""
        if len(self.lines) == 2 or not self.count:
            return self.coverage.area
        return self.coverage.area * self.lines[2].pitch / self.lines[2].widths.sum()
