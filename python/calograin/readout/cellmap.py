"""Merging steps, evaluated once into a table per field."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from calograin.edm.encoding import Encoding, Field
from calograin.errors import UserError
from calograin.readout.steps import Mask, Step, Values, condition

UNREAD = np.iinfo(np.int32).min
OVERFLOW = UNREAD + 1
TABLE_BITS = 20
"""A wider field is tabulated for this many bits about zero, which is a million cells in a row."""


@dataclass(frozen=True)
class Table:
    field: Field
    first: int
    values: NDArray[np.int32]
    """Shape (zones, size): the merged value of first, first + 1, ..., or UNREAD or OVERFLOW."""

    def lookup(self, values: Values, zone: int | Values = 0) -> Values:
        index = values - self.first
        inside = (index >= 0) & (index < self.values.shape[1])
        return np.where(inside, self.values[zone, np.where(inside, index, 0)], OVERFLOW).astype(np.int64)


class CellMap:
    """Takes a fine cell ID to a merged one. Fields that no step names are kept, so modules never mix.

    A zone is a set of depths that share their cell sizes. The field that decides it has the first table.
    """

    def __init__(self, encoding: Encoding, steps: Sequence[Step]) -> None:
        self.steps = tuple(steps)
        deciding = {where.field for step in steps if (where := condition(step))}
        if len(deciding) > 1 or any(condition(step) and step.field in deciding for step in steps):
            raise UserError("All zones must be ranges of one field, and a zone cannot group that field itself.")
        names = list(dict.fromkeys([*deciding, *(step.field for step in steps)]))

        self.zones: NDArray[np.int64] = np.zeros(1, np.int64)
        """The zone of each entry of the first table."""
        self._active = np.zeros((1, len(steps)), bool)
        if names:
            self._find_zones(encoding[names[0]])
        self.encoding = encoding
        """The encoding of the merged IDs."""
        self.tables = [self._tabulate(encoding[name]) for name in names]

    @staticmethod
    def _domain(field: Field) -> Values:
        size = 1 << min(field.width, TABLE_BITS)
        return np.arange(size) - (size // 2 if field.signed else 0)

    def _find_zones(self, field: Field) -> None:
        values = self._domain(field)
        read = np.ones(len(values), bool)
        signature = np.zeros(len(values), np.int64)
        holds = {}
        for index, step in enumerate(self.steps):
            if where := condition(step):
                holds[index] = where.apply(values)[1]
                signature = np.unique(2 * signature + holds[index], return_inverse=True)[1]
            elif step.field == field.name:
                values, kept = step.apply(values)
                read &= kept
        self.zones = signature
        if not holds:
            return
        examples = np.unique(signature, return_index=True)[1]
        self._active = np.zeros((len(examples), len(self.steps)), bool)
        for index, mask in holds.items():
            self._active[:, index] = mask[examples]
        if len(np.unique(values[read] * len(examples) + signature[read])) > len(np.unique(values[read])):
            raise UserError(
                f"Values of '{field.name}' from different zones are summed into one. Put the zones' limits on the "
                "edges of the sums."
            )

    def _tabulate(self, field: Field) -> Table:
        domain = self._domain(field)
        merged = np.tile(domain, (len(self._active), 1))
        read = np.ones(merged.shape, bool)
        for index, step in enumerate(self.steps):
            if step.field == field.name:
                zones = self._active[:, index] if condition(step) else slice(None)
                merged[zones], kept = step.apply(merged[zones])
                read[zones] &= kept
        # Grouping from a positive origin makes negative indices. The field becomes signed if that holds them all.
        half = 1 << (field.width - 1)
        if read.any() and -half <= merged[read].min() < 0 and merged[read].max() < half:
            self.encoding = self.encoding.with_signed(field.name)
        target = self.encoding[field.name]
        fits = (merged >= max(target.lowest, OVERFLOW + 1)) & (merged <= min(target.highest, 2**31 - 1))
        return Table(field, int(domain[0]), np.select([~read, ~fits], [UNREAD, OVERFLOW], merged).astype(np.int32))

    def table(self, name: str) -> Table | None:
        return next((table for table in self.tables if table.field.name == name), None)

    def zone_of(self, cell_ids: NDArray[np.uint64]) -> Values:
        if not self.tables:
            return np.zeros(len(cell_ids), np.int64)
        return self.zones.take(self.tables[0].field.decode(cell_ids) - self.tables[0].first, mode="clip")

    def apply(self, cell_ids: NDArray[np.uint64], skip: int = 0) -> tuple[NDArray[np.uint64], Mask]:
        """The merged IDs, and which are read. Fields within the bits `skip` are left alone. For hits, use a Merger."""
        merged, read = cell_ids.copy(), np.ones(len(cell_ids), bool)
        zones = self.zone_of(cell_ids)
        for table in self.tables:
            if not table.field.mask & skip:
                values = table.lookup(table.field.decode(cell_ids), zones)
                if (overflows := read & (values == OVERFLOW)).any():
                    raise self.explain_overflow(int(cell_ids[np.argmax(overflows)]))
                read &= values != UNREAD
                merged = (merged & ~np.uint64(table.field.mask)) | table.field.encode(values)
        return merged, read

    def explain_overflow(self, cell_id: int) -> UserError:
        cell = np.array([cell_id], np.uint64)
        table = next(t for t in self.tables if t.lookup(t.field.decode(cell), self.zone_of(cell))[0] == OVERFLOW)
        field = self.encoding[table.field.name]
        value = table.field.decode(cell)[0]
        if not 0 <= value - table.first < table.values.shape[1]:
            return UserError(
                f"'{field.name}' is {value}, and merging takes {TABLE_BITS} bits at most. Check the encoding."
            )
        return UserError(
            f"'{field.name}' = {value} merges to a value outside the {field.lowest} to {field.highest} that the field "
            "holds. Move the origin."
        )
