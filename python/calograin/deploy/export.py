"""Exporting an estimator to ONNX."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import tensorflow as tf
import tf2onnx
from tf2onnx.graph_builder import GraphBuilder
from tf2onnx.handler import tf_op

from calograin.deploy.card import IR_VERSION, OPSET, with_card
from calograin.deploy.graph import with_merging
from calograin.deploy.model import open_session
from calograin.estimators.base import Estimator
from calograin.estimators.inputs import Inputs
from calograin.estimators.tensors import BATCH_SPEC, HitBatch, Tensor
from calograin.readout.readout import Readout

TOLERANCE = 1e-4
CHECKED_EVENTS = 20


@tf_op("UnsortedSegmentSum")
class SegmentSum:
    """Replaces tf2onnx's translation, which pads every segment to the longest and fails on an event with no hits."""

    @classmethod
    def version_16(cls, graph: Any, node: Any, **_: Any) -> None:
        values, segments, count = node.input
        size = graph.make_node("Cast", [count], attr={"to": onnx.TensorProto.INT64}).output[0]
        zeros = graph.make_node("ConstantOfShape", [GraphBuilder(graph).make_unsqueeze({"data": size, "axes": [0]})])
        node.type = "ScatterElements"
        graph.replace_inputs(node, [zeros.output[0], segments, values])
        node.set_attr("reduction", "add")


@tf_op("FloorMod")
class Remainder:
    """Of integers. Replaces tf2onnx's translation, which gives a negative number a negative remainder."""

    @classmethod
    def version_13(cls, graph: Any, node: Any, **_: Any) -> None:
        node.type = "Mod"


def export(estimator: Estimator, readouts: Sequence[Readout], card: dict[str, Any], example: Inputs) -> bytes:
    """A model that takes one event's hits, fine or merged, to its energy and uncertainty.

    The estimator's graph is run in onnxruntime on events of `example`, on one hit and on none, and refused unless it
    agrees with Keras.
    """

    @tf.function(autograph=False)
    def one_event(energy: Tensor, position: Tensor, cell: Tensor) -> dict[str, Tensor]:
        estimate, uncertainty = estimator(HitBatch(energy, position, cell, tf.zeros_like(cell[:, 0]), tf.constant(1)))
        return {"estimate": tf.reshape(estimate, [1]), "uncertainty": tf.reshape(uncertainty, [1])}

    proto, _ = tf2onnx.convert.from_function(one_event, BATCH_SPEC[:3], opset=OPSET)
    proto.ir_version = IR_VERSION
    for node in proto.graph.node:
        node.name = ""  # They are most of a small model's size.
    if not (difference := _largest_difference(estimator, proto, example)) <= TOLERANCE:
        raise RuntimeError(f"The ONNX graph of {card['estimator']} differs from Keras by {difference:.2g}.")
    roles = [each["roles"] for each in card["collections"]]
    return with_card(with_merging(proto, readouts, roles).SerializeToString(), card)


def _largest_difference(estimator: Estimator, proto: onnx.ModelProto, example: Inputs) -> float:
    """Relative to the larger of each event's energy and uncertainty."""
    one = min(1, len(example.energy))
    edge_cases = Inputs(np.array([0, 0, one]), example.energy[:one], example.position[:one], example.cell[:one])
    events = Inputs.join([example.between(0, min(len(example), CHECKED_EVENTS)), edge_cases])
    expected = np.concatenate([estimator(HitBatch.of(batch)) for batch in events.batches(2000, 8)], axis=1)
    session = open_session(proto.SerializeToString())
    names = [each.name for each in session.get_inputs()]
    found = [session.run(None, {name: getattr(event, name) for name in names}) for event in events.batches(2**62, 1)]
    return float((np.abs(np.hstack(found) - expected) / expected.max(axis=0)).max())
