"""Whether a study's training and test events belong together."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from calograin.campaign.copies import originals
from calograin.campaign.misses import containment
from calograin.campaign.summary import Summary
from calograin.edm.events import offsets_from, owners
from calograin.edm.provenance import MUST_AGREE, Provenance
from calograin.edm.truth import Truth
from calograin.errors import UserError
from calograin.simulation.job import PARTICLES

ENERGY_TOLERANCE = 0.05
"""A test event belongs to a test energy within this fraction of its own. Its estimate is scaled by their ratio."""
FEWEST_TRAINING_EVENTS = 100
FEWEST_TRAINING_ENERGIES = 10
EITHER_CHARGE = {-11: 11, -13: 13, -211: 211}
"""Particles that a calorimeter answers alike, so that a sample may have both."""


def particle_names(codes: Iterable[int]) -> str:
    names = {code: name for name, code in PARTICLES.items()}
    return " and ".join(sorted(names.get(code, f"PDG {code}") for code in set(map(int, codes))))


def check_particles(train: Iterable[int], test: Iterable[int]) -> None:
    """By their PDG codes. A figure is for one particle, which the training events must have. They may have others."""
    train, test = set(train), set(test)
    trained, tested = ({EITHER_CHARGE.get(code, code) for code in codes} for codes in (train, test))
    if len(tested) > 1:
        raise UserError(
            f"The test events are of {particle_names(test)}, which no one figure describes. Make a beam of each."
        )
    if not tested <= trained:
        raise UserError(
            f"The training events are of {particle_names(train)}, and the test events of {particle_names(test)}. Train "
            "on the particle that is tested."
        )


def check_stated_particle(stated: str, found: Iterable[int]) -> None:
    """A beam's files must be of the particle that the study says."""
    found = set(found)
    codes = {EITHER_CHARGE.get(code, code) for code in found}
    if stated in PARTICLES and EITHER_CHARGE.get(PARTICLES[stated], PARTICLES[stated]) not in codes:
        raise UserError(f"It is {stated}, and the test files have {particle_names(found)}. Name the right files.")


def check_physics(test_files: Mapping[str, Provenance]) -> None:
    """Test files are pooled, so they must agree in the physics that they record."""
    for key in ("physics_list", "range_cut_mm"):
        files = {provenance[key]: name for name, provenance in test_files.items() if key in provenance}
        if len(files) > 1:
            found = " and ".join(f"{value} in {name}" for value, name in files.items())
            raise UserError(f"test.files: They have different {MUST_AGREE[key]}: {found}. Make a study of each.")


def check_independent(events: Summary, counts: Sequence[int], names: Sequence[str], training_events: int) -> None:
    """`events` are those of files with these `counts` and `names`. The training events come first."""
    original = originals(events)
    copies = np.flatnonzero(original < np.arange(len(events)))
    if not len(copies):
        return
    flattering = copies[(original[copies] < training_events) & (copies >= training_events)]
    shown = flattering if len(flattering) else copies
    file = owners(offsets_from(np.array(counts)))
    first, second = names[file[original[shown[0]]]], names[file[shown[0]]]
    where = f"{first} has some twice" if first == second else f"{second} has some of {first}"
    if len(flattering):
        problem = f"{len(shown)} events are in both the training and the test files, so the results would flatter"
    else:
        problem = f"{len(shown)} events are copies of others, so the errors would be too small"
    raise UserError(f"{problem}: {where}. Leave copies out, and give each simulation its own seed.")


def check_spectrum(train: Truth, test_energies: Sequence[float]) -> None:
    if len(train) < FEWEST_TRAINING_EVENTS:
        raise UserError(
            f"{len(train)} training events suit the task and reach the calorimeter, and fitting needs "
            f"{FEWEST_TRAINING_EVENTS}. Add events."
        )
    if len(np.unique(train["energy"].round(4))) < FEWEST_TRAINING_ENERGIES:
        raise UserError(
            "The training events have fewer than ten energies, which a fit would learn by heart. Use a spectrum."
        )
    low, high = train["energy"].min(), train["energy"].max()
    if min(test_energies) < 0.9 * low or max(test_energies) > 1.1 * high:
        raise UserError(f"The training events run from {low:.4g} to {high:.4g} GeV, and must cover test.energies.")


def by_test_energy(truth: NDArray[np.float64], test_energies: Sequence[float]) -> dict[float, NDArray[np.intp]]:
    """Which test events belong to each energy."""
    nearest = np.abs(truth[:, None] / np.array(test_energies) - 1).argmin(axis=1)
    groups = {}
    for index, energy in enumerate(test_energies):
        groups[energy] = np.flatnonzero((nearest == index) & (np.abs(truth / energy - 1) <= ENERGY_TOLERANCE))
        if not len(groups[energy]):
            raise UserError(
                f"No test event is within {ENERGY_TOLERANCE:.0%} of {energy:g} GeV. Their total energies run from "
                f"{truth.min():.4g} to {truth.max():.4g} GeV. Change test.energies."
            )
    return groups


def check_test_events(test: Summary, test_energies: Sequence[float]) -> None:
    missed = containment(test).missed
    for energy, events in by_test_energy(test["energy"], test_energies).items():
        if missed[events].all():
            raise UserError(f"Every test event at {energy:g} GeV misses the calorimeter. Aim the beam at it.")
