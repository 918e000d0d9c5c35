"""Checking that a geometry is the one that a collection's hits are from."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from calograin.edm.curved import CurvedCalorimeter
from calograin.edm.encoding import Encoding
from calograin.edm.events import Hits
from calograin.edm.geometry import Calorimeter
from calograin.errors import UserError
from calograin.readout.cellmap import CellMap
from calograin.readout.channels import Channels
from calograin.readout.curved import CurvedChannels
from calograin.readout.steps import Step

Description = Mapping[str, Any]

TOLERANCE_MM = 0.01
"""Ten times what single precision loses at 10 m."""


def difference(carried: Description, named: Description) -> str | None:
    """How the calorimeter that a file describes differs from another, in what both descriptions tell."""
    if Encoding.parse(carried["encoding"]) != Encoding.parse(named["encoding"]):
        return f"the hits are encoded as {carried['encoding']}, not as {named['encoding']}"
    for key, what in (("sensitive", "the hits' sensors are"), ("outline", "the hits are from")):
        if key in carried and key in named and carried[key] != named[key]:
            return f"{what} {carried[key]}, not {named[key]}"
    ours, theirs = Calorimeter.from_json(carried), Calorimeter.from_json(named)
    if "curved" in carried and "curved" in named:
        one, other = CurvedCalorimeter.from_json(carried), CurvedCalorimeter.from_json(named)
        ours, theirs = one.chart, other.chart
        here, there = (np.column_stack([each.surfaces, each.frames.reshape(-1, 12)]) for each in (one, other))
        if np.array_equal(ours.ids, theirs.ids) and not np.allclose(here, there, rtol=0, atol=1e-5):
            return "the hits' sensors differ in their positions"
    if [axis.field for axis in ours.grid] != [axis.field for axis in theirs.grid]:
        return "the hits are from another kind of grid"
    if not np.array_equal(ours.ids, theirs.ids):
        return "the hits are from sensors with other IDs"
    compared: dict[str, list[Any]] = {
        "grid": [[(axis.pitch, axis.offset) for axis in each.grid] for each in (ours, theirs)],
        "positions": [ours.origins, theirs.origins],
        "directions": [ours.axes, theirs.axes],
        "sizes": [ours.extents, theirs.extents],
    }
    if any(key in carried and key in named for key in ("shapes", "curved")):
        if ours.part != theirs.part:
            return "the hits are from another part of the readout"
        compared["shapes"] = [ours.footprint_areas(), theirs.footprint_areas()]
        if ours.depths is not None and theirs.depths is not None:
            compared["absorbers"] = [ours.depths, theirs.depths]
    for what, (first, second) in compared.items():
        if not np.allclose(first, second, rtol=1e-4 if what in ("shapes", "absorbers") else 0, atol=1e-5):
            return f"the hits' sensors differ in their {what}"
    return None


def misfit(description: Description, encoding: Encoding | None, steps: Sequence[Step], hits: Hits) -> str | None:
    """Why hits that have been through these steps cannot be from a calorimeter, by their IDs and positions."""
    curved = CurvedCalorimeter.from_json(description) if "curved" in description else None
    calorimeter = curved.chart if curved else Calorimeter.from_json(description)
    try:
        cell_map = CellMap(calorimeter.encoding, steps)
        if encoding not in (None, cell_map.encoding):
            return f"the hits are encoded as {encoding}, not as {calorimeter.encoding}"
        if not calorimeter.located or not len(hits.cell_id):
            return None
        channels = CurvedChannels(curved, cell_map) if curved else Channels(calorimeter, cell_map)
    except UserError:
        return "the hits were merged in a way that does not apply to it"
    centres = channels.tables.locate(hits.cell_id)
    if len(centres) < len(hits.cell_id):
        return f"it has no cell {_fields(cell_map.encoding, hits, len(centres))}"
    # In most curved grids, DD4hep gives a hit a direction, or a radius that need not be its sensor's.
    if curved or hits.position is None or not hits.position.any():
        return None

    distance = np.linalg.norm(hits.position - centres, axis=1)
    if steps:
        # Merging with no geometry leaves a hit anywhere in its cell.
        distance -= channels.reach
    else:
        distance = np.minimum(
            distance, np.linalg.norm(hits.position - calorimeter.nominal_centres(hits.cell_id), axis=1)
        )
    worst = int(np.argmax(distance))
    if distance[worst] > TOLERANCE_MM:
        return (
            f"the hit in the cell {_fields(cell_map.encoding, hits, worst)} is {distance[worst]:.3g} mm from that cell"
        )
    return None


def _fields(encoding: Encoding, hits: Hits, hit: int) -> str:
    values = (f"{name} {encoding[name].decode(hits.cell_id[hit : hit + 1])[0]}" for name in encoding.names)
    return f"({', '.join(values)})"


def whole_readouts(known: Mapping[str, Description]) -> dict[str, Description]:
    """Each readout that is split into collections, undivided, under a name such as "Back+Front"."""
    parts = {name: {key: each[key] for key in each if key != "part"} for name, each in known.items() if "part" in each}
    return {"+".join(name for name in parts if parts[name] == whole): whole for whole in parts.values()}


def choose(reasons: Mapping[str, str | None], what: str, advice: str) -> str:
    """The one candidate that has no reason against it. `what` completes "No ... " and "More than one ..."."""
    fitting = [name for name, reason in reasons.items() if reason is None]
    if len(fitting) > 1:
        raise UserError(f"More than one {what}: {', '.join(fitting)}. {advice}")
    if not fitting:
        causes = "".join(f" Not {name}, because {reason}." for name, reason in reasons.items())
        raise UserError(f"No {what}.{causes} {advice}")
    return fitting[0]
