"""Where a beam's particles start, and where they fly."""

import math
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, ValidationInfo, model_validator

from calograin.study.quantities import FROM_TEXT, Angle, Length, Section

ANGLE_ROUNDING = 1e-9
"""Quantities are read to twelve digits, which puts 180 deg above pi."""
MAX_DISTANCE_MM = 1e6
"""Beyond a kilometre, a vertex in single precision no longer says which cell the particle flew at."""


def _limits(value: object) -> object:
    """The two ends of a range like "45 deg:135 deg". A single angle is both."""
    if isinstance(value, tuple | list):
        return value
    parts = value.split(":") if isinstance(value, str) else [value]
    if len(parts) > 2:
        raise ValueError(f"'{value}' is not a range of angles. Write '30 deg', or '45 deg:135 deg'.")
    return parts[0], parts[-1]


AngleRange = Annotated[tuple[Angle, Angle], BeforeValidator(_limits)]


class Beam(Section):
    particle: str
    position: tuple[Length, Length, Length] | None = None
    direction: tuple[float, float, float] = (0, 0, 1)
    position_spread: Annotated[Length, Field(ge=0)] = 0
    """Where a study does not state it, its beam covers the coarsest cell."""
    angle_spread: Annotated[Angle, Field(ge=0, le=math.pi + ANGLE_ROUNDING)] = 0
    theta: AngleRange | None = None
    """The angle to the z axis, even in its cosine. With `phi`, it takes the place of `direction` and `angle_spread`."""
    phi: AngleRange | None = None
    """The azimuth. Where only one of `theta` and `phi` is given, the other takes all its values."""
    distance: Annotated[Length, Field(ge=0, le=MAX_DISTANCE_MM)] = 0
    """The particle starts this far before its position, and flies there through vacuum."""

    @model_validator(mode="after")
    def _has_direction(self) -> Self:
        if not any(self.direction):
            raise ValueError("The direction must not be zero.")
        return self

    @model_validator(mode="after")
    def _has_possible_angles(self, info: ValidationInfo) -> Self:
        if self.theta is None and self.phi is None:
            return self
        # From Python, a copy of a beam states every field.
        stated = self.model_fields_set if info.context == FROM_TEXT else self.model_dump(exclude_defaults=True)
        for name in ("direction", "angle_spread"):
            if name in stated:
                raise ValueError(f"theta and phi take the place of {name}. Give one or the other.")
        if self.theta and not 0 <= self.theta[0] <= self.theta[1] <= math.pi + ANGLE_ROUNDING:
            raise ValueError("theta must lie between 0 and 180 deg, with the lower limit first.")
        if self.phi and not 0 <= self.phi[1] - self.phi[0] <= math.tau + ANGLE_ROUNDING:
            raise ValueError("phi must span at most 360 deg, with the lower limit first, like '-30 deg:30 deg'.")
        return self
