"""The parts of a study file that stand for longer ones: sizes, common settings and scans."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel, Field

from calograin.errors import UserError, choices
from calograin.study.schema import MAX_DESIGNS, Name

Table = dict[str, Any]


class Size(BaseModel, extra="forbid"):
    train: Table = Field(default_factory=dict)
    test: Table = Field(default_factory=dict)
    beams: Table = Field(default_factory=dict)
    tasks: Table = Field(default_factory=dict)


class Scan(BaseModel, extra="allow"):
    """Its other keys are those of a design, with a list of values for each that varies."""

    base: str | None = None
    labels: list[Name] | None = None
    estimators: Any = None


class Shorthand(BaseModel, extra="allow"):
    size: str | None = None
    sizes: dict[str, Size] = Field(default_factory=dict)
    common: Table = Field(default_factory=dict)
    designs: dict[Name, Table] = Field(default_factory=dict)
    scans: dict[Name, Scan] = Field(default_factory=dict)

    def sized(self, size: str | None) -> Table:
        """The other tables, with the keys of a size in place of theirs."""
        table = dict(self.model_extra or {})
        if size is None:
            return table
        if size not in self.sizes:
            raise UserError(f"size: There is no table sizes.{size}. {choices(size, self.sizes)}")
        for key, changes in self.sizes[size].model_dump(exclude_unset=True).items():
            if isinstance(stated := table.get(key, {}), dict):
                table[key] = overlay(stated, changes) if key in ("beams", "tasks") else stated | changes
        return table

    def points(self, name: str) -> dict[str, Table]:
        """A scan's designs by their labels: every combination of the listed values."""
        scan = self.scans[name]
        if scan.base is not None and scan.base not in self.designs:
            raise UserError(f"There is no design '{scan.base}'. {choices(scan.base, self.designs)}")
        fixed = overlay(self.common, self.designs[scan.base] if scan.base else {})
        fixed = overlay(fixed, scan.model_dump(exclude={"base", "labels"}, exclude_none=True))
        axes = dict(_lists(scan.model_extra or {}))
        count = math.prod(map(len, axes.values()))
        if not axes or not count:
            raise UserError('A scan needs a list of values for at least one key, like cell_size = ["2 mm", "5 mm"].')
        if count > MAX_DESIGNS:
            raise UserError(f"This grid has {count:,} designs, and the limit is {MAX_DESIGNS}. List fewer values.")
        words = itertools.product(*([_word(value, n) for n, value in enumerate(axis, 1)] for axis in axes.values()))
        labels = scan.labels or ["-".join(each) for each in words]
        if not len(labels) == len(set(labels)) == count:
            raise UserError(
                f"Its {count} designs need as many different labels. Remove a repeated value, or list labels."
            )
        points = {}
        for label, values in zip(labels, itertools.product(*axes.values()), strict=True):
            points[label] = fixed
            for path, value in zip(axes, values, strict=True):
                for key in reversed(path):
                    value = {key: value}
                points[label] = overlay(points[label], value)
        return points


def overlay(below: Mapping[str, Any], above: Mapping[str, Any]) -> Table:
    """Both tables' keys, at any depth. `above` wins, and its cell_size or grid replaces either."""
    sizes = {"cell_size", "grid"}
    table = {key: value for key, value in below.items() if key not in sizes or not sizes & above.keys()}
    for key, value in above.items():
        nested = isinstance(value, dict) and isinstance(table.get(key), dict)
        table[key] = overlay(table[key], value) if nested else value
    return table


def _lists(table: Table, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], list[Any]]]:
    for key, value in table.items():
        if isinstance(value, list):
            yield (*path, key), value
        elif isinstance(value, dict):
            yield from _lists(value, (*path, key))


def _word(value: object, number: int) -> str:
    """A value as part of a name: "5 mm" gives 5mm. A list or a table gives its place in the scan."""
    if isinstance(value, list | dict):
        return str(number)
    return re.sub(r"[^A-Za-z0-9.-]", "_", str(value).replace(" ", ""))
