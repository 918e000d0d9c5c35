"""A calorimeter whose cells are laid out in φ and one of r, z, η and θ."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from calograin.edm.geometry import Calorimeter

PER_UNIT = 1000
"""Angles and η are stated in thousandths, which makes a cell about as many units wide as one in mm."""


@dataclass(frozen=True)
class CurvedCalorimeter:
    """Each sensor lies on a surface a r + b x + c y + d z = level: a cylinder about the z axis, or a plane."""

    coordinate: str
    """One of "r", "z", "eta" and "theta"."""
    chart: Calorimeter
    """The sensors in the space of (coordinate, φ, level), where they are flat and their grid is Cartesian."""
    surfaces: NDArray[np.float64]
    """Shape (sensors, 4): a, b, c and d."""
    frames: NDArray[np.float64]
    """Shape (sensors, 4, 3): the origin and the axes to which r, φ, x, y and z refer."""
    areas: NDArray[np.float64]
    """Shape (sensors,), in mm²."""

    @classmethod
    def from_json(cls, description: Mapping[str, Any]) -> "CurvedCalorimeter":
        curved = description["curved"]
        sensors, dimensions = curved["sensors"], len(curved["grid"])
        # In a grid in space, the level is the third axis itself.
        origins = [(0, 0, sensor["level"] if dimensions == 2 else 0) for sensor in sensors]
        axes = np.eye(3)[:dimensions]
        flat = [
            {**sensor, "origin": origin, "axes": axes, "box": False}
            for sensor, origin in zip(sensors, origins, strict=True)
        ]
        for sensor, depth in zip(flat, description.get("volume_depths", ()), strict=False):
            sensor["depth"] = depth
        chart = Calorimeter.from_json({**description, **curved, "sensors": flat})
        surfaces, frames, areas = (np.array([each[key] for each in sensors]) for key in ("surface", "frame", "area"))
        return cls(curved["coordinate"], chart, surfaces, frames, areas)
