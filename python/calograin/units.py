"""Quantities as users type them. Inside calograin they are plain numbers in GeV, mm, ns and rad."""

import math
import re
from collections.abc import Mapping

from hepunits import units as hep

from calograin.errors import UserError

ENERGY = {name: getattr(hep, name) / hep.GeV for name in ("GeV", "eV", "keV", "MeV", "TeV")}
LENGTH = {"mm": 1.0, "um": hep.micrometer, "\N{MICRO SIGN}m": hep.micrometer, "cm": hep.cm, "m": hep.m}
TIME = {"ns": 1.0, "ps": hep.picosecond, "us": hep.microsecond, "\N{MICRO SIGN}s": hep.microsecond, "ms": hep.ms}
ANGLE = {"deg": hep.degree, "rad": 1.0, "mrad": hep.mrad}

_QUANTITY = re.compile(r"\s*([-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?)\s*\*?\s*(\S*)\s*")


def split(text: object, units: Mapping[str, object] | tuple[str, ...]) -> tuple[float, str]:
    """The number and the unit of a quantity, which must be one of `units`."""
    example = f"'10 {next(iter(units))}'"
    match = _QUANTITY.fullmatch(str(text))
    if match is None or not math.isfinite(float(match[1])) or "," in match[2]:
        raise UserError(f"'{text}' is not a quantity. Write a number with a decimal point and a unit, like {example}.")
    if match[2] not in units:
        problem = f"has the unknown unit '{match[2]}'" if match[2] else "has no unit"
        raise UserError(f"'{text}' {problem}. Use one of {', '.join(units)}, like {example}.")
    return float(match[1]), match[2]


def parse(text: object, units: Mapping[str, float]) -> float:
    """The value of a quantity.

    >>> parse("500 MeV", ENERGY)
    0.5
    """
    number, unit = split(text, units)
    # Rounding makes "1000 MeV" and "1 GeV" the same number, and so the same sample.
    return float(f"{number * units[unit]:.12g}")


def energy_range(text: object) -> tuple[float, float]:
    """The limits of "1GeV:70GeV", or twice the value of "10GeV"."""
    parts = str(text).split(":")
    if len(parts) > 2:
        raise UserError(f"'{text}' is not an energy. Write '10 GeV', or '1 GeV:70 GeV' for a range.")
    low, high = parse(parts[0], ENERGY), parse(parts[-1], ENERGY)
    if not 0 <= low <= high or high == 0:
        raise UserError(f"The energy '{text}' must be positive, with the lower limit first.")
    return low, high
