"""What a study keeps of each event, apart from its hits. All designs share it."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from calograin.edm.events import Events, Hits, total_energy
from calograin.edm.truth import TRUTH, Truth
from calograin.errors import UserError
from calograin.readout.randomness import fingerprints

EVENT = np.dtype(
    [
        ("energy", "f8"),
        ("pdg", "i4"),
        ("vertex", "f4", 3),
        ("direction", "f4", 3),
        # The rest are of the hits as they are in the file.
        ("hits", "i4"),
        ("deposit", "f4"),
        ("fingerprint", "u8"),
        ("unique", "?"),
    ]
)
Summary = NDArray[np.void]
"""One EVENT for each event."""

UNIQUE_ENERGIES = 32
"""No two showers agree by chance in so many different hit energies, even after a coarse ADC."""


def _varied(hits: Hits) -> NDArray[np.bool_]:
    """Whether an event has UNIQUE_ENERGIES different energies, among twice as many of its hits."""
    varied = np.diff(hits.offsets) >= UNIQUE_ENERGIES
    first, last = hits.offsets[:-1][varied], hits.offsets[1:][varied] - 1
    chosen = np.minimum(first[:, None] + np.arange(2 * UNIQUE_ENERGIES), last[:, None])
    energies = np.sort(hits.energy[chosen], axis=1)
    varied[varied] = 1 + np.count_nonzero(np.diff(energies, axis=1), axis=1) >= UNIQUE_ENERGIES
    return varied


def require_single_primaries(events: Events, path: Path) -> None:
    counts = np.diff(events.primary_offsets)
    if (counts != 1).any():
        wrong = np.argmax(counts != 1)
        raise UserError(
            f"Event {events.header['eventNumber'][wrong]} of {path} has {counts[wrong]} primaries. A study needs "
            "exactly one particle with generatorStatus 1 in each event. Use a particle gun."
        )


def summarise_events(events: Events) -> Summary:
    """Of events with one primary each."""
    primaries, collections = events.primaries, list(events.hits.values())
    momentum = np.linalg.norm(primaries["momentum"], axis=1, keepdims=True)
    summary = np.zeros(len(events), EVENT)
    summary["energy"] = total_energy(primaries)
    summary["pdg"] = primaries["PDG"]
    summary["vertex"] = primaries["vertex"]
    summary["direction"] = primaries["momentum"] / np.where(momentum > 0, momentum, 1)
    summary["hits"] = np.sum([np.diff(hits.offsets) for hits in collections], axis=0)
    summary["deposit"] = np.sum([hits.energy_sums() for hits in collections], axis=0)
    summary["fingerprint"] = np.sum([fingerprints(hits) for hits in collections], axis=0)
    summary["unique"] = np.any([_varied(hits) for hits in collections], axis=0)
    return summary


def truth_of(events: Summary, beam: int) -> Truth:
    """Of all training or all test events of one beam."""
    truth = np.zeros(len(events), TRUTH)
    for name in ("energy", "pdg", "vertex", "direction"):
        truth[name] = events[name]
    truth["beam"], truth["number"] = beam, np.arange(len(events))
    return truth


def energy_bands(events: Summary, factor: float) -> NDArray[np.intp]:
    """A number from 0 for each event, the same within about this factor in energy."""
    steps = np.round(np.log(np.maximum(events["energy"], 1e-12)) / np.log(factor))
    return np.unique(steps, return_inverse=True)[1]
