"""What a model says of itself. It is JSON under the key "calograin" in the ONNX metadata; see docs/formats.md."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError

from calograin.edm.geometry import Calorimeter
from calograin.errors import UserError
from calograin.estimators.inputs import Roles
from calograin.readout.readout import Readout, Rule
from calograin.readout.signature import design_record, possible_signatures
from calograin.readout.steps import Keep, Select, Step

KEY = "calograin"
FORMAT = 1
"""Of energy models and design files."""
TASK_FORMAT = 2
"""Of the models of other tasks, which a reader of format 1 would take for energy models."""
ENERGY, AXIS, IDENTITY = "energy", "axis", "identity"
"""The kinds of task whose answers a cluster can hold."""
# What onnxruntime 1.21, in the oldest Key4hep stack that we support, can load.
OPSET = 17
IR_VERSION = 8
PHYSICS_KEYS = ("physics_list", "range_cut_mm")
RARE_SUMS = 0.01
"""The share of the training events, at each end, whose sums do not widen a model's range."""
DECIMALS = 7
"""Of stored positions and directions. A direction's rounding then moves a cell 10 m away by a micrometre."""


class _Input(BaseModel):
    name: str
    clusters: str | None
    encoding: str | None
    fields: list[str]
    calorimeter: str | None
    history: list[dict[str, Any]]
    rule: dict[str, Any]
    description: str


class _Task(BaseModel):
    name: str
    kind: str
    beams: list[str]


class _Card(BaseModel):
    """What inference relies on."""

    estimator: str
    design: str
    collections: list[_Input]
    energy_range_gev: tuple[float, float]
    provenance: dict[str, Any]


class _TaskCard(_Card):
    task: _Task


def describe_input(readout: Readout, roles: Roles) -> dict[str, Any]:
    """One collection that a model takes, and what must be done to its fine hits first."""
    source = readout.collection
    return {
        "name": source.name,
        "clusters": source.clusters,
        "encoding": source.encoding and str(source.encoding),
        "fields": readout.cell_map.encoding.names,
        "calorimeter": source.outline,
        "sensitive": source.geometry and source.geometry.get("sensitive"),
        "placement": source.calorimeter and _placement(source.calorimeter, readout.merged.applied_steps),
        "history": [each.to_json() for each in source.history],
        "rule": readout.rule.to_json(),
        "description": design_record(readout.merged)["description"],
        "accepts": _accepts(readout),
        "roles": list(roles),
    }


def _accepts(readout: Readout) -> dict[str, bool]:
    """For each design signature that the graph can start from, whether such hits are merged already."""
    source, rule = readout.collection, readout.rule
    stages = [(readout.merged, True)]
    if rule.digitisation.only_threshold:
        stages += [(replace(readout.merged, history=(*source.history, Rule(rule.steps))), True), (source, False)]
    return {each: merged for stage, merged in stages for each in possible_signatures(stage)}


def _placement(calorimeter: Calorimeter, steps: Sequence[Step]) -> dict[str, Any]:
    """Where the fine cells are, for checking the positions of hits that come with no geometry."""
    grid_fields = [axis.field for axis in calorimeter.grid]
    fields = [name for name in calorimeter.encoding.names if name not in grid_fields]
    # DD4hep puts a hit in the plane of its sensor's origin, and merging in the middle. Where they differ, both count.
    displaced = np.flatnonzero(calorimeter.middles.any(axis=1))
    sensors = np.concatenate([np.arange(len(calorimeter.ids)), displaced])
    origins = np.concatenate([calorimeter.origins, (calorimeter.origins + calorimeter.middles)[displaced]])
    numbers = [calorimeter.encoding[name].decode(calorimeter.ids[sensors]) for name in fields]
    sums = [step for step in steps if not isinstance(step, Select | Keep)]
    return {
        "grid": [asdict(axis) for axis in calorimeter.grid],
        "sensor_fields": fields,
        "sensors": np.reshape(numbers, (len(fields), len(sensors))).T.tolist(),
        "origins": origins.round(DECIMALS).tolist(),
        "axes": calorimeter.axes[sensors].round(DECIMALS).tolist(),
        "sums_sensors": any(step.field in fields for step in sums),
    }


