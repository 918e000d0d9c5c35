"""What a user brings to a study: a detector and files of events, and the collections in them."""

import glob
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from calograin import paths
from calograin.campaign.checks import check_particles, check_physics, check_stated_particle
from calograin.campaign.samples import DetectorFiles, SampleFile, users_file_key
from calograin.campaign.summary import require_single_primaries
from calograin.edm.events import total_energy
from calograin.edm.reader import EventFile, Request
from calograin.errors import UserError, blaming, choices
from calograin.readout.identify import difference
from calograin.readout.readout import Collection
from calograin.simulation.describe import describe_geometry
from calograin.simulation.job import PARTICLES, check_physics_list, mass_gev
from calograin.study.events import BeamEvents
from calograin.study.schema import Detector, Fields, Study


class GivenEvents(NamedTuple):
    """Of one beam."""

    train: list[SampleFile]
    test: list[SampleFile]
    simulated_with: dict[str, Any]
    """The physics of the training events, as far as it is known."""


@dataclass(frozen=True)
class Given:
    files: DetectorFiles | None
    geometry: dict[str, Any] | None
    events: dict[str, GivenEvents]
    collections: list[Collection]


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


def _checked_events(study: Study, beam: BeamEvents, train: list[_Opened], test: list[_Opened]) -> GivenEvents:
    check_physics({str(each.sample.path): each.provenance for each in test})
    # Training files may have more particles further on, so those are checked once all events are read.
    simulated = {PARTICLES[beam.gun.particle]} if beam.gun and beam.simulated else set()
    tested = {code for each in test for code in each.particles} or simulated
    check_particles(tested if train else simulated, tested)
    if beam.table and beam.gun:
        with blaming(beam.gun_key("particle")):
            check_stated_particle(beam.gun.particle, tested)
    physics = train[0].provenance if train else {"physics_list": study.detector.physics_list}
    return GivenEvents([each.sample for each in train], [each.sample for each in test], physics)


def open_given(study: Study, beams: Mapping[str, BeamEvents], base: Path) -> Given:
    """Build the geometry and open every file, so that their mistakes are found before anything is simulated."""
    geometry = None
    if files := _detector_files(study.detector, base):
        with blaming("detector.geometry"):
            geometry = describe_geometry(files.compact, study.detector.constants, files.drivers)
    for beam in beams.values():
        if files and beam.gun:
            with blaming(beam.gun_key("particle")):
                mass_gev(beam.gun.particle)
            with blaming("detector.physics_list"):
                check_physics_list(study.detector.physics_list)

    kinds: dict[str, list[Collection]] = {}
    if any(beam.simulated for beam in beams.values()):
        assert geometry is not None
        with blaming("detector.collections"):
            kinds["the simulation"] = _simulated_collections(study, geometry)
    opened: dict[str, list[list[_Opened]]] = {name: [] for name in beams}
    uses: dict[Path, str] = {}
    for name, beam in beams.items():
        for role, source in (("train", beam.train), ("test", beam.test)):
            key = f"{beam.table}{role}.files"
            with blaming(key):
                found = _find_files(source.files, base)
                opened[name].append([_open(study, path, geometry, role == "test") for path in found])
                for path in found:
                    if uses.setdefault(path, key) != key:
                        raise UserError(f"{path} is also in {uses[path]}, so the results would flatter. Use others.")
            kinds |= {str(each.sample.path): each.collections for each in opened[name][-1]}
    collections = _common_collections(study, kinds)
    events = {name: _checked_events(study, beam, *opened[name]) for name, beam in beams.items()}
    return Given(files, geometry, events, collections)
