"""Summing the hits that fall in one merged cell."""

from typing import Any

import numba
import numpy as np

from calograin.edm.events import Hits
from calograin.readout.cellmap import OVERFLOW, UNREAD, CellMap

_HASH = np.uint64(0x9E3779B97F4A7C15)


@numba.njit(cache=True, nogil=True)
def _map_cells(cell_id: Any, fields: Any, tables: Any, zones: Any, merged_id: Any, source: Any) -> Any:
    """List the hits that are read, with their merged IDs. Returns their number, or -1 - (the hit that overflows).

    Each row of `fields` is: the bit offset, the mask, what to add to the bits for an index, the table's size, and its
    start. One field is done at a time, with no branch on the data, since selecting layers is unpredictable.
    """
    count: Any = len(cell_id)
    for hit in range(count):
        merged_id[hit], source[hit] = cell_id[hit], hit
    zoned = len(zones) > 1
    for row in range(len(fields)):
        shift, mask, bias, size, start = fields[row]
        kept = np.uint64(0)
        for at in range(count):
            cell, hit = merged_id[at], source[at]
            index = ((cell >> shift) + bias) & mask
            if index >= size:
                return -1 - np.int64(hit)
            if zoned:
                index += size * zones[((cell_id[hit] >> fields[0, 0]) + fields[0, 2]) & fields[0, 1]]
            value = tables[start + index]
            if value == OVERFLOW:
                return -1 - np.int64(hit)
            merged_id[kept] = (cell & ~(mask << shift)) | ((np.uint64(np.int64(value)) & mask) << shift)
            source[kept] = hit
            kept += np.uint64(value != UNREAD)
        count = np.int64(kept)
    return count


@numba.njit(cache=True, nogil=True)
def _sum_cells(offsets: Any, merged_id: Any, source: Any, energy: Any, target: Any) -> tuple[Any, Any]:
    """Number each event's distinct IDs in order of appearance, in place, and sum their energies."""
    events = len(offsets) - 1
    largest = np.max(np.diff(offsets)) if events else 0
    bits = 4
    while (1 << bits) < 8 * largest:
        bits += 1
    # A slot holds a merged hit's number plus one. Numbers only grow, so those of earlier events count as empty.
    slots = np.zeros(1 << bits, np.uint32)
    sums = np.empty(len(source), np.float32)
    event_sums = np.zeros(largest + 1)
    merged_offsets = np.zeros(events + 1, np.int64)
    count = np.uint64(0)
    for event in range(events):
        first = count
        bits = 4
        while (1 << bits) < 8 * (offsets[event + 1] - offsets[event]):
            bits += 1
        shift, mask = np.uint64(64 - bits), np.uint64((1 << bits) - 1)
        for at in range(np.uint64(offsets[event]), np.uint64(offsets[event + 1])):
            cell = merged_id[at]
            slot = ((cell ^ (cell >> np.uint64(29))) * _HASH) >> shift
            while True:
                held = np.uint64(slots[slot])
                # Whether a cell is new is unpredictable, so both outcomes take the same path.
                new = np.uint64(held <= first)
                number = new * count + (np.uint64(1) - new) * (held - np.uint64(1))
                merged_id[count] = cell
                if merged_id[number] == cell:
                    break
                slot = (slot + np.uint64(1)) & mask
            slots[slot] = number + np.uint64(1)
            event_sums[number - first] += energy[source[at]]
            target[at] = number
            count += new
        for done in range(first, count):
            sums[done] = event_sums[done - first]
            event_sums[done - first] = 0
        merged_offsets[event + 1] = count
    return merged_offsets, sums[:count]


class Merger:
    """Applies a CellMap to hits. Merged hits come in the order of their first fine hits."""

    def __init__(self, cell_map: CellMap) -> None:
        self.cell_map = cell_map
        tables = cell_map.tables
        starts = np.cumsum([0, *(table.values.size for table in tables)])
        rows = [
            (t.field.offset, (1 << t.field.width) - 1, -t.first, t.values.shape[1], start)
            for t, start in zip(tables, starts.tolist(), strict=False)
        ]
        self._fields = np.array(rows, np.uint64).reshape(len(tables), 5)
        self._tables = np.concatenate([np.zeros(0, np.int32), *(table.values.ravel() for table in tables)])
        self._zones = (cell_map.zones if cell_map.zones.any() else np.zeros(1)).astype(np.uint64)

    def __call__(self, hits: Hits) -> Hits:
        """Where the hits have them, a merged hit gets the energy-weighted mean position and the earliest time."""
        merged_id = np.empty(len(hits.cell_id), np.uint64)
        source = np.empty(len(merged_id), np.uint32)
        count = _map_cells(hits.cell_id, self._fields, self._tables, self._zones, merged_id, source)
        if count < 0:
            raise self.cell_map.explain_overflow(int(hits.cell_id[-1 - count]))
        source, target = source[:count], np.empty(count, np.uint32)
        offsets = np.searchsorted(source, hits.offsets.astype(np.uint32))
        offsets, energy = _sum_cells(offsets, merged_id, source, hits.energy, target)

        position = time = None
        if hits.position is not None:
            position = _centroids(hits.position, hits.energy, source, target, len(energy))
        if hits.time is not None:
            time = np.full(len(energy), np.inf, np.float32)
            np.minimum.at(time, target, hits.time[source])
        return Hits(offsets, merged_id[: len(energy)], energy, position, time)


@numba.njit(cache=True, nogil=True)
def _centroids(position: Any, energy: Any, source: Any, target: Any, count: int) -> Any:
    sums = np.zeros((count, 4))
    for at in range(len(source)):
        # The small floor gives hits of no energy their plain mean.
        weight = abs(energy[source[at]]) + 1e-30
        sums[target[at], 3] += weight
        for axis in range(3):
            sums[target[at], axis] += weight * position[source[at], axis]
    return (sums[:, :3] / sums[:, 3:]).astype(np.float32)
