"""Puts a design's merging in front of an estimator's graph, so that any ONNX runtime can start from fine hits.

The graph holds CellMap's and Channels' tables, and knows nothing of the steps that made them.
"""

from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from calograin.estimators.inputs import Roles
from calograin.readout.cellmap import OVERFLOW, Table
from calograin.readout.coverage import SMALLEST_SHIFT_MM
from calograin.readout.lookup import CentreTables
from calograin.readout.readout import Readout

Value = str
BEYOND = 2**40
"""An index that no table has. Looking it up stops the run, where a negative one would wrap around."""


class Builder:
    """Adds nodes to a graph. An argument that is not a value's name becomes a constant."""

    _numbers = count()

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []

    def several(self, operator: str, outputs: int, *arguments: Any, **attributes: Any) -> list[Value]:
        inputs = [each if isinstance(each, str) else self.constant(each) for each in arguments]
        names = [f"merge{next(self._numbers)}" for _ in range(outputs)]
        self.nodes.append(helper.make_node(operator, inputs, names, **attributes))
        return names

    def __call__(self, operator: str, *arguments: Any, **attributes: Any) -> Value:
        return self.several(operator, 1, *arguments, **attributes)[0]

    def constant(self, value: Any) -> Value:
        return self("Constant", value=numpy_helper.from_array(np.asarray(value)))

    def within(self, index: Value, size: int) -> Value:
        return self("Where", self("And", self("GreaterOrEqual", index, 0), self("Less", index, size)), index, BEYOND)

    def columns(self, values: Sequence[Value]) -> Value:
        return self("Concat", *(self("Unsqueeze", value, [1]) for value in values), axis=1)

    def sum_by(self, values: Value, groups: Value, like: Value) -> Value:
        zeros = self("ConstantOfShape", self("Shape", like), value=numpy_helper.from_array(np.zeros(1)))
        return self("ScatterElements", zeros, groups, values, reduction="add")

    def graph(self, outputs: Sequence[tuple[Value, int]]) -> onnx.GraphProto:
        declared = [helper.make_tensor_value_info(self("Identity", name), kind, None) for name, kind in outputs]
        return helper.make_graph(self.nodes, "branch", [], declared)


def _in_use(readout: Readout, table: Table) -> slice:
    """The part of a table that hits can reach, with one more at each end for a deposit on the very surface."""
    values = readout.collection.values_in_use(table.field.name)
    if values is None or readout.collection.applied_steps:
        return slice(0, table.values.shape[1])
    return slice(max(values[0] - 1 - table.first, 0), min(values[-1] + 2 - table.first, table.values.shape[1]))


def _key(op: Builder, readout: Readout, fields: dict[str, Value], zero: Value) -> Value:
    """The cell ID, as a signed number."""
    key = zero
    for name, value in fields.items():
        field = readout.cell_map.encoding[name]
        bits = op("Mod", value, 1 << field.width) if field.width < 63 else value
        key = op("Add", key, op("Mul", bits, np.uint64(1 << field.offset).astype(np.int64)))
    return key


def _look_up(op: Builder, key: Value, keys: NDArray[np.uint64], missing: int) -> Value:
    """The place of each key in `keys`."""
    encoder = {"keys_int64s": keys.view(np.int64).tolist(), "values_int64s": list(range(len(keys)))}
    return op("LabelEncoder", key, domain="ai.onnx.ml", default_int64=missing, **encoder)


def _centres(op: Builder, readout: Readout, tables: CentreTables, fields: dict[str, Value], zero: Value) -> Value:
    """The formula of CentreTables."""
    axes = [field.name for field in tables.grid_fields]
    key = _key(op, readout, {name: value for name, value in fields.items() if name not in axes}, zero)
    sensor = _look_up(op, key, tables.sensor_ids, BEYOND)
    position = op("Gather", tables.frames[:, 0], sensor)
    row = op("Gather", tables.patterns * tables.size, sensor)
    indices = [op.within(op("Sub", fields[name], tables.lowest[axis]), tables.size) for axis, name in enumerate(axes)]
    for axis, index in enumerate(indices):
        local = op("Unsqueeze", op("Gather", tables.local_centres[:, axis].ravel(), op("Add", row, index)), [1])
        position = op("Add", position, op("Mul", local, op("Gather", tables.frames[:, axis + 1], sensor)))
    if len(tables.cut_keys):
        position = _shifted(op, tables, position, sensor, row, indices)
    return tables.surfaces.place(op, position, sensor) if tables.surfaces else position


def _shifted(
    op: Builder, tables: CentreTables, position: Value, sensor: Value, row: Value, indices: Sequence[Value]
) -> Value:
    """Moves the cells that an edge cuts."""
    key = op("Add", row, indices[0])
    for index in indices[1:]:
        key = op("Add", op("Mul", key, tables.size), index)
    # A last row of zeros serves the cells that are whole.
    cut = _look_up(op, key, tables.cut_keys, len(tables.cut_keys))
    for along, shifts in enumerate(np.pad(tables.cut_shifts, ((0, 1), (0, 0))).T):
        if np.abs(shifts).max() > SMALLEST_SHIFT_MM / 10:
            shift = op("Unsqueeze", op("Gather", shifts, cut), [1])
            position = op("Add", position, op("Mul", shift, op("Gather", tables.bases[:, along], sensor)))
    return position


def _fields(op: Builder, readout: Readout, columns: Value) -> dict[str, Value]:
    return {name: op("Gather", columns, index, axis=1) for index, name in enumerate(readout.cell_map.encoding.names)}


