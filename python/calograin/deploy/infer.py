"""Estimating the energy of every event in a file, or of every cluster."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from calograin.deploy.clusters import Candidate
from calograin.deploy.matching import Match
from calograin.deploy.model import OUT_OF_RANGE, Model
from calograin.deploy.outcome import CLUSTERS, Outcome
from calograin.deploy.recalibrate import Recalibration, find_particles
from calograin.deploy.rules import Checks, ask, primaries_of
from calograin.edm.events import CLUSTER
from calograin.edm.outputs import new_output
from calograin.edm.reader import EventFile
from calograin.edm.reconstructed import collections_of, require_collection
from calograin.edm.writer import TRUTH, Chunk, metadata, truth_columns, write
from calograin.errors import UserError
from calograin.paths import MODELS, resolve


def infer_file(
    model_path: Path | str | Sequence[Path | str],
    source: Path | str,
    output: Path | str,
    collections: Sequence[str] = (),
    encoding: str | None = None,
    force: bool = False,
    *,
    clusters: str | None = None,
    particles: str | None = None,
    keep: bool = True,
    merged: bool = False,
    allow: Sequence[str] = (),
) -> Outcome:
    """Write the Cluster collection CalograinClusters. Fine hits first get the readout that the model records.

    A model is a file or a shipped name, and may end in the PDG codes that it is to serve, as in "hadrons.onnx:2112".
    `merged` declares that hits with no history have its design, and `allow` names the checks that may fail.

    Each event is one shower, and the output has its cluster, its header and its primaries. But with `clusters`, or a
    model that was trained on some, each cluster is one shower and gets the model that covers it. The output is then a
    copy of the file with new clusters, `particles` and truth links, or without `keep` only the new clusters.
    """
    texts = [model_path] if isinstance(model_path, Path | str) else model_path
    names = ask("names", models=list(map(str, texts)))
    models = [Model(resolve(name["file"], MODELS, "model")) for name in names]
    clusters = clusters or _trained_clusters(models)
    if not models or (clusters is None and (len(models) > 1 or particles)):
        raise UserError("Whole events take one model, and no particles. For more, name the clusters with --clusters.")

    checks = Checks(allow)
    inputs = [Path(source), *(model.path for model in models)]
    with EventFile(source) as file, new_output(Path(output), "infer", inputs, force) as temporary:
        known = _digitised_hits(file, clusters, collections) if clusters else file.hit_collections
        candidates = [
            Candidate(model, name["pdg"], Match(file, model.card, checks, collections, encoding, merged, known))
            for model, name in zip(models, names, strict=True)
        ]
        provenance = file.provenance | _record(models, allow)
        if clusters is None:
            outcome = Outcome(events=file.events, waived=checks.waived)
            chunks = _whole_events(candidates[0], checks, outcome)
            write(temporary, TRUTH | {CLUSTERS: "Cluster"}, metadata(provenance, {}, {}), chunks)
            return outcome
        job = Recalibration(file, candidates, known, clusters, find_particles(file, clusters, particles), checks)
        job.write(temporary, metadata(provenance, {}, file.geometry if keep else {}), keep)
        return job.outcome


def _trained_clusters(models: Sequence[Model]) -> str | None:
    trained = sorted({model.card["collections"][0]["clusters"] for model in models} - {None})
    if len(trained) > 1:
        raise UserError(f"The models were trained on different clusters: {', '.join(trained)}. Give --clusters.")
    return trained[0] if trained else None


def _digitised_hits(file: EventFile, clusters: str, names: Sequence[str]) -> list[str]:
    """The collections among which models for these clusters find theirs."""
    require_collection(file, clusters, "Cluster")
    digitised = collections_of(file, "CalorimeterHit")
    chosen = file.choose_collections(names) if names else digitised
    if simulated := [name for name in chosen if name not in digitised]:
        raise UserError(f"Clusters hold digitised hits, and those of {simulated[0]} are simulated. Name the others.")
    return chosen


def _record(models: Sequence[Model], allow: Sequence[str]) -> dict[str, Any]:
    first, *others = (
        {"file": model.path.name, **{key: model.card[key] for key in ("design", "estimator", "provenance")}}
        for model in models
    )
    return {"model": first, "further_models": others, "allowed": list(allow)}


def _whole_events(candidate: Candidate, checks: Checks, outcome: Outcome) -> Iterator[Chunk]:
    """One cluster per event. An event with no hits has one too."""
    model, details = candidate.model, [candidate.to_json()]
    for events in candidate.match.chunks():
        checks.judge(ask("events", models=details, events=primaries_of(events)))
        clusters = np.zeros(len(events), CLUSTER)
        clusters["energy"], clusters["energyError"], clusters["position"] = candidate.match.measure(model, events)
        clusters["type"] = OUT_OF_RANGE * model.out_of_range(clusters["energy"])
        outcome.count(clusters["type"])
        yield truth_columns(events) | {CLUSTERS: (np.arange(len(events) + 1), clusters)}
