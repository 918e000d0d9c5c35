"""Exporting an estimator to ONNX."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import tensorflow as tf
import tf2onnx
from onnx.numpy_helper import from_array
from tf2onnx.graph_builder import GraphBuilder
from tf2onnx.handler import tf_op
from tf2onnx.onnx_opset.tensor import TopKV2

from calograin.deploy.card import IR_VERSION, OPSET, with_card
from calograin.deploy.graph import with_merging
from calograin.deploy.model import ESTIMATES, open_session
from calograin.estimators.base import Array, Estimator
from calograin.estimators.inputs import Inputs
from calograin.estimators.tensors import BATCH_SPEC, HitBatch, Tensor
from calograin.readout.readout import Readout

TOLERANCE = 1e-4
"""Of the larger of an event's energy and its uncertainty."""
ERROR_OF = {"axis_point": "position_error", "axis_direction": "angle_error"}
SHARE_OF_ERROR = 0.02
"""An axis is judged by its own error, since the size of a position depends on where the origin is."""
ROUNDING = 1e-6
OTHER_TOLERANCE = 1e-3
"""Of the largest value of any other output, such as a probability."""
CHECKED_EVENTS = 20
REDUCTIONS = ("Sum", "Mean", "Max", "Min", "Prod", "All", "Any")


@tf_op("UnsortedSegmentSum")
class SegmentSum:
    """Replaces tf2onnx's translation, which pads every segment to the longest and fails on an event with no hits."""

    @classmethod
    def version_16(cls, graph: Any, node: Any, **_: Any) -> None:
        def op(operator: str, *inputs: str, **attributes: Any) -> str:
            return str(graph.make_node(operator, list(inputs), attr=attributes).output[0])

        values, segments, count = node.input
        count = op("Cast", count, to=onnx.TensorProto.INT64)
        shape = GraphBuilder(graph).make_unsqueeze({"data": count, "axes": [0]})
        if graph.get_rank(values) != 1:
            # ScatterND would need no index for each value, but onnxruntime's threads race in it.
            row_shape = op("Shape", values, start=1)
            ones = op("ConstantOfShape", op("Shape", row_shape), value=from_array(np.array([1])))
            any_length = op("Constant", value=from_array(np.array([-1])))
            column = op("Reshape", segments, op("Concat", any_length, ones, axis=0))
            segments = op("Expand", column, op("Shape", values))
            shape = op("Concat", shape, row_shape, axis=0)
        zero = np.zeros(1, onnx.helper.tensor_dtype_to_np_dtype(graph.get_dtype(values)))
        node.type = "ScatterElements"
        graph.replace_inputs(node, [op("ConstantOfShape", shape, value=from_array(zero)), segments, values])
        node.set_attr("reduction", "add")


@tf_op("FloorMod")
class Remainder:
    """Of integers. Replaces tf2onnx's translation, which gives a negative number a negative remainder."""

    @classmethod
    def version_13(cls, graph: Any, node: Any, **_: Any) -> None:
        node.type = "Mod"


@tf_op("TopKV2", onnx_op="TopK")
class Largest:
    """tf2onnx's translation rounds double precision to single first, and so sorts near ties differently."""

    @classmethod
    def version_13(cls, graph: Any, node: Any, **_: Any) -> None:
        if graph.get_dtype(node.input[0]) != onnx.TensorProto.DOUBLE:
            TopKV2.version_13(graph, node)
            return
        count = graph.make_node("Cast", [node.input[1]], attr={"to": onnx.TensorProto.INT64}).output[0]
        counts = GraphBuilder(graph).make_unsqueeze({"data": count, "axes": [0]})
        graph.replace_input(node, node.input[1], counts, 1)
        graph.set_dtype(node.output[1], onnx.TensorProto.INT64)
        indices = graph.insert_new_node_on_output("Cast", node.output[1], to=onnx.TensorProto.INT32)
        graph.set_dtype(indices.output[0], onnx.TensorProto.INT32)
        graph.copy_shape(node.output[1], indices.output[0])


