"""The steps that run ddsim."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from calograin.errors import UserError
from calograin.simulation.inputs import inputs_digest
from calograin.simulation.job import Job
from calograin.simulation.run import simulate
from calograin.workflow.folder import RunFolder
from calograin.workflow.rates import Rates
from calograin.workflow.samples import SUFFIX, SampleFile, longest_beginning
from calograin.workflow.task import Task

LIBRARY_GEV = 10_000
"""Building a library takes about as long as full showers of this energy."""


@dataclass(frozen=True)
class BuildLibrary(Task):
    """Fills the cache once, while the other cores simulate test events instead of waiting for it."""

    kind = "library"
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
class Simulate(Task):
    kind = "simulate"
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


def simulation_tasks(samples: Sequence[SampleFile], folder: RunFolder) -> Iterator[Task]:
    """For samples of one geometry."""
    library: list[Path] = []
    for sample in {sample.key: sample for sample in samples}.values():
        if sample.job and sample.job.fast and not library:
            library = [Path(f"work/{sample.key.partition('-')[0]}{SUFFIX}")]
            yield BuildLibrary(sample.job, library[0])
        if sample.job:
            yield Simulate(sample.job, sample, library if sample.job.fast else (), longest_beginning(sample, folder))
