"""A number with its standard error."""

import math
from typing import NamedTuple


class Measured(NamedTuple):
    value: float
    error: float

    @property
    def failed(self) -> bool:
        return not (math.isfinite(self.value) and math.isfinite(self.error))

    def text(self, scale: float) -> str:
        """Multiplied by `scale`, and rounded to two digits of its error."""
        if self.failed:
            return "failed"
        digits = min(4, max(0, 1 - math.floor(math.log10(scale * self.error)))) if self.error > 0 else 2
        return f"{scale * self.value:.{digits}f} ± {scale * self.error:.{digits}f}"

    def percent(self) -> str:
        """
        >>> Measured(0.05812, 0.00071).percent()
        '5.812 ± 0.071'
        """
        return self.text(100)

    def relative_to(self, other: "Measured") -> "Measured":
        """self / other - 1, for independent measurements."""
        if other.value == 0:
            return FAILED
        ratio = self.value / other.value
        return Measured(ratio - 1, math.hypot(self.error, ratio * other.error) / abs(other.value))


FAILED = Measured(math.nan, math.nan)
