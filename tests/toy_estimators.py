"""Estimators that need no training, for the tests of exporting. Import this only in a process of its own."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from calograin.deploy.card import describe_input, make_card
from calograin.deploy.export import export
from calograin.deploy.model import Model
from calograin.estimators.base import Estimator
from calograin.estimators.inputs import Inputs
from calograin.estimators.tensors import HitBatch
from calograin.readout.readout import Readout
from deployment import BASELINE_RULE, ROLES, SAMPLE, collection_of
from helpers import make_events, read_hits


class Moments(Estimator):
    outputs = ("estimate", "uncertainty", "moments", "hits")

    def fit(self, sample):
        return {}

    def __call__(self, hits):
        total = hits.sums(hits.energy)[:, 0]
        moments = tf.math.unsorted_segment_sum(hits.position * hits.energy[:, None], hits.event, hits.events)
        return (
            total,
            total + 1,
            moments,
            tf.math.unsorted_segment_sum(tf.ones_like(hits.event), hits.event, hits.events),
        )


class Mixing(Moments):
    """Its moments depend on the other events of a batch, which an exported model does not have."""

    def __call__(self, hits):
        total, error, moments, count = super().__call__(hits)
        return total, error, moments - tf.reduce_mean(moments, axis=0) / 10, count


class Dividing(Moments):
    def __call__(self, hits):
        total, error, moments, count = super().__call__(hits)
        return total, error, moments / total[:, None], count


class Distances(Estimator):
    """Its uncertainty comes from a sum along each hit's last axis."""

    def fit(self, sample):
        return {}

    def __call__(self, hits):
        squares = tf.reduce_sum(hits.position**2, axis=-1, keepdims=True)
        return hits.sums(hits.energy)[:, 0], hits.sums(tf.squeeze(squares, 1))[:, 0] + 1


def check_export(folder):
    readout = Readout(collection_of(SAMPLE), BASELINE_RULE)
    hits = readout(make_events(read_hits(SAMPLE), name="EcalHits"))
    example = Inputs(hits.offsets, hits.energy, hits.position, np.zeros((len(hits.energy), 4), np.int32))
    task = {"name": "shape", "kind": "moments", "beams": ["photons"]}
    card = make_card("toy", "baseline", [describe_input(readout, ROLES)], [22], (0.5, 2), {}, task=task)
    path = Path(folder) / "moments.onnx"
    path.write_bytes(export(Moments(None), [readout], card, example))

    model = Model(path)
    found = model.outputs([hits], [readout.encoding])
    assert found.keys() == set(Moments.outputs)
    for name, expected in zip(Moments.outputs, Moments(None)(HitBatch.of(example)), strict=True):
        np.testing.assert_allclose(found[name], expected, rtol=1e-4, atol=1e-6, strict=True)
    nothing = hits.take(np.zeros(0, int), np.zeros(1, int))
    assert model.outputs([nothing], [readout.encoding])["moments"].shape == (0, 3)

    with pytest.raises(RuntimeError, match=r"differs from Keras by \S+ in its moments"):
        export(Mixing(None), [readout], card, example)
    with pytest.raises(RuntimeError, match="moments of toy is not finite"):
        export(Dividing(None), [readout], card, example)

    card = make_card("toy", "baseline", card["collections"], [22], (0.5, 2), {})
    (Path(folder) / "distances.onnx").write_bytes(export(Distances(None), [readout], card, example))
