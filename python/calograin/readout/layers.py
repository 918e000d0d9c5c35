"""Making a sum of layers join their sensors, where the driver numbers those differently in each layer.

Some drivers count slices through the whole detector, or by their place among a layer's passive slices. Then `slice`
would keep apart the very sensors that are to be summed. So it is renumbered within each layer, and the first sensor of
one layer joins the first of the next.
"""

from collections import defaultdict
from collections.abc import Container, Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from calograin.edm.encoding import SLICE, Field
from calograin.edm.geometry import Calorimeter
from calograin.errors import UserError
from calograin.readout.cellmap import CellMap
from calograin.readout.readout import Collection
from calograin.readout.steps import Bin, Group, Renumber, Step, Values

Ids = NDArray[np.uint64]

HITS_PER_LAYER = 3
"""With fewer, a layer that has several slices may show just one."""


def joining_steps(collection: Collection, steps: Sequence[Step], stated: Container[str]) -> list[Step]:
    """The steps that must follow these for their sums of layers to take effect. `stated` fields are left alone."""
    encoding = collection.encoding
    depth = encoding and encoding.depth_field
    if not (encoding and depth and any(isinstance(step, Group | Bin) and step.field == depth for step in steps)):
        return []
    calorimeter = collection.calorimeter
    ids = calorimeter.ids if calorimeter else np.array((collection.geometry or {}).get("volume_ids", ()), np.uint64)
    known = len(ids) > 0
    if known:
        assert collection.geometry is not None
        grid_bits = sum(encoding[axis["field"]].mask for axis in collection.geometry["grid"])
        sensor_steps = [step for step in collection.applied_steps if not encoding[step.field].mask & grid_bits]
        ids, read = CellMap(encoding.parse(collection.geometry["encoding"]), sensor_steps).apply(ids)
        read &= calorimeter.in_collection() if calorimeter else True
    elif collection.glimpse:
        ids, read = collection.glimpse.cell_id, np.ones(len(collection.glimpse.cell_id), bool)
    else:
        return []

    names = [name for name in encoding.names if name not in (depth, "system") and (calorimeter or name == SLICE)]
    names = [name for name in names if not (calorimeter and encoding[name].mask & grid_bits)]
    cell_map = CellMap(encoding, [step for step in steps if step.field in (depth, "system", *names)])
    merged, kept = cell_map.apply(ids)
    read &= kept
    merged, layers = merged[read], encoding[depth].decode(ids[read])
    sums = encoding[depth].decode(merged)

    fields = [cell_map.encoding[name] for name in names if name not in stated]
    if not known:
        for field in fields:
            _check_hits(field, field.decode(merged), layers, sums, collection.name)
        return []
    fields = [field for field in fields if _keeps_apart(field, merged, layers, sums)]
    context = merged & ~np.uint64(sum(field.mask for field in fields))
    joining = [_renumbering(field, field.decode(merged), context, layers, collection.name) for field in fields]
    if calorimeter and joining:
        joined = CellMap(cell_map.encoding, joining).apply(merged)[0]
        if not _behind_each_other(calorimeter, np.flatnonzero(read), joined):
            raise _refusal(fields[0], collection.name, "and its sensors do not lie behind each other in that order")
    return joining


def _refusal(field: Field, name: str, obstacle: str) -> UserError:
    return UserError(
        f"Summing layers of {name} would not join their sensors, because '{field.name}' differs from layer to layer, "
        f"{obstacle}. Add group {field.name}={1 << field.width} to sum it too, or group {field.name}=1 to keep it."
    )


def _sets_by_layer(values: Values, groups: Ids | Values, layers: Values) -> dict[int, dict[int, set[int]]]:
    found: dict[int, dict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
    for value, group, layer in zip(values.tolist(), groups.tolist(), layers.tolist(), strict=True):
        found[group][layer].add(value)
    return found


def _keeps_apart(field: Field, merged: Ids, layers: Values, sums: Values) -> bool:
    """Whether two layers of one sum number their sensors differently, in one module or in the whole detector."""

    def differ(first: frozenset[int], second: frozenset[int]) -> bool:
        # Layers may well have different sets of wafers, as long as a number means the same place in both.
        return not (first <= second or second <= first) if field.name == SLICE else first.isdisjoint(second)

    return any(
        differ(*pair)
        for groups in (merged & ~np.uint64(field.mask), sums)
        for by_layer in _sets_by_layer(field.decode(merged), groups, layers).values()
        for pair in combinations({frozenset(each) for each in by_layer.values()}, 2)
    )


def _renumbering(field: Field, values: Values, context: Ids, layers: Values, name: str) -> Step:
    """Each value becomes its rank within its layer."""
    ranks: dict[int, int] = {}
    for by_layer in _sets_by_layer(values, context, layers).values():
        for each in by_layer.values():
            for rank, value in enumerate(sorted(each)):
                if ranks.setdefault(value, rank) != rank:
                    raise _refusal(field, name, f"and {field.name} {value} is not the same one of its layer in all")
    if not any(ranks.values()):
        return Group(field.name, 1 << field.width, field.lowest)
    return Renumber(field.name, tuple(sorted(ranks)), tuple(ranks[value] for value in sorted(ranks)))


def _behind_each_other(calorimeter: Calorimeter, sensors: Values, joined: Ids) -> bool:
    """Whether each sensor, seen along its normal, overlaps the first one that it is joined with."""
    _, first, owner = np.unique(joined, return_index=True, return_inverse=True)
    axes, extents = calorimeter.axes[sensors, :2], calorimeter.extents[sensors, :2]
    centres = calorimeter.origins[sensors] + np.einsum("sa,sax->sx", extents.mean(axis=2), axes)
    offsets = np.einsum("sx,sax->sa", centres - centres[first[owner]], axes)
    halves = np.ptp(extents, axis=2) / 2
    return bool((np.abs(offsets) < np.maximum(halves, halves[first[owner]])).all())


def _check_hits(field: Field, values: Values, layers: Values, sums: Values, name: str) -> None:
    """Hits show only some sensors. They can reveal the trouble, but cannot give a renumbering that holds for all."""
    by_sum = _sets_by_layer(values, sums, layers).values()
    sets = [each for by_layer in by_sum for each in by_layer.values()]
    one_each = len(values) >= HITS_PER_LAYER * len(sets) and all(len(each) == 1 for each in sets)
    if one_each and any(len(set().union(*by_layer.values())) > 1 for by_layer in by_sum):
        raise _refusal(field, name, "and no geometry tells how")
