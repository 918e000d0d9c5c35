"""The extent of a design, learnt from its training events, so that estimators adapt to any."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from calograin.errors import UserError
from calograin.estimators.inputs import Sample, first_events
from calograin.estimators.modules.faces import Faces, find_faces

SURVEY_HITS = 5_000_000
MAX_LAYERS = 2000


@dataclass(frozen=True)
class Layout:
    """Layers are numbered without gaps, through one collection after another."""

    first_layers: NDArray[np.int32]
    """Shape (collections + 1,): where each collection's layers start."""
    depth_limits: NDArray[np.int32]
    """Shape (collections, 2): the lowest and highest values of the depth field."""
    layer_table: NDArray[np.int32]
    """Shape (collections, span): the layer for each value of the depth field, from the lowest."""
    layer_depths: NDArray[np.float32]
    """Shape (layers,): each layer's mean distance from the origin, in mm."""
    transverse_limits: NDArray[np.int32]
    """Shape (collections, 2, 2): the lowest and highest of each transverse index."""
    hit_energies: NDArray[np.float32]
    """Shape (collections, 3): a low, a typical and a high hit energy."""
    faces: Faces | None = None
    """Those of a calorimeter that is not one flat stack after another, such as a barrel of staves."""

    @property
    def collections(self) -> int:
        return len(self.first_layers) - 1

    @property
    def layers(self) -> int:
        return int(self.first_layers[-1])

    @property
    def layer_collections(self) -> NDArray[np.int64]:
        """Shape (layers,): the collection of each."""
        return np.repeat(np.arange(self.collections), np.diff(self.first_layers))

    def of_collections(self, kept: NDArray[np.int64]) -> "Layout":
        """That of some collections as flat stacks, whose depth fields count their layers from 0."""
        assert self.faces is not None
        counts = np.diff(self.first_layers)[kept]
        first_layers = np.cumsum([0, *counts], dtype=np.int32)
        table = first_layers[:-1, None] + np.minimum(np.arange(counts.max()), counts[:, None] - 1)
        return Layout(
            first_layers,
            np.column_stack([0 * counts, counts - 1]).astype(np.int32),
            table.astype(np.int32),
            self.faces.depths[np.isin(self.layer_collections, kept)].astype(np.float32),
            self.transverse_limits[kept],
            self.hit_energies[kept],
        )


def survey(sample: Sample, collections: int) -> Layout:
    """The layout of a sample's first events. A later hit in an unknown layer counts as in a neighbouring one."""
    inputs, _ = first_events(sample, SURVEY_HITS)
    energy, position, cell = inputs.energy, inputs.position, inputs.cell
    depths, layer_depths, transverse, energies = [], [], [], []
    own_layers = np.zeros(len(energy), np.int32)
    for number in range(collections):
        here = (cell[:, 0] == number) & (energy > 0)
        if not here.any():
            raise UserError(
                f"The training events leave no hits in collection {number + 1} of {collections}. Aim the beam at it, "
                "lower the threshold, or leave the collection out."
            )
        values, layer = np.unique(cell[here, 1], return_inverse=True)
        if len(values) > MAX_LAYERS or int(values[-1]) - int(values[0]) > 2**16:
            raise UserError(f"The depth field takes {len(values)} values up to {values[-1]}. Is it the right field?")
        depths.append(values)
        own_layers[here] = layer
        weights = energy[here].astype(np.float64)
        layer_depths.append(
            np.bincount(layer, weights * np.linalg.norm(position[here], axis=1)) / np.bincount(layer, weights)
        )
        transverse.append([(index.min(), index.max()) for index in cell[here, 2:].T])
        energies.append(np.quantile(weights, [0.01, 0.5, 0.99999]) * [0.999, 1, 1.001])

    first_layers = np.cumsum([0, *map(len, depths)], dtype=np.int32)
    span = np.arange(max(values[-1] - values[0] for values in depths) + 1)
    table = [
        first + np.searchsorted(values[:-1], values[0] + span)
        for first, values in zip(first_layers, depths, strict=False)
    ]
    return Layout(
        first_layers,
        np.array([(values[0], values[-1]) for values in depths], np.int32),
        np.array(table, np.int32),
        np.concatenate(layer_depths).astype(np.float32),
        np.array(transverse, np.int32),
        np.array(energies, np.float32),
        find_faces(inputs, own_layers, np.diff(first_layers)),
    )
