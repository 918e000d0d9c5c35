"""A few seconds of a study's own simulation and merging, to estimate what the rest will take."""

import os
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from calograin.campaign.samples import mean_energy
from calograin.edm.events import total_energy
from calograin.edm.reader import EventFile
from calograin.readout.readout import read_for
from calograin.simulation.job import Job
from calograin.simulation.run import simulate
from calograin.workflow.plan import Plan
from calograin.workflow.rates import Rates
from calograin.workflow.simulating import Simulate

PILOT_GEV = 600
PILOT_EVENTS = (4, 200)


class Estimate(NamedTuple):
    core_seconds: dict[str, float]
    """By kind of step."""
    disk_bytes: float


def _timed(job: Job, output: Path) -> float:
    before = sum(os.times()[2:4])
    simulate(job, output)
    return sum(os.times()[2:4]) - before


def _measure_hits(plan: Plan, path: Path) -> tuple[Rates, float]:
    """From a file's first events. Then their mean energy."""
    designs = {design.key: design.trial_readouts() for design in plan.campaign.setups[0].designs}
    fine, merged, gev, count = 0, dict.fromkeys(designs, 0), 0.0, 0
    with EventFile(path) as file:
        for events in read_for(file, [readout for readouts in designs.values() for readout in readouts]):
            fine += sum(len(hits.energy) for hits in events.hits.values())
            gev, count = gev + float(total_energy(events.primaries).sum()), count + len(events)
            for key, readouts in designs.items():
                merged[key] += sum(len(readout(events).energy) for readout in readouts)
            if count >= PILOT_EVENTS[1]:
                break
        bytes_per_gev = path.stat().st_size / file.events / (gev / count)
    shares = {key: hits / max(fine, 1) for key, hits in merged.items()}
    return Rates(bytes_per_gev=bytes_per_gev, hits_per_gev=fine / gev, merged_share=shares), gev / count


def measure_rates(plan: Plan) -> Rates:
    """On the study's first geometry. Nothing is left on disk."""
    samples = plan.campaign.setups[0].samples
    pending = [step.sample.path for step in plan.pending() if isinstance(step, Simulate)]
    if not (job := next((sample.job for sample in samples if sample.path in pending), None)):
        existing = next((sample.path for sample in samples if plan.folder.has(sample.path)), None)
        return _measure_hits(plan, plan.folder.path / existing)[0] if existing else Rates()
    events = min(max(round(PILOT_GEV / mean_energy(job.energy, job.spectrum)), PILOT_EVENTS[0]), PILOT_EVENTS[1])
    with TemporaryDirectory() as folder:
        empty, pilot = Path(folder) / "start.root", Path(folder) / "pilot.root"
        muon = job.beam.model_copy(update={"particle": "mu-", "distance": 0})
        start = _timed(replace(job, beam=muon, energy=(1, 1), events=1, fast=False), empty)
        seconds = _timed(replace(job, events=events, fast=False), pilot) - start
        rates, mean_gev = _measure_hits(plan, pilot)
        stored = (pilot.stat().st_size - empty.stat().st_size) / (events * mean_gev)
    per_gev = max(seconds, 0.05) / (events * mean_gev)
    return replace(rates, start_seconds=start + 1, seconds_per_gev=per_gev, bytes_per_gev=max(stored, 1))


def estimate(plan: Plan) -> Estimate:
    """What the steps still to do will take."""
    pending = plan.pending()
    rates = measure_rates(plan) if len(pending) > 1 else Rates()
    seconds: dict[str, float] = {}
    for step in pending:
        seconds[step.kind] = seconds.get(step.kind, 0) + step.seconds(rates)
    return Estimate(seconds, sum(step.disk_bytes(rates) for step in pending))
