"""The files that a study needs: the user's own, or simulation jobs named after what they contain."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from calograin import paths
from calograin.files import digest
from calograin.simulation.describe import require_library
from calograin.simulation.inputs import inputs_digest
from calograin.simulation.job import Job, mass_gev
from calograin.study.schema import Spectrum, Study
from calograin.workflow.folder import RunFolder

# A job takes about a minute, so that start-up costs little, and an interruption loses little.
GEV_PER_JOB = {False: 10_000, True: 150_000}
EVENTS_PER_JOB = (100, 20_000)
LIBRARY_REPAID_GEV = 30_000
"""Building a library costs about as much as 15 TeV of full showers."""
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


def longest_beginning(sample: SampleFile, folder: RunFolder) -> Path | None:
    """The largest whole file that the same job has made with fewer events."""
    stem = sample.path.name.rpartition("-")[0]
    names = (path.name for path in (folder.path / sample.path.parent).glob(f"{stem}-[0-9]*{SUFFIX}"))
    counts = (name.removeprefix(f"{stem}-").removesuffix(SUFFIX) for name in names)
    fewer = sorted((int(count) for count in counts if count.isdigit() and int(count) < sample.events), reverse=True)
    return next(filter(folder.has, (sample.path.with_name(f"{stem}-{count}{SUFFIX}") for count in fewer)), None)


def training_range(study: Study) -> tuple[float, float]:
    """By default it reaches well beyond the test energies, since estimators are biased near its edges."""
    assert study.beam is not None
    mass = mass_gev(study.beam.particle)
    low, high = min(study.test.energies), max(study.test.energies)
    return study.train.energy or (mass + 0.3 * (low - mass), 1.5 * high)


def mean_energy(energy: tuple[float, float], spectrum: Spectrum) -> float:
    low, high = energy
    return (high - low) / math.log(high / low) if spectrum == "log-flat" and 0 < low < high else (low + high) / 2


class Simulations:
    """A study's simulated samples. Raising a number of events keeps every event that was there before."""

    def __init__(self, study: Study, files: DetectorFiles, description: dict[str, Any]) -> None:
        self._study, self._detector_files, self._description = study, files, description
        self._inputs = inputs_digest(*files)
        self._software = [paths.BUILD.read_text(), paths.STEERING.read_text(), description["fingerprint"], self._inputs]

    def _files(self, role: str, job: Job) -> list[SampleFile]:
        size = round(GEV_PER_JOB[job.fast] / mean_energy(job.energy, job.spectrum))
        size = min(max(size, EVENTS_PER_JOB[0]), EVENTS_PER_JOB[1])
        files = []
        for first in range(0, job.events, size):
            seed = int(digest(self._study.seed, role, job.energy, first)[:12], 16)
            part = replace(job, events=min(size, job.events - first), first_event=first, seed=seed)
            key = f"{digest(self._software, replace(part, events=1).settings())}-{part.events}"
            gev = part.events * mean_energy(job.energy, job.spectrum)
            files.append(SampleFile(Path(f"samples/{role}-{key}{SUFFIX}"), key, part.events, gev, part, self._inputs))
        return files

    def _job(self, energy: tuple[float, float], events: int, **changes: Any) -> Job:
        detector, beam = self._study.detector, self._study.beam
        assert beam is not None
        edges = tuple(sorted(set(detector.time_edges)))
        compact, steering, drivers = self._detector_files
        job = Job(compact, beam, energy, events, 0, physics_list=detector.physics_list, time_edges=edges)
        job = replace(job, steering=steering, drivers=drivers)
        return replace(job, constants=detector.constants, fingerprint=self._description["fingerprint"], **changes)

    @property
    def fast(self) -> bool:
        train = self._study.train
        if not train.events:
            return False
        if train.fast is not None:
            if train.fast:
                require_library(self._description)
            return train.fast
        total = train.events * mean_energy(training_range(self._study), train.spectrum)
        return total > LIBRARY_REPAID_GEV and not self._description["stack_obstacle"]

    def train(self) -> list[SampleFile]:
        train = self._study.train
        job = self._job(training_range(self._study), train.events or 0, spectrum=train.spectrum, fast=self.fast)
        return self._files("train", job)

    def test(self) -> dict[float, list[SampleFile]]:
        """Always full Geant4."""
        counts = self._study.test.counts()
        return {energy: self._files("test", self._job((energy, energy), count)) for energy, count in counts.items()}

    def library_check(self, energy: float) -> list[SampleFile]:
        """Library events to compare with the test events at one energy."""
        return self._files("check", self._job((energy, energy), self._study.test.counts()[energy], fast=True))

    def muons(self) -> SampleFile:
        assert self._study.beam is not None
        beam = self._study.beam.model_copy(update={"particle": "mu-"})
        (file,) = self._files("muons", self._job((MUON_GEV, MUON_GEV), MUONS, beam=beam))
        return file
