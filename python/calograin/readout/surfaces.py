"""From the coordinates of a curved grid to points in space. The one formula serves numpy and the ONNX graph."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from calograin.edm.curved import PER_UNIT

Operator = Callable[..., Any]
"""Applies the ONNX operator of a name to its arguments."""

_NUMPY: dict[str, Operator] = {
    "Add": np.add,
    "Mul": np.multiply,
    "Div": np.divide,
    "Sin": np.sin,
    "Cos": np.cos,
    "Sinh": np.sinh,
    "Gather": np.take,
}


def with_numpy(operator: str, *arguments: Any, **attributes: Any) -> Any:
    return _NUMPY[operator](*arguments, **attributes)


@dataclass(frozen=True)
class Surfaces:
    """Those of some sensors, as in CurvedCalorimeter.

    >>> barrel = Surfaces("eta", np.array([[1.0, 0, 0, 0]]), np.array([[[0, 0, 0], *np.eye(3)]]))
    >>> barrel.place(with_numpy, np.array([[1000.0, 0, 100]]), np.array([0])).round(1)
    array([[100. ,   0. , 117.5]])
    """

    coordinate: str
    coefficients: NDArray[np.floating]
    frames: NDArray[np.floating]

    def place(self, op: Operator, chart: Any, sensor: Any) -> Any:
        """The positions of points (coordinate, φ, level) of shape (points, 3), each on the surface of its sensor."""
        first, phi, level = (op("Gather", chart, [column], axis=1) for column in range(3))
        per_unit = self.frames.dtype.type(PER_UNIT)
        phi = op("Div", phi, per_unit)
        cos, sin = op("Cos", phi), op("Sin", phi)
        if self.coordinate == "r":
            radius, z = first, level
        elif self.coordinate == "z":
            radius, z = level, first
        else:
            # The line from the origin goes `outwards` in the radius while it goes `along` the z axis.
            angle = op("Div", first, per_unit)
            outwards = op("Sin", angle) if self.coordinate == "theta" else self.frames.dtype.type(1)
            along = op("Cos" if self.coordinate == "theta" else "Sinh", angle)
            a, b, c, d = (op("Gather", self.coefficients[:, [k]], sensor, axis=0) for k in range(4))
            per_radius = op("Add", a, op("Add", op("Mul", b, cos), op("Mul", c, sin)))
            reach = op("Div", level, op("Add", op("Mul", per_radius, outwards), op("Mul", d, along)))
            radius, z = op("Mul", reach, outwards), op("Mul", reach, along)

        position = op("Gather", self.frames[:, 0], sensor, axis=0)
        for axis, length in enumerate((op("Mul", radius, cos), op("Mul", radius, sin), z), 1):
            position = op("Add", position, op("Mul", length, op("Gather", self.frames[:, axis], sensor, axis=0)))
        return position
