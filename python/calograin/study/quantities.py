"""The value types of a study file, which the command line shares."""

from numbers import Real
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo

from calograin import units


class Section(BaseModel):
    """A table of a study file. Quantities are text with a unit in the file, and plain numbers once read."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Amount(NamedTuple):
    """A quantity in a unit whose size is not known yet, such as MIP or X0."""

    value: float
    unit: str


def _amount(text: object, known: dict[str, float], others: tuple[str, ...]) -> Amount:
    value, unit = units.split(text, (*known, *others))
    if value < 0:
        raise ValueError(f"'{text}' must not be negative.")
    return Amount(value, unit) if unit in others else Amount(units.parse(text, known), next(iter(known)))


def signal(text: object) -> Amount:
    """An energy in GeV, or in MIPs."""
    return _amount(text, units.ENERGY, ("MIP",))


def as_list(value: object) -> object:
    """Where a list is expected, one value may stand alone."""
    return value if isinstance(value, list) else [value]


FROM_TEXT = "from text"
"""The context in which study files and flags are validated. There a number with no unit is a mistake."""


def _reads(function: Any, unit: str, **options: Any) -> BeforeValidator:
    """From Python, a plain number is in calograin's own `unit`."""

    def read(value: object, info: ValidationInfo) -> Any:
        plain = info.context != FROM_TEXT and isinstance(value, Real)
        return function(f"{value} {unit}" if plain else value, **options)

    return BeforeValidator(read)


Energy = Annotated[float, _reads(units.parse, "GeV", units=units.ENERGY), Field(gt=0)]
EnergyRange = Annotated[tuple[float, float], _reads(units.energy_range, "GeV")]
Length = Annotated[float, _reads(units.parse, "mm", units=units.LENGTH)]
Time = Annotated[float, _reads(units.parse, "ns", units=units.TIME), Field(gt=0)]
Angle = Annotated[float, _reads(units.parse, "rad", units=units.ANGLE)]
Signal = Annotated[Amount, _reads(signal, "GeV")]
Depth = Annotated[Amount, _reads(_amount, "mm", known=units.LENGTH, others=("X0", "lambda"))]
Count = Annotated[int, Field(strict=True, gt=0)]
Constants = dict[str, Annotated[str, Field(coerce_numbers_to_str=True)]]
"""Values for constants of a compact file."""
Index = Annotated[int, Field(strict=True, ge=-(2**31), le=2**31)]