class MergedCells(NamedTuple):
    energy: Value
    position: Value
    fields: Value
    cell_id: Value
    """As signed numbers."""
    read: Value
    """For each fine hit, whether it is read."""
    target: Value
    """For each fine hit that is read, the index of its merged hit."""


def merge_cells(op: Builder, readout: Readout, energy: Value, position: Value, columns: Value) -> MergedCells:
    """Merge fine hits, which come as `hit_inputs` declares them. No threshold is applied."""
    cell_map, fields = readout.cell_map, _fields(op, readout, columns)
    zero = op("Expand", 0, op("Shape", energy))
    zone, read = zero, op("Equal", zero, 0)
    for number, table in enumerate(cell_map.tables):
        part = _in_use(readout, table)
        size = int(part.stop - part.start)
        index = op.within(op("Sub", fields[table.field.name], int(table.first + part.start)), size)
        if number == 0 and cell_map.zones.any():
            zone = op("Gather", cell_map.zones[part], index)
        merged = op("Gather", table.values[:, part].ravel(), op("Add", index, op("Mul", zone, size)))
        fields[table.field.name] = op("Cast", merged, to=TensorProto.INT64)
        read = op("And", read, op("Greater", fields[table.field.name], OVERFLOW))

    key = op("Compress", _key(op, readout, fields, zero), read, axis=0)
    cells, first, cell, _ = op.several("Unique", 4, key, sorted=0)
    fields = {name: op("Gather", op("Compress", value, read, axis=0), first) for name, value in fields.items()}
    energy = op("Cast", op("Compress", energy, read, axis=0), to=TensorProto.DOUBLE)
    if readout.channels:
        position = _centres(op, readout, readout.channels.tables, fields, op("Mul", cells, 0))
    else:
        weights = op("Add", op("Abs", energy), 1e-30)
        points = op("Cast", op("Compress", position, read, axis=0), to=TensorProto.DOUBLE)
        moments = [op.sum_by(op("Mul", weights, op("Gather", points, axis, axis=1)), cell, cells) for axis in range(3)]
        means = [op("Div", moment, op.sum_by(weights, cell, cells)) for moment in moments]
        position = op("Cast", op.columns(means), to=TensorProto.FLOAT)
    sums = op("Cast", op.sum_by(energy, cell, cells), to=TensorProto.FLOAT)
    return MergedCells(sums, position, op.columns(list(fields.values())), cells, read, cell)


def _branch(readout: Readout, merged: bool, energy: Value, position: Value, columns: Value) -> onnx.GraphProto:
    """Hits that are merged already get their cells' centres too, since whoever merged them may not have known those."""
    op = Builder()
    if not merged:
        energy, position, columns, *_ = merge_cells(op, readout, energy, position, columns)
    elif readout.channels:
        zero = op("Expand", 0, op("Shape", energy))
        position = _centres(op, readout, readout.channels.tables, _fields(op, readout, columns), zero)
    return op.graph([(energy, TensorProto.FLOAT), (position, TensorProto.FLOAT), (columns, TensorProto.INT64)])


def hit_inputs(readout: Readout, number: int) -> list[onnx.ValueInfoProto]:
    """The energies, positions and cell-ID fields of one collection's hits."""
    hits, fields = f"hits_{number}", len(readout.cell_map.encoding.names)
    return [
        helper.make_tensor_value_info(f"energy_{number}", TensorProto.FLOAT, [hits]),
        helper.make_tensor_value_info(f"position_{number}", TensorProto.FLOAT, [hits, 3]),
        helper.make_tensor_value_info(f"fields_{number}", TensorProto.INT64, [hits, fields]),
    ]


def above_threshold(op: Builder, readout: Readout, energy: Value) -> Value | None:
    """Which merged hits are kept, if the design has a threshold."""
    threshold = readout.rule.digitisation.threshold
    return None if threshold is None else op("Greater", energy, np.float32(threshold))


def with_merging(estimator: onnx.ModelProto, readouts: Sequence[Readout], roles: Sequence[Roles]) -> onnx.ModelProto:
    """The model that is published. docs/formats.md lists its inputs."""
    op = Builder()
    inputs = [helper.make_tensor_value_info("merged", TensorProto.BOOL, [len(readouts)])]
    parts = []
    for number, (readout, names) in enumerate(zip(readouts, roles, strict=True)):
        known = readout.cell_map.encoding.names
        declared = hit_inputs(readout, number)
        inputs += declared
        given = [each.name for each in declared]
        branches = {"then_branch": _branch(readout, True, *given), "else_branch": _branch(readout, False, *given)}
        energy, position, fields = op.several("If", 3, op("Gather", "merged", number), **branches)

        zero = op("Expand", 0, op("Shape", energy))
        cell = [op("Add", zero, number), *(op("Gather", fields, known.index(n), axis=1) if n else zero for n in names)]
        columns = [energy, position, op("Cast", op.columns(cell), to=TensorProto.INT32)]
        if kept := above_threshold(op, readout, energy):
            columns = [op("Compress", each, kept, axis=0) for each in columns]
        parts.append(columns)
    for name, pieces in zip(("energy", "position", "cell"), zip(*parts, strict=True), strict=True):
        op.nodes.append(helper.make_node("Concat", pieces, [name], axis=0))

    core = estimator.graph
    graph = helper.make_graph([*op.nodes, *core.node], "calograin", inputs, core.output, core.initializer)
    opsets = [helper.make_opsetid("", estimator.opset_import[0].version), helper.make_opsetid("ai.onnx.ml", 2)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=estimator.ir_version, producer_name="calograin")
