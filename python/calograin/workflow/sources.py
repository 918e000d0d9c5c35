"""Where a study's events come from, and what their collections are."""

import glob
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from calograin import paths
from calograin.edm.events import total_energy
from calograin.edm.reader import EventFile, Request
from calograin.errors import UserError, blaming, choices
from calograin.readout.readout import Collection
from calograin.simulation.describe import describe_geometry, geometry_warnings
from calograin.simulation.job import check_physics_list, mass_gev
from calograin.study.schema import Fields, Study
from calograin.workflow.merging import require_single_primaries
from calograin.workflow.samples import SampleFile, Simulations, users_file_key


@dataclass(frozen=True)
class Sources:
    train: list[SampleFile]
    test: list[SampleFile]
    collections: list[Collection]
    simulations: Simulations | None
    facts: dict[str, Any]
    """The provenance, for reports and models."""
    warnings: list[str]


def _find_files(patterns: Sequence[str], base: Path) -> list[Path]:
    found: dict[Path, None] = {}
    for pattern in patterns:
        literal = base / Path(pattern).expanduser()
        names = [literal] if literal.is_file() else sorted(glob.glob(str(Path(pattern).expanduser()), root_dir=base))  # noqa: PTH207
        if not names:
            raise UserError(f"No file matches '{pattern}'. Paths are relative to the study file's folder, {base}.")
        found.update(dict.fromkeys((base / name).resolve() for name in names))
    return list(found)


def _open(study: Study, path: Path, geometry: dict[str, Any] | None, test: bool) -> tuple[SampleFile, list[Collection]]:
    with EventFile(path) as file:
        if test and file.provenance.get("kind") == "library":
            raise UserError(f"{file.path} was made with the sub-shower library, and test events must be full Geant4.")
        if not file.events:
            raise UserError(f"{file.path} has no events.")
        names = file.choose_collections(study.detector.collections)
        first = next(file.chunks([Request(name, False, clusters=study.detector.clusters) for name in names]))
        require_single_primaries(first, file.path)
        collections = [Collection.of(file, n, study.detector.fields.get(n, Fields()).encoding, geometry) for n in names]
        gev = file.events * float(total_energy(first.primaries).mean())
        sample = SampleFile(path, users_file_key(path), file.events, gev)
        return sample, [replace(collection, clusters=study.detector.clusters) for collection in collections]


def _simulated_collections(study: Study, geometry: dict[str, Any]) -> list[Collection]:
    names = study.detector.collections or list(geometry["collections"])
    if not study.detector.collections and len(names) > 1:
        raise UserError(f"The geometry has several calorimeters: {', '.join(names)}. List those to use.")
    return [
        replace(each, time_edges=tuple(study.detector.time_edges)) for each in Collection.described(geometry, names)
    ]


def _outline(collections: Sequence[Collection]) -> str:
    def one(each: Collection) -> str:
        cells = each.outline or "no geometry"
        return f"{each.name} ({', '.join([str(each.encoding or 'no encoding'), cells, *map(str, each.history)])})"

    return ", ".join(map(one, collections))


def _describe(samples: Sequence[SampleFile]) -> str:
    jobs = [sample.job for sample in samples if sample.job]
    if not jobs:
        return ", ".join(sample.path.name for sample in samples)
    kind = "with the sub-shower library" if jobs[0].fast else "in full Geant4"
    low, high = jobs[0].energy
    spectrum = f", {jobs[0].spectrum} from {low:.4g} to {high:.4g} GeV" if low < high else ""
    return f"{sum(job.events for job in jobs)} events {kind}{spectrum}"


def _facts(study: Study, samples: dict[str, list[SampleFile]], geometry: dict[str, Any] | None) -> dict[str, Any]:
    detector = study.detector
    facts = {
        "Training events": _describe(samples["train"]),
        "Test events": _describe(samples["test"]),
        "Seed": study.seed,
    }
    if geometry and detector.geometry:
        constants = "".join(f", {name} = {value}" for name, value in detector.constants.items())
        facts["Geometry"] = f"{Path(detector.geometry).name}{constants}, fingerprint {geometry['fingerprint']}"
    if (study.train.events or study.test.events) and study.beam:
        facts["Beam (mm, rad)"] = ", ".join(f"{k} {v}" for k, v in study.beam.model_dump(exclude_defaults=True).items())
        facts["Physics"] = ", ".join([detector.physics_list, *paths.BUILD.read_text().splitlines()])
    return facts | {"calograin": version("calograin")}


def find_sources(study: Study, base: Path) -> Sources:
    """Build the geometry and open every file, so that their mistakes are found before anything is simulated."""
    geometry = simulations = None
    if study.detector.geometry:
        with blaming("detector.geometry"):
            compact = paths.resolve(study.detector.geometry, paths.GEOMETRIES, "geometry", base)
            geometry = describe_geometry(compact, study.detector.constants)
        simulations = Simulations(study, compact, geometry) if study.beam else None

    kinds: dict[str, list[Collection]] = {}
    if study.train.events or study.test.events:
        assert geometry is not None
        with blaming("detector.collections"):
            kinds["the simulation"] = _simulated_collections(study, geometry)
    samples: dict[str, list[SampleFile]] = {"train": [], "test": []}
    for role, source in (("train", study.train), ("test", study.test)):
        with blaming(f"{role}.files"):
            for path in _find_files(source.files, base):
                sample, kinds[str(path)] = _open(study, path, geometry, role == "test")
                samples[role].append(sample)
    if shared := {sample.path for sample in samples["train"]} & {sample.path for sample in samples["test"]}:
        raise UserError(
            f"test.files: {shared.pop()} is also a training file, so the results would flatter. Use others."
        )

    (first, collections), *others = kinds.items()
    for name, other in others:
        if _outline(other) != _outline(collections):
            raise UserError(
                f"The events' readouts conflict. In {first} there is {_outline(collections)}, and in {name} there is "
                f"{_outline(other)}. Use files of one readout."
            )
    names = [collection.name for collection in collections]
    for name in study.detector.fields.keys() - set(names):
        raise UserError(f"detector.fields: The study does not use the collection '{name}'. {choices(name, names)}")
    # A time window must fit the bins of every sample.
    if binned := [set(each[0].time_edges) for each in kinds.values() if each[0].time_edges]:
        edges = tuple(sorted(set.intersection(*binned))) or (math.inf,)
        collections = [replace(collection, time_edges=edges) for collection in collections]

    if simulations and study.beam:
        with blaming("beam.particle"):
            mass_gev(study.beam.particle)
        with blaming("detector.physics_list"):
            check_physics_list(study.detector.physics_list)
        if study.test.events:
            with blaming("test.energies"):
                samples["test"] = [sample for files in simulations.test().values() for sample in files]
        if study.train.events:
            with blaming("train"):
                samples["train"] = simulations.train()
    used = {"collections": {each.name: each.geometry for each in collections if each.geometry}}
    facts = _facts(study, samples, geometry)
    return Sources(samples["train"], samples["test"], collections, simulations, facts, geometry_warnings(used))
