"""The resolution at one energy from training events, which have a spectrum. Designs are chosen on it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from calograin.evaluation.measured import FAILED, Measured
from calograin.evaluation.moments import Sample
from calograin.evaluation.performance import Estimates, evaluate
from calograin.tasks.base import Answers, Unseen
from calograin.tasks.energy.scores import named_figures, term

REACH = np.log(2)
"""Events count within this distance in ln E. A constant term then bends σ(E) too little to matter: under 1%."""
RATIO_REACH = np.log(6)
"""The ratio of two estimators' resolutions changes far more slowly."""
FEWEST_EVENTS = 100
"""The reach grows until it has so many."""
SCORING_STEPS = 12


class HeldOut(NamedTuple):
    """Training events that a fit on nearly all others has not seen."""

    estimate: Sample
    from_half: Sample
    """The estimate of the repeat that has not seen the event either."""
    truth: Sample


class _LocalFit(NamedTuple):
    log_resolution: float
    influence: Sample
    """Each event's first-order effect on it. The root of their sum of squares is its error."""


def _weights(distance: Sample, reach: float) -> Sample:
    """They taper to zero, no farther out than the spectrum's top: the events there are an estimator's worst."""
    enough = np.sort(np.abs(distance))[:FEWEST_EVENTS][-1]
    return np.maximum(1 - (distance / max(min(reach, distance.max()), 1.001 * enough, 1e-9)) ** 2, 0)


def _solver(basis: Sample, weights: Sample) -> Sample:
    """The matrix that takes values to the coefficients of their weighted least-squares fit."""
    return np.linalg.pinv(basis * np.sqrt(weights)[:, None]) * np.sqrt(weights)


def _local_fit(estimate: Sample, truth: Sample, energy: float, reach: float) -> _LocalFit | None:
    """Of ln(σ / (E dμ/dE)), where μ is a + bE + cE ln E and σ² is a power of the energy."""
    weights = _weights(np.log(truth / energy), reach)
    near = weights > 0
    x, y, weights = truth[near] / energy, estimate[near] / energy, weights[near]

    mean_basis = np.column_stack([np.ones(len(x)), x, x * np.log(x) - x])
    mean_solver = _solver(mean_basis, weights / x)
    residuals = y - mean_basis @ (mean_solver @ y)
    slope = mean_solver[1] @ y
    if not (slope > 0 and residuals.any()):
        return None

    width_basis = np.column_stack([np.ones(len(x)), np.log(x)])
    width_solver = _solver(width_basis, weights)
    terms = np.array([np.log(np.average(residuals**2 / x, weights=weights)), 1])
    for _ in range(SCORING_STEPS):  # Fisher scoring, which makes the mean of the excess zero for any distribution.
        excess = residuals**2 / np.exp(width_basis @ terms) - 1
        terms += np.clip(width_solver @ excess, -1, 1)

    influence = np.zeros(len(truth))
    influence[near] = width_solver[0] * excess / 2 - mean_solver[1] * residuals / slope
    return _LocalFit(float(terms[0] / 2 - np.log(slope)), influence)


def resolution_in_spectrum(events: Sample, energy: float, held_out: HeldOut | None = None) -> Measured:
    """σ / (E dμ/dE) at one energy. `events` has the shape (2, events): the repeats' estimates and the true energies.

    A repeat learns from half of the events, and so is worse than the estimator that is tested. The `held_out` events
    measure by how much, and the figure is scaled by that ratio.
    """
    estimate, truth = events
    if not len(truth):
        return FAILED
    if not (fit := _local_fit(estimate, truth, energy, REACH)):
        return FAILED
    log_resolution, variance = fit.log_resolution, np.sum(fit.influence**2)
    if held_out:
        whole = _local_fit(held_out.estimate, held_out.truth, energy, RATIO_REACH)
        half = _local_fit(held_out.from_half, held_out.truth, energy, RATIO_REACH)
        if not (whole and half):
            return FAILED
        log_resolution += whole.log_resolution - half.log_resolution
        variance += np.sum((whole.influence - half.influence) ** 2)
    return Measured(float(np.exp(log_resolution)), float(np.exp(log_resolution) * np.sqrt(variance)))


def _held_out(unseen: Unseen) -> HeldOut | None:
    whole, half = unseen.from_nearly_all, unseen.from_half
    if not whole:
        return None
    _, in_whole, in_half = np.intersect1d(whole.truth["number"], half.truth["number"], return_indices=True)
    whole, half = whole[in_whole], half[in_half]
    return HeldOut(
        whole.outputs["estimate"].astype(float), half.outputs["estimate"].astype(float), half.truth["energy"]
    )


def _moved(answers: Answers, energy: float) -> Estimates:
    """Events near an energy, as if they had it. Their errors scale as a stochastic term does."""
    truth = answers.truth["energy"]
    scale = np.sqrt(energy / truth)
    errors = (answers.outputs["estimate"] - truth) * scale
    return Estimates(energy + errors, answers.outputs["uncertainty"] * scale, np.zeros(len(truth), bool))


class SpectrumValidation:
    """The resolution comes from local fits, and the other figures from the events near an energy."""

    def __init__(self, unseen: Unseen, energies: Sequence[float]) -> None:
        self._answers, self._held_out, self._energies = unseen.from_half, _held_out(unseen), energies

    def __call__(self, name: str, energy: float | None) -> Measured:
        answers = self._answers
        if energy is None:
            return term(name, self._energies, self)
        if name == "resolution":
            events = np.vstack([answers.outputs["estimate"], answers.truth["energy"]])
            return resolution_in_spectrum(events, energy, self._held_out)
        if not len(answers):
            return FAILED
        (point,) = evaluate({energy: _moved(answers.near(energy), energy)})
        return named_figures(point)[name]
