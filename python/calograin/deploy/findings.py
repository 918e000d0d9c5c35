"""Running the models of a pass, and putting what they find into clusters. plugins/gaudi/Recording.h does the same."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from calograin.deploy.card import AXIS, ENERGY, IDENTITY
from calograin.deploy.matching import Match
from calograin.deploy.model import FLAGS, Model
from calograin.deploy.rules import ask
from calograin.edm.events import Events, Offsets

EVEN_PHI = np.pi**2 / 3
"""The variance of an azimuth that could be anything, as that of a direction along z is."""


@dataclass(frozen=True)
class Candidate:
    """A model, ready for a file."""

    model: Model
    pdg: Sequence[int]
    """The particles that the user has stated for it, if any."""
    match: Match

    def to_json(self) -> dict[str, Any]:
        card = json.dumps(self.model.card)
        return {"file": str(self.model.path), "card": card, "pdg": self.pdg, "collections": self.match.places}


class Finding(NamedTuple):
    """One model's answers to a task. Each array has a row for each of the `clusters`."""

    task: str
    clusters: Offsets
    outputs: dict[str, NDArray[np.float32]]
    out_of_range: NDArray[np.bool_]

    def where(self, chosen: NDArray[np.bool_]) -> "Finding":
        outputs = {name: values[chosen] for name, values in self.outputs.items()}
        return Finding(self.task, self.clusters[chosen], outputs, self.out_of_range[chosen])


class Models:
    """Those of one pass. Making this refuses models that cannot write into the same clusters."""

    def __init__(self, candidates: Sequence[Candidate], whole_events: bool, shape_names: Sequence[str] = ()) -> None:
        """`shape_names` are those of the parameters that come before the probabilities."""
        self.candidates = candidates
        self.details = [candidate.to_json() for candidate in candidates]
        """As the questions of plugins/matching take them."""
        self.tasks = [task for task in FLAGS if any(each.model.task == task for each in candidates)]
        answer = ask("tasks", models=self.details, whole_events=whole_events, shape_names=list(shape_names))
        self._limits: list[dict[str, Any]] = answer["limits"]
        self.gives_energy: int = answer["gives_energy"]
        """The model whose estimate is the energy of a new cluster."""
        self.shape_names: list[str] = answer["shape_names"]
        self.classes = len(self.shape_names) - len(shape_names)

    def find(self, number: int, showers: Events, clusters: Offsets) -> Finding:
        """Run a model on events that hold one shower each, which are to go into these `clusters`."""
        candidate = self.candidates[number]
        outputs = candidate.match.measure(candidate.model, showers)
        in_range = _within(outputs["estimate"], self._limits[number]["trained_gev"])
        if candidate.model.task == AXIS:
            in_range &= _within(outputs["axis_direction"], self._limits[number]["direction"]).all(axis=1)
        return Finding(candidate.model.task, clusters, outputs, ~in_range)

    def as_energy(self, number: int, finding: Finding) -> Finding:
        """The model's estimate, which is a calibrated sum if it is for another task."""
        in_range = _within(finding.outputs["estimate"], self._limits[number]["trained_gev"])
        return finding._replace(task=ENERGY, out_of_range=~in_range)

    def usable(self, number: int, finding: Finding) -> Finding:
        """The part that may replace what existing clusters have."""
        return finding.where(_within(finding.outputs["estimate"], self._limits[number]["usable_gev"]))


def _within(values: NDArray[np.float32], limits: Sequence[Any]) -> NDArray[np.bool_]:
    lowest, highest = np.array(limits, np.float64)
    inside: NDArray[np.bool_] = (values >= lowest) & (values <= highest)
    return inside


def record(
    structs: NDArray[np.void], tasks: Iterable[str], findings: Iterable[Finding], classes: int
) -> NDArray[np.float32]:
    """Change the clusters' members and flags that belong to these tasks, and no others.

    Returns the probabilities, of shape (clusters, classes). Those of a cluster that has none are not a number.
    """
    probabilities = np.full((len(structs), classes), np.nan, np.float32)
    for task in tasks:
        structs["type"] |= FLAGS[task].both
    for task, clusters, outputs, out_of_range in findings:
        others = structs["type"][clusters] & ~FLAGS[task].both
        structs["type"][clusters] = others | FLAGS[task].out_of_range * out_of_range
        if task == IDENTITY:
            probabilities[clusters] = outputs["probability"]
            continue
        for member, values in (_energy_members if task == ENERGY else _axis_members)(outputs).items():
            structs[member][clusters] = values
    return probabilities


def _energy_members(outputs: dict[str, NDArray[np.float32]]) -> dict[str, NDArray[Any]]:
    return {"energy": outputs["estimate"], "energyError": outputs["uncertainty"]}


def _axis_members(outputs: dict[str, NDArray[np.float32]]) -> dict[str, NDArray[Any]]:
    """The errors are lower triangles of covariance matrices: for x, y and z, and for theta and phi.

    Along the axis the point is a convention. It has the same variance there, so that the matrix can be inverted.
    """
    x, y, z = outputs["axis_direction"].T
    sin_theta = np.hypot(x, y)
    variance = outputs["angle_error"] ** 2
    phi_is_known = variance < EVEN_PHI * sin_theta**2
    phi_variance = np.divide(variance, sin_theta**2, out=np.full_like(variance, EVEN_PHI), where=phi_is_known)
    return {
        "position": outputs["axis_point"],
        "positionError": np.outer(outputs["position_error"] ** 2, np.eye(3)[np.tril_indices(3)]),
        "iTheta": np.arctan2(sin_theta, z),
        "iPhi": np.arctan2(y, x),
        "directionError": np.column_stack([variance, np.zeros_like(variance), phi_variance]),
    }
