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
        """The difference from an independent measurement, and that difference's error, both in units of the other.

        The error of the ratio would shrink with the ratio, and make a chance excess of the other look significant.

        >>> Measured(0.5, 0.3).relative_to(Measured(2, 0.4))
        Measured(value=-0.75, error=0.25)
        """
        if other.value == 0:
            return FAILED
        return Measured(self.value / other.value - 1, math.hypot(self.error, other.error) / abs(other.value))


FAILED = Measured(math.nan, math.nan)
