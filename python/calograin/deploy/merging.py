"""Merging a file into the very hits that a model was trained on."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from calograin.deploy.matching import prepare
from calograin.deploy.model import Model
from calograin.edm.reader import EventFile
from calograin.readout.readout import Readout


def model_readouts(
    file: EventFile,
    model: Path,
    collections: Sequence[str] = (),
    encoding: str | None = None,
    allow: Sequence[str] = (),
    geometry: dict[str, Any] | None = None,
) -> list[Readout]:
    """The readouts that `infer` would apply, for `write_merged`. `allow` names the checks that may fail."""
    return prepare(file, Model(model).card, collections, encoding, allow, geometry)
