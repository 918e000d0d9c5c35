"""The best places for a fixed number of layers.

A layout is scored by the resolution of the best linear estimator on each layer's energy, hit count and sum of the hit
energies' roots. That needs only their covariances, so thousands of layouts are tried in seconds.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize

from calograin.edm.events import owners
from calograin.errors import UserError
from calograin.estimators.inputs import Part, Sample

Floats = NDArray[np.float64]
Places = NDArray[np.intp]

POWERS = (0, 0.5, 1)
MOST_EVENTS = 100_000
BAND_FACTOR = 4
"""A band spans about this factor in energy, since a narrow one would not fix the slopes."""
EVENTS_PER_SIGNAL = 20
DENSITY_KNOTS = 5
MOST_ROUNDS = 20


@dataclass(frozen=True)
class Band:
    """The layers' signals in events of similar energy."""

    slope: Floats
    """Of their means against the true energy."""
    covariance: Floats

    @classmethod
    def of(cls, signals: NDArray[np.float32], truth: Floats) -> "Band":
        x = truth / np.median(truth)
        basis, scaled = (columns / np.sqrt(x)[:, None] for columns in (np.column_stack([x, x * np.log(x)]), signals))
        terms = np.linalg.lstsq(basis, scaled)[0]
        return cls(terms.sum(axis=0), np.cov((scaled - basis @ terms).T))

    def log_resolution(self, columns: Places, other: "Band") -> float:
        """On the events of `other`, with weights from these. The ridge tames layers that few showers reach."""
        block = np.ix_(columns, columns)
        weights = linalg.solve(
            self.covariance[block] + 1e-4 * np.eye(len(columns)), self.slope[columns], assume_a="pos"
        )
        variance, slope = weights @ other.covariance[block] @ weights, weights @ other.slope[columns]
        return float(np.log(max(variance, 1e-30)) / 2 - np.log(max(slope, 1e-30)))


def _signals(sample: Sample, layers: Sequence[int]) -> tuple[NDArray[np.float32], Floats]:
    """Shape (events, layers * POWERS), in units of each power's mean per hit. Then the true energies."""
    chunks, truths = [], []
    for inputs, truth in Part(sample, np.ones(MOST_EVENTS, bool)):
        bins = owners(inputs.offsets) * len(layers) + np.searchsorted(layers, inputs.cell[:, 1])
        sums = [np.bincount(bins, np.maximum(inputs.energy, 0) ** power, len(truth) * len(layers)) for power in POWERS]
        chunks.append(np.stack(sums, axis=1, dtype=np.float32).reshape(len(truth), -1, len(POWERS)))
        truths.append(truth)
    signals = np.concatenate(chunks)
    totals = signals.sum(axis=(0, 1), dtype=float)
    if not totals.all():
        raise UserError("The training events have no signal. Aim the beam at the calorimeter, or lower the threshold.")
    signals *= totals[0] / totals
    return signals.reshape(len(signals), -1), np.concatenate(truths)


def _spread_out(log_density: Floats, candidates: int, count: int) -> Places:
    """Layers at the quantiles of a smooth density, pushed apart where two would coincide."""
    knots = np.linspace(0, candidates - 1, len(log_density))
    share = np.cumsum(np.exp(np.interp(np.arange(candidates), knots, log_density)))
    places = np.searchsorted(share / share[-1], (np.arange(count) + 0.5) / count)
    return np.minimum(np.maximum.accumulate(places - np.arange(count)), candidates - count) + np.arange(count)


def _polished(places: Places, candidates: int, score: Callable[[Places], float]) -> Places:
    """Moves each layer to a neighbouring place, and the least useful one to any, for as long as that helps."""
    least = score(places)
    for _ in range(MOST_ROUNDS):
        before = least
        for index, step in product(range(len(places)), (-1, 1)):
            trial = places + step * (np.arange(len(places)) == index)
            if (np.diff([-1, *trial, candidates]) > 0).all() and (value := score(trial)) < least:
                places, least = trial, value
        fewer = min((np.delete(places, index) for index in range(len(places))), key=score)
        places = min((np.sort(np.append(fewer, free)) for free in np.setdiff1d(range(candidates), fewer)), key=score)
        if (least := score(places)) >= before:
            break
    return places


def choose_layers(sample: Sample, layers: Sequence[int], count: int, energies: Sequence[float]) -> list[int]:
    """The `count` of the rising `layers` that give the best geometric mean of the resolutions at these energies.

    Two thirds of the events shape two layouts: the best smooth one, and that with single layers moved. The other
    third chooses between them and the even layout.
    """
    signals, truth = _signals(sample, layers)
    low, high = np.quantile(truth, [0.02, 0.98])
    affordable = len(truth) / (EVENTS_PER_SIGNAL * len(POWERS) * count)
    parts = max(1, int(min(affordable, np.log(high / low) / np.log(BAND_FACTOR))))
    edges = np.quantile(truth, np.linspace(0, 1, parts + 1))[1:-1]
    band, held = np.searchsorted(edges, truth), np.arange(len(truth)) % 3 == 2
    used, weights = np.unique(np.searchsorted(edges, energies), return_counts=True)
    fitted, validation = (
        [Band.of(signals[side & (band == each)], truth[side & (band == each)]) for each in used]
        for side in (~held, held)
    )

    def score(places: Places, on: Sequence[Band] = fitted) -> float:
        columns = (places[:, None] * len(POWERS) + np.arange(len(POWERS))).ravel()
        return float(weights @ [a.log_resolution(columns, b) for a, b in zip(fitted, on, strict=True)])

    best = optimize.differential_evolution(
        lambda density: score(_spread_out(density, len(layers), count)),
        [(-3, 3)] * DENSITY_KNOTS,
        maxiter=40,
        tol=0,
        polish=False,
        seed=0,
    )
    even, smooth = (_spread_out(density, len(layers), count) for density in (np.zeros(2), best.x))
    moved = _polished(smooth, len(layers), score)
    return [int(layers[place]) for place in min((even, smooth, moved), key=lambda places: score(places, validation))]
