"""The slope of the mean response, which turns a spread of estimates into a spread of true energies."""

import numpy as np

from calograin.evaluation.measured import FAILED, Measured
from calograin.evaluation.moments import Sample

DEGREE = 2
NEIGHBOURS = 5


def log_slopes(energies: Sample, means: Sample, errors: Sample) -> list[Measured]:
    """d ln μ / d ln E at each energy, which is 1 for a response proportional to the energy.

    A parabola in ln E is fitted to ln μ at the nearest five energies. That follows a response which bends, also at the
    end points, where a global polynomial would swing. Where the parabola fits badly, the error grows by √(χ²/ndf). One
    energy alone says nothing of the slope, so there it is taken as 1.
    """
    if len(energies) == 1:
        return [Measured(1, 0)]
    usable = (means > 0) & (errors > 0)
    x = np.log(energies[usable])
    y, weights = np.log(means[usable]), (means[usable] / errors[usable])
    slopes = []
    for energy, good in zip(energies, usable, strict=True):
        if not good or len(x) < 2:
            slopes.append(FAILED)
            continue
        near = np.argsort(np.abs(x - np.log(energy)))[:NEIGHBOURS]
        design = np.vander(x[near] - np.log(energy), min(DEGREE + 1, len(near)), increasing=True) * weights[near, None]
        solver = np.linalg.pinv(design)
        coefficients = solver @ (y[near] * weights[near])
        chi2 = np.sum((design @ coefficients - y[near] * weights[near]) ** 2)
        scale = max(1, chi2 / max(len(near) - len(coefficients), 1))
        slopes.append(Measured(float(coefficients[1]), float(np.sqrt(scale) * np.linalg.norm(solver[1]))))
    return slopes
