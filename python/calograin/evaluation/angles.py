"""Bins in the two angles of a collider's beam."""

import math
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from calograin.study.beam import ANGLE_ROUNDING, Beam

Array = NDArray[np.float64]

EVENTS_IN_BIN = 100
"""These give a width to 7%."""
FEWEST_BINS = 3
MOST_BINS = 12


class AngleRange(NamedTuple):
    """In rad."""

    name: Literal["theta", "phi"]
    low: float
    high: float
    folded: bool = False
    """φ is taken modulo `high`, which is the period of the calorimeter."""

    def edges(self, events: int) -> Array:
        """Of bins that the beam fills evenly, so those of θ are even in its cosine."""
        bins = min(max(events // EVENTS_IN_BIN, FEWEST_BINS), MOST_BINS)
        if self.name == "theta":
            return np.arccos(np.linspace(math.cos(self.low), math.cos(self.high), bins + 1))
        return np.linspace(self.low, self.high, bins + 1)

    def values(self, directions: Array) -> Array:
        """Of unit vectors with the shape (events, 3). φ is never below the range."""
        x, y, z = directions.T
        if self.name == "theta":
            return np.arctan2(np.hypot(x, y), z)
        return self.low + (np.arctan2(y, x) - self.low) % (self.high if self.folded else math.tau)

    def rising(self, directions: Array) -> Array:
        """Unit vectors across each direction, toward a larger angle."""
        phi = np.arctan2(directions[:, 1], directions[:, 0])
        around = np.column_stack([-np.sin(phi), np.cos(phi), np.zeros(len(phi))])
        return np.cross(around, directions) if self.name == "theta" else around


def stated_angles(beam: Beam) -> tuple[AngleRange, AngleRange] | None:
    """Where a beam states only one, the other takes all its values."""
    if not (beam.theta or beam.phi):
        return None
    return AngleRange("theta", *(beam.theta or (0, math.pi))), AngleRange("phi", *(beam.phi or (0, math.tau)))


def varying_angles(beam: Beam, sides: int) -> list[AngleRange]:
    """φ is folded where the beam starts on the axis of a calorimeter with several `sides`, and covers two of them.

    >>> [each.folded for each in varying_angles(Beam(particle="gamma", theta="90 deg"), sides=12)]
    [True]
    """
    if not (angles := stated_angles(beam)):
        return []
    theta, phi = angles
    period, on_axis = math.tau / sides, not any((beam.position or ())[:2])
    if on_axis and phi.high - phi.low > 2 * period - ANGLE_ROUNDING:
        phi = AngleRange("phi", 0, period, folded=True)
    return [each for each in (theta, phi) if each.high > each.low]