def _count_axes_from_the_front(graph: Any, nodes: list[Any]) -> list[Any]:
    """onnxruntime 1.24, which C++ may have, does not reduce an empty tensor along an axis such as -1."""
    for node in list(nodes):
        if node.type not in REDUCTIONS or not node.inputs[1].is_const():
            continue
        axes = node.inputs[1].get_tensor_value(as_list=False)
        if (axes < 0).any():
            rank = graph.get_rank(node.input[0])
            if rank is None:
                raise RuntimeError(f"{node.name} reduces a tensor of unknown rank. Count its axis from the front.")
            constant = graph.make_const(tf2onnx.utils.make_name("axes"), np.asarray(axes % rank))
            graph.replace_input(node, node.input[1], constant.output[0], 1)
    return list(graph.get_nodes())


def export(estimator: Estimator, readouts: Sequence[Readout], card: dict[str, Any], example: Inputs) -> bytes:
    """A model that takes one event's hits, fine or merged, to the estimator's outputs.

    The estimator's graph is run in onnxruntime on events of `example`, on one hit and on none, and refused unless it
    agrees with Keras.
    """
    if taken := sorted(set(estimator.outputs) & {spec.name for spec in BATCH_SPEC[:3]}):
        raise ValueError(f"{card['estimator']} has an output '{taken[0]}', which is an input's name. Rename it.")

    @tf.function(autograph=False)
    def one_event(energy: Tensor, position: Tensor, cell: Tensor) -> dict[str, Tensor]:
        tensors = estimator(HitBatch(energy, position, cell, tf.zeros_like(cell[:, 0]), tf.constant(1)))
        return {name: _of_one_event(tensor) for name, tensor in zip(estimator.outputs, tensors, strict=True)}

    proto, _ = tf2onnx.convert.from_function(
        one_event, BATCH_SPEC[:3], opset=OPSET, custom_rewriter=[_count_axes_from_the_front]
    )
    proto.ir_version = IR_VERSION
    for node in proto.graph.node:
        node.name = ""  # They are most of a small model's size.
    _require_agreement(estimator, proto, _with_edge_cases(example), card["estimator"])
    roles = [each["roles"] for each in card["collections"]]
    return with_card(with_merging(proto, readouts, roles).SerializeToString(), card)


def _of_one_event(tensor: Tensor) -> Tensor:
    """Shape (1,) or (1, values), stated so that the file declares it."""
    return tf.reshape(tensor, [1] if tensor.shape.rank == 1 else [1, -1])


def _with_edge_cases(example: Inputs) -> Inputs:
    """The first events, then one with no hits and one with a single hit."""
    one = min(1, len(example.energy))
    edge_cases = Inputs(np.array([0, 0, one]), example.energy[:one], example.position[:one], example.cell[:one])
    return Inputs.join([example.between(0, min(len(example), CHECKED_EVENTS)), edge_cases])


def _require_agreement(estimator: Estimator, proto: onnx.ModelProto, events: Inputs, title: str) -> None:
    in_keras = [estimator(HitBatch.of(batch)) for batch in events.batches(2000, 8)]
    expected = _by_name(estimator.outputs, in_keras)

    session = open_session(proto.SerializeToString())
    inputs = [each.name for each in session.get_inputs()]
    feeds = ({name: getattr(event, name) for name in inputs} for event in events.batches(2**62, 1))
    found = _by_name(estimator.outputs, [session.run(estimator.outputs, feed) for feed in feeds])

    for name, values in expected.items():
        if not np.isfinite(values).all():
            raise RuntimeError(f"The {name} of {title} is not finite for every event, such as one with no hits.")
        difference = np.abs(found[name] - values)
        if not (difference <= _tolerance(name, expected)).all():
            raise RuntimeError(f"The ONNX graph of {title} differs from Keras by {difference.max():.2g} in its {name}.")


def _by_name(names: Sequence[str], batches: Sequence[Sequence[Tensor]]) -> dict[str, Array]:
    """Each output of all batches, with shape (events, values)."""
    joined = (np.concatenate(parts) for parts in zip(*batches, strict=True))
    return {name: values.reshape(len(values), -1) for name, values in zip(names, joined, strict=True)}


def _tolerance(name: str, outputs: dict[str, Array]) -> Array:
    """How far the rounding of single precision may move an output."""
    size = np.abs(outputs[name])
    if name in ESTIMATES:
        return TOLERANCE * np.max([outputs[each] for each in ESTIMATES if each in outputs], axis=0)
    if name in ERROR_OF and ERROR_OF[name] in outputs:
        return SHARE_OF_ERROR * outputs[ERROR_OF[name]] + ROUNDING * size
    if name in ERROR_OF.values():
        return SHARE_OF_ERROR * size
    return np.array(OTHER_TOLERANCE * size.max())
