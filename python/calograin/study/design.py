"""A readout design, as a study file or the command line states it."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from calograin.study.quantities import Constants, Count, Depth, Energy, Index, Length, Section, Signal, Time

MAX_CHOSEN_LAYERS = 200
_INTEGER = r"\s*([-+]?\d{1,10})?\s*"


def _range(text: object) -> tuple[int | None, int | None, int]:
    match = re.fullmatch(f"{_INTEGER}:{_INTEGER}(?::{_INTEGER})?", str(text))
    if match is None:
        raise ValueError(f"'{text}' is not a range. Write START:STOP or START:STOP:STEP, like '3:120:4'.")
    start, stop, step = (None if part is None else int(part) for part in match.groups())
    if (step is not None and step < 1) or (start is not None and stop is not None and stop <= start):
        raise ValueError(
            f"The range '{text}' is empty. STOP is excluded and must exceed START, and STEP is at least 1."
        )
    return start, stop, step or 1


def _grouping(text: object) -> tuple[int, int]:
    match = re.fullmatch(f"{_INTEGER}(?:@{_INTEGER})?", str(text))
    if match is None or int(match[1] or 0) < 1 or ("@" in str(text) and match[2] is None):
        raise ValueError(f"'{text}' is not a grouping. Write N or N@ORIGIN, with a whole N of at least 1.")
    return int(match[1]), int(match[2] or 0)


def _selection(value: object) -> object:
    if isinstance(value, list):
        if not value or not all(type(item) is int for item in value):
            raise ValueError("A list of values needs at least one, and all must be whole numbers.")
        return frozenset(value)
    return _range(value)


def _rising(edges: list[int]) -> list[int]:
    if len(edges) < 2 or edges != sorted(set(edges)):
        raise ValueError("Give at least two edges, in rising order.")
    return edges


def _both_directions(value: object) -> object:
    return value if isinstance(value, list) else [value, value]


Range = Annotated[tuple[int | None, int | None, int], BeforeValidator(_range)]
Selection = Annotated[frozenset[int] | tuple[int | None, int | None, int], BeforeValidator(_selection)]
Positive = Annotated[Length, Field(gt=0)]
Fraction = Annotated[float, Field(ge=0, lt=1)]


class Cells(Section):
    """Which neighbouring cells are summed."""

    group: dict[str, Annotated[tuple[int, int], BeforeValidator(_grouping)]] = Field(default_factory=dict)
    cell_size: Annotated[tuple[Positive, Positive], BeforeValidator(_both_directions)] | None = None
    grid: Annotated[tuple[Count, Count], BeforeValidator(_both_directions)] | None = None

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        if self.cell_size and self.grid:
            raise ValueError("Give cell_size or grid, not both.")
        return self


class Zone(Cells):
    """Cells for one range of a field, usually of layers."""

    where: Annotated[dict[str, Range], Field(min_length=1, max_length=1)]


class ReadoutSettings(Cells):
    select: dict[str, Selection] = Field(default_factory=dict)
    max_depth: Depth | None = None
    edges: dict[str, Annotated[list[Index], AfterValidator(_rising)]] = Field(default_factory=dict)
    sum_first: dict[str, Count] = Field(default_factory=dict)
    zones: Annotated[list[Zone], Field(max_length=64)] = Field(default_factory=list)

    time_window: Time | None = None
    dead_fraction: Fraction = 0
    gain_spread: Fraction = 0
    noise: Signal | None = None
    saturation: Signal | None = None
    adc_bits: Annotated[Count, Field(le=24)] | None = None
    threshold: Signal | None = None
    mip: Energy | None = None

    @property
    def needs_muons(self) -> bool:
        signals = (self.noise, self.saturation, self.threshold)
        return self.mip is None and any(signal and signal.unit == "MIP" for signal in signals)


class Design(ReadoutSettings):
    """Settings for all collections, which those under `collections` override key by key."""

    collections: dict[str, ReadoutSettings] = Field(default_factory=dict)
    estimators: Annotated[list[str], Field(min_length=1)] | None = None
    constants: Constants = Field(default_factory=dict)
    """Other values than the detector's need a simulation of their own."""
    choose_layers: Annotated[Count, Field(le=MAX_CHOSEN_LAYERS)] | None = None
    """Read only so many of the selected layers, in the best places."""

    def for_collection(self, name: str) -> ReadoutSettings:
        settings = {key: getattr(self, key) for key in ReadoutSettings.model_fields}
        if special := self.collections.get(name):
            if special.cell_size or special.grid:
                settings.update(cell_size=None, grid=None)
            settings.update({key: getattr(special, key) for key in special.model_fields_set})
        return ReadoutSettings.model_construct(**settings)
