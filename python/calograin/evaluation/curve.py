"""The usual summary of resolution against energy: α/√E ⊕ c, and optionally ⊕ b/E, with E in GeV."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from calograin.evaluation.measured import FAILED, Measured
from calograin.evaluation.moments import Sample


@dataclass(frozen=True)
class Curve:
    stochastic: Measured
    constant: Measured
    noise: Measured | None
    chi2: float
    degrees_of_freedom: int

    def __call__(self, energy: Sample) -> Sample:
        noise = self.noise.value if self.noise else 0
        return np.sqrt(self.stochastic.value**2 / energy + self.constant.value**2 + (noise / energy) ** 2)


def fit_curve(energies: Sequence[float], resolutions: Sequence[Measured], noise_term: bool = False) -> Curve:
    """A least-squares fit, which is linear in the squares of the terms. Failed points are left out.

    A term's error is how far it rises when its square rises by one standard error. That is the usual error for a term
    well above zero, and an upper limit for one at zero, where the usual error diverges.
    """
    points = np.array([(e, *r) for e, r in zip(energies, resolutions, strict=True) if not r.failed and r.error > 0])
    terms = 3 if noise_term else 2
    if len(points) < terms:
        return Curve(FAILED, FAILED, FAILED if noise_term else None, np.nan, 0)
    energy, value, error = points.T
    basis = np.column_stack([1 / energy, np.ones(len(energy)), 1 / energy**2][:terms])
    # Errors are proportional to the value, so taking them from the data would favour points that fluctuated down.
    squares = value**2
    for _ in range(3):
        sigma = 2 * squares * error / value
        coefficients, residual = nnls(basis / sigma[:, None], value**2 / sigma)
        squares = basis @ coefficients
    errors = np.linalg.norm(np.linalg.pinv(basis / sigma[:, None]), axis=1)
    fitted = [
        Measured(float(np.sqrt(c)), float(np.sqrt(c + e) - np.sqrt(c)))
        for c, e in zip(coefficients, errors, strict=True)
    ]
    return Curve(fitted[0], fitted[1], fitted[2] if noise_term else None, float(residual**2), len(energy) - terms)
