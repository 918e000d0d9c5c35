"""A study's designs, checked against its collections."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from calograin.errors import UserError, blaming, choices
from calograin.estimators.inputs import Roles
from calograin.files import digest
from calograin.readout.design import make_rule, merging_steps
from calograin.readout.files import prepare_readouts
from calograin.readout.readout import Collection, Readout, Rule
from calograin.readout.steps import to_json
from calograin.study.design import Design, ReadoutSettings
from calograin.workflow.samples import SampleFile

TRIAL_MIP_GEV = 1e-3
MERGING_KEYS = {"select", "max_depth", "group", "cell_size", "grid", "edges", "sum_first", "zones"}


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

    def readouts(self) -> list[Readout]:
        return prepare_readouts(self.collections, self.settings, self.seed, self.muons.path if self.muons else None)

    @property
    def inputs(self) -> list[Path]:
        return [self.muons.path] if self.muons else []


def plan_design(
    name: str,
    design: Design,
    collections: Sequence[Collection],
    roles: Sequence[Roles],
    seed: int,
    muons: SampleFile | None,
) -> PlannedDesign:
    """Prepare each readout once, with a stand-in for a MIP not yet measured, to find every mistake now."""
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
        for collection, each in zip(collections, settings, strict=True):
            signals = [signal for signal in (each.noise, each.saturation, each.threshold) if signal]
            if each.needs_muons and any(signal.unit != "MIP" for signal in signals):
                Readout(collection, Rule(merging_steps(each, collection)))
            else:
                Readout(collection, make_rule(each, collection, seed, TRIAL_MIP_GEV))
    identity = [
        (c.name, str(c.encoding), c.geometry, to_json(merging_steps(each, c)), each.model_dump(exclude=MERGING_KEYS))
        for c, each in zip(collections, settings, strict=True)
    ]
    muons = muons if needs_muons else None
    return PlannedDesign(
        name,
        digest(identity, collections[0].clusters, seed, muons and muons.key),
        collections,
        settings,
        roles,
        seed,
        muons,
    )
