"""Merging one EDM4hep file into another."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from calograin.edm.outputs import new_output
from calograin.edm.reader import EventFile
from calograin.edm.writer import TRUTH, hit_column, metadata, truth_columns, write
from calograin.readout.design import make_rule, merging_steps
from calograin.readout.mip import measure_mips
from calograin.readout.readout import Collection, Readout, Rule, read_for
from calograin.study.design import ReadoutSettings


def prepare_readouts(
    collections: Sequence[Collection], settings: Sequence[ReadoutSettings], seed: int = 0, muons: Path | None = None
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
    seed: int = 0,
    force: bool = False,
) -> list[Readout]:
    """Write each collection C as the CalorimeterHit collection CMerged, with the event header and the primaries.

    With no `collections`, take the file's only one. `encoding` and `geometry`, which describe_geometry gives, stand in
    where the file has none.
    """
    with EventFile(source) as file:
        inputs = [Collection.of(file, name, encoding, geometry) for name in file.choose_collections(collections)]
        if isinstance(design, Rule):
            readouts = [Readout(collection, design) for collection in inputs]
        else:
            readouts = prepare_readouts(inputs, [design] * len(inputs), seed, muons)
        outputs = [readout.merged for readout in readouts]
        provenance = file.provenance | {
            "readouts": {c.name: [rule.to_json() for rule in c.history] for c in outputs},
            "designs": {c.name: c.design() for c in outputs},
            "time_edges_ns": [],
        }
        parameters = metadata(
            provenance,
            {c.name: c.encoding for c in outputs},
            {c.name: c.geometry for c in outputs if c.geometry},
        )
        chunks = (
            truth_columns(events) | {c.name: hit_column(r(events)) for c, r in zip(outputs, readouts, strict=True)}
            for events in read_for(file, readouts)
        )
        with new_output(Path(output), "merge", [Path(source), *([muons] if muons else [])], force) as temporary:
            write(temporary, TRUTH | {c.name: "CalorimeterHit" for c in outputs}, parameters, chunks)
    return readouts
