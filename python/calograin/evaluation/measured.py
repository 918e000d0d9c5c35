"""A number with its standard error."""

import math
from typing import NamedTuple


class Measured(NamedTuple):
    value: float
    error: float

    @property
    def failed(self) -> bool:
        return not (math.isfinite(self.value) and math.isfinite(self.error))

    def percent(self) -> str:
        """
        >>> Measured(0.05812, 0.00071).percent()
        '5.812 ± 0.071'
        """
        if self.failed:
            return "failed"
        digits = min(4, max(0, 1 - math.floor(math.log10(100 * self.error)))) if self.error > 0 else 2
        return f"{100 * self.value:.{digits}f} ± {100 * self.error:.{digits}f}"

    def relative_to(self, other: "Measured") -> "Measured":
        """self / other - 1, for independent measurements."""
        if other.value == 0:
            return FAILED
        ratio = self.value / other.value
        return Measured(ratio - 1, math.hypot(self.error, ratio * other.error) / abs(other.value))


FAILED = Measured(math.nan, math.nan)
