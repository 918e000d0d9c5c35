"""What is known of a calorimeter's geometry. Our samples store it, and a compact file can supply it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from calograin.edm.encoding import Encoding
from calograin.errors import UserError

Footprint = tuple[NDArray[np.float64], ...]
"""A sensor's shape in the plane of its grid: anticlockwise polygons of shape (corners, 2), with no overlap."""


@dataclass(frozen=True)
class GridAxis:
    """One direction of a segmentation. Cell i is centred on offset + i * pitch."""

    field: str
    pitch: float
    offset: float

    def cells(self, extents: NDArray[np.float64]) -> NDArray[np.int64]:
        """The first and last cells of intervals of shape (..., 2), less those that only rounding errors reach."""
        return np.floor((extents - self.offset) / self.pitch + 0.5 + np.array([1e-6, -1e-6])).astype(np.int64)


@dataclass(frozen=True)
class Absorber:
    """All that a layer has of its heaviest material."""

    material: str
    kg: float
    end: float
    """The depth of the layer's end, in mm."""
    stack: str = ""
    """The name of its detector, where the description has that."""
    sensitive: bool = False
    """It is the sensors' material, as in a crystal, or in a layer that has no plate."""


@dataclass(frozen=True)
class Part:
    """The values of a field that a collection takes, where a readout is split into several."""

    field: str
    first: int
    last: int

    def holds(self, values: NDArray[np.int64]) -> NDArray[np.bool_]:
        return (values >= self.first) & (values <= self.last)


@dataclass(frozen=True)
class Calorimeter:
    """The sensors, or sensitive volumes, of a collection's readout. There are none unless its grid is Cartesian."""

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
    middles: NDArray[np.float64]
    """Shape (sensors, 3): from the plane of the local origin to that halfway through the sensor. Usually zero."""
    shapes: tuple[tuple[Footprint, ...], ...]
    """Each has one footprint, or with a grid in space, one for each cell along the third axis."""
    shape_numbers: NDArray[np.int64]
    """Shape (sensors,): the place in `shapes`, or -1 for a sensor that fills its bounding box."""
    part: Part | None
    exact: bool
    """The description tells which cells exist. Those of version 0.1 lack the shapes and the part."""
    depths: NDArray[np.float64] | None
    """Shape (sensors, 3): the mm, X0 and λ up to the end of each sensor's layer, where those are known."""
    unsaturated: tuple[str, ...]
    """Scintillators that have no Birks constant."""
    absorbers: tuple[Absorber, ...] = ()
    """One for each layer of each detector."""
    in_front: Mapping[str, Sequence[float]] | None = None
    """The mm, X0 and λ of the detectors of other readouts that lie in front, by name. Older descriptions lack it."""

    @classmethod
    def from_json(cls, description: Mapping[str, Any]) -> "Calorimeter":
        sensors = description["sensors"]
        grid = tuple(GridAxis(**axis) for axis in description["grid"])

        def column(key: str, *shape: int) -> NDArray[np.float64]:
            return np.array([sensor[key] for sensor in sensors], np.float64).reshape(len(sensors), *shape)

        encoding = Encoding.parse(description["encoding"])
        for axis in grid:
            if [field.name for field in encoding.fields].count(axis.field) > 1:
                raise UserError(f"The grid's field '{axis.field}' is in the encoding {encoding} twice. Rename one.")
        shapes = description.get("shapes", ())
        return cls(
            encoding,
            grid,
            np.array([sensor["id"] for sensor in sensors], np.uint64),
            column("origin", 3),
            column("axes", len(grid), 3),
            column("extents", len(grid), 2),
            np.array([sensor.get("middle", (0, 0, 0)) for sensor in sensors], np.float64).reshape(-1, 3),
            tuple(tuple(tuple(map(np.array, footprint)) for footprint in shape) for shape in shapes),
            np.array([sensor.get("shape", -1) for sensor in sensors], np.int64),
            Part(**description["part"]) if "part" in description else None,
            all(sensor["box"] or "shape" in sensor for sensor in sensors) and not description.get("unknown_part"),
            column("depth", 3) if sensors and all("depth" in sensor for sensor in sensors) else None,
            tuple(description["unsaturated"]),
            tuple(Absorber(**layer) for layer in description.get("absorbers", ())),
            description.get("in_front"),
        )

    @property
    def located(self) -> bool:
        return len(self.ids) > 0

    def cell_range(self, axis: int) -> range:
        """Every index along a grid axis that some sensor has."""
        cells = self.grid[axis].cells(self.extents[:, axis])
        return range(cells.min(), cells.max() + 1)

    def values(self, name: str) -> NDArray[np.int64]:
        """Every value that a field has in the readout, in rising order. A grid's are those of the bounding boxes."""
        for index, axis in enumerate(self.grid):
            if axis.field == name:
                ranges = np.unique(axis.cells(self.extents[:, index]), axis=0)
                return np.unique(np.concatenate([np.arange(first, last + 1) for first, last in ranges]))
        return np.unique(self.encoding[name].decode(self.ids))

    def in_collection(self) -> NDArray[np.bool_]:
        """Which sensors give hits to this collection."""
        if self.part is None or any(axis.field == self.part.field for axis in self.grid):
            return np.ones(len(self.ids), bool)
        return self.part.holds(self.encoding[self.part.field].decode(self.ids))

    def nominal_centres(self, cell_ids: NDArray[np.uint64]) -> NDArray[np.float64]:
        """Where DD4hep puts the hits of fine cells, also of those that an edge cuts. Their sensors must exist."""
        fields = [self.encoding[axis.field] for axis in self.grid]
        order = np.argsort(self.ids)
        sensor = order[np.searchsorted(self.ids[order], cell_ids & ~np.uint64(sum(field.mask for field in fields)))]
        local = [
            axis.offset + axis.pitch * field.decode(cell_ids) for axis, field in zip(self.grid, fields, strict=True)
        ]
        return self.origins[sensor] + np.einsum("ah,hax->hx", local, self.axes[sensor])

    def footprint_areas(self) -> NDArray[np.float64]:
        """For each sensor, the sum of its footprints' areas in mm². It is zero for a box."""

        def area(corners: NDArray[np.float64]) -> float:
            u, v = corners.T
            return float(u @ np.roll(v, -1) - v @ np.roll(u, -1)) / 2

        areas = [sum(area(polygon) for footprint in shape for polygon in footprint) for shape in self.shapes]
        return np.array([*areas, 0.0])[self.shape_numbers]
