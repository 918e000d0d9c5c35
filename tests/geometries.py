"""Small geometries, and the cells that designs give in them."""

from functools import cache

import numpy as np
import onnxruntime
from calograin.deploy import graph
from calograin.edm.events import Hits
from calograin.estimators.inputs import find_roles
from calograin.readout.design import make_rule
from calograin.readout.readout import Collection, Readout
from calograin.simulation.describe import describe_geometry
from calograin.study.design import ReadoutSettings
from helpers import DATA, make_events
from onnx import TensorProto, helper

CELLS = DATA / "cells"


def edited(name, folder, *replacements):
    text = (CELLS / f"{name}.xml").read_text()
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    path = folder / f"{name}-{len(list(folder.glob('*.xml')))}.xml"
    path.write_text(text)
    return path


@cache
def described(compact):
    """Of a path, or of the name of a file in CELLS."""
    return describe_geometry(CELLS / f"{compact}.xml" if isinstance(compact, str) else compact)


def collection_of(compact, name="Hits"):
    return Collection.described(described(compact), [name])[0]


def readout(collection, **settings):
    return Readout(collection, make_rule(ReadoutSettings.model_validate(settings), collection))


def all_cells(channels):
    return channels.cell_ids(np.arange(channels.count))


def assert_graph_agrees(collection, group, tolerance=1e-3):
    """The ONNX graph gives the centres that merging does, from all fine cells and from the merged ones."""
    fine, design = all_cells(readout(collection).channels), readout(collection, group=group)
    energy = np.ones(len(fine), np.float32)
    expected = design(make_events(Hits(np.array([0, len(fine)]), fine, energy), name=collection.name))

    output = helper.make_tensor_value_info("position", TensorProto.FLOAT, None)
    estimator = helper.make_model(helper.make_graph([], "", [], [output]), opset_imports=[helper.make_opsetid("", 17)])
    estimator.ir_version = 8
    model = graph.with_merging(estimator, [design], [find_roles(collection)])
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for merged, ids in ((False, fine), (True, expected.cell_id)):
        fields = np.column_stack([design.encoding[field].decode(ids) for field in design.encoding.names])
        given = {"energy_0": energy[: len(ids)], "position_0": np.zeros((len(ids), 3), np.float32), "fields_0": fields}
        (position,) = session.run(None, given | {"merged": np.array([merged])})
        np.testing.assert_allclose(position, expected.position, atol=tolerance)
