"""Where a study's events come from, and what their collections are."""

import glob
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from calograin import paths
from calograin.campaign.checks import check_particles, check_physics
from calograin.edm.events import total_energy
from calograin.edm.reader import EventFile, Request
from calograin.errors import UserError, blaming, choices
from calograin.readout.identify import difference
from calograin.readout.readout import Collection
from calograin.simulation.describe import describe_geometry, geometry_warnings
from calograin.simulation.job import PARTICLES, check_physics_list, mass_gev
from calograin.study.schema import Detector, Fields, Study
from calograin.workflow.merging import require_single_primaries
from calograin.workflow.samples import DetectorFiles, SampleFile, Simulations, users_file_key


@dataclass(frozen=True)
class Given:
    """What the user has brought: a detector, and files of events."""

    files: DetectorFiles | None
    geometry: dict[str, Any] | None
    samples: dict[str, list[SampleFile]]
    """Under "train" and "test"."""
    collections: list[Collection]
    simulated_with: dict[str, Any]
    """The physics of the training events, as far as it is known."""


@dataclass(frozen=True)
class Sources:
    train: list[SampleFile]
    test: list[SampleFile]
    simulations: Simulations | None
    facts: dict[str, Any]
    """The provenance, for reports and models."""
    warnings: list[str]


class _Opened(NamedTuple):
    sample: SampleFile
    collections: list[Collection]
    particles: set[int]
    """Of its first events."""
    provenance: dict[str, Any]


def _find_files(patterns: Sequence[str], base: Path) -> list[Path]:
    found: dict[Path, None] = {}
    for pattern in patterns:
        expanded = Path(pattern).expanduser()
        matches = sorted(glob.glob(str(expanded), root_dir=base, recursive=True))  # noqa: PTH207
        names = [expanded] if (base / expanded).is_file() else [n for n in matches if not (base / n).is_dir()]
        if not names:
            raise UserError(f"No file matches '{pattern}'. Paths are relative to the study file's folder, {base}.")
        found.update(dict.fromkeys((base / name).resolve() for name in names))
    return list(found)


def _open(study: Study, path: Path, geometry: dict[str, Any] | None, test: bool) -> _Opened:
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
        return _Opened(
            SampleFile(path, users_file_key(path), file.events, gev),
            [replace(collection, clusters=study.detector.clusters) for collection in collections],
            set(first.primaries["PDG"].tolist()),
            file.provenance,
        )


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
    if study.simulates and study.beam:
        facts["Beam (mm, rad)"] = ", ".join(f"{k} {v}" for k, v in study.beam.model_dump(exclude_defaults=True).items())
        steering = [Path(detector.steering).name] if detector.steering else []
        facts["Physics"] = ", ".join([detector.physics_list, *steering, *paths.BUILD.read_text().splitlines()])
    return facts | {"calograin": version("calograin")}


def _detector_files(detector: Detector, base: Path) -> DetectorFiles | None:
    if not detector.geometry:
        return None
    with blaming("detector.geometry"):
        compact = paths.resolve(detector.geometry, paths.GEOMETRIES, "geometry", base)
    steering = base / Path(detector.steering).expanduser() if detector.steering else None
    if steering and not steering.is_file():
        raise UserError(f"detector.steering: There is no file {steering}.")
    return DetectorFiles(compact, steering, tuple(base / Path(folder).expanduser() for folder in detector.drivers))


def _common_collections(study: Study, kinds: dict[str, list[Collection]]) -> list[Collection]:
    """`kinds` has the collections of the simulation and of each file."""
    (first, collections), *others = kinds.items()
    for name, other in others:
        if _outline(other) != _outline(collections):
            raise UserError(
                f"The events' readouts conflict. In {first} there is {_outline(collections)}, and in {name} there is "
                f"{_outline(other)}. Use files of one readout."
            )
        for ours, theirs in zip(collections, other, strict=True):
            if ours.geometry and theirs.geometry and (reason := difference(theirs.geometry, ours.geometry)):
                raise UserError(f"{name} is from another calorimeter than {first}: {reason}. Use files of one.")
    names = [collection.name for collection in collections]
    for name in study.detector.fields.keys() - set(names):
        raise UserError(f"detector.fields: The study does not use the collection '{name}'. {choices(name, names)}")
    # A time window must fit the bins of every sample.
    if binned := [set(each[0].time_edges) for each in kinds.values() if each[0].time_edges]:
        edges = tuple(sorted(set.intersection(*binned))) or (math.inf,)
        collections = [replace(collection, time_edges=edges) for collection in collections]
    return collections


def open_given(study: Study, base: Path) -> Given:
    """Build the geometry and open every file, so that their mistakes are found before anything is simulated."""
    geometry = None
    if files := _detector_files(study.detector, base):
        with blaming("detector.geometry"):
            geometry = describe_geometry(files.compact, study.detector.constants, files.drivers)
    if files and study.beam:
        with blaming("beam.particle"):
            mass_gev(study.beam.particle)
        with blaming("detector.physics_list"):
            check_physics_list(study.detector.physics_list)

    kinds: dict[str, list[Collection]] = {}
    if study.simulates:
        assert geometry is not None
        with blaming("detector.collections"):
            kinds["the simulation"] = _simulated_collections(study, geometry)
    opened: dict[str, list[_Opened]] = {}
    for role, source in (("train", study.train), ("test", study.test)):
        with blaming(f"{role}.files"):
            opened[role] = [_open(study, path, geometry, role == "test") for path in _find_files(source.files, base)]
        kinds |= {str(each.sample.path): each.collections for each in opened[role]}
    samples = {role: [each.sample for each in found] for role, found in opened.items()}
    if shared := {sample.path for sample in samples["train"]} & {sample.path for sample in samples["test"]}:
        raise UserError(
            f"test.files: {shared.pop()} is also a training file, so the results would flatter. Use others."
        )
    collections = _common_collections(study, kinds)
    check_physics({str(each.sample.path): each.provenance for each in opened["test"]})

    # Training files may have more particles further on, so those are checked once all events are read.
    beam = {PARTICLES[study.beam.particle]} if study.beam and study.simulates else set()
    tested = {code for each in opened["test"] for code in each.particles} or beam
    check_particles(tested if opened["train"] else beam, tested)
    physics = opened["train"][0].provenance if opened["train"] else {"physics_list": study.detector.physics_list}
    return Given(files, geometry, samples, collections, physics)


def find_sources(study: Study, given: Given) -> Sources:
    """The user's files, and the samples to simulate."""
    samples, simulations = dict(given.samples), None
    if given.files and given.geometry and study.beam:
        simulations = Simulations(study, given.files, given.geometry)
        if study.test.events:
            with blaming("test.energies"):
                samples["test"] = [sample for files in simulations.test().values() for sample in files]
        if study.train.events:
            with blaming("train"):
                samples["train"] = simulations.train()
    used = {"collections": {each.name: each.geometry for each in given.collections if each.geometry}}
    facts = _facts(study, samples, given.geometry)
    return Sources(samples["train"], samples["test"], simulations, facts, geometry_warnings(used))
