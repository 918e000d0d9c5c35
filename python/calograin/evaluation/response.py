"""The slope of the mean response, which turns a spread of estimates into a spread of true energies."""

import numpy as np

from calograin.evaluation.measured import FAILED, Measured
from calograin.evaluation.moments import Sample

NEIGHBOURS = 5


def _fit(basis: Sample, values: Sample, errors: Sample, slope: Sample) -> tuple[float, Measured]:
    """A linear fit's χ², and slope · coefficients. A poor fit's error grows by √(χ²/ndf)."""
    terms = min(len(slope), len(values))
    design = basis[:, :terms] / errors[:, None]
    solver = np.linalg.pinv(design)
    chi2 = float(np.sum((design @ solver @ (values / errors) - values / errors) ** 2))
    weights = slope[:terms] @ solver
    scale = max(1, chi2 / max(len(values) - terms, 1))
    return chi2, Measured(float(weights @ (values / errors)), float(np.sqrt(scale) * np.linalg.norm(weights)))


def log_slopes(energies: Sample, means: Sample, errors: Sample) -> list[Measured]:
    """d ln μ / d ln E at each energy, which is 1 for a response proportional to the energy.

    Two curves are fitted to the nearest five energies, and the better one is used: a + bE + cE ln E, which is exact
    for an estimator that shrinks toward a value, and a parabola in ln μ against ln E, which is exact for a power law.
    Local fits follow a response that bends, also at the end points, where a global polynomial would swing. One energy
    alone says nothing of the slope, so there it is taken as 1.
    """
    if len(energies) == 1:
        return [Measured(1, 0)]
    usable = np.flatnonzero((means > 0) & (errors > 0))
    slopes = [FAILED] * len(energies)
    for index in usable if len(usable) > 1 else []:
        near = usable[np.argsort(np.abs(np.log(energies[usable] / energies[index])))[:NEIGHBOURS]]
        x, y, error = energies[near] / energies[index], means[near] / means[index], errors[near] / means[index]
        line = _fit(np.column_stack([x**0, x, x * np.log(x)]), y, error, np.array([0, 1, 1]))
        power = _fit(np.vander(np.log(x), 3, increasing=True), np.log(y), error / y, np.array([0, 1, 0]))
        slopes[index] = power[1] if power[0] < line[0] - 1e-6 else line[1]
    return slopes
