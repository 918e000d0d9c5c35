"""A study's designs, checked against its collections."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from calograin.campaign.samples import SampleFile
from calograin.errors import UserError, blaming, choices
from calograin.estimators.inputs import Roles
from calograin.files import code_digest, digest
from calograin.readout.design import make_rule, merging_steps
from calograin.readout.files import prepare_readouts
from calograin.readout.readout import Collection, Readout, Rule
from calograin.readout.size import Size
from calograin.readout.steps import Keep, Select, to_json
from calograin.study.design import Design, ReadoutSettings

TRIAL_MIP_GEV = 2e-4
MOST_CANDIDATE_LAYERS = 500
MERGING_KEYS = {"select", "max_depth", "group", "cell_size", "grid", "edges", "sum_first", "zones"}


@dataclass(frozen=True)
class LayerChoice:
    """A search for `count` of the `layers` that the design `candidates` reads. It writes them to `path`."""

    candidates: "PlannedDesign"
    layers: Sequence[int]
    count: int
    path: Path


@dataclass(frozen=True)
class PlannedDesign:
    name: str
    key: str
    """Changes whenever the merged hits would. The name is no part of it."""
    collections: Sequence[Collection]
    settings: Sequence[ReadoutSettings]
    roles: Sequence[Roles]
    seed: int
    muons: SampleFile | None
    choice: LayerChoice | None = None

    def readouts(self) -> list[Readout]:
        settings = self._reading(json.loads(self.choice.path.read_text())) if self.choice else self.settings
        return prepare_readouts(self.collections, settings, self.seed, self.muons.path if self.muons else None)

    def trial_readouts(self) -> list[Readout]:
        """With stand-ins for what is not known yet: the size of a MIP, and the chosen layers."""
        choice, readouts = self.choice, []
        settings = self._reading(choice.layers[:: len(choice.layers) // choice.count]) if choice else self.settings
        for collection, each in zip(self.collections, settings, strict=True):
            units = {signal.unit for signal in (each.noise, each.saturation, each.threshold) if signal}
            if each.needs_muons and len(units) > 1:
                readouts.append(Readout(collection, Rule(merging_steps(each, collection))))
            else:
                readouts.append(Readout(collection, make_rule(each, collection, self.seed, TRIAL_MIP_GEV)))
        return readouts

    def _reading(self, layers: Sequence[int]) -> list[ReadoutSettings]:
        (settings,) = self.settings
        return [settings.model_copy(update={"select": {**settings.select, self.roles[0][0]: frozenset(layers)}})]

    @property
    def inputs(self) -> list[Path]:
        return [source.path for source in (self.muons, self.choice) if source]


def total_size(readouts: Sequence[Readout]) -> Size | None:
    sizes = {readout.collection.name: readout.channels.size() for readout in readouts if readout.channels}
    return Size.of_collections(sizes) if len(sizes) == len(readouts) else None


def merging_readouts(name: str, design: Design, collections: Sequence[Collection]) -> list[Readout]:
    """A design's cells, with no digitisation."""
    with blaming(f"designs.{name}"):
        return [Readout(c, Rule(merging_steps(design.for_collection(c.name), c))) for c in collections]


def plan_design(
    name: str,
    design: Design,
    collections: Sequence[Collection],
    roles: Sequence[Roles],
    seed: int,
    muons: SampleFile | None,
) -> PlannedDesign:
    """Each readout is prepared once, to find every mistake now."""
    names = [collection.name for collection in collections]
    settings = [design.for_collection(each) for each in names]
    needs_muons = any(each.needs_muons for each in settings)
    with blaming(f"designs.{name}"):
        for special in design.collections.keys() - set(names):
            raise UserError(f"The study does not use the collection '{special}'. {choices(special, names)}")
        if needs_muons and muons is None:
            raise UserError(
                "The unit MIP is measured with simulated muons. Give a geometry and a beam, or state 'mip'."
            )
        identity = [
            (c.name, str(c.encoding), to_json(merging_steps(each, c)), each.model_dump(exclude=MERGING_KEYS))
            for c, each in zip(collections, settings, strict=True)
        ]
        muons = muons if needs_muons else None
        key = digest(identity, [c.geometry for c in collections], collections[0].clusters, seed, muons and muons.key)
        planned = PlannedDesign(name, key, collections, settings, roles, seed, muons)
        planned.trial_readouts()
    return planned


def with_chosen_layers(
    design: PlannedDesign, count: int, train: Sequence[SampleFile], energies: Sequence[float]
) -> PlannedDesign:
    """The design that reads only the best `count` of this one's layers, for these training events and energies."""
    with blaming(f"designs.{design.name}.choose_layers"):
        (readout, *others), field = design.trial_readouts(), design.roles[0][0]
        if others or not field or not readout.channels:
            raise UserError("A search needs one collection, with a known geometry and a depth field.")
        if any(step.field == field and not isinstance(step, Keep | Select) for step in readout.rule.steps):
            raise UserError(f"A search chooses single layers, and this design sums '{field}'. Leave that out.")
        layers = readout.channels.values(field).tolist()
        if not count < len(layers) <= MOST_CANDIDATE_LAYERS:
            raise UserError(
                f"The design selects {len(layers)} layers. A search needs more than {count} to choose from, and "
                f"takes up to {MOST_CANDIDATE_LAYERS}."
            )
    key = digest(design.key, field, count, [sample.key for sample in train], energies, code_digest())
    return replace(design, key=key, choice=LayerChoice(design, layers, count, Path(f"work/{key}.layers")))
