"""Finding the centres of merged cells in tables. deploy/graph.py does the same in ONNX."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from calograin.edm.encoding import Field
from calograin.readout.surfaces import Surfaces, with_numpy

_HASH = np.uint64(0x9E3779B97F4A7C15)


@numba.njit(cache=True, nogil=True, inline="always")
def _slot(key: Any, keys: Any, slots: Any) -> Any:
    """The slot of a hash table that holds the key's place in `keys`, or else an empty one, which holds -1."""
    last = np.uint64(len(slots) - 1)
    slot = ((key * _HASH) >> np.uint64(36)) & last
    while slots[slot] >= 0 and keys[slots[slot]] != key:
        slot = (slot + np.uint64(1)) & last
    return slot


@numba.njit(cache=True, nogil=True)
def _fill(keys: Any, slots: Any) -> None:
    for place in range(len(keys)):
        slots[_slot(keys[place], keys, slots)] = place


def _hash_table(keys: NDArray[np.uint64]) -> NDArray[np.int32]:
    slots = np.full(1 << (8 * len(keys)).bit_length(), -1, np.int32)
    _fill(keys, slots)
    return slots


@numba.njit(cache=True, nogil=True)
def _locate(cell_id: Any, mask: Any, keys: Any, slots: Any, frames: Any, patterns: Any, axes: Any, centres: Any) -> Any:
    """Stops at the first cell that the tables lack. A row of `axes` is a bit offset, a mask and the lowest index."""
    position = np.empty((len(cell_id), 3), np.float32)
    for hit in range(len(cell_id)):
        cell = cell_id[hit]
        found = slots[_slot(cell & mask, keys, slots)]
        if found < 0:
            return position[:hit]
        sensor = np.uint64(found)
        x, y, z = frames[sensor, 0, 0], frames[sensor, 0, 1], frames[sensor, 0, 2]
        for axis in range(len(axes)):
            index = ((cell >> axes[axis, 0]) - axes[axis, 2]) & axes[axis, 1]
            if index >= centres.shape[2]:
                return position[:hit]
            local = centres[patterns[sensor], axis, index]
            x += local * frames[sensor, axis + 1, 0]
            y += local * frames[sensor, axis + 1, 1]
            z += local * frames[sensor, axis + 1, 2]
        position[hit, 0], position[hit, 1], position[hit, 2] = x, y, z
    return position


@numba.njit(cache=True, nogil=True)
def _shift(position: Any, cell_id: Any, sensors: Any, axes: Any, size: Any, cuts: Any) -> None:
    mask, sensor_ids, sensor_slots, patterns, bases = sensors
    keys, slots, shifts = cuts
    for hit in range(len(position)):
        cell = cell_id[hit]
        sensor = sensor_slots[_slot(cell & mask, sensor_ids, sensor_slots)]
        key = np.uint64(patterns[sensor])
        for axis in range(len(axes)):
            key = key * size + (((cell >> axes[axis, 0]) - axes[axis, 2]) & axes[axis, 1])
        cut = slots[_slot(key, keys, slots)]
        if cut >= 0:
            for along in range(3):
                for xyz in range(3):
                    position[hit, xyz] += shifts[cut, along] * bases[sensor, along, xyz]


@dataclass(frozen=True)
class CentreTables:
    """With s a merged sensor's place in `sensor_ids`, and i[axis] a cell's index less `lowest[axis]`, its centre is

        frames[s, 0] + Σ local_centres[patterns[s], axis, i[axis]] * frames[s, axis + 1]

    A cell whose key is `cut_keys[k]` is moved from there by `cut_shifts[k] @ bases[s]`. The key is the number with
    the digits patterns[s], i[0], i[1], ..., in the base `size`.

    For a curved grid, all that is in its own coordinates, and `surfaces` take the result into space.
    """

    grid_fields: list[Field]
    sensor_ids: NDArray[np.uint64]
    frames: NDArray[np.float32]
    patterns: NDArray[np.int64]
    lowest: list[int]
    local_centres: NDArray[np.float32]
    bases: NDArray[np.float32]
    cut_keys: NDArray[np.uint64]
    cut_shifts: NDArray[np.float32]
    surfaces: Surfaces | None = None

    @property
    def size(self) -> int:
        return self.local_centres.shape[2]

    @cached_property
    def _slots(self) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        return _hash_table(self.sensor_ids), _hash_table(self.cut_keys)

    @cached_property
    def _axes(self) -> NDArray[np.uint64]:
        pairs = zip(self.grid_fields, self.lowest, strict=True)
        return np.array([(f.offset, (1 << f.width) - 1, lowest % (1 << f.width)) for f, lowest in pairs], np.uint64)

    @property
    def _sensor_mask(self) -> np.uint64:
        return np.uint64(2**64 - 1 - sum(field.mask for field in self.grid_fields))

    def sensors_of(self, cell_ids: NDArray[np.uint64]) -> NDArray[np.intp]:
        """The places in `sensor_ids`, which rise, of cells that the tables have."""
        return np.searchsorted(self.sensor_ids, cell_ids & self._sensor_mask)

    def locate(self, cell_ids: NDArray[np.uint64]) -> NDArray[np.float32]:
        """The centres of the cells that come before the first one that the tables lack."""
        sensor_slots, cut_slots = self._slots
        mask = self._sensor_mask
        position = _locate(
            cell_ids, mask, self.sensor_ids, sensor_slots, self.frames, self.patterns, self._axes, self.local_centres
        )
        if len(self.cut_keys):
            sensors = mask, self.sensor_ids, sensor_slots, self.patterns, self.bases
            cuts = self.cut_keys, cut_slots, self.cut_shifts
            _shift(position, cell_ids, sensors, self._axes, np.uint64(self.size), cuts)
        if self.surfaces:
            return self.surfaces.place(with_numpy, position, self.sensors_of(cell_ids[: len(position)]))
        return position
