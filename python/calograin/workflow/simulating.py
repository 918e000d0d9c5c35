"""The steps that run ddsim."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from calograin.simulation.job import Job
from calograin.simulation.run import simulate
from calograin.workflow.samples import mean_energy
from calograin.workflow.task import Task

SECONDS_PER_GEV = {False: 6e-3, True: 4e-4}


@dataclass(frozen=True)
class BuildLibrary(Task):
    """Fills the cache once, while the other cores simulate test events instead of waiting for it."""

    kind = "library"
    job: Job
    marker: Path

    @property
    def outputs(self) -> Sequence[Path]:
        return [self.marker]

    @property
    def seconds(self) -> float:
        return 70

    def run(self) -> None:
        simulate(replace(self.job, events=1), self.marker)


@dataclass(frozen=True)
class Simulate(Task):
    kind = "simulate"
    job: Job
    path: Path
    after: Sequence[Path] = ()

    @property
    def inputs(self) -> Sequence[Path]:
        return self.after

    @property
    def outputs(self) -> Sequence[Path]:
        return [self.path]

    @property
    def seconds(self) -> float:
        job = self.job
        return 5 + job.events * (1e-3 + mean_energy(job.energy, job.spectrum) * SECONDS_PER_GEV[job.fast])

    def run(self) -> None:
        simulate(self.job, self.path, progress=lambda done: self.report_progress(done / self.job.events))
