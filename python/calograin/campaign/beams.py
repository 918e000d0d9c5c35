"""How wide a study's beam is, where the study does not say."""

from collections.abc import Iterable

from calograin.errors import UserError
from calograin.readout.readout import Readout
from calograin.study.beam import Beam


def covering_beam(beam: Beam, readouts: Iterable[Readout]) -> Beam:
    """The beam that fills the coarsest cell of these readouts evenly.

    Where a shower lies in its cell changes its hits. So a model that has seen one point is biased at all others, and
    a scan over cell sizes would compare lucky points with unlucky ones. A design of one cell has no such effect.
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
    return beam.model_copy(update={"position_spread": float(f"{widest / 2:.6g}")})


def describe_beam(beam: Beam) -> str:
    side = 2 * beam.position_spread
    parts = [beam.particle, f"over a square of {side:g} mm" if side else "from one point"]
    return ", ".join([*parts, *([f"after a flight of {beam.distance:g} mm"] if beam.distance else [])])