def describe_beam(
    vertex: NDArray[np.floating], direction: NDArray[np.floating], flight: NDArray[np.floating] | float = 0
) -> dict[str, Any]:
    """The [lowest, highest] of what tells beams apart, from the training primaries' arrays of shape (events, 3).

    A line's "impact" is its point nearest to the origin, which does not depend on where along it a particle starts.
    `flight` is how far each started before its beam's own position, in mm. Clusters are seen from that position.

    >>> describe_beam(np.array([[2.0, 3.0, -100.0]]), np.array([[0.0, 0.0, 1.0]]))["impact_mm"]
    [[2.0, 3.0, 0.0], [2.0, 3.0, 0.0]]
    """

    def limits(values: NDArray[np.floating]) -> list[Any]:
        return [values.min(axis=0).tolist(), values.max(axis=0).tolist()]

    position = vertex + np.reshape(flight, (-1, 1)) * direction
    impact = vertex - direction * np.sum(vertex * direction, axis=1, keepdims=True)
    return {
        "vertex_mm": position.mean(axis=0).tolist(),
        "impact_mm": limits(impact),
        "direction": limits(direction),
        "abs_cos_theta": limits(np.abs(direction[:, 2])),
    }


def make_card(
    estimator: str,
    design: str,
    inputs: Sequence[dict[str, Any]],
    pdg: Sequence[int],
    energy_range: tuple[float, float],
    provenance: dict[str, Any],
    beam: dict[str, Any] | None = None,
    simulated_with: Mapping[str, Any] | None = None,
    task: Mapping[str, Any] | None = None,
    sums: NDArray[np.floating] | None = None,
) -> dict[str, Any]:
    """`beam` is from describe_beam, and `simulated_with` is the provenance of a file of the training events.

    `task` is like {"name": "pointing", "kind": "axis", "beams": ["photons"]}. Without one, the model is for energy.
    For another task, `sums` are the model's calibrated sums of some training events.
    """
    return {
        "format": TASK_FORMAT if task and task["kind"] != ENERGY else FORMAT,
        **({"task": dict(task)} if task else {}),
        "estimator": estimator,
        "design": design,
        "units": {"energy": "GeV", "position": "mm"},
        "collections": list(inputs),
        "pdg": list(pdg),
        "energy_range_gev": list(energy_range),
        **({} if sums is None else {"sum_range_gev": _sum_range(sums, energy_range)}),
        "beam": beam,
        "physics": {key: value for key, value in (simulated_with or {}).items() if key in PHYSICS_KEYS},
        "performance": [],
        "provenance": provenance,
    }


def _sum_range(sums: NDArray[np.floating], energy_range: tuple[float, float]) -> list[float]:
    """A hadron that leaves a thin calorimeter has a sum far below its energy, and is still what the model learnt."""
    low, high = np.quantile(sums, [RARE_SUMS, 1 - RARE_SUMS])
    return [float(min(low, energy_range[0])), float(max(high, energy_range[1]))]


def read_card(text: str, path: Path) -> dict[str, Any]:
    try:
        card = json.loads(text)
        if (stored := card["format"]) > TASK_FORMAT:
            raise UserError(f"{path} has format {stored}, and this calograin reads up to {TASK_FORMAT}. Upgrade.")
        if card.get("kind") == "design":
            raise UserError(f"{path} holds a design and no estimator. Take a model from a run folder's models/.")
        (_TaskCard if stored == TASK_FORMAT else _Card).model_validate(card)
    except (json.JSONDecodeError, ValidationError, KeyError, TypeError) as error:
        raise UserError(f"The metadata of {path} is damaged. Take the model from its run folder again.") from error
    return card


def with_card(model: bytes, card: dict[str, Any]) -> bytes:
    import onnx  # Part of the train extra: running a model does not need it.

    proto = onnx.load_from_string(model)
    onnx.helper.set_model_props(proto, {KEY: json.dumps(card)})
    return proto.SerializeToString()
