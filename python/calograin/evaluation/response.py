"""The slope of the mean response, which turns a spread of estimates into a spread of true energies."""

import numpy as np

from calograin.evaluation.moments import Sample

NEIGHBOURS = 5


def _fit(basis: Sample, values: Sample, errors: Sample, slope: Sample) -> tuple[float, float, Sample]:
    """A linear fit's χ², slope · coefficients, and how that changes with each value, times √(χ²/ndf) for a poor fit."""
    terms = min(len(slope), len(values))
    design = basis[:, :terms] / errors[:, None]
    solver = np.linalg.pinv(design)
    chi2 = float(np.sum((design @ solver @ (values / errors) - values / errors) ** 2))
    weights = slope[:terms] @ solver / errors
    return chi2, float(weights @ values), weights * np.sqrt(max(1, chi2 / max(len(values) - terms, 1)))


def log_slopes(energies: Sample, means: Sample, errors: Sample) -> tuple[Sample, Sample]:
    """d ln μ / d ln E at each energy, which is 1 for a response proportional to the energy, and NaN if unknown.

    Then a matrix for propagating errors: row i says how slope i changes with each mean.

    Two curves are fitted to the nearest five energies, and the better one is used: a + bE + cE ln E, which is exact
    for an estimator that shrinks toward a value, and a parabola in ln μ against ln E, which is exact for a power law.
    Local fits follow a response that bends, also at the end points, where a global polynomial would swing. One energy
    alone says nothing of the slope, so there it is taken as 1.
    """
    gradients = np.zeros((len(energies), len(energies)))
    if len(energies) == 1:
        return np.ones(1), gradients
    usable = np.flatnonzero((means > 0) & (errors > 0))
    slopes = np.full(len(energies), np.nan)
    for index in usable if len(usable) > 1 else []:
        near = usable[np.argsort(np.abs(np.log(energies[usable] / energies[index])))[:NEIGHBOURS]]
        x, y, error = energies[near] / energies[index], means[near] / means[index], errors[near] / means[index]
        line = _fit(np.column_stack([x**0, x, x * np.log(x)]), y, error, np.array([0, 1, 1]))
        power = _fit(np.vander(np.log(x), 3, increasing=True), np.log(y), error / y, np.array([0, 1, 0]))
        if power[0] < line[0] - 1e-6:
            slopes[index], gradients[index, near] = power[1], power[2] / means[near]
        else:
            slopes[index], gradients[index, near] = line[1], line[2] / means[index]
            gradients[index, index] -= line[2] @ y / means[index]
    return slopes, gradients
