"""Estimating the energy of every event in a file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from calograin.deploy.matching import prepare
from calograin.deploy.model import Model
from calograin.edm.events import CLUSTER, Events, sum_lists
from calograin.edm.outputs import new_output
from calograin.edm.reader import EventFile
from calograin.edm.writer import TRUTH, Chunk, metadata, truth_columns, write
from calograin.paths import MODELS, resolve
from calograin.readout.readout import Readout, read_for

CLUSTERS = "CalograinClusters"
OUT_OF_RANGE = 1 << 30
"""The bit of a cluster's type that marks an energy outside the training range."""


@dataclass
class Outcome:
    events: int = 0
    flagged: int = 0


def make_clusters(model: Model, readouts: Sequence[Readout], events: Events) -> np.ndarray:
    """One cluster per event, at the energy-weighted centre of its hits. An event with no hits has one too."""
    merged = [readout(events) for readout in readouts]
    clusters = np.zeros(len(events), CLUSTER)
    clusters["energy"], clusters["energyError"] = model(merged, [readout.encoding for readout in readouts])
    clusters["type"] = OUT_OF_RANGE * model.out_of_range(clusters["energy"])
    total = np.sum([hits.energy_sums() for hits in merged], axis=0)
    for axis in range(3):
        moment = sum(sum_lists(h.offsets, h.energy * h.position[:, axis]) for h in merged if h.position is not None)
        clusters["position"][:, axis] = np.divide(moment, total, out=np.zeros_like(total), where=total > 0)
    return clusters


def infer_file(
    model_path: Path | str,
    source: Path | str,
    output: Path | str,
    collections: Sequence[str] = (),
    encoding: str | None = None,
    force: bool = False,
) -> Outcome:
    """Write the Cluster collection CalograinClusters, with the event header and the primaries.

    The model is a file or a shipped name. Fine hits first get the merging and digitisation that the model records.
    """
    model_path, source, output = resolve(model_path, MODELS, "model"), Path(source), Path(output)
    model = Model(model_path)
    outcome = Outcome()
    with EventFile(source) as file:
        readouts = prepare(file, model.card, collections, encoding)

        def chunks() -> Iterator[Chunk]:
            for events in read_for(file, readouts):
                clusters = make_clusters(model, readouts, events)
                outcome.events += len(clusters)
                outcome.flagged += int(np.count_nonzero(clusters["type"]))
                yield truth_columns(events) | {CLUSTERS: (np.arange(len(events) + 1), clusters)}

        used = {"file": model_path.name, **{key: model.card[key] for key in ("design", "estimator", "provenance")}}
        with new_output(output, "infer", [source, model_path], force) as temporary:
            write(
                temporary, TRUTH | {CLUSTERS: "Cluster"}, metadata({**file.provenance, "model": used}, {}, {}), chunks()
            )
    return outcome
