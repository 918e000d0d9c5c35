"""The steps that run ddsim."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from calograin.campaign.samples import SUFFIX, SampleFile
from calograin.errors import UserError
from calograin.simulation.inputs import inputs_digest
from calograin.simulation.job import Job
from calograin.simulation.run import simulate
from calograin.study.beam import Beam
from calograin.workflow.folder import RunFolder
from calograin.workflow.rates import Rates
from calograin.workflow.step import Step

LIBRARY_GEV = 10_000
"""Building a library takes about as long as full showers of this energy."""
LIBRARY_MEMORY_MB = 3000
"""A library of hadrons in a block takes 1000 of these."""


@dataclass(frozen=True)
class BuildLibrary(Step):
    """Fills the cache once, while the other cores simulate test events instead of waiting for it."""

    kind = "library"
    memory_mb = LIBRARY_MEMORY_MB
    job: Job
    marker: Path

    @property
    def outputs(self) -> Sequence[Path]:
        return [self.marker]

    def seconds(self, rates: Rates) -> float:
        return rates.start_seconds + LIBRARY_GEV * rates.seconds_per_gev

    def run(self) -> None:
        simulate(replace(self.job, events=1), self.marker)


@dataclass(frozen=True)
class Simulate(Step):
    kind = "simulate"
    memory_mb = LIBRARY_MEMORY_MB
    job: Job
    sample: SampleFile
    after: Sequence[Path] = ()
    beginning: Path | None = None

    @property
    def inputs(self) -> Sequence[Path]:
        return self.after

    @property
    def outputs(self) -> Sequence[Path]:
        return [self.sample.path]

    def seconds(self, rates: Rates) -> float:
        return rates.start_seconds + self.sample.total_gev * rates.seconds_per_gev / rates.speed_up(self.job)

    def disk_bytes(self, rates: Rates) -> float:
        return self.sample.total_gev * rates.bytes_per_gev

    def run(self) -> None:
        def progress(events: int) -> None:
            self.report_progress(events / self.job.events)

        self._refuse_edits()
        simulate(self.job, self.sample.path, progress=progress, beginning=self.beginning)
        self._refuse_edits()

    def _refuse_edits(self) -> None:
        job = self.job
        if inputs_digest(job.geometry, job.steering, job.drivers) != self.sample.inputs:
            self.sample.path.unlink(missing_ok=True)
            raise UserError(
                f"{job.geometry.name} was edited while the study ran, or else a file, a driver or a variable of "
                "Geant4's that the simulation reads."
            )


def longest_beginning(sample: SampleFile, folder: RunFolder) -> Path | None:
    """The largest whole file that the same job has made with fewer events."""
    stem = sample.path.name.rpartition("-")[0]
    names = (path.name for path in (folder.path / sample.path.parent).glob(f"{stem}-[0-9]*{SUFFIX}"))
    counts = (name.removeprefix(f"{stem}-").removesuffix(SUFFIX) for name in names)
    fewer = sorted((int(count) for count in counts if count.isdigit() and int(count) < sample.events), reverse=True)
    return next(filter(folder.has, (sample.path.with_name(f"{stem}-{count}{SUFFIX}") for count in fewer)), None)


def _as_library_sees(beam: Beam) -> Beam:
    """Beams that are the same in this form share a library. A π⁰ uses that of photons."""
    particle = "gamma" if beam.particle == "pi0" else beam.particle
    return beam.model_copy(update={"particle": particle, "distance": 0, "position_spread": 0})


def simulation_steps(samples: Sequence[SampleFile], folder: RunFolder) -> Iterator[Step]:
    """For samples of one geometry."""
    libraries: dict[Beam, Path] = {}
    for sample in {sample.key: sample for sample in samples}.values():
        if not (job := sample.job):
            continue
        beam = _as_library_sees(job.beam)
        if job.fast and beam not in libraries:
            marker = Path(f"work/{sample.key.partition('-')[0]}{SUFFIX}")
            yield BuildLibrary(job, marker)
            libraries[beam] = marker
        yield Simulate(job, sample, [libraries[beam]] if job.fast else [], longest_beginning(sample, folder))
