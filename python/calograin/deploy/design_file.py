"""A design's merging and threshold as an ONNX file with no estimator, for C++ to make the merged hits from."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from calograin.deploy.card import FORMAT, IR_VERSION, OPSET, describe_input, with_card
from calograin.deploy.graph import Builder, Value, above_threshold, hit_inputs, merge_cells
from calograin.edm.outputs import mark, new_output
from calograin.errors import UserError
from calograin.readout.readout import Readout
from calograin.readout.signature import design_record, possible_signatures

OUTPUTS = {
    "merged_cell_id": TensorProto.INT64,
    "merged_energy": TensorProto.FLOAT,
    "merged_position": TensorProto.FLOAT,
    "target": TensorProto.INT64,
}


def write_design(readouts: Sequence[Readout], path: Path, inputs: Iterable[Path] = (), force: bool = False) -> None:
    """None of the `inputs` is ever replaced, and only with `force` a file that `merge` did not make."""
    with new_output(path, "merge", inputs, force) as temporary:
        temporary.write_bytes(design_file(readouts))


def design_file(readouts: Sequence[Readout]) -> bytes:
    """docs/formats.md lists its inputs and outputs."""
    op = Builder()
    # The inputs are those of a model, so that one piece of code feeds both.
    inputs = [helper.make_tensor_value_info("merged", TensorProto.BOOL, [len(readouts)])]
    outputs = []
    for number, readout in enumerate(readouts):
        if not readout.rule.digitisation.only_threshold:
            raise UserError(
                f"A design file holds only merging and a threshold, and this design is '{readout.rule}'. Leave out "
                "the other effects, and let the job's own digitiser apply them."
            )
        declared = hit_inputs(readout, number)
        inputs += declared
        values = _merged_hits(op, readout, *(each.name for each in declared))
        for (name, kind), value in zip(OUTPUTS.items(), values, strict=True):
            op.nodes.append(helper.make_node("Identity", [value], [f"{name}_{number}"]))
            outputs.append(helper.make_tensor_value_info(f"{name}_{number}", kind, None))

    model: onnx.ModelProto = helper.make_model(
        helper.make_graph(op.nodes, "calograin", inputs, outputs),
        opset_imports=[helper.make_opsetid("", OPSET), helper.make_opsetid("ai.onnx.ml", 2)],
        ir_version=IR_VERSION,
        producer_name="calograin",
        doc_string=mark("merge"),
    )
    card = {"format": FORMAT, "kind": "design", "collections": [_describe(readout) for readout in readouts]}
    return with_card(model.SerializeToString(), card)


def _merged_hits(op: Builder, readout: Readout, energy: Value, position: Value, fields: Value) -> list[Value]:
    """The values of OUTPUTS."""
    cells = merge_cells(op, readout, energy, position, fields)
    hits, target = [cells.cell_id, cells.energy, cells.position], cells.target
    if kept := above_threshold(op, readout, cells.energy):
        hits = [op("Compress", each, kept, axis=0) for each in hits]
        target = op("Gather", _places(op, kept), target)
    # A fine hit that is not read has the place -1, which is this last item.
    targets = op("Concat", target, np.array([-1]), axis=0)
    return [*hits, op("Gather", targets, _places(op, cells.read))]


def _places(op: Builder, kept: Value) -> Value:
    """Each item's place among those that a mask keeps, or -1."""
    return op("Where", kept, op("Sub", op("CumSum", op("Cast", kept, to=TensorProto.INT64), 0), 1), -1)


def _describe(readout: Readout) -> dict[str, Any]:
    """What a model's card says of its input, and the metadata that the merged hits are to get."""
    source, merged = readout.collection, readout.merged
    return describe_input(readout, (None, None, None)) | {
        "accepts": dict.fromkeys(possible_signatures(source), False),
        "merged": {
            "encoding": merged.encoding and str(merged.encoding),
            "design": design_record(merged),
            "history": [rule.to_json() for rule in merged.history],
            "geometry": merged.geometry,
        },
    }
