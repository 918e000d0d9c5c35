"""Where a beam's particles start, and where they fly."""

import math
from typing import Annotated, Self

from pydantic import Field, model_validator

from calograin.study.quantities import Angle, Length, Section


class Beam(Section):
    particle: str
    position: tuple[Length, Length, Length] | None = None
    direction: tuple[float, float, float] = (0, 0, 1)
    position_spread: Annotated[Length, Field(ge=0)] = 0
    """Where a study does not state it, its beam covers the coarsest cell."""
    angle_spread: Annotated[Angle, Field(ge=0, le=math.pi + 1e-9)] = 0

    @model_validator(mode="after")
    def _has_direction(self) -> Self:
        if not any(self.direction):
            raise ValueError("The direction must not be zero.")
        return self
