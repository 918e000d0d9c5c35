"""Do two samples hold the same showers?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from calograin.edm.events import Events, owners
from calograin.edm.reader import EventFile
from calograin.errors import UserError
from calograin.evaluation import moments
from calograin.evaluation.comparable import event_identities, require_independent
from calograin.evaluation.measured import Measured
from calograin.readout.randomness import Keys
from calograin.readout.readout import Readout, Rule, read_for

Array = NDArray[np.float64]

MEAN_TOLERANCE = 0.005
WIDTH_TOLERANCE = 0.04
BINS = 16
FEWEST_EVENTS_IN_BIN = 100
"""With fewer events contributing to a bin, its mean is too far from Gaussian to be tested."""
PROFILES = {
    "longitudinal profile": ("Depth along the primary [mm]", "Energy per event [GeV]"),
    "radial profile": ("Distance from the primary's line [mm]", "Energy per event [GeV]"),
    "hit-energy spectrum": ("Hit energy [GeV]", "Hits per event"),
}


@dataclass(frozen=True)
class Profile:
    edges: list[float]
    """The first and last bins also hold what lies beyond them."""
    reference: list[Measured]
    candidate: list[Measured]
    pulls: list[float]
    """Of the bins that can be tested."""


@dataclass(frozen=True)
class View:
    """The comparison at one granularity."""

    name: str
    rule: str
    reference: dict[str, Measured]
    shifts: dict[str, Measured]
    """candidate / reference - 1"""
    profiles: dict[str, Profile]


@dataclass(frozen=True)
class Comparison:
    labels: tuple[str, str]
    events: tuple[int, int]
    views: list[View]
    differences: list[str] = field(default_factory=list)
    """What is known to differ between the samples besides their tracking, like "geometries"."""

    def pulls(self) -> list[float]:
        return [pull for view in self.views for profile in view.profiles.values() for pull in profile.pulls]

    def p_value(self) -> float:
        """The chance of so large a pull in any bin, if the samples agree. Bonferroni's bound allows correlation."""
        pulls = np.abs(self.pulls())
        return min(1.0, float(2 * len(pulls) * ndtr(-pulls.max()))) if len(pulls) else 1.0

    def verdict(self) -> str:
        """Means and widths of the energy and the hit count against their tolerances, and the test of all bins."""
        off, vague = [], []
        for view in self.views:
            for name, shift in view.shifts.items():
                tolerance = WIDTH_TOLERANCE if "width" in name else MEAN_TOLERANCE
                if "leakage" not in name and abs(shift.value) > tolerance + 2 * shift.error:
                    off.append(f"{name} in {view.name} cells")
                elif "leakage" not in name and not (abs(shift.value) <= tolerance and 2 * shift.error <= tolerance):
                    vague.append(name)
        limits = f"{MEAN_TOLERANCE:.1%} in the means and {WIDTH_TOLERANCE:.0%} in the widths"
        if off:
            moments_text = f"The samples differ by more than {limits}: see the {', '.join(off)}."
        elif vague:
            moments_text = f"No difference beyond {limits} is seen, but these events are too few to rule one out."
        else:
            moments_text = f"The samples agree within {limits}."
        if self.differences:
            moments_text = f"The samples have different {' and '.join(self.differences)}. {moments_text}"
        if not self.pulls():
            return f"{moments_text} There are too few events to test the profiles."
        outcome = "pass" if self.p_value() >= 0.01 else "fail"
        bins = f"The {len(self.pulls())} bins of the profiles and spectra {outcome}, with p = {self.p_value():.2g}."
        return f"{moments_text} {bins}"


@dataclass(frozen=True)
class _Showers:
    """A chunk's hits, in the frame of each event's primary."""

    events: int
    event: NDArray[np.int64]
    depth: Array
    radius: Array
    energy: Array

    @classmethod
    def of(cls, events: Events, readouts: Sequence[Readout]) -> "_Showers":
        if (np.diff(events.primary_offsets) != 1).any():
            raise UserError("Comparing showers needs exactly one primary in each event.")
        merged = [readout(events) for readout in readouts]
        event = np.concatenate([owners(hits.offsets) for hits in merged])
        momentum = events.primaries["momentum"]
        axis = (momentum / np.linalg.norm(momentum, axis=1, keepdims=True)).astype(np.float32).take(event, axis=0)
        position = np.concatenate([hits.position for hits in merged if hits.position is not None])
        position -= events.primaries["vertex"].astype(np.float32).take(event, axis=0)
        depth = np.einsum("ij,ij->i", position, axis)
        position -= depth[:, None] * axis
        radius = np.sqrt(np.einsum("ij,ij->i", position, position))
        return cls(len(events), event, depth, radius, np.concatenate([hits.energy for hits in merged]))

    def edges(self) -> list[Array]:
        if not len(self.energy):
            raise UserError("The reference sample's first events have no hits to compare.")
        depths = np.quantile(self.depth, [0, 0.9995]) + np.array([-1e-2, 1e-2])
        radii = np.quantile(self.radius, [0.02, 0.995]) + np.array([0.5, 1])
        energies = np.quantile(self.energy[self.energy > 0], [0.005, 0.9999]) * np.array([0.99, 1.01])
        return [np.linspace(*depths, BINS + 1), np.geomspace(*radii, BINS + 1), np.geomspace(*energies, BINS + 1)]  # type: ignore[call-overload]

    def histograms(self, edges: list[Array]) -> Array:
        """Shape (events, profiles, BINS)."""
        columns = zip((self.depth, self.radius, self.energy), edges, (self.energy, self.energy, None), strict=True)
        first = BINS * self.event
        counts = [np.bincount(first + _bins(values, e), weights, BINS * self.events) for values, e, weights in columns]
        return np.stack([c.reshape(self.events, BINS) for c in counts], axis=1)


