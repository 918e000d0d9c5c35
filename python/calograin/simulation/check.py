"""Checking that a file holds the sample that was asked for."""

from pathlib import Path

import numpy as np
from scipy.special import kolmogorov

from calograin.edm.events import total_energy
from calograin.edm.reader import EventFile
from calograin.simulation.job import PARTICLES, Job

# A right spectrum fails this rarely, so no seed that a user will ever try is refused.
SPECTRUM_P_VALUE = 1e-9
MOST_SKIPPED = 0.01
"""The share of the energy that may fall where a segmentation has no cell. More is a mistake in the readout."""


def find_fault(job: Job, path: Path) -> str | None:
    """What is wrong with a job's file, if anything."""
    with EventFile(path) as file:
        if file.events != job.events:
            return f"it wrote {file.events} of {job.events} events"
        asked_for_library = file.provenance["kind"] == "library" or "without_library" in file.provenance
        if file.provenance.get("seed") != job.seed or asked_for_library != job.fast:
            return "its file records another seed, or another kind of simulation"
        if job.fingerprint not in (None, file.provenance["geometry_fingerprint"]):
            return f"{job.geometry.name} was edited while the study ran"
        if skipped := file.provenance.get("skipped_gev"):
            kept = sum(file.column(f"{name}.energy")[1].sum() for name in file.hit_collections)
            if (share := skipped / (skipped + kept)) > MOST_SKIPPED:
                return (
                    f"{share:.0%} of the energy fell where a segmentation has no cell. "
                    "Are the cell ID's fields wide enough, and signed where they must be?"
                )
        primaries = np.concatenate([events.primaries for events in file.chunks()])
    if len(primaries) != job.events or (primaries["PDG"] != PARTICLES[job.beam.particle]).any():
        return f"not every event has one primary {job.beam.particle}"

    energies = np.sort(total_energy(primaries))
    low, high = job.energy
    if energies[0] < low * (1 - 1e-6) or energies[-1] > high * (1 + 1e-6):
        return f"its energies run from {energies[0]:g} to {energies[-1]:g} GeV, not from {low:g} to {high:g} GeV"
    if high > low * (1 + 1e-6):
        scale = np.log if job.spectrum == "log-flat" else np.asarray
        quantiles = (scale(energies) - scale(low)) / (scale(high) - scale(low))
        distance = np.abs(quantiles - (np.arange(job.events) + 0.5) / job.events).max()
        if kolmogorov(distance * np.sqrt(job.events)) < SPECTRUM_P_VALUE:
            return f"its spectrum is not {job.spectrum}"
    return None
