"""What a model says of itself. It is JSON under the key "calograin" in the ONNX metadata; see docs/formats.md."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from calograin.errors import UserError
from calograin.estimators.inputs import Roles
from calograin.readout.readout import Readout, Rule

KEY = "calograin"
FORMAT = 1


class _Input(BaseModel):
    name: str
    clusters: str | None
    encoding: str | None
    fields: list[str]
    calorimeter: str | None
    history: list[dict[str, Any]]
    rule: dict[str, Any]
    description: str


class _Card(BaseModel):
    """What inference relies on."""

    estimator: str
    design: str
    collections: list[_Input]
    energy_range_gev: tuple[float, float]
    provenance: dict[str, Any]


def describe_input(readout: Readout, roles: Roles) -> dict[str, Any]:
    """One collection that a model takes, and what must be done to its fine hits first."""
    source, rule = readout.collection, readout.rule
    # For each design signature that the graph can start from, whether such hits are merged already.
    accepts = {readout.merged.design()["signature"]: True}
    if rule.digitisation.only_threshold:
        accepts[replace(readout.merged, history=(*source.history, Rule(rule.steps))).design()["signature"]] = True
        accepts[source.design()["signature"]] = False
    return {
        "name": source.name,
        "clusters": source.clusters,
        "encoding": source.encoding and str(source.encoding),
        "fields": readout.cell_map.encoding.names,
        "calorimeter": source.outline,
        "history": [each.to_json() for each in source.history],
        "rule": rule.to_json(),
        "description": readout.merged.design()["description"],
        "accepts": accepts,
        "roles": list(roles),
    }


def make_card(
    estimator: str,
    design: str,
    inputs: Sequence[dict[str, Any]],
    pdg: Sequence[int],
    energy_range: tuple[float, float],
    provenance: dict[str, Any],
) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "estimator": estimator,
        "design": design,
        "units": {"energy": "GeV", "position": "mm"},
        "collections": list(inputs),
        "pdg": list(pdg),
        "energy_range_gev": list(energy_range),
        "performance": [],
        "provenance": provenance,
    }


def read_card(text: str, path: Path) -> dict[str, Any]:
    try:
        card = json.loads(text)
        if card["format"] > FORMAT:
            raise UserError(f"{path} has format {card['format']}, and this calograin reads up to {FORMAT}. Upgrade.")
        _Card.model_validate(card)
    except (json.JSONDecodeError, ValidationError, KeyError, TypeError) as error:
        raise UserError(f"The metadata of {path} is damaged. Take the model from its run folder again.") from error
    return card


def with_card(model: bytes, card: dict[str, Any]) -> bytes:
    import onnx  # Part of the train extra: running a model does not need it.

    proto = onnx.load_from_string(model)
    onnx.helper.set_model_props(proto, {KEY: json.dumps(card)})
    return proto.SerializeToString()