def _bins(values: Array, edges: Array) -> NDArray[np.uint8]:
    """For so few edges, counting those below is several times as fast as searchsorted."""
    bins = np.zeros(len(values), np.uint8)
    for edge in edges[1:-1].astype(values.dtype):
        bins += values > edge
    return bins


def _read(paths: Sequence[Path], views: Sequence[Sequence[Readout]]) -> Iterator[tuple[Events, list[_Showers]]]:
    for path in paths:
        with EventFile(path) as file:
            file.choose_collections([readout.collection.name for readout in views[0]])
            for events in read_for(file, list(chain(*views))):
                yield events, [_Showers.of(events, readouts) for readouts in views]


class _Binned(NamedTuple):
    histograms: Array
    """Shape (events, views, profiles, BINS)."""
    identities: Keys


def _binned(paths: Sequence[Path], views: Sequence[Sequence[Readout]], edges: list[list[Array]]) -> _Binned:
    histograms, identities = [], []
    for events, showers in _read(paths, views):
        histograms.append(np.stack([each.histograms(bins) for each, bins in zip(showers, edges, strict=True)], axis=1))
        identities.append(event_identities(events))
    if not histograms:
        raise UserError("The candidate sample has no events.")
    return _Binned(np.concatenate(histograms), np.concatenate(identities))


def _views(merged: Sequence[Readout]) -> dict[str, list[Readout]]:
    views = {"fine": [Readout(readout.collection, Rule()) for readout in merged]}
    if any(readout.rule.steps or not readout.rule.digitisation.does_nothing for readout in merged):
        views["merged"] = list(merged)
    return views


def _figures(histograms: Array) -> dict[str, Measured]:
    energy, hits = histograms[:, 0].sum(axis=1), histograms[:, 2].sum(axis=1)
    return {
        "mean energy": moments.mean(energy),
        "energy width": moments.width(energy),
        "mean hit count": moments.mean(hits),
        "hit count width": moments.width(hits),
        # What leaks cannot be seen, but it goes with the energy in the last and in the outermost bins.
        "rear leakage proxy": moments.mean(histograms[:, 0, -2:].sum(axis=1)),
        "side leakage proxy": moments.mean(histograms[:, 1, -2:].sum(axis=1)),
    }


def _profile(edges: Array, reference: Array, candidate: Array) -> Profile:
    first, second = ([moments.mean(column) for column in sample.T] for sample in (reference, candidate))
    filled = np.minimum((reference != 0).sum(axis=0), (candidate != 0).sum(axis=0)) >= FEWEST_EVENTS_IN_BIN
    pulls = [
        (b.value - a.value) / float(np.hypot(a.error, b.error))
        for a, b, tested in zip(first, second, filled, strict=True)
        if tested and a.error + b.error > 0
    ]
    return Profile(edges.tolist(), first, second, pulls)


def compare_samples(
    reference: Sequence[Path],
    candidate: Sequence[Path],
    merged: Sequence[Readout],
    labels: tuple[str, str],
    candidate_merged: Sequence[Readout] = (),
) -> Comparison:
    """Compare two independent samples in their own cells, and in those of `merged` if it changes anything.

    `candidate_merged` has the same rules, for a candidate with a geometry of its own.
    """
    views = _views(merged)
    readouts = list(views.values())
    candidate_readouts = list(_views(candidate_merged).values()) if candidate_merged else readouts

    # The first chunks are small, so the bins come from the largest of a few.
    trial = [showers for _, showers in islice(_read(reference, readouts), 3)]
    if not trial:
        raise UserError("The reference sample has no events.")
    edges = [showers.edges() for showers in max(trial, key=lambda chunk: chunk[0].events)]
    first, first_events = _binned(reference, readouts, edges)
    second, second_events = _binned(candidate, candidate_readouts, edges)
    require_independent(first_events, second_events)
    results = []
    for index, (name, view) in enumerate(views.items()):
        expected, found = _figures(first[:, index]), _figures(second[:, index])
        profiles = {
            title: _profile(edges[index][at], first[:, index, at], second[:, index, at])
            for at, title in enumerate(PROFILES)
        }
        shifts = {key: found[key].relative_to(value) for key, value in expected.items()}
        results.append(View(name, str(view[0].rule), expected, shifts, profiles))
    return Comparison(labels, (len(first), len(second)), results)
