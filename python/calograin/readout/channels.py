"""The merged cells of a known geometry: where they are, how many there are, and what they take to build."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from calograin.edm.events import offsets_from
from calograin.edm.geometry import Absorber, Calorimeter
from calograin.errors import UserError
from calograin.readout.cellmap import OVERFLOW, UNREAD, CellMap
from calograin.readout.steps import Values

_HASH = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Size:
    """What a design takes to build. Counts and areas are of bounding boxes, and so too high, unless `exact`."""

    channels: int
    sensor_area_m2: float
    exact: bool
    depth_mm: float | None = None
    depth_x0: float | None = None
    depth_lambda: float | None = None
    absorbers: tuple[Absorber, ...] | None = None
    """Those of the layers down to the last that is read."""
    layers: int | None = None
    """How many layers are left after selecting and summing. Those of several detectors add up."""

    @classmethod
    def total(cls, parts: Sequence["Size"]) -> "Size":
        """Of several collections. They may lie side by side or in a row, so their depths have no sum."""
        if len(parts) == 1:
            return parts[0]
        absorbers = tuple(each for part in parts for each in part.absorbers or ())
        return cls(
            sum(part.channels for part in parts),
            sum(part.sensor_area_m2 for part in parts),
            all(part.exact for part in parts),
            absorbers=absorbers if all(part.absorbers for part in parts) else None,
            layers=sum(part.layers or 0 for part in parts) if all(part.layers for part in parts) else None,
        )

    @property
    def absorber_kg(self) -> float | None:
        return sum(each.kg for each in self.absorbers) if self.absorbers else None

    def __str__(self) -> str:
        text = f"{'' if self.exact else 'at most '}{self.channels:,} channels, {self.sensor_area_m2:.4g} m² of sensors"
        if self.depth_mm is not None:
            text += f", {self.depth_mm:.4g} mm deep ({self.depth_x0:.3g} X0, {self.depth_lambda:.3g} λ)"
        if self.layers is not None:
            text += f", {self.layers} layer{'' if self.layers == 1 else 's'}"
        return text


@numba.njit(cache=True, nogil=True)
def _locate(cell_id: Any, mask: Any, keys: Any, slots: Any, frames: Any, zones: Any, axes: Any, centres: Any) -> Any:
    position = np.empty((len(cell_id), 3), np.float32)
    last = np.uint64(len(slots) - 1)
    for hit in range(len(cell_id)):
        cell = cell_id[hit]
        key = cell & mask
        slot = ((key * _HASH) >> np.uint64(40)) & last
        while slots[slot] >= 0 and keys[slots[slot]] != key:
            slot = (slot + np.uint64(1)) & last
        if slots[slot] < 0:
            return position[:hit]
        sensor = np.uint64(slots[slot])
        x, y, z = frames[sensor, 0, 0], frames[sensor, 0, 1], frames[sensor, 0, 2]
        for axis in range(len(axes)):
            index = ((cell >> axes[axis, 0]) - axes[axis, 2]) & axes[axis, 1]
            if index >= centres.shape[2]:
                return position[:hit]
            local = centres[zones[sensor], axis, index]
            x += local * frames[sensor, axis + 1, 0]
            y += local * frames[sensor, axis + 1, 1]
            z += local * frames[sensor, axis + 1, 2]
        position[hit, 0], position[hit, 1], position[hit, 2] = x, y, z
    return position


class Channels:
    """A merged sensor is a set of summed sensors. Along each grid axis, a merged cell is a run of fine ones.

    A cell's centre is frames[sensor, 0] + Σ local_centres[zones[sensor], axis, index - lowest[axis]] * frames[sensor,
    axis + 1], where the sensor is its place in sensor_ids.
    """

    def __init__(self, calorimeter: Calorimeter, cell_map: CellMap) -> None:
        self._calorimeter, self._map = calorimeter, cell_map
        self.grid_fields = [cell_map.encoding[axis.field] for axis in calorimeter.grid]
        self._sensor_mask = np.uint64(2**64 - 1 - sum(field.mask for field in self.grid_fields))
        self._merge_sensors()
        self._merge_axes()

    def _merge_sensors(self) -> None:
        geometry = self._calorimeter
        merged, read = geometry.ids.copy(), np.ones(len(geometry.ids), bool)
        zones = self._map.zone_of(geometry.ids)
        if self._map.zones.any() and self._map.tables[0].field.mask & ~int(self._sensor_mask):
            raise UserError("Zones must be ranges of a field that numbers sensors, such as the layer.")
        for table in self._map.tables:
            if table.field.mask & int(self._sensor_mask):
                values = table.lookup(table.field.decode(geometry.ids), zones)
                if (read & (values == OVERFLOW)).any():
                    raise self._map.explain_overflow(int(geometry.ids[np.argmax(read & (values == OVERFLOW))]))
                read &= values != UNREAD
                merged = (merged & ~np.uint64(table.field.mask)) | table.field.encode(values)
        if not read.any():
            raise UserError("The selection reads none of the calorimeter's sensors. Widen it.")
        self._read = np.flatnonzero(read)
        self.sensor_ids, first, owner = np.unique(merged[read], return_index=True, return_inverse=True)
        self._owners, self.zones = owner, zones[read][first]

        frames = np.concatenate([geometry.origins[:, None], geometry.axes], axis=1)[read]
        sums = np.zeros((len(first), *frames.shape[1:]))
        np.add.at(sums, owner, frames)
        self.frames = (sums / np.bincount(owner)[:, None, None]).astype(np.float32)
        self._extents = geometry.extents[read][first]
        np.minimum.at(self._extents[..., 0], owner, geometry.extents[read][..., 0])
        np.maximum.at(self._extents[..., 1], owner, geometry.extents[read][..., 1])

        self._slots = np.full(1 << (8 * len(first)).bit_length(), -1, np.int32)
        for sensor, slot in enumerate(((self.sensor_ids * _HASH) >> np.uint64(40)).tolist()):
            while self._slots[slot % len(self._slots)] >= 0:
                slot += 1
            self._slots[slot % len(self._slots)] = sensor

    def _merged_indices(self, axis: int, fine: Values, zone: int) -> Values:
        table = self._map.table(self._calorimeter.grid[axis].field)
        return fine if table is None else table.lookup(fine, zone)

    def _merge_axes(self) -> None:
        geometry = self._calorimeter
        zones = range(self._map.zones.max() + 1)
        self.lowest: list[int] = []
        centres, self._axes = [], np.zeros((len(geometry.grid), 3), np.uint64)
        for index, axis in enumerate(geometry.grid):
            # One more at each end, for a deposit on the very surface.
            cells = geometry.cell_range(index)
            fine = np.arange(cells.start - 1, cells.stop + 1)
            local = axis.offset + axis.pitch * np.clip(fine, cells.start, cells.stop - 1)
            merged = np.array([self._merged_indices(index, fine, zone) for zone in zones])
            read = merged > OVERFLOW
            if not read.any():
                raise UserError(f"The selection reads none of the calorimeter's cells along '{axis.field}'. Widen it.")
            lowest = merged[read].min()
            ends = np.full((2, len(zones), merged[read].max() - lowest + 1), np.nan)
            where = (np.nonzero(read)[0], merged[read] - lowest)
            np.fmin.at(ends[0], where, np.broadcast_to(local, merged.shape)[read])
            np.fmax.at(ends[1], where, np.broadcast_to(local, merged.shape)[read])
            centres.append(ends.mean(axis=0))
            self.lowest.append(int(lowest))
            field = self.grid_fields[index]
            self._axes[index] = field.offset, (1 << field.width) - 1, int(lowest) % (1 << field.width)
        self.local_centres = np.full((len(zones), len(centres), max(c.shape[1] for c in centres)), np.nan, np.float32)
        for index, table in enumerate(centres):
            self.local_centres[:, index, : table.shape[1]] = table

    def centres(self, cell_ids: NDArray[np.uint64]) -> NDArray[np.float32]:
        """The geometric centres of merged cells. A cell that an edge cuts short has the centre of what is left."""
        position = _locate(
            cell_ids,
            self._sensor_mask,
            self.sensor_ids,
            self._slots,
            self.frames,
            self.zones,
            self._axes,
            self.local_centres,
        )
        if len(position) < len(cell_ids):
            raise UserError(
                f"The cell {cell_ids[len(position)]:#x} is not in the geometry. Were these hits simulated with another?"
            )
        return position

    def _indices(self, sensor: int) -> list[Values]:
        """The merged indices along each axis of one merged sensor."""
        indices = []
        for index, axis in enumerate(self._calorimeter.grid):
            low, high = axis.cells(self._extents[sensor, index])
            merged = np.unique(self._merged_indices(index, np.arange(low, high + 1), int(self.zones[sensor])))
            indices.append(merged[merged > OVERFLOW])
        return indices

    @cached_property
    def _all_indices(self) -> list[list[Values]]:
        return [self._indices(sensor) for sensor in range(len(self.sensor_ids))]

    @cached_property
    def _first_channels(self) -> Values:
        return offsets_from(np.array([np.prod([len(a) for a in axes]) for axes in self._all_indices]))

    @property
    def count(self) -> int:
        return int(self._first_channels[-1])

    def cell_ids(self, channels: Values) -> NDArray[np.uint64]:
        """The IDs of channels, which are numbered from 0 to count - 1."""
        sensors = np.searchsorted(self._first_channels, channels, side="right") - 1
        ids, rest = self.sensor_ids[sensors], channels - self._first_channels[sensors]
        for axis, field in enumerate(self.grid_fields):
            lists = [axes[axis] for axes in self._all_indices]
            starts = offsets_from(np.array([len(values) for values in lists]))
            rest, index = np.divmod(rest, np.diff(starts)[sensors])
            ids |= field.encode(np.concatenate(lists)[starts[sensors] + index])
        return ids

    def values(self, name: str) -> Values:
        """Every merged value of a field, in rising order."""
        field = self._map.encoding[name]
        if field in self.grid_fields:
            return np.unique(np.concatenate([axes[self.grid_fields.index(field)] for axes in self._all_indices]))
        return np.unique(field.decode(self.sensor_ids))

    @property
    def largest_cell(self) -> tuple[float, float]:
        """The widths in mm, along the grid's two axes, of the coarsest merged cell."""
        widths = []
        for index, axis in enumerate(self._calorimeter.grid[:2]):
            fine = np.array(self._calorimeter.cell_range(index))
            rows = [self._merged_indices(index, fine, zone) for zone in np.unique(self.zones)]
            widths.append(axis.pitch * max(np.unique(r[r > OVERFLOW], return_counts=True)[1].max() for r in rows))
        return float(widths[0]), float(widths[1])

    @property
    def cells_across(self) -> tuple[int, int]:
        """The most merged cells that a sensor has along each of the grid's two axes."""
        u, v = (max(len(axes[axis]) for axes in self._all_indices) for axis in range(2))
        return u, v

    def size(self) -> Size:
        """The depth runs to the end of the last layer that is read: unread layers before it stay as material."""
        geometry = self._calorimeter
        # Slices of one layer that are summed count as one sensor, while summed layers each have their own.
        layers = np.arange(len(self._read)) if geometry.depths is None else geometry.depths[self._read, 0]
        sensors = self._read[np.unique(np.column_stack([layers, self._owners]), axis=0, return_index=True)[1]]
        area = float(np.diff(geometry.extents[sensors, :2]).prod(axis=(1, 2)).sum()) / 1e6
        depth_field = geometry.encoding.depth_field
        count = len(self.values(depth_field)) if depth_field else None
        if geometry.depths is None:
            return Size(self.count, area, geometry.boxes, layers=count)
        mm, x0, interactions = geometry.depths[self._read].max(axis=0).tolist()
        absorbers = tuple(each for each in geometry.absorbers if each.end <= mm * (1 + 1e-9))
        return Size(self.count, area, geometry.boxes, mm, x0, interactions, absorbers or None, count)
