"""How wide a study's beam is, where the study does not say."""

import math
from collections.abc import Sequence

import numpy as np

from calograin.errors import UserError
from calograin.evaluation.angles import stated_angles
from calograin.evaluation.planes import Planes
from calograin.readout.readout import Readout
from calograin.study.beam import Beam

SWEPT_CELLS = 10
"""Ranges of angle that sweep over so many cells fill them evenly enough by themselves."""


def _swept_width(beam: Beam, readouts: Sequence[Readout]) -> float:
    """The narrower side of the patch that a beam's ranges of θ and φ cover on the nearest sensor, in mm."""
    collections = {each.collection.name: each.collection for each in readouts}.values()
    if not ((angles := stated_angles(beam)) and (sensors := Planes.of(collections))):
        return 0
    theta, phi = angles
    narrower = min(theta.high - theta.low, (phi.high - phi.low) * math.sin((theta.low + theta.high) / 2))
    return narrower * float(np.linalg.norm(sensors.origins - (beam.position or (0, 0, 0)), axis=1).min())


def covering_beam(beam: Beam, readouts: Sequence[Readout]) -> Beam:
    """The beam that fills the coarsest cell of these readouts evenly.

    Where a shower lies in its cell changes its hits. So a model that has seen one point is biased at all others, and
    a scan over cell sizes would compare lucky points with unlucky ones. A design of one cell has no such effect.
    A collider's beam covers the cells with its angles, and so stays at its vertex.
    """
    widest = 0.0
    for readout in readouts:
        if readout.channels:
            axes = zip(readout.channels.largest_cell, readout.channels.cells_across, strict=True)
            widest = max([widest, *(width for width, cells in axes if cells > 1)])
        elif not (beam.angle_spread or beam.theta or beam.phi):
            raise UserError(
                f"The beam must cover the coarsest cell, and the cells of {readout.collection.name} have no known "
                'size. Give its position_spread as half of that size, or as "0 mm" for a pencil beam.'
            )
    if _swept_width(beam, readouts) >= SWEPT_CELLS * widest:
        widest = 0
    return beam.model_copy(update={"position_spread": float(f"{widest / 2:.6g}")})


def describe_beam(beam: Beam) -> str:
    side = 2 * beam.position_spread
    parts = [beam.particle, f"over a square of {side:g} mm" if side else "from one point"]
    for name, low, high, _ in stated_angles(beam) or ():
        limits = dict.fromkeys(f"{math.degrees(each):.6g}" for each in (low, high))
        parts.append(f"{name} {' to '.join(limits)} deg")
    return ", ".join([*parts, *([f"after a flight of {beam.distance:g} mm"] if beam.distance else [])])
