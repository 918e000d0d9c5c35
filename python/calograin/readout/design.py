"""From a design in physical terms to a rule on cell-ID fields."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from calograin.edm.geometry import Calorimeter
from calograin.errors import UserError
from calograin.readout.digitise import Digitisation
from calograin.readout.layers import joining_steps
from calograin.readout.readout import Collection, Rule
from calograin.readout.steps import Bin, Group, Keep, Select, Step
from calograin.study.design import Cells, ReadoutSettings
from calograin.study.quantities import Amount


def make_rule(settings: ReadoutSettings, collection: Collection, seed: int = 1, mip: float | None = None) -> Rule:
    """`mip` is the measured signal of a muon in GeV, for settings that use the unit MIP and do not state its size."""
    mip = settings.mip or mip
    if settings.noise and collection.calorimeter and not collection.calorimeter.exact:
        raise UserError(
            f"Noise needs the list of channels, and the description in the file of {collection.name} is too old to "
            "tell which cells exist. Name its compact file, with --geometry or as detector.geometry in a study."
        )

    def gev(signal: Amount | None) -> float | None:
        if signal is None or signal.unit != "MIP":
            return signal and signal.value
        if mip is None:
            raise UserError(
                "The size of a MIP is unknown. Give a file of muons with --muons, or its energy with --mip."
            )
        return float(f"{signal.value * mip:.12g}")

    digitisation = Digitisation(
        settings.time_window,
        settings.gain_spread,
        gev(settings.noise) or 0,
        gev(settings.saturation),
        settings.adc_bits,
        gev(settings.threshold),
        settings.dead_fraction,
        seed,
    )
    return Rule(merging_steps(settings, collection), digitisation)


def merging_steps(settings: ReadoutSettings, collection: Collection) -> tuple[Step, ...]:
    """Selections and zones come first, so they take the fields' values as they are in the file."""
    steps: list[Step] = [
        Keep(name, tuple(sorted(chosen))) if isinstance(chosen, frozenset) else Select(name, *chosen)
        for name, chosen in settings.select.items()
    ]
    if settings.max_depth:
        steps.extend(_depth_limit(settings.max_depth, collection))

    sums: list[Step] = [
        *_groups(settings, collection),
        *(Bin(name, tuple(edges)) for name, edges in settings.edges.items()),
        *(Bin(name, (0, count)) for name, count in settings.sum_first.items()),
    ]
    zones = [Select(name, *limits) for zone in settings.zones for name, limits in zone.where.items()]
    _refuse_overlap(zones)
    zoned = [
        step for zone, where in zip(settings.zones, zones, strict=True) for step in _groups(zone, collection, where)
    ]
    for index, step in enumerate(sums):
        if any(other.field == step.field for other in [*sums[:index], *zoned]):
            raise UserError(
                f"'{step.field}' is summed in two ways. Keep one of group, cell_size, grid, edges and sum_first for "
                "it. With zones, give every depth its cells in a zone."
            )
    # Groups of one change nothing, and without them a scan's first point is the same design as one that omits the key.
    idle = [Group(name, 1) for name in collection.encoding.names] if collection.encoding else []
    steps += [*zoned, *(step for step in sums if step not in idle)]
    return (*steps, *joining_steps(collection, steps, {step.field for step in [*sums, *zoned]}))


def _refuse_overlap(zones: list[Select]) -> None:
    values = np.arange(-(2**16), 2**16)
    if zones and (sum(zone.apply(values)[1].astype(int) for zone in zones) > np.int64(1)).any():
        raise UserError("Two zones overlap. Give each depth to one zone; a range excludes its STOP.")


def _fine_geometry(collection: Collection, key: str) -> Calorimeter:
    if collection.calorimeter is None or len(collection.calorimeter.grid) != 2:
        raise UserError(
            f"{key} needs a known geometry with a flat Cartesian grid, which {collection.name} lacks. Use group."
        )
    _require_fine(collection, key)
    return collection.calorimeter


def _require_fine(collection: Collection, key: str) -> None:
    if collection.applied_steps:
        raise UserError(f"{key} needs the fine cells, and {collection.name} is merged already. Use group and select.")


def _groups(cells: Cells, collection: Collection, where: Select | None = None) -> Iterator[Group]:
    for name, (factor, origin) in cells.group.items():
        yield Group(name, factor, origin, where)
    for index, size in enumerate(cells.cell_size or ()):
        axis = _fine_geometry(collection, "cell_size").grid[index]
        factor = max(round(size / axis.pitch), 1)
        # A thousandth lets 66.67 mm stand for two cells of 100/3 mm.
        if abs(size / axis.pitch / factor - 1) > 1e-3:
            raise UserError(
                f"cell_size {size:g} mm is not a multiple of the {axis.pitch:.5g} mm cells of {collection.name}. The "
                f"nearest is {factor * axis.pitch:.5g} mm."
            )
        yield Group(axis.field, factor, 0, where)
    for index, count in enumerate(cells.grid or ()):
        calorimeter = _fine_geometry(collection, "grid")
        fine = calorimeter.cell_range(index)
        if len(fine) % count:
            divisors = ", ".join(str(n) for n in range(1, len(fine) + 1) if len(fine) % n == 0)
            raise UserError(f"A grid of {count} does not divide the {len(fine)} cells of a row. Use one of {divisors}.")
        yield Group(calorimeter.grid[index].field, len(fine) // count, fine.start, where)


def _sensor_depths(collection: Collection) -> tuple[NDArray[np.uint64], NDArray[np.float64]]:
    """Each sensor's ID, and the mm, X0 and λ to the end of its layer."""
    calorimeter, geometry = collection.calorimeter, collection.geometry or {}
    if calorimeter and calorimeter.depths is not None:
        return calorimeter.ids, calorimeter.depths
    if geometry.get("volume_depths"):
        return np.array(geometry["volume_ids"], np.uint64), np.array(geometry["volume_depths"])
    raise UserError(
        f"max_depth needs the depths of the layers, which are unknown for {collection.name}. Name its compact file, or "
        "use select if no straight line crosses its numbered layers in order."
    )


def _depth_limit(limit: Amount, collection: Collection) -> list[Step]:
    ids, depths = _sensor_depths(collection)
    _require_fine(collection, "max_depth")
    depths = depths[:, ("mm", "X0", "lambda").index(limit.unit)]
    within = depths <= limit.value * (1 + 1e-9)
    if not within.any():
        raise UserError(
            f"max_depth ends inside the first layer, which is {depths.min():.3g} {limit.unit} deep. Raise it."
        )
    # Only a readout with a field for the layers has depths.
    encoding = collection.encoding
    assert encoding
    assert encoding.depth_field
    layer = encoding[encoding.depth_field].decode(ids)
    system = encoding["system"].decode(ids) if "system" in encoding else np.zeros_like(layer)
    stop = int(layer[within].max()) + 1
    reached = np.isin(system, system[within])
    if ((reached & (layer < stop)) != within).any():
        raise UserError(
            f"max_depth ends at different layers in the detectors that share the readout of {collection.name}. Give "
            "each a readout of its own."
        )
    stacks = [] if reached.all() else [Keep("system", tuple(np.unique(system[within]).tolist()))]
    return [*stacks, Select(encoding.depth_field, None, stop)]
