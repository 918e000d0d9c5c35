"""The merged cells of a known geometry: where they are, how many there are, and what they take to build."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from calograin.edm.encoding import SLICE
from calograin.edm.events import offsets_from
from calograin.edm.geometry import Calorimeter
from calograin.errors import UserError
from calograin.readout.cellmap import OVERFLOW, UNREAD, CellMap
from calograin.readout.coverage import Floats, Line, columns_of
from calograin.readout.lookup import CentreTables
from calograin.readout.patterns import Member, Pattern
from calograin.readout.size import Size
from calograin.readout.steps import Values


class _Numbering(NamedTuple):
    """The tables that take a channel's number to its cell. Those of all patterns stand one after the other."""

    first_channels: Values
    """Of each sensor, and then the number of channels."""
    first_ranks: Values
    """Of each pattern: how many cells the patterns before it have."""
    run_ranks: Values
    run_starts: Values
    indices: list[Values]
    """For each axis, the merged indices."""
    first_indices: list[Values]


class Channels:
    """A merged sensor is a set of summed sensors. Along each grid axis, a merged cell is a run of fine ones.

    A merged cell exists where it holds some of a sensor, and its centre is the centroid of what it holds.
    """

    def __init__(self, calorimeter: Calorimeter, cell_map: CellMap) -> None:
        self._calorimeter, self._map = calorimeter, cell_map
        self.grid_fields = [cell_map.encoding[axis.field] for axis in calorimeter.grid]
        self._merge_sensors()
        self._fine = [calorimeter.cell_range(axis) for axis in range(len(calorimeter.grid))]
        self._merged = [self._merge_axis(axis) for axis in range(len(calorimeter.grid))]
        self._find_patterns()
        if not self.count:
            raise UserError("The selection reads none of the calorimeter's cells. Widen it.")

    def _merge_sensors(self) -> None:
        geometry, grid_bits = self._calorimeter, sum(field.mask for field in self.grid_fields)
        if self._map.zones.any() and self._map.tables[0].field.mask & grid_bits:
            raise UserError("Zones must be ranges of a field that numbers sensors, such as the layer.")
        merged, read = self._map.apply(geometry.ids, skip=grid_bits)
        read &= geometry.in_collection()
        if not read.any():
            raise UserError("The selection reads none of the calorimeter's sensors. Widen it.")
        self._read = np.flatnonzero(read)
        self.sensor_ids, first, self._owners = np.unique(merged[read], return_index=True, return_inverse=True)
        self._zones = self._map.zone_of(geometry.ids)[read][first]

        self._fine_frames = np.concatenate([(geometry.origins + geometry.middles)[:, None], geometry.axes], axis=1)[
            read
        ]
        sums = np.zeros((len(first), *self._fine_frames.shape[1:]))
        np.add.at(sums, self._owners, self._fine_frames)
        self.frames: Floats = sums / np.bincount(self._owners)[:, None, None]
        """Shape (merged sensors, 1 + grid axes, 3): the mean origin and axes."""
        u, v = self._fine_frames[first, 1], self._fine_frames[first, 2]
        self._bases = np.stack([u, v, np.cross(u, v)], axis=1)

    def _merge_axis(self, axis: int) -> Values:
        """Shape (zones, fine cells + 2): the merged indices, with one more at each end for a deposit on the surface."""
        name, part = self._calorimeter.grid[axis].field, self._calorimeter.part
        fine = np.arange(self._fine[axis].start - 1, self._fine[axis].stop + 1)
        table = self._map.table(name)
        merged = np.array([table.lookup(fine, zone) if table else fine for zone in range(self._map.zones.max() + 1)])
        if part and part.field == name:
            merged[:, ~part.holds(fine)] = UNREAD
        if not (merged[:, 1:-1] > OVERFLOW).any():
            raise UserError(f"The selection reads none of the calorimeter's cells along '{name}'. Widen it.")
        return merged

    def _pattern(self, zone: int, members: Sequence[Member]) -> Pattern:
        lines = []
        for axis, grid in enumerate(self._calorimeter.grid):
            ends = np.concatenate([member.extents[axis] for member in members])
            extent = np.array([ends.min(), ends.max()])
            first, last = grid.cells(extent) - self._fine[axis].start + 1
            lines.append(Line.of(grid, extent, self._merged[axis][zone, first : last + 1]))
        return Pattern(members, lines)

    def _member(self, kind: int, count: int, frame: Floats) -> Member:
        sensor, geometry = self._examples[kind], self._calorimeter
        shape = geometry.shape_numbers[sensor]
        return Member(geometry.extents[sensor], geometry.shapes[shape] if shape >= 0 else None, count, frame)

    def _find_patterns(self) -> None:
        """Merged sensors are alike if they have the same zone, and the same kinds of sensor in the same places."""
        geometry = self._calorimeter
        outlines = np.column_stack([geometry.shape_numbers, geometry.extents.reshape(len(geometry.ids), -1)])
        _, examples, self._kinds = np.unique(outlines[self._read], axis=0, return_index=True, return_inverse=True)
        self._examples = self._read[examples]

        pairs = np.column_stack([self._owners, self._kinds])
        members, member, counts = np.unique(pairs, axis=0, return_inverse=True, return_counts=True)
        owners, kinds = members.T
        frames = np.zeros((len(members), *self.frames.shape[1:]))
        np.add.at(frames, member, self._fine_frames)
        frames /= counts[:, None, None]
        frames[:, 0] -= self.frames[owners, 0]
        frames = frames @ self._bases[owners].transpose(0, 2, 1)
        keys = np.rint(np.column_stack([kinds, counts, 1e7 * frames.reshape(len(frames), -1)])).astype(np.int64)

        self._patterns: list[Pattern] = []
        self._pattern_of = np.zeros(len(self.sensor_ids), np.int64)
        known: dict[tuple[int, bytes], int] = {}
        bounds = offsets_from(np.bincount(owners)).tolist()
        for sensor, zone in enumerate(self._zones.tolist()):
            start, stop = bounds[sensor : sensor + 2]
            number = self._pattern_of[sensor] = known.setdefault((zone, keys[start:stop].tobytes()), len(known))
            if number == len(self._patterns):
                held = [self._member(kinds[i], counts[i], frames[i]) for i in range(start, stop)]
                self._patterns.append(self._pattern(zone, held))

    @cached_property
    def tables(self) -> CentreTables:
        return self._make_tables()

    def _make_tables(self) -> CentreTables:
        in_use = [merged[merged > OVERFLOW] for merged in self._merged]
        lowest = [int(indices.min()) for indices in in_use]
        size = max(int(np.ptp(indices)) + 1 for indices in in_use)
        local_centres = np.zeros((len(self._patterns), len(lowest), size), np.float32)
        cut_keys = []
        for number, pattern in enumerate(self._patterns):
            keys = np.full(len(pattern.coverage.cut), number)
            if pattern.count:
                columns = columns_of(pattern.coverage.cut, pattern.lines)
                for axis, line in enumerate(pattern.lines):
                    # An index beyond the sensor's edge, which only rounding gives, has the centre of the last cell.
                    local_centres[number, axis] = np.interp(lowest[axis] + np.arange(size), line.indices, line.centres)
                    keys = keys * size + line.indices[columns[axis]] - lowest[axis]
            cut_keys.append(keys)
        return CentreTables(
            self.grid_fields,
            self.sensor_ids,
            self.frames.astype(np.float32),
            self._pattern_of,
            lowest,
            local_centres,
            self._bases.astype(np.float32),
            np.concatenate(cut_keys).astype(np.uint64),
            np.concatenate([pattern.coverage.shifts for pattern in self._patterns]).astype(np.float32),
        )

    def centres(self, cell_ids: NDArray[np.uint64]) -> NDArray[np.float32]:
        """The geometric centres of merged cells. A cell that an edge cuts short has the centre of what is left."""
        position = self.tables.locate(cell_ids)
        if len(position) < len(cell_ids):
            raise UserError(
                f"The cell {cell_ids[len(position)]:#x} is not in the geometry. Were these hits simulated with another?"
            )
        return position

    @cached_property
    def _numbering(self) -> _Numbering:
        counts = np.array([pattern.count for pattern in self._patterns])
        indices = [[pattern.lines[axis].indices for pattern in self._patterns] for axis in range(len(self._merged))]
        return _Numbering(
            offsets_from(counts[self._pattern_of]),
            offsets_from(counts),
            offsets_from(np.concatenate([pattern.coverage.lengths for pattern in self._patterns])),
            np.concatenate([pattern.coverage.starts for pattern in self._patterns]),
            [np.concatenate(lists) for lists in indices],
            [offsets_from(np.array([len(each) for each in lists])) for lists in indices],
        )

    @property
    def count(self) -> int:
        return int(self._numbering.first_channels[-1])

    def cell_ids(self, channels: Values) -> NDArray[np.uint64]:
        """The IDs of channels, which are numbered from 0 to count - 1."""
        table = self._numbering
        sensor = np.searchsorted(table.first_channels, channels, side="right") - 1
        pattern = self._pattern_of[sensor]
        rank = table.first_ranks[pattern] + channels - table.first_channels[sensor]
        run = np.searchsorted(table.run_ranks, rank, side="right") - 1
        ids, cell = self.sensor_ids[sensor], table.run_starts[run] + rank - table.run_ranks[run]
        for field, indices, first in zip(self.grid_fields, table.indices, table.first_indices, strict=True):
            cell, column = np.divmod(cell, np.diff(first)[pattern])
            ids |= field.encode(indices[first[pattern] + column])
        return ids

    def values(self, name: str) -> Values:
        """Every merged value of a field, in rising order."""
        field = self._map.encoding[name]
        if field in self.grid_fields:
            return np.unique(self._numbering.indices[self.grid_fields.index(field)])
        return np.unique(field.decode(self.sensor_ids))

    @property
    def largest_cell(self) -> tuple[float, float]:
        """The widths in mm, along the grid's two axes, of the coarsest merged cell."""
        u, v = (max(pattern.lines[axis].widths.max(initial=0) for pattern in self._patterns) for axis in range(2))
        return float(u), float(v)

    @property
    def cells_across(self) -> tuple[int, int]:
        """The most merged cells that a sensor has along each of the grid's two axes."""
        u, v = (max(len(pattern.lines[axis].indices) for pattern in self._patterns) for axis in range(2))
        return u, v

    @property
    def reach(self) -> float:
        """A distance in mm that no point of a merged cell exceeds from the cell's centre."""
        lines = [line for pattern in self._patterns for line in pattern.lines if len(line.indices)]
        widest = max(line.per_column(np.diff(line.edges)).max() for line in lines)
        # Summed sensors differ by their origins, and by as far as their axes can turn a cell.
        apart = np.linalg.norm(self._fine_frames - self.frames[self._owners], axis=2).max(axis=0)
        spread = apart[0] + apart[1:].sum() * np.abs(self._calorimeter.extents).max()
        return float(widest * np.sqrt(len(self.grid_fields)) + 2 * spread)

    def _paid_sensors(self) -> Values:
        """Places among those that are read. Summed slices of a layer count as one, and summed layers do not."""
        geometry, read = self._calorimeter, self._read
        if geometry.depths is None or SLICE not in geometry.encoding:
            return np.arange(len(read))
        layers = geometry.ids[read] & ~np.uint64(geometry.encoding[SLICE].mask)
        # Some drivers give this name to sensors that lie side by side.
        microns = np.rint(1e3 * np.einsum("sx,sax->sa", geometry.origins[read], geometry.axes[read, :2]))
        keys = np.column_stack([layers.view(np.int64), microns.astype(np.int64), self._owners])
        return np.unique(keys, axis=0, return_index=True)[1]

    def _area_m2(self) -> float:
        counted = self._paid_sensors()
        alike = Counter(zip(self._zones[self._owners[counted]].tolist(), self._kinds[counted].tolist(), strict=True))
        anywhere = np.zeros(self.frames.shape[1:])
        patterns = (self._pattern(zone, [self._member(kind, count, anywhere)]) for (zone, kind), count in alike.items())
        return float(sum(pattern.area for pattern in patterns)) / 1e6

    def _layers(self) -> int | None:
        """A grid in space divides each layer further, along its third axis."""
        encoding = self._map.encoding
        name = encoding.depth_field
        in_space = len(self.grid_fields) > 2
        if name is None or encoding[name] in self.grid_fields:
            return len(self.values(self.grid_fields[2].name)) if in_space else None
        bits = encoding[name].mask | (encoding["system"].mask if "system" in encoding else 0)
        filled = np.diff(self._numbering.first_channels) > 0
        layers = (self.sensor_ids[filled] & np.uint64(bits)).tolist()
        planes = [pattern.lines[2].indices.tolist() if in_space else [0] for pattern in self._patterns]
        patterns = self._pattern_of[filled].tolist()
        return len({(layer, plane) for layer, each in zip(layers, patterns, strict=True) for plane in planes[each]})

    def size(self) -> Size:
        """The depth runs to the end of the last layer that is read: unread layers before it stay as material."""
        geometry = self._calorimeter
        size = Size(self.count, self._area_m2(), geometry.exact, layers=self._layers())
        if geometry.depths is None:
            return size
        mm, x0, interactions = geometry.depths[self._read].max(axis=0).tolist()
        absorbers = tuple(each for each in geometry.absorbers if each.end <= mm * (1 + 1e-9))
        return replace(
            size,
            depth_mm=mm,
            depth_x0=x0,
            depth_lambda=interactions,
            absorbers=absorbers or None,
            in_front=geometry.in_front,
        )
