"""A calorimeter's sensors as rectangles in space: where a particle enters them, and their symmetry about z."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from calograin.readout.readout import Collection

Array = NDArray[np.float64]

MOST_SIDES = 64
SAME_PLACE_MM = 0.1
MOST_CROSSINGS = 500_000
"""Of lines with planes, at one time. It bounds the memory."""


@dataclass(frozen=True)
class Planes:
    origins: Array
    """Shape (sensors, 3)."""
    axes: Array
    """Shape (sensors, 2, 3): unit vectors along the cells."""
    extents: Array
    """Shape (sensors, 2, 2): the lower and upper limit along each axis, from the origin."""

    @classmethod
    def of(cls, collections: Iterable[Collection]) -> "Planes | None":
        """There are none unless every collection has flat sensors in known places."""
        calorimeters = [each.calorimeter for each in collections]
        flat = [each for each in calorimeters if each and each.axes.shape[1] == 2]
        if not flat or len(flat) < len(calorimeters):
            return None
        return cls(*(np.concatenate([getattr(each, name) for each in flat]) for name in ("origins", "axes", "extents")))

    @property
    def normals(self) -> Array:
        return np.cross(self.axes[:, 0], self.axes[:, 1])

    def frame_at(self, point: Array) -> Array:
        """Shape (2, 3): the nearest sensor's normal, away from the origin, and its axis that is nearer to z."""
        offsets = point - self.origins
        along = np.einsum("sax,sx->sa", self.axes, offsets).clip(self.extents[..., 0], self.extents[..., 1])
        nearest = np.linalg.norm(offsets - np.einsum("sax,sa->sx", self.axes, along), axis=1).argmin()
        normal, axes = self.normals[nearest], self.axes[nearest]
        upward = axes[np.abs(axes[:, 2]).round(6).argmax()]
        return np.array([normal * np.copysign(1, normal @ point), upward])

    def entries(self, starts: Array, directions: Array) -> Array:
        """How far each line runs to its first sensor. For one that meets none it is to the first plane, or else 0."""
        step = math.ceil(MOST_CROSSINGS / len(self.origins))
        parts = [slice(first, first + step) for first in range(0, len(starts), step)]
        return np.concatenate([[], *(self._entries(starts[part], directions[part]) for part in parts)])

    @np.errstate(divide="ignore", invalid="ignore")
    def _entries(self, starts: Array, directions: Array) -> Array:
        def place(towards: Array) -> Array:
            """Shape (lines, sensors): of each start, from each origin, along one vector for each sensor."""
            return starts @ towards.T - np.sum(self.origins * towards, axis=1)

        flights = -place(self.normals) / (directions @ self.normals.T)
        flights[~(flights >= 0)] = np.inf
        inside = np.ones(flights.shape, bool)
        for axis, (low, high) in zip(self.axes.transpose(1, 0, 2), self.extents.transpose(1, 2, 0), strict=True):
            along = place(axis) + flights * (directions @ axis.T)
            inside &= (low <= along) & (along <= high)
        to_sensor, to_plane = np.where(inside, flights, np.inf).min(axis=1), flights.min(axis=1)
        return np.where(np.isfinite(to_sensor), to_sensor, np.nan_to_num(to_plane, posinf=0))

    def sides(self) -> int:
        """The most equal turns about z that each leave the sensors where they were: 12 for a barrel of 12 staves."""
        from scipy.spatial import KDTree  # Planning does without SciPy.

        x, y, z = self.origins.T
        if np.hypot(x, y).max() < SAME_PLACE_MM:
            return 1
        origins = KDTree(self.origins)
        for sides in range(MOST_SIDES, 1, -1):
            turned = (x + 1j * y) * np.exp(1j * math.tau / sides)
            distances, _ = origins.query(np.column_stack([turned.real, turned.imag, z]))
            if distances.max() < SAME_PLACE_MM:
                return sides
        return 1
