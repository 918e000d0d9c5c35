"""Merging one EDM4hep file into another."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from calograin.edm.events import Hits
from calograin.edm.extending import extend
from calograin.edm.outputs import new_output
from calograin.edm.reader import EventFile
from calograin.edm.writer import TRUTH, Chunk, hit_column, metadata, truth_columns, write
from calograin.readout.design import make_rule, merging_steps
from calograin.readout.linking import Linker
from calograin.readout.mip import measure_mips
from calograin.readout.readout import Collection, Readout, Rule, read_for
from calograin.readout.signature import design_record
from calograin.study.design import ReadoutSettings

DEFAULT_SEED = 1
"""A study's, so that the same settings give the same gains and dead cells everywhere."""


@dataclass
class Merged:
    """What a readout gave for a whole file."""

    readout: Readout
    hits: int = 0
    layers_hit: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    """The depths that have hits. They are gathered only where no geometry tells the layers."""

    def add(self, hits: Hits) -> None:
        self.hits += len(hits.energy)
        encoding = self.readout.encoding
        if self.readout.channels is None and encoding and encoding.depth_field:
            depths = encoding[encoding.depth_field].decode(hits.cell_id)
            self.layers_hit = np.union1d(self.layers_hit, depths[~np.isin(depths, self.layers_hit)])


def prepare_readouts(
    collections: Sequence[Collection],
    settings: Sequence[ReadoutSettings],
    seed: int = DEFAULT_SEED,
    muons: Path | None = None,
) -> list[Readout]:
    """One readout per collection and its settings. Where they need a MIP, it is measured in one pass over `muons`."""
    pairs = list(zip(collections, settings, strict=True))
    mips: dict[int, float] = {}
    if muons and (needy := [index for index, (_, each) in enumerate(pairs) if each.needs_muons]):
        plain = [Readout(pairs[i][0], Rule(merging_steps(pairs[i][1], pairs[i][0]))) for i in needy]
        mips = dict(zip(needy, measure_mips(muons, plain), strict=True))
    return [Readout(c, make_rule(each, c, seed, mips.get(index))) for index, (c, each) in enumerate(pairs)]


def merge_file(
    source: Path | str,
    output: Path | str,
    design: Rule | ReadoutSettings,
    collections: Sequence[str] = (),
    encoding: str | None = None,
    geometry: dict[str, Any] | None = None,
    muons: Path | None = None,
    seed: int | None = None,
    force: bool = False,
    keep: bool = False,
) -> list[Readout]:
    """Write each collection C as the CalorimeterHit collection CMerged, with the event header and the primaries.

    With no `collections`, take the file's only one. `encoding` and `geometry`, which describe_geometry gives, stand in
    where the file has none. With no `seed`, a Rule keeps its own, and settings get that of a study. `keep` writes all
    that the source holds too, and links the merged hits to the fine ones. `force` replaces any file.
    """
    with EventFile(source) as file:
        readouts = file_readouts(file, design, collections, encoding, geometry, muons, seed)
        write_merged(file, readouts, Path(output), [muons] if muons else [], force, keep)
    return readouts


def file_readouts(
    file: EventFile,
    design: Rule | ReadoutSettings,
    collections: Sequence[str] = (),
    encoding: str | None = None,
    geometry: dict[str, Any] | None = None,
    muons: Path | None = None,
    seed: int | None = None,
) -> list[Readout]:
    """A design, prepared for a file's collections. The arguments are those of merge_file."""
    inputs = [Collection.of(file, name, encoding, geometry) for name in file.choose_collections(collections)]
    if not isinstance(design, Rule):
        return prepare_readouts(inputs, [design] * len(inputs), DEFAULT_SEED if seed is None else seed, muons)
    if seed is not None:
        design = replace(design, digitisation=replace(design.digitisation, seed=seed))
    return [Readout(collection, design) for collection in inputs]


def write_merged(
    file: EventFile,
    readouts: Sequence[Readout],
    output: Path,
    other_inputs: Iterable[Path] = (),
    force: bool = False,
    keep: bool = False,
) -> list[Merged]:
    """Write the hits of these readouts. No input is ever replaced."""
    outcomes = {readout.merged.name: Merged(readout) for readout in readouts}
    linkers = {name: Linker(file, outcome.readout) for name, outcome in outcomes.items() if keep}

    def chunks() -> Iterator[Chunk]:
        start = 0
        for events in read_for(file, readouts):
            columns = truth_columns(events)
            for name, outcome in outcomes.items():
                hits = outcome.readout(events)
                outcome.add(hits)
                columns[name] = hit_column(hits)
                if keep:
                    columns |= linkers[name](events.hits[outcome.readout.collection.name], hits, start)
            yield columns
            start += len(events)

    types = dict.fromkeys(outcomes, "CalorimeterHit")
    parameters = _parameters(file, [readout.merged for readout in readouts], keep)
    with new_output(output, "merge", [file.path, *other_inputs], force) as temporary:
        if keep:
            types |= {name: kind for linker in linkers.values() for name, kind in linker.types.items()}
            members = {branch: dtype for linker in linkers.values() for branch, dtype in linker.members.items()}
            extend(file, temporary, types, parameters, chunks(), members)
        else:
            write(temporary, TRUTH | types, parameters, chunks())
    return list(outcomes.values())


def _parameters(file: EventFile, merged: Sequence[Collection], keep: bool) -> dict[str, list[str]]:
    """The output's metadata. With `keep` it must go on describing the source's collections."""
    # A model's record would make the file look like one of infer's.
    provenance = {key: value for key, value in file.provenance.items() if key != "model"}
    if not keep:
        provenance |= {"readouts": {}, "designs": {}, "time_edges_ns": []}
    readouts = {each.name: [rule.to_json() for rule in each.history] for each in merged}
    provenance["readouts"] = provenance.get("readouts", {}) | readouts
    provenance["designs"] = provenance.get("designs", {}) | {each.name: design_record(each) for each in merged}
    geometry = {each.name: each.geometry for each in merged if each.geometry}
    return metadata(
        provenance, {each.name: each.encoding for each in merged}, file.geometry | geometry if keep else geometry
    )
