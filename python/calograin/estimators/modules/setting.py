"""The setting of a hit among faces, for the default estimator of energy."""

import numpy as np
import tensorflow as tf

from calograin.estimators.base import Array
from calograin.estimators.inputs import Inputs
from calograin.estimators.layout import Layout
from calograin.estimators.modules.flattening import FaceFlattening
from calograin.estimators.modules.neighbours import FaceNeighbours
from calograin.estimators.setting import Setting, StackSetting, fit_axes
from calograin.estimators.tensors import HitBatch, Tensor

TWIN_CORRELATION = 0.9
"""Between the weights of a barrel and of an endcap that is built like it, so that each learns from both."""


class FaceSetting:
    """The axis is that of the leading shower. Its place is given within its face, so all staves teach the same.

    A collection's features are the shower's mean place along both axes of its faces and its distance from their
    middle, which tell the angle of incidence and the nearness to an edge; how much deeper it is than its layers say;
    the slope and length of its axis; and the share of the event that is far from it.
    """

    FEATURES = 7

    def __init__(self, layout: Layout, example: Inputs) -> None:
        self._layout = layout
        self._flatten = FaceFlattening(layout, example)
        self.neighbours = FaceNeighbours(layout, self._flatten.locator)
        are_twins = self._flatten.stacks[:, None] == self._flatten.stacks
        self.kinship = np.linalg.inv(TWIN_CORRELATION * are_twins + (1 - TWIN_CORRELATION) * np.eye(layout.collections))

    def distances(self, example: Inputs) -> tuple[Array, Array]:
        return StackSetting(self._flatten.layout).distances(self._flatten.inputs(example))

    def __call__(self, hits: HitBatch, layer: Tensor) -> Setting:
        layout, locator, stack = self._layout, self._flatten.locator, self._flatten.layout
        places = locator(hits)
        flat = self._flatten.located(hits, places)
        flat_layer = flat.hits.layer(stack)
        axes = fit_axes(stack, flat.hits, flat_layer)

        energy = tf.nn.relu(flat.hits.energy)
        # A typical hit is added, so that a collection with nearly nothing of the shower has features near zero.
        total = hits.collection_sums(layout, energy) + layout.hit_energies[:, 1:2]
        u, v = tf.unstack(tf.cast(locator.along_axes(places.position, places.face), tf.float32), 2, axis=1)
        hidden = tf.gather(stack.layer_depths, flat_layer) - tf.gather(locator.faces.depths.astype(np.float32), layer)
        means = [hits.collection_sums(layout, energy * each) / total for each in (u, v, tf.sqrt(u * u + v * v), hidden)]
        line = tf.gather(tf.concat([axes.slope, axes.length], axis=2), self._flatten.stacks, axis=1)
        outside = tf.sqrt(flat.outside[:, None, None] + 1e-4) + 0 * total
        return Setting(axes.distance, tf.concat([*means, line, outside], axis=2), self.neighbours(hits, places))
