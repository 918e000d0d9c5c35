"""The signal of a minimum-ionising particle in a merged cell, measured with muons."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from calograin.edm.reader import EventFile
from calograin.errors import UserError
from calograin.readout.identify import choose
from calograin.readout.readout import Collection, Readout, Rule, read_for

FEWEST_HITS = 200


def most_probable(energies: NDArray[np.floating]) -> float:
    """The peak of a smoothed Landau distribution.

    Hits of delta rays and of clipped cell corners fall mostly far below it, so the search starts from the median
    weighted by energy, which they cannot move.
    """
    ordered = np.sort(energies)
    typical = ordered[np.searchsorted(np.cumsum(ordered, dtype=np.float64), ordered.sum(dtype=np.float64) / 2)]
    counts, edges = np.histogram(energies, 1000, (typical / 4, 1.5 * typical))
    lower, middle = np.quantile(energies[energies > typical / 4], [0.25, 0.5])
    # The rising edge sets the width: the long tail would blur the peak, and pull it upward.
    width = (middle - lower) * min(1, 3 * len(energies) ** -0.2) / (edges[1] - edges[0])
    peak = np.argmax(gaussian_filter1d(counts.astype(float), max(width, 1), mode="nearest"))
    return float(f"{(edges[peak] + edges[peak + 1]) / 2:.4g}")


def _mismatch(muons: Collection, hits: Collection) -> str | None:
    """Why the muons do not tell the MIP of the hits' cells."""
    if hits.applied_steps[: len(muons.applied_steps)] != muons.applied_steps:
        return "the muons' cells are merged in another way"
    if muons.geometry:
        return hits.mismatch(muons.geometry)
    if hits.geometry:
        return muons.mismatch(hits.geometry)
    if muons.encoding and hits.encoding and muons.encoding.names != hits.encoding.names:
        return f"the hits are encoded as {hits.encoding}, not as {muons.encoding}"
    return None


def _for_muons(file: EventFile, readout: Readout) -> Readout:
    """The same cells, from the muons' collection of the same calorimeter, whatever its name."""
    hits = readout.collection
    names = [hits.name] if hits.name in file.hit_collections else file.hit_collections
    candidates = {name: Collection.of(file, name) for name in names}
    reasons = {name: _mismatch(each, hits) for name, each in candidates.items()}
    advice = "Simulate the muons with the geometry of the hits, or state the MIP's energy."
    muons = candidates[choose(reasons, f"collection of the muons in {file.path} fits {hits.name}", advice)]
    steps = (*hits.applied_steps[len(muons.applied_steps) :], *readout.rule.steps)
    return Readout(replace(muons, encoding=muons.encoding or hits.encoding), Rule(steps))


def measure_mips(muons: Path, readouts: Sequence[Readout]) -> list[float]:
    """For each readout, which must not digitise, the most probable energy of a cell that a muon crosses, in GeV."""
    energies: list[list[NDArray[np.float32]]] = [[] for _ in readouts]
    with EventFile(muons) as file:
        of_muons = [_for_muons(file, readout) for readout in readouts]
        for events in read_for(file, of_muons):
            if (np.abs(events.primaries["PDG"]) != 13).any():
                raise UserError(f"{muons} has primaries other than muons, so it cannot measure a MIP.")
            for readout, found in zip(of_muons, energies, strict=True):
                found.append(readout(events).energy)
    joined = [np.concatenate([np.zeros(0), *found]) for found in energies]
    for readout, values in zip(readouts, joined, strict=True):
        if len(values) < FEWEST_HITS:
            raise UserError(
                f"The muons left {len(values)} hits in {readout.collection.name}, too few to measure a MIP. Aim the "
                "beam at it, or state the MIP's energy."
            )
    return [most_probable(values) for values in joined]
