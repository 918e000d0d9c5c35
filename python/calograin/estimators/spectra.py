"""The default estimator's features: the spectrum of hit energies, split by what surrounds each hit.

Only distances and sums over neighbours enter, so turning or mirroring a shower changes nothing.
"""

import keras
import numpy as np
import tensorflow as tf

from calograin.estimators.inputs import Inputs
from calograin.estimators.layout import Layout
from calograin.estimators.modules.setting import FaceSetting
from calograin.estimators.setting import StackSetting
from calograin.estimators.tensors import HitBatch, Tensor, between_knots, log, log_fraction

ENERGY_KNOTS = 20
CONTEXT_KNOTS = 5
CONTEXTS = 6
PROFILE_KNOTS = 12


class Spectra(keras.layers.Layer):
    """Shape (events, collections, features): `summary` features of the whole shower, then SPECTRA energies."""

    SPECTRA = CONTEXTS * ENERGY_KNOTS * CONTEXT_KNOTS

    def __init__(self, layout: Layout, example: Inputs) -> None:
        """The events of `example` set the scale of distances from the shower's axis."""
        super().__init__(autocast=False)
        self._layout = layout
        self.setting = StackSetting(layout) if layout.faces is None else FaceSetting(layout, example)
        self.summary = 2 + 2 * PROFILE_KNOTS + self.setting.FEATURES
        counts = np.diff(layout.first_layers)
        self._depth_fractions = np.concatenate([np.linspace(0, 1, count, dtype=np.float32) for count in counts])
        distance, energy = self.setting.distances(example)
        self._core = float(np.quantile(distance, 0.5, weights=energy, method="inverted_cdf")) / 2 + 0.1
        self._halo = float(np.quantile(distance, 0.99)) + 1

    def _sums(self, hits: HitBatch, values: Tensor, bins: Tensor = 0, size: int = 1) -> Tensor:
        return hits.collection_sums(self._layout, values, bins, size)

    def _profile(self, hits: HitBatch, energy: Tensor, fraction: Tensor) -> Tensor:
        below, above = between_knots(fraction, PROFILE_KNOTS)
        return self._sums(hits, energy * (1 - above), below, PROFILE_KNOTS) + self._sums(
            hits, energy * above, below + 1, PROFILE_KNOTS
        )

    def call(self, hits: HitBatch) -> Tensor:
        layout = self._layout
        energy = tf.nn.relu(hits.energy)
        low, typical, high = (tf.gather(column, hits.collection) for column in layout.hit_energies.T)
        layer = hits.layer(layout)
        depth = tf.gather(self._depth_fractions, layer)
        distance, line, (beside, straight, diagonal, occupied) = self.setting(hits, layer)
        radius = log(1 + distance / self._core) / np.log1p(self._halo / self._core).item()
        densities = [log_fraction(sums + typical / 4, typical / 4, high) for sums in (beside, straight, diagonal)]

        # A faint hit can stand for much more energy than it has, as the neutrons of a hadron shower do.
        amplitude = energy + typical
        row, upper = between_knots(log_fraction(energy, low, high), ENERGY_KNOTS)
        size = ENERGY_KNOTS * CONTEXT_KNOTS
        spectra = []
        for context in (*densities, log(occupied) / np.log(27).item(), radius, depth):
            column, right = between_knots(context, CONTEXT_KNOTS)
            corner = row * CONTEXT_KNOTS + column
            parts = []
            for step, share in ((0, amplitude * (1 - upper)), (CONTEXT_KNOTS, amplitude * upper)):
                parts += [self._sums(hits, share * (1 - right), corner + step, size)]
                parts += [self._sums(hits, share * right, corner + (step + 1), size)]
            spectra.append(tf.add_n(parts))
        totals = [self._sums(hits, energy), self._sums(hits, tf.ones_like(energy))]
        profiles = [self._profile(hits, energy, depth), self._profile(hits, energy, radius)]
        return tf.concat([*totals, *profiles, line, *spectra], axis=2)
