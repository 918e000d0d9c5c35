"""What the tests of models share: a model that needs no training, altered samples, and the C++ library."""

import json
from functools import cache
from itertools import pairwise

import numpy as np
import onnx
import pytest
from calograin.deploy.card import describe_input, make_card, with_card
from calograin.deploy.graph import with_merging
from calograin.deploy.infer import infer_file
from calograin.deploy.model import FLAGS
from calograin.deploy.rules import primaries_of
from calograin.edm.reader import EventFile, Request
from calograin.edm.writer import TRUTH, hit_column, metadata, truth_columns, write
from calograin.readout.digitise import Digitisation
from calograin.readout.readout import Collection, Rule
from calograin.readout.steps import Group, Select
from helpers import DATA, cmake_build, execute

RELEASED_MODEL = DATA / "format-1/model.onnx"
SAMPLE = DATA / "format-1/sample.edm4hep.root"
"""Five photons of 1 GeV in the SiW."""
BASELINE_RULE = Rule((Select("layer", 3, 120, 4), Group("x", 5), Group("y", 5)), Digitisation(threshold=22.8e-6))
ROLES = ("layer", "x", "y")


def collection_of(path, name="EcalHits"):
    with EventFile(path) as file:
        return Collection.of(file, name)


def summing_model(path, readouts, scale=1.0, pdg=(22,), energies=(1e-6, 100), constants=None, **card_options):
    """A model whose estimate is `scale` times the sum of the hits, and whose uncertainty depends on their positions.

    `constants` are further outputs.
    """
    graph = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]>
        sum (float[N] energy, float[N, 3] position, int32[N, 4] cell) => (float[1] estimate, float[1] uncertainty) {{
            scale = Constant<value = float[1] {{{scale:f}}}>()
            total = ReduceSum(energy)
            estimate = Mul(total, scale)
            distances = ReduceL2<axes = [1], keepdims = 0>(position)
            uncertainty = ReduceSum(distances)
        }}""")
    for name, value in (constants or {}).items():
        tensor = onnx.numpy_helper.from_array(np.float32([value]))
        graph.graph.node.append(onnx.helper.make_node("Constant", [], [name], value=tensor))
        graph.graph.output.append(onnx.helper.make_tensor_value_info(name, tensor.data_type, tensor.dims))
    inputs = [describe_input(readout, ROLES) for readout in readouts]
    card = make_card("sum", "design", inputs, pdg, energies, {}, **card_options)
    path.write_bytes(with_card(with_merging(graph, readouts, [ROLES] * len(readouts)).SerializeToString(), card))
    return path


def rewritten(source, path, name=None, described=True, primaries=None, **provenance):
    """A small sample again, with changes. Unless it is `described`, it has no metadata but its encoding."""
    with EventFile(source) as file:
        (old,) = file.hit_collections
        name = name or old
        parameters = metadata(file.provenance | provenance, {name: file.encoding(old)}, {name: file.geometry[old]})
        if not described:
            parameters = {key: value for key, value in parameters.items() if not key.startswith("calograin")}
        chunks = []
        for events in file.chunks([Request(old)]):
            for member, value in (primaries or {}).items():
                events.primaries[member] = value
            chunks.append(truth_columns(events) | {name: hit_column(events.hits[old])})
    write(path, TRUTH | {name: "CalorimeterHit"}, parameters, chunks)
    return path


def read_clusters(path):
    """Shape (6, clusters): the energy, its error, the type and the position."""
    members = "energy", "energyError", "type", "position.x", "position.y", "position.z"
    with EventFile(path) as file:
        return np.array([file.column(f"CalograinClusters.{member}")[1] for member in members])


def inferred(model, source, folder, **options):
    infer_file(model, source, folder / "clusters.root", force=True, **options)
    return read_clusters(folder / "clusters.root")


def hit_rows(hits):
    """Each event's hits, as the consumer takes them."""
    columns = hits.cell_id.tolist(), hits.energy.tolist(), *hits.position.T.tolist()
    rows = list(zip(*columns, strict=True))
    return [rows[start:stop] for start, stop in pairwise(hits.offsets)]


@cache
def _built_consumer(folder):
    return cmake_build("consumer", folder / "consumer") / "consumer"


@pytest.fixture(scope="session", name="consumer")
def consumer_fixture(tmp_path_factory):
    """Runs the C++ library on a file, in a program built against its installed CMake config.

    The model is None where the `request` has a design or several models. `changes` apply to each source.
    """
    program = _built_consumer(tmp_path_factory.getbasetemp())

    def run(model, path, events=None, names=None, request=None, env=None, **changes):
        with EventFile(path) as file:
            names = names or file.hit_collections
            shared = {"provenance": json.dumps(file.provenance), "geometry": json.dumps({"collections": file.geometry})}
            sources = [
                {"name": name, "encoding": file.stored_encoding(name), "merged": False} | shared | changes
                for name in names
            ]
            primaries, lists = [], []
            for chunk in file.chunks([Request(name) for name in names]):
                primaries += primaries_of(chunk)
                lists += zip(*(hit_rows(chunk.hits[name]) for name in names), strict=True)
        usual = {"model": str(model), "sources": sources, "allow": [], "events": lists[:events]}
        return execute(program, input=json.dumps(usual | {"primaries": primaries[:events]} | (request or {})), env=env)

    return run


def answers(result):
    """What the consumer printed for a model, in the form of read_clusters."""
    assert result.returncode == 0, result.stderr
    found = np.array(json.loads(result.stdout), float).T
    found[2] *= 1 << 30
    return found


def assert_found_alike(result, clusters, tasks):
    """What the consumer found, beside clusters whose last shape parameters are the probabilities."""
    assert result.returncode == 0, result.stderr
    answer = json.loads(result.stdout)
    starts, shapes = clusters.members["shapeParameters"]
    for struct, end, found in zip(clusters.structs, starts[1:], answer["found"], strict=True):
        flagged = found.pop("flagged")
        assert flagged.keys() <= set(tasks)
        for task in tasks:
            expected = FLAGS[task].out_of_range * flagged[task] if task in flagged else FLAGS[task].both
            assert struct["type"] & FLAGS[task].both == expected
        classes = len(answer["classes"])
        probabilities = found.pop("probabilities", [np.nan] * classes)
        np.testing.assert_allclose(shapes[end - classes : end], probabilities, atol=1e-4)
        assert_members_alike(struct, found)


def assert_members_alike(found, expected):
    """Fine hits are summed in another order in a graph than in Python, so the last digits may differ."""
    margins = {"position": 2e-3, "iTheta": 2e-5, "iPhi": 2e-3, "type": 0}
    for member, values in expected.items():
        tolerance = {"rtol": 0, "atol": margins[member]} if member in margins else {"rtol": 2e-3}
        if member.startswith("energy"):
            tolerance = {"rtol": 1e-5}
        np.testing.assert_allclose(found[member], values, err_msg=member, **tolerance)
