"""Do two samples hold the same showers?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from calograin.edm.events import Events, total_energy
from calograin.edm.reader import EventFile
from calograin.errors import UserError
from calograin.evaluation import moments
from calograin.evaluation.comparable import (
    DIRECTION_TOLERANCE,
    ENERGY_TOLERANCE,
    POSITION_TOLERANCE_MM,
    event_identities,
    require_independent,
)
from calograin.evaluation.measured import Measured
from calograin.evaluation.showers import Array, Edges, Showers, directions
from calograin.evaluation.structure import Lattice, describe
from calograin.evaluation.two_sample import Discrimination, discriminate
from calograin.readout.randomness import Keys
from calograin.readout.readout import Readout, Rule, read_for

MEAN_TOLERANCE = 0.005
WIDTH_TOLERANCE = 0.04
AUC_TOLERANCE = 0.52
SIGNIFICANCE = 0.01
"""Samples of one source fail the test of the bins, and that of the classifier, each so often at most."""
MOST_CLASSIFIED = 20_000
"""Events of each sample. They bound the classifier's memory and time, and give its AUC an error of 0.003."""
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
    classifier: Discrimination | None = None
    """There is none where the events are too few."""


@dataclass(frozen=True)
class Comparison:
    labels: tuple[str, str]
    events: tuple[int, int]
    views: list[View]
    differences: list[str] = field(default_factory=list)
    """What is known to differ between the samples besides their tracking, like "geometries"."""
    particles: list[int] = field(default_factory=list)
    """The PDG codes of the reference's primaries."""

    def pulls(self) -> list[float]:
        return [pull for view in self.views for profile in view.profiles.values() for pull in profile.pulls]

    def p_value(self) -> float:
        """The chance of so large a pull in any bin, if the samples agree. Bonferroni's bound allows correlation."""
        pulls = np.abs(self.pulls())
        return min(1.0, float(2 * len(pulls) * ndtr(-pulls.max()))) if len(pulls) else 1.0

    def classifiers(self) -> dict[str, Discrimination]:
        """By the name of the view."""
        return {view.name: view.classifier for view in self.views if view.classifier}

    def verdict(self) -> str:
        """What the means and widths, the bins and the classifier say."""
        known = [f"The samples have different {' and '.join(self.differences)}."] if self.differences else []
        return " ".join([*known, self._moments_verdict(), self._bins_verdict(), self._classifier_verdict()])

    def _moments_verdict(self) -> str:
        """Means and widths of the energy and the hit count against their tolerances."""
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
            return f"The samples differ by more than {limits}: see the {', '.join(off)}."
        if vague:
            return f"No difference beyond {limits} is seen, but these events are too few to rule one out."
        return f"The samples agree within {limits}."

    def _bins_verdict(self) -> str:
        if not self.pulls():
            return "There are too few events to test the profiles."
        outcome = "pass" if self.p_value() >= SIGNIFICANCE else "fail"
        return f"The {len(self.pulls())} bins of the profiles and spectra {outcome}, with p = {self.p_value():.2g}."

    def _classifier_verdict(self) -> str:
        """A difference needs significance, over all views. Agreement needs every AUC to be two errors below 0.52."""
        found = self.classifiers()
        if not found:
            return "There are too few events to train a classifier."
        aucs = " and ".join(
            f"{each.auc.value:.3f} ± {each.auc.error:.3f} in {name} cells" for name, each in found.items()
        )
        figures = f"its AUC is {aucs}, where guessing gives 0.5"
        within = all(each.auc.value + 2 * each.auc.error <= AUC_TOLERANCE for each in found.values())
        clearest = min(found.values(), key=lambda each: each.p_value)
        if len(found) * clearest.p_value < SIGNIFICANCE:
            how = f", though by no more than an AUC of {AUC_TOLERANCE}" if within else ""
            return f"A classifier tells the samples apart{how}: {figures}. They differ most in the {clearest.clue}."
        if within:
            return f"A classifier cannot tell the samples apart: {figures}. That rules out {AUC_TOLERANCE}."
        return f"A classifier finds no difference: {figures}. These events are too few to rule out {AUC_TOLERANCE}."


