"""A toy barrel of staves whose cell indices start anew in each, closed by two endcaps."""

from typing import NamedTuple

import numpy as np
from calograin.edm.events import offsets_from
from calograin.edm.truth import TRUTH
from calograin.estimators.inputs import Inputs

SIDES = 8
RADIUS = 600.0
ENDCAP_Z = 700.0
LAYERS = 12
SPACING = 8.0
THICKNESS = LAYERS * SPACING
PITCH = 8.0
MODULE_CELLS = 20
ANGLES = np.arange(SIDES) * 2 * np.pi / SIDES
NORMALS = np.array([*np.column_stack([np.cos(ANGLES), np.sin(ANGLES), 0 * ANGLES]), (0, 0, 1), (0, 0, -1)])
SECOND_AXES = np.array([(0, 0, 1)] * SIDES + [(0, 1, 0)] * 2)
AXES = np.stack([np.cross(SECOND_AXES, NORMALS), SECOND_AXES], axis=1)
FRONTS = np.array([RADIUS] * SIDES + [ENDCAP_Z] * 2)
EDGE_PHI = np.pi / SIDES
CORNER_THETA = np.arctan2(RADIUS, ENDCAP_Z)


class Barrel(NamedTuple):
    pinwheel: bool = False
    """Each stave runs on behind the end of the one before it, as in ILD."""
    modules: bool = False
    """The second index starts anew every MODULE_CELLS along a stave."""

    def hits(self, event, spots, events):
        """Each spot is a deposit. Those outside the calorimeter are lost. Also returns each hit's face."""
        heights = spots @ NORMALS.T - FRONTS
        stave = heights[:, :SIDES].argmax(axis=1)
        rows = np.arange(len(spots))
        if self.pinwheel:
            following = (stave + 1) % SIDES
            stave = np.where(heights[rows, following] > 0, following, stave)
        face = np.where(heights[rows, stave] > 0, stave, SIDES + (spots[:, 2] < 0))
        layer = np.floor(heights[rows, face] / SPACING)
        inside = (layer >= 0) & (heights.max(axis=1) < THICKNESS)
        indices = np.round(np.einsum("haj,hj->ha", AXES[face], spots) / PITCH)
        keys = np.column_stack([event, face, layer, indices])[inside].astype(int)
        cells, counts = np.unique(keys, axis=0, return_counts=True)

        event, face, layer, indices = cells[:, 0], cells[:, 1], cells[:, 2], cells[:, 3:]
        position = NORMALS[face] * (FRONTS[face] + (layer + 0.5) * SPACING)[:, None]
        position += np.einsum("ha,haj->hj", indices * PITCH, AXES[face])
        if self.modules:
            indices[:, 1] %= MODULE_CELLS
        energy = np.random.default_rng(0).gamma(4 * counts) * 2.5e-5
        cell = np.column_stack([face >= SIDES, layer, indices]).astype(np.int32)
        offsets = offsets_from(np.bincount(event, minlength=events))
        return Inputs(offsets, energy.astype(np.float32), position.astype(np.float32), cell), face

    def showers(self, events, seed, theta=(0.4, np.pi - 0.4), phi=(0, 2 * np.pi), apart=0.0, miss=0.0):
        """From the origin. Every other event is two half showers, `apart` in mm, and all have a few far strays.

        With `miss`, the particles enter at the same places, from so far beside the origin.
        """
        generator = np.random.default_rng(seed)
        polar, azimuth = generator.uniform(*theta, events), generator.uniform(*phi, events)
        aim = np.column_stack([np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)])
        entry = aim / (aim @ NORMALS.T / FRONTS).max(axis=1, keepdims=True)
        sideways = np.cross(aim, generator.normal(size=(events, 3)))
        sideways /= np.linalg.norm(sideways, axis=1, keepdims=True)
        truth = np.zeros(events, TRUTH)
        truth["energy"] = np.exp(generator.uniform(np.log(2), np.log(8), events))
        truth["vertex"] = miss * sideways
        flight = entry - truth["vertex"]
        truth["direction"] = flight / np.linalg.norm(flight, axis=1, keepdims=True)
        truth["beam"] = np.arange(events) % 2

        event = np.repeat(np.arange(events), generator.poisson(30 * truth["energy"]))
        path = generator.beta(2, 3, len(event)) * THICKNESS
        spots = entry[event] + truth["direction"][event] * path[:, None] + generator.normal(0, 4, (len(event), 3))
        spots += sideways[event] * (apart * truth["beam"][event] * generator.choice([-0.5, 0.5], len(event)))[:, None]
        strays = generator.random(len(event)) < 0.01
        spots[strays] = (1 + SPACING / 1000) * generator.permutation(entry)[
            generator.integers(events, size=strays.sum())
        ]
        return self.hits(event, spots, events)[0], truth
