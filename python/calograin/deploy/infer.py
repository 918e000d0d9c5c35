"""Running models on every event in a file, or on every cluster."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from calograin.deploy.card import ENERGY
from calograin.deploy.findings import Candidate, Models, record
from calograin.deploy.matching import Match, matched_events
from calograin.deploy.model import Model
from calograin.deploy.outcome import PREFIX, Outcome
from calograin.deploy.recalibrate import Recalibration, find_particles
from calograin.deploy.rules import Checks, ask, primaries_of
from calograin.edm.events import CLUSTER, Events
from calograin.edm.outputs import new_output
from calograin.edm.reader import EventFile
from calograin.edm.reconstructed import FLOAT, Objects, collections_of, require_collection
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
    prefix: str = PREFIX,
) -> Outcome:
    """Write the Cluster collection CalograinClusters. Fine hits first get the readout that the model records.

    A model is a file or a shipped name, and may end in the PDG codes that it is to serve, as in "hadrons.onnx:2112".
    `merged` declares that hits with no history have its design, and `allow` names the checks that may fail.
    `prefix` replaces "Calograin" in the names of what is written, so that a second pass can add to the first's output.

    Each event is one shower, which takes one model for each of energy, axis and identity. The output has its cluster,
    its header and its primaries. But with `clusters`, or a model that was trained on some, each cluster is one shower
    and gets the model of each task that covers it. The output is then a copy of the file with new clusters, `particles`
    and truth links, or without `keep` only the new clusters.
    """
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*", prefix):
        raise UserError(f"The prefix '{prefix}' cannot start a collection's name. Use letters, and then also digits.")
    texts = [model_path] if isinstance(model_path, Path | str) else model_path
    if not texts:
        raise UserError("Give at least one model.")
    names = ask("names", models=list(map(str, texts)))
    models = [Model(resolve(name["file"], MODELS, "model")) for name in names]
    clusters = clusters or _trained_clusters(models)
    if clusters is None and particles:
        raise UserError("Whole events take no particles. Name the clusters that they are made of with --clusters.")

    checks = Checks(allow)
    inputs = [Path(source), *(model.path for model in models)]
    with EventFile(source) as file, new_output(Path(output), "infer", inputs, force) as temporary:
        known = _digitised_hits(file, clusters, collections) if clusters else file.hit_collections
        candidates = [
            Candidate(model, name["pdg"], Match(file, model.card, checks, collections, encoding, merged, known))
            for model, name in zip(models, names, strict=True)
        ]
        provenance = file.provenance | _record(models, allow, file.provenance if clusters else {})
        if clusters is None:
            return _write_whole_events(file, candidates, checks, temporary, f"{prefix}Clusters", provenance)
        particles = find_particles(file, clusters, particles)
        job = Recalibration(file, candidates, known, clusters, particles, checks, prefix)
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


def _record(models: Sequence[Model], allow: Sequence[str], earlier: dict[str, Any]) -> dict[str, Any]:
    """`earlier` is the provenance of existing clusters, which may hold the answers of other models."""
    keys = "design", "estimator", "task", "provenance"
    first, *others = (
        {"file": model.path.name, **{key: model.card[key] for key in keys if key in model.card}} for model in models
    )
    this_pass = {"model": first, "further_models": others, "allowed": list(allow)}
    if "model" not in earlier:
        return this_pass
    last_pass = {key: earlier.get(key) for key in this_pass}
    return this_pass | {"earlier_passes": [*earlier.get("earlier_passes", []), last_pass]}


def _write_whole_events(
    file: EventFile, candidates: Sequence[Candidate], checks: Checks, path: Path, name: str, provenance: dict[str, Any]
) -> Outcome:
    models = Models(candidates, whole_events=True)
    outcome = Outcome(events=file.events, waived=checks.waived)

    def chunks() -> Iterator[Chunk]:
        for events in matched_events(file, [candidate.match for candidate in candidates]):
            checks.judge(ask("events", models=models.details, events=primaries_of(events)))
            clusters = _new_clusters(models, events)
            outcome.count(clusters.structs["type"], dict.fromkeys([ENERGY, *models.tasks]))
            yield truth_columns(events) | clusters.columns(name)

    parameters = metadata(provenance, {}, {})
    if models.shape_names:
        parameters[f"{name}__shapeParameterNames"] = models.shape_names
    write(path, TRUTH | {name: "Cluster"}, parameters, chunks(), members={f"_{name}_shapeParameters": FLOAT})
    return outcome


def _new_clusters(models: Models, events: Events) -> Objects:
    """One for each event. An event with no hits has one too."""
    structs, places = np.zeros(len(events), CLUSTER), np.arange(len(events))
    findings = [models.find(number, events, places) for number in range(len(models.candidates))]
    energy = models.as_energy(models.gives_energy, findings[models.gives_energy])
    structs["position"] = energy.outputs["centre"]  # An axis replaces it.
    others = [finding for finding in findings if finding.task != ENERGY]
    probabilities = record(structs, models.tasks, [energy, *others], models.classes)
    return Objects.one_per_event("Cluster", structs).with_shape_parameters(probabilities)
