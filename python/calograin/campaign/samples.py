"""The files that a study needs: the user's own, or simulation jobs named after what they contain."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from calograin import paths
from calograin.files import digest
from calograin.simulation.inputs import inputs_digest
from calograin.simulation.job import Job, mass_gev
from calograin.study.events import BeamEvents, Spectrum
from calograin.study.schema import UNNAMED_BEAM, Study

# A job takes about a minute, so that start-up costs little, and an interruption loses little.
GEV_PER_JOB = {False: 10_000, True: 150_000}
EVENTS_PER_JOB = (100, 20_000)
LIBRARY_REPAID_GEV = 30_000
"""Building a library costs about as much as 15 TeV of full showers."""
BELOW_TESTS = 0.3
ABOVE_TESTS = 1.5
SUFFIX = ".edm4hep.root"
ROOT_HEADER_BYTES = 100
MUONS = 1000
MUON_GEV = 10.0


@dataclass(frozen=True)
class SampleFile:
    path: Path
    """Relative to the run folder, unless it is the user's."""
    key: str
    """Changes whenever the events would."""
    events: int
    total_gev: float
    """About all events' energy, which sets the cost of later steps."""
    job: Job | None = None
    inputs: str | None = None
    """The digest of the user's files that the job reads."""


class DetectorFiles(NamedTuple):
    compact: Path
    steering: Path | None
    drivers: tuple[Path, ...]


def users_file_key(path: Path) -> str:
    """A ROOT file's header has an ID of its own, which tells apart two files of one name, size and date."""
    status = path.stat()
    with path.open("rb") as file:
        return digest(path.name, status.st_size, status.st_mtime_ns, file.read(ROOT_HEADER_BYTES).hex())


def training_range(beam: BeamEvents) -> tuple[float, float]:
    """By default it reaches well beyond the test energies, since estimators are biased near its edges."""
    assert beam.gun is not None
    mass = mass_gev(beam.gun.particle)
    low, high = min(beam.test.energies), max(beam.test.energies)
    return beam.train.energy or (mass + BELOW_TESTS * (low - mass), ABOVE_TESTS * high)


def mean_energy(energy: tuple[float, float], spectrum: Spectrum) -> float:
    low, high = energy
    return (high - low) / math.log(high / low) if spectrum == "log-flat" and 0 < low < high else (low + high) / 2


def uses_library(beam: BeamEvents) -> bool:
    """For a beam's training events."""
    train = beam.train
    if not train.events:
        return False
    if train.fast is not None:
        return train.fast
    total = train.events * mean_energy(training_range(beam), train.spectrum)
    return total > LIBRARY_REPAID_GEV


class Simulations:
    """One beam's simulated samples. Raising a number of events keeps every event that was there before."""

    def __init__(
        self, study: Study, name: str, beam: BeamEvents, files: DetectorFiles, description: dict[str, Any]
    ) -> None:
        assert beam.gun is not None
        self._study, self._name, self._beam, self._gun = study, name, beam, beam.gun
        self._detector_files, self._description = files, description
        self._inputs = inputs_digest(*files)
        self._software = [paths.BUILD.read_text(), paths.STEERING.read_text(), description["fingerprint"], self._inputs]

    def _files(self, role: str, job: Job) -> list[SampleFile]:
        gev_per_event = mean_energy(job.energy, job.spectrum)
        size = min(max(round(GEV_PER_JOB[job.fast] / gev_per_event), EVENTS_PER_JOB[0]), EVENTS_PER_JOB[1])
        named = [] if self._name == UNNAMED_BEAM else [self._name]
        energies = "-".join(f"{energy:.4g}" for energy in dict.fromkeys(job.energy))
        title = f"{role}-{self._name if named else job.beam.particle}-{energies}GeV"
        files = []
        for first in range(0, job.events, size):
            seed = int(digest(self._study.seed, role, job.energy, first, *named)[:12], 16)
            part = replace(job, events=min(size, job.events - first), first_event=first, seed=seed)
            key = f"{digest(self._software, replace(part, events=1).settings())}-{part.events}"
            path = Path(f"samples/{title}-{key}{SUFFIX}")
            files.append(SampleFile(path, key, part.events, part.events * gev_per_event, part, self._inputs))
        return files

    def _job(self, energy: tuple[float, float], events: int, **changes: Any) -> Job:
        detector = self._study.detector
        compact, steering, drivers = self._detector_files
        job = Job(
            compact,
            self._gun,
            energy,
            events,
            seed=0,
            physics_list=detector.physics_list,
            time_edges=tuple(sorted(set(detector.time_edges))),
            constants=detector.constants,
            fingerprint=self._description["fingerprint"],
            steering=steering,
            drivers=drivers,
        )
        return replace(job, **changes)

    def train(self) -> list[SampleFile]:
        train, fast = self._beam.train, uses_library(self._beam)
        job = self._job(training_range(self._beam), train.events or 0, spectrum=train.spectrum, fast=fast)
        return self._files("train", job)

    def test(self, energy: float) -> list[SampleFile]:
        """Always full Geant4."""
        return self._files("test", self._job((energy, energy), self._beam.test.counts()[energy]))

    def library_check(self, energy: float) -> list[SampleFile]:
        """Library events to compare with the test events at one energy."""
        return self._files("check", self._job((energy, energy), self._beam.test.counts()[energy], fast=True))

    def muons(self) -> SampleFile:
        beam = self._gun.model_copy(update={"particle": "mu-", "distance": 0})
        (file,) = self._files("muons", self._job((MUON_GEV, MUON_GEV), MUONS, beam=beam))
        return file