def _read(paths: Sequence[Path], views: Sequence[Sequence[Readout]]) -> Iterator[tuple[Events, list[Showers]]]:
    for path in paths:
        with EventFile(path) as file:
            file.choose_collections([readout.collection.name for readout in views[0]])
            for events in read_for(file, list(chain(*views))):
                yield events, [Showers.of(events, readouts) for readouts in views]


class _Binning(NamedTuple):
    """How both samples are measured in one view."""

    edges: Edges
    lattices: list[Lattice]

    @classmethod
    def of(cls, showers: Showers, readouts: Sequence[Readout]) -> "_Binning":
        collections = zip(showers.collections, readouts, strict=True)
        return cls(showers.edges(), [Lattice.of(hits, readout.encoding) for hits, readout in collections])


@dataclass
class _Gathered:
    """What is kept of a sample, chunk by chunk. Only its first MOST_CLASSIFIED events have a beam and features."""

    histograms: list[list[Array]]
    """For each view, chunks of shape (events, profiles, BINS)."""
    features: list[list[dict[str, NDArray[np.float32]]]]
    beam: list[Array] = field(default_factory=list)
    identities: list[Keys] = field(default_factory=list)
    particles: set[int] = field(default_factory=set)
    events: int = 0


def _gather(paths: Sequence[Path], views: Sequence[Sequence[Readout]], binnings: Sequence[_Binning]) -> _Gathered:
    gathered = _Gathered([[] for _ in views], [[] for _ in views])
    for events, chunks in _read(paths, views):
        room = MOST_CLASSIFIED - gathered.events
        for view, (showers, binning) in enumerate(zip(chunks, binnings, strict=True)):
            bins = showers.bins(binning.edges)
            histograms = showers.histograms(bins)
            gathered.histograms[view].append(histograms)
            if room > 0:
                groups = describe(showers, bins, histograms, binning.lattices)
                gathered.features[view].append({name: each[:room].astype(np.float32) for name, each in groups.items()})
        if room > 0:
            gathered.beam.append(_beam(events)[:room])
        gathered.identities.append(event_identities(events))
        gathered.particles.update(events.primaries["PDG"].tolist())
        gathered.events += len(events)
    if not gathered.events:
        raise UserError("The candidate sample has no events.")
    return gathered


def _beam(events: Events) -> Array:
    """Shape (events, 7): each primary's energy, start and direction, in units of a difference that does not matter."""
    energy = np.log(total_energy(events.primaries)) / ENERGY_TOLERANCE
    start = events.primaries["vertex"] / POSITION_TOLERANCE_MM
    return np.column_stack([energy, start, directions(events) / DIRECTION_TOLERANCE])


def _classified(reference: _Gathered, candidate: _Gathered, view: int) -> Discrimination | None:
    beam = np.concatenate([*reference.beam, *candidate.beam])
    is_candidate = np.arange(len(beam)) >= sum(map(len, reference.beam))
    chunks = [*reference.features[view], *candidate.features[view]]
    groups = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
    return discriminate(groups, is_candidate, beam[:, np.ptp(beam, axis=0) > 1])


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
    largest = max(trial, key=lambda chunk: chunk[0].events)
    binnings = [_Binning.of(showers, view) for showers, view in zip(largest, readouts, strict=True)]
    del trial, largest

    first = _gather(reference, readouts, binnings)
    second = _gather(candidate, candidate_readouts, binnings)
    require_independent(np.concatenate(first.identities), np.concatenate(second.identities))
    results = []
    for index, (name, view) in enumerate(views.items()):
        trusted, tested = (np.concatenate(sample.histograms[index]) for sample in (first, second))
        expected, found = _figures(trusted), _figures(tested)
        profiles = {
            title: _profile(binnings[index].edges[at], trusted[:, at], tested[:, at])
            for at, title in enumerate(PROFILES)
        }
        shifts = {key: found[key].relative_to(value) for key, value in expected.items()}
        results.append(View(name, str(view[0].rule), expected, shifts, profiles, _classified(first, second, index)))
    return Comparison(labels, (first.events, second.events), results, particles=sorted(first.particles))
