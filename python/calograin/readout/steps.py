"""The merging processors. Each says what becomes of the values of one cell-ID field, and they apply in order.

These few lines are the only statement of the merging rule. Everything else uses tables made from them.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from calograin.errors import UserError

Values = NDArray[np.int64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Select:
    """Read only the values start, start + stride, ... below stop. With no start, the stride counts from zero."""

    field: str
    start: int | None = None
    stop: int | None = None
    stride: int = 1

    def __post_init__(self) -> None:
        if self.stride < 1:
            raise UserError(f"The stride for '{self.field}' must be at least 1, not {self.stride}.")

    def apply(self, values: Values) -> tuple[Values, Mask]:
        kept = (values - (self.start or 0)) % self.stride == 0
        if self.start is not None:
            kept &= values >= self.start
        if self.stop is not None:
            kept &= values < self.stop
        return values, kept


@dataclass(frozen=True)
class Keep:
    """Read only the listed values."""

    field: str
    values: tuple[int, ...]

    def apply(self, values: Values) -> tuple[Values, Mask]:
        return values, np.isin(values, self.values)


@dataclass(frozen=True)
class Group:
    """Sum `factor` neighbours: index i becomes floor((i - origin) / factor).

    With `where`, only cells that it selects are grouped, so that the cell size can change with depth.

    >>> Group("x", 5).apply(np.array([-6, -5, -1, 0, 4, 5]))[0]
    array([-2, -1, -1,  0,  0,  1])
    """

    field: str
    factor: int
    origin: int = 0
    where: Select | None = None

    def __post_init__(self) -> None:
        if self.factor < 1:
            raise UserError(f"The factor for '{self.field}' must be at least 1, not {self.factor}.")

    def apply(self, values: Values) -> tuple[Values, Mask]:
        return (values - self.origin) // self.factor, np.ones(values.shape, bool)


@dataclass(frozen=True)
class Bin:
    """Sum from each edge up to the next. The bins count from 0, and values outside the edges are not read."""

    field: str
    edges: tuple[int, ...]

    def __post_init__(self) -> None:
        if len(self.edges) < 2 or list(self.edges) != sorted(set(self.edges)):
            raise UserError(f"'{self.field}' needs at least two edges, in rising order, not {list(self.edges)}.")

    def apply(self, values: Values) -> tuple[Values, Mask]:
        index = np.searchsorted(self.edges, values, side="right") - 1
        return index, (index >= 0) & (index < len(self.edges) - 1)


@dataclass(frozen=True)
class Renumber:
    """Give each of the `values`, which rise, its number from `numbers`. Other values are not read.

    It is for fields that number sensors, not for a grid's.

    >>> Renumber("slice", (2, 4, 6, 8), (0, 1, 0, 1)).apply(np.array([8, 2]))[0]
    array([1, 0])
    """

    field: str
    values: tuple[int, ...]
    numbers: tuple[int, ...]

    def apply(self, values: Values) -> tuple[Values, Mask]:
        return np.take(self.numbers, np.searchsorted(self.values, values), mode="clip"), np.isin(values, self.values)


Step = Select | Keep | Group | Bin | Renumber


def condition(step: Step) -> Select | None:
    return step.where if isinstance(step, Group) else None


def to_json(steps: Sequence[Step]) -> list[dict[str, Any]]:
    return [{"step": type(step).__name__, **asdict(step)} for step in steps]


def from_json(items: Sequence[dict[str, Any]]) -> tuple[Step, ...]:
    kinds = {kind.__name__: kind for kind in (Select, Keep, Group, Bin, Renumber)}

    def restore(value: Any) -> Any:
        return Select(**value) if isinstance(value, dict) else tuple(value) if isinstance(value, list) else value

    return tuple(kinds[item["step"]](**{k: restore(v) for k, v in item.items() if k != "step"}) for item in items)


def describe(steps: Sequence[Step]) -> str:
    """The steps in the notation of the command line."""

    def text(step: Step) -> str:
        match step:
            case Select(field, start, stop, stride):
                return f"select {field}={'' if start is None else start}:{'' if stop is None else stop}:{stride}"
            case Keep(field, values):
                return f"select {field}={','.join(map(str, values))}"
            case Bin(field, edges):
                return f"edges {field}={','.join(map(str, edges))}"
            case Renumber(field):
                return f"count {field} within each layer"
            case Group(field, factor, origin, where):
                place = text(where).replace("select", " where", 1) if where else ""
                return f"group {field}={factor}{f'@{origin}' if origin else ''}{place}"

    return "; ".join(map(text, steps)) or "no merging"
