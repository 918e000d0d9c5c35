"""Finding events that are copies of others, as when a file is listed twice or two jobs had one seed.

Event numbers restart in every job, so only the content can tell. But independent events can be alike too: a coarse
design with an ADC has few possible events. So a copy is a run of events that recurs, and that is too long to do so by
chance. One event with many different hit energies is such a run.
"""

import numpy as np
from numpy.typing import NDArray

from calograin.campaign.summary import Summary, energy_bands
from calograin.readout.randomness import Keys, mix

SAFETY_BITS = 30
"""Independent events are taken for copies in about one study in 2**30."""
BAND_FACTOR = 1.5
_BASE = 0x9E3779B97F4A7C15


def _frequency(keys: NDArray[np.integer]) -> NDArray[np.intp]:
    _, kind, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return counts[kind]


def _run_keys(keys: Keys, starts: NDArray[np.intp], stops: NDArray[np.intp]) -> Keys:
    """A hash of each run of keys that depends on their order but not on their place: Σ key[i] * _BASE**(i - start)."""
    powers = np.cumprod(np.full(len(keys), _BASE, np.uint64))
    inverse_powers = np.cumprod(np.full(len(keys), pow(_BASE, -1, 2**64), np.uint64))
    sums = np.cumulative_sum(keys * powers, include_initial=True)
    return (sums[stops] - sums[starts]) * inverse_powers[starts]


def originals(events: Summary) -> NDArray[np.intp]:
    """For each event, the place of an earlier one of which it is a copy, or else its own."""
    band = energy_bands(events, BAND_FACTOR)
    rarity = _frequency(band) / _frequency(events["fingerprint"] + band.astype(np.uint64))
    enough_bits = int(2 * np.log2(len(events))) + SAFETY_BITS
    bits = np.where(events["unique"], enough_bits, np.log2(rarity).astype(int) * (events["hits"] > 0))

    # From each event, the shortest run with enough bits.
    bits_before = np.cumulative_sum(bits, include_initial=True)
    stops = np.searchsorted(bits_before, bits_before[:-1] + enough_bits)
    starts = np.flatnonzero((stops <= len(events)) & (bits > 0))
    stops = stops[starts]
    keys = mix(events["fingerprint"] ^ mix(events["energy"].astype(np.float32).view(np.uint32).astype(np.uint64)))
    _, first, kind = np.unique(_run_keys(keys, starts, stops), return_index=True, return_inverse=True)
    distance = starts - starts[first[kind]]

    # An event lies as far from its original as does the latest recurring run that holds it.
    starts, stops, distance = (column[distance > 0] for column in (starts, stops, distance))
    places = np.arange(len(events))
    if not len(starts):
        return places
    run = np.searchsorted(starts, places, side="right") - 1
    return np.where((run >= 0) & (places < stops[run]), places - distance[run], places)
