"""The slope of the mean response, which turns a spread of estimates into a spread of true energies."""

from typing import NamedTuple

import numpy as np

from calograin.evaluation.moments import Sample

NEIGHBOURS = 5
SIGNIFICANT = 2
"""A departure from a proportional response counts only beyond so many standard errors."""
CHI2_TIE = 1e-6


class Slopes(NamedTuple):
    values: Sample
    """d ln μ / d ln E at each energy. It is 1 for a response proportional to the energy, and NaN if unknown."""
    gradients: Sample
    """For propagating errors: row i says how slope i changes with each mean."""


class _Fit(NamedTuple):
    chi2: float
    slope: float
    shifts: Sample
    """How the slope changes when each value moves by its error."""


def _fit(basis: Sample, values: Sample, errors: Sample) -> _Fit:
    """The slope is the second coefficient."""
    design = basis / errors[:, None]
    solver = np.linalg.pinv(design)
    coefficients = solver @ (values / errors)
    chi2 = float(np.sum((design @ coefficients - values / errors) ** 2))
    return _Fit(chi2, float(coefficients[1]), solver[1])


def _share_kept(change: float, error: float) -> float:
    """Of a measured change: none within SIGNIFICANT errors, and smoothly all of it far beyond them."""
    return 1 - (SIGNIFICANT * error / change) ** 2 if abs(change) > SIGNIFICANT * error else 0


def _slope(basis: Sample, values: Sample, errors: Sample) -> _Fit:
    """From 1, to that of a curve with two terms, to that with three, as far as the values demand each step."""
    straight = _fit(basis[:, :2], values, errors)
    curved = _fit(basis, values, errors) if len(values) > 2 else straight
    tilt, bend = straight.slope - 1, curved.slope - straight.slope
    bend_shifts = curved.shifts - straight.shifts
    tilt_kept = _share_kept(tilt, float(np.linalg.norm(straight.shifts)))
    bend_kept = _share_kept(bend, float(np.linalg.norm(bend_shifts)))
    poor_fit = np.sqrt(max(1, curved.chi2 / max(len(values) - 3, 1)))
    shifts = (straight.shifts + bend_kept * bend_shifts) * poor_fit
    return _Fit(straight.chi2 + curved.chi2, 1 + tilt_kept * tilt + bend_kept * bend, shifts)


def log_slopes(energies: Sample, means: Sample, errors: Sample) -> Slopes:
    """Two kinds of curve are fitted to the nearest five energies, and the better one is used.

    a + bE + cE ln E is exact for an estimator that shrinks toward a value, and a parabola in ln μ against ln E for a
    power law. Local fits follow a response that bends, also at the end points, where a global polynomial would swing.
    One energy alone says nothing of the slope, so there it is taken as 1.
    """
    gradients = np.zeros((len(energies), len(energies)))
    if len(energies) == 1:
        return Slopes(np.ones(1), gradients)
    usable = np.flatnonzero((means > 0) & (errors > 0))
    slopes = np.full(len(energies), np.nan)
    for index in usable if len(usable) > 1 else []:
        near = usable[np.argsort(np.abs(np.log(energies[usable] / energies[index])))[:NEIGHBOURS]]
        x, y, error = energies[near] / energies[index], means[near] / means[index], errors[near] / means[index]
        line = _slope(np.column_stack([np.ones(len(x)), x, x * np.log(x) - x]), y, error)
        power_law = _slope(np.vander(np.log(x), 3, increasing=True), np.log(y), error / y)
        best = power_law if power_law.chi2 < line.chi2 - CHI2_TIE else line
        slopes[index], gradients[index, near] = best.slope, best.shifts / errors[near]
        if best is line:  # Its slope is relative to this energy's own mean.
            gradients[index, index] -= line.slope / means[index]
    return Slopes(slopes, gradients)
