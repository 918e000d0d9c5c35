"""The merged cells of a curved grid. They are those of its chart, which is Cartesian, put back into space."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from calograin.edm.curved import PER_UNIT, CurvedCalorimeter
from calograin.readout.cellmap import OVERFLOW, CellMap
from calograin.readout.channels import Channels
from calograin.readout.coverage import Floats
from calograin.readout.lookup import CentreTables
from calograin.readout.steps import Values
from calograin.readout.surfaces import Surfaces, with_numpy

PHI = 1
"""Its place among the grid's axes."""
HALF_TURN = np.pi * PER_UNIT
SAME_SURFACE = 1e-6
AREA_SAMPLES = 200_000
GOLDEN_RATIO = (1 + 5**0.5) / 2
STEP = 0.01
"""For derivatives, in the chart's units."""


class CurvedChannels(Channels):
    """A merged cell's centre is the middle, in the grid's own coordinates, of the sensor that it holds."""

    def __init__(self, calorimeter: CurvedCalorimeter, cell_map: CellMap) -> None:
        super().__init__(calorimeter.chart, cell_map)
        self._curved = calorimeter
        self._first_sensors = self._read[np.unique(self._owners, return_index=True)[1]]

    @classmethod
    def of(cls, calorimeter: CurvedCalorimeter, cell_map: CellMap) -> "CurvedChannels | None":
        """None for a design with a cell that has no middle in these coordinates."""
        channels = cls(calorimeter, cell_map)
        return None if channels._sums_unlike_surfaces() or channels._sums_across_seam() else channels

    def _sums_unlike_surfaces(self) -> bool:
        """As the sum of two staves does. Layers differ only in their levels."""
        first = self._first_sensors[self._owners]
        return any(
            np.abs(each[self._read] - each[first]).max() > SAME_SURFACE
            for each in (self._curved.surfaces, self._curved.frames)
        )

    def _sums_across_seam(self) -> bool:
        """Whether a cell joins the two ends of the range of φ, in a sensor that is missing between them."""
        chart = self._calorimeter
        for pattern, zone in zip(self._patterns, self._zones[self._first_of_patterns], strict=True):
            footprints = (footprint for member in pattern.members for footprint in member.footprints or ())
            ranges = [(each[:, PHI].min(), each[:, PHI].max()) for footprint in footprints for each in footprint]
            starts, stops = np.array(sorted(ranges)).T
            gaps = np.column_stack([np.maximum.accumulate(stops)[:-1], starts[1:]])
            for before, after in gaps[np.diff(gaps)[:, 0] > HALF_TURN]:
                # The first cell behind the gap, and the last one in front of it.
                cells = chart.grid[PHI].cells(np.array([after, before]))
                one, other = self._merged[PHI][zone, cells - self._fine[PHI].start + 1]
                if one == other > OVERFLOW:
                    return True
        return False

    @cached_property
    def _first_of_patterns(self) -> Values:
        """For each pattern, a merged sensor that has it."""
        return np.unique(self._pattern_of, return_index=True)[1]

    def _surfaces(self, dtype: type) -> Surfaces:
        curved, first = self._curved, self._first_sensors
        return Surfaces(curved.coordinate, curved.surfaces[first].astype(dtype), curved.frames[first].astype(dtype))

    @cached_property
    def _chart_tables(self) -> CentreTables:
        return self._make_tables()

    @cached_property
    def tables(self) -> CentreTables:
        return replace(self._chart_tables, surfaces=self._surfaces(np.float32))

    def _tangents(self, points: Floats, sensors: Values) -> list[Floats]:
        """How far points of merged sensors move in space, for one unit along each of the first two axes."""
        surfaces = self._surfaces(np.float64)
        here = surfaces.place(with_numpy, points, sensors)
        return [(surfaces.place(with_numpy, points + STEP * axis, sensors) - here) / STEP for axis in np.eye(3)[:2]]

    @property
    def largest_cell(self) -> tuple[float, float]:
        """The widths in mm of the coarsest merged cell, taken in the middle of each sensor's list of cells."""
        first = self._numbering.first_channels
        sensors = np.flatnonzero(np.diff(first))
        patterns = [self._patterns[number] for number in self._pattern_of[sensors]]
        cells = self.cell_ids((first[sensors] + first[sensors + 1]) // 2)
        points = self._chart_tables.locate(cells).astype(np.float64)
        points[:, 0] = [pattern.lines[0].edges[[0, -1]].mean() for pattern in patterns]
        widths = np.array([[line.widths.max() for line in pattern.lines[:2]] for pattern in patterns])
        u, v = (widths * np.linalg.norm(self._tangents(points, sensors), axis=2).T).max(axis=0)
        return float(u), float(v)

    def _area_m2(self) -> float:
        area = self._curved.areas[self._read[self._paid_sensors()]].sum() / 1e6
        reads_all = all((merged[:, 1:-1] > OVERFLOW).all() for merged in self._merged[:2])
        return float(area if reads_all else area * self._part_read())

    def _part_read(self) -> float:
        """Of the sensors' area, from an even sample of the fine cells. Slanted edges are not followed."""
        chart = self._calorimeter
        fine = CurvedChannels(replace(self._curved, chart=replace(chart, part=None)), CellMap(chart.encoding, ()))
        numbers = np.arange(min(fine.count, AREA_SAMPLES))
        if fine.count > AREA_SAMPLES:
            numbers = (numbers * GOLDEN_RATIO % 1 * fine.count).astype(np.int64)
        cells = fine.cell_ids(numbers)
        sensors = fine.tables.sensors_of(cells)
        points = fine._chart_tables.locate(cells).astype(np.float64)
        across, around = fine._tangents(points, sensors)
        areas = np.linalg.norm(np.cross(across, around), axis=1)
        originals = fine._first_sensors[sensors]
        areas *= np.isin(originals, self._read)

        read = np.ones(len(cells), bool)
        for axis in range(2):
            grid, index = chart.grid[axis], fine.grid_fields[axis].decode(cells)
            edges = grid.offset + grid.pitch * (index + np.array([[-0.5], [0.5]]))
            areas *= np.ptp(np.clip(edges, *chart.extents[originals, axis].T), axis=0)
            read &= self._merged[axis][self._map.zone_of(cells), index - self._fine[axis].start + 1] > OVERFLOW
        return float(areas[read].sum() / areas.sum())
