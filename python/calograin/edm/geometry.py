"""What is known of a calorimeter's geometry. Our samples store it, and a compact file can supply it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from calograin.edm.encoding import Encoding


@dataclass(frozen=True)
class GridAxis:
    """One direction of a Cartesian segmentation. Cell i is centred on offset + i * pitch."""

    field: str
    pitch: float
    offset: float

    def cells(self, extents: NDArray[np.float64]) -> NDArray[np.int64]:
        """The first and last cells of intervals of shape (..., 2), less those that only rounding errors reach."""
        return np.floor((extents - self.offset) / self.pitch + 0.5 + np.array([1e-6, -1e-6])).astype(np.int64)


@dataclass(frozen=True)
class Absorber:
    """A layer's heaviest slice."""

    material: str
    kg: float
    end: float
    """The depth of the layer's end, in mm."""


@dataclass(frozen=True)
class Calorimeter:
    """One collection's sensors, which are its sensitive volumes. There are none unless its grid is Cartesian."""

    encoding: Encoding
    grid: tuple[GridAxis, ...]
    ids: NDArray[np.uint64]
    """Shape (sensors,): the cell ID with the grid's fields at zero."""
    origins: NDArray[np.float64]
    """Shape (sensors, 3): where each local origin is."""
    axes: NDArray[np.float64]
    """Shape (sensors, grid axes, 3): where the grid's axes point."""
    extents: NDArray[np.float64]
    """Shape (sensors, grid axes, 2): the local bounding box."""
    boxes: bool
    """Every sensor fills its bounding box."""
    depths: NDArray[np.float64] | None
    """Shape (sensors, 3): in a stack, the mm, X0 and λ up to the end of each sensor's layer."""
    unsaturated: tuple[str, ...]
    """Scintillators that have no Birks constant."""
    absorbers: tuple[Absorber, ...] = ()
    """In a stack, one for each layer."""

    @classmethod
    def from_json(cls, description: dict[str, Any]) -> "Calorimeter":
        sensors = description["sensors"]
        grid = tuple(GridAxis(**axis) for axis in description["grid"])

        def column(key: str, *shape: int) -> NDArray[np.float64]:
            return np.array([sensor[key] for sensor in sensors], np.float64).reshape(len(sensors), *shape)

        return cls(
            Encoding.parse(description["encoding"]),
            grid,
            np.array([sensor["id"] for sensor in sensors], np.uint64),
            column("origin", 3),
            column("axes", len(grid), 3),
            column("extents", len(grid), 2),
            all(sensor["box"] for sensor in sensors),
            column("depth", 3) if sensors and all("depth" in sensor for sensor in sensors) else None,
            tuple(description["unsaturated"]),
            tuple(Absorber(**layer) for layer in description.get("absorbers", ())),
        )

    @property
    def located(self) -> bool:
        return len(self.ids) > 0

    def cell_range(self, axis: int) -> range:
        """Every index along a grid axis that some sensor has."""
        cells = self.grid[axis].cells(self.extents[:, axis])
        return range(cells.min(), cells.max() + 1)
