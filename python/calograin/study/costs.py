"""What a user pays, and what they require for it."""

import re
from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from calograin import units
from calograin.study.quantities import Amount, Energy, Section

PER_AREA = {"m2": 1.0, "m²": 1.0, "cm2": 1e4, "cm²": 1e4, "mm2": 1e6, "mm²": 1e6}
PER_MASS = {"kg": 1.0, "g": 1e3, "t": 1e-3}
ANY_MATERIAL = "*"


def _price(text: object, per: Mapping[str, float]) -> Amount:
    """A price per channel, m² or kg, whose unit is the currency."""
    match = re.fullmatch(r"\s*([\d.]+(?:[eE][-+]?\d+)?)\s*([^\W\d_]{1,8}|[$€£¥])\s*(?:/\s*(\S+)\s*)?", str(text))
    if match is None or (match[3] or "channel") not in per:
        raise ValueError(f"'{text}' is not a price per {' or '.join(per)}. Write it like '2.5 EUR/{next(iter(per))}'.")
    return Amount(units.split(f"{match[1]} x", ("x",))[0] * per[match[3] or "channel"], match[2])


def _per(units: Mapping[str, float]) -> BeforeValidator:
    return BeforeValidator(lambda text: _price(text, units))


class UnitPrices(Section):
    """What a channel, a m² of sensor and a kg of absorber cost. One that is left out costs nothing."""

    channel: Annotated[Amount, _per({"channel": 1.0})] | None = None
    sensor: Annotated[Amount, _per(PER_AREA)] | None = None
    absorber: Annotated[
        dict[str, Annotated[Amount, _per(PER_MASS)]],
        BeforeValidator(lambda value: value if isinstance(value, dict) else {ANY_MATERIAL: value}),
    ] = Field(default_factory=dict)
    """By material."""

    @property
    def currencies(self) -> set[str]:
        return {price.unit for price in (self.channel, self.sensor, *self.absorber.values()) if price}


class Prices(UnitPrices):
    """Prices for all collections, which those under `collections` override key by key.

    >>> prices = Prices(channel="2 EUR", sensor="3 EUR/cm2", collections={"Hcal": {"sensor": "500 EUR/m2"}})
    >>> prices.for_collection("Hcal").sensor.value, prices.for_collection("Hcal").channel.value
    (500.0, 2.0)
    """

    collections: dict[str, UnitPrices] = Field(default_factory=dict)

    @property
    def currencies(self) -> set[str]:
        return super().currencies.union(*(each.currencies for each in self.collections.values()))

    @model_validator(mode="after")
    def _one_currency(self) -> Self:
        if not self.currencies:
            raise ValueError("Give a price for channel, sensor or absorber.")
        if len(self.currencies) > 1:
            raise ValueError(f"The prices are in {' and '.join(sorted(self.currencies))}. Use one currency for all.")
        return self

    def for_collection(self, name: str) -> UnitPrices:
        own = self.collections.get(name, UnitPrices())
        return UnitPrices.model_construct(
            **{key: getattr(own if key in own.model_fields_set else self, key) for key in UnitPrices.model_fields}
        )


LIMIT_UNITS = {"%": {"%": 0.01}, "mm": units.LENGTH, "rad": units.ANGLE}


def _limit(text: object) -> Amount:
    """A fraction, a length in mm or an angle in rad, or a plain number. Which a figure needs is its task's to say."""
    if type(text) in (int, float):
        return Amount(units.split(f"{text} x", ("x",))[0], "")
    _, written = units.split(text, tuple(unit for known in LIMIT_UNITS.values() for unit in known))
    kind = next(kind for kind, known in LIMIT_UNITS.items() if written in known)
    return Amount(units.parse(text, LIMIT_UNITS[kind]), kind)


class Requirement(Section, extra="allow"):
    """Its other keys are figures of the task, with their limits."""

    __pydantic_extra__: dict[str, Annotated[Amount, BeforeValidator(_limit)]] = Field(init=False)
    task: str | None = None
    beam: str | None = None
    energy: Energy | None = None

    @property
    def limits(self) -> dict[str, Amount]:
        return self.__pydantic_extra__
