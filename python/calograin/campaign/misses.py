"""Events whose particle misses the calorimeter, or loses most of its energy outside it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from calograin.campaign.summary import Summary, energy_bands

BAND_FACTOR = 2
CONTAINED_QUANTILE = 0.9
"""This stands for a contained shower, also where most of the beam misses."""
FEWEST_HITS = 20
"""Where contained showers have fewer hits, a bare event may be a fluctuation."""
STRAY_HITS = 10
STRAY_SHARE = 0.02
"""A particle that flies by may scatter a few hits in: at most so many, and this share of a shower's."""
FAINT_SHARE = 0.15
"""Of a contained shower's deposit."""


class Containment(NamedTuple):
    missed: NDArray[np.bool_]
    """These say nothing about the calorimeter, and a calibration would make up for them by reading the others high."""
    faint: NDArray[np.bool_]
    """These reach it, and so count, but leave little in it."""


def containment(events: Summary) -> Containment:
    """Against events of similar energy. It uses the hits before any design, so all designs keep the same events."""
    band = energy_bands(events, BAND_FACTOR)
    response = events["deposit"] / events["energy"]
    missed, faint = np.zeros((2, len(events)), bool)
    for number in range(band.max() + 1):
        here = band == number
        hits = events["hits"][here]
        usual_hits, usual_response = np.quantile([hits, response[here]], CONTAINED_QUANTILE, axis=1)
        if usual_hits >= FEWEST_HITS:
            missed[here] = hits <= min(STRAY_HITS, STRAY_SHARE * usual_hits)
            faint[here] = response[here] < FAINT_SHARE * usual_response
    return Containment(missed, faint & ~missed)
