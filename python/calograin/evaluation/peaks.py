"""The two papers' measures of resolution, which are fits to the peak of a distribution."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from iminuit import Minuit
from scipy.special import gammainc, ndtr

from calograin.evaluation.measured import FAILED, Measured
from calograin.evaluation.moments import Sample

FEWEST_EVENTS = 30
FEWEST_BINS = 4
MOST_BINS = 60


@dataclass(frozen=True)
class PeakFit:
    resolution: Measured
    edges: Sample | None = None
    expected: Sample | None = None
    """The fitted number of events in each bin."""


def _edges(values: Sample, low: float, high: float) -> Sample:
    """Bins for a range. A calibrated count takes few values, so its edges go halfway between them."""
    edges = np.linspace(low, high, MOST_BINS + 1)
    distinct = np.unique(values)
    if len(distinct) > len(values) / 2 or len(distinct) < 2:
        return edges
    gaps = np.diff(distinct)
    halfway = np.concatenate([distinct[:1] - gaps[0] / 2, distinct[:-1] + gaps / 2, distinct[-1:] + gaps[-1] / 2])
    return np.unique(halfway[np.abs(halfway[:, None] - edges).argmin(axis=0)])


def _fit(values: Sample, edges: Sample, cdf: Callable[..., Sample], start: dict[str, Any]) -> tuple[Any, PeakFit]:
    """A binned likelihood fit of the shape within the edges. `start` has (value, low, high) for each parameter."""
    counts = np.histogram(values, edges)[0]
    if len(counts) < max(FEWEST_BINS, len(start) + 2) or counts.sum() < FEWEST_EVENTS:
        return None, PeakFit(FAILED)

    def shares(parameters: Any) -> Sample:
        probabilities = np.diff(cdf(edges, *parameters)) + 1e-12
        return probabilities / probabilities.sum()

    minuit = Minuit(lambda p: -counts @ np.log(shares(p)), [s[0] for s in start.values()], name=list(start))
    minuit.errordef = Minuit.LIKELIHOOD
    minuit.limits = [s[1:] for s in start.values()]
    minuit.migrad().hesse()
    resolution = Measured(float(minuit.values["resolution"]), float(minuit.errors["resolution"]))
    # A distribution with no peak above zero drives the fit to its limit.
    stuck = any(minuit.values[name] < 1.05 * start[name][1] for name in ("peak", "resolution"))
    if stuck or not minuit.valid or resolution.failed or resolution.error > resolution.value / 2:
        return None, PeakFit(FAILED)
    return minuit.values, PeakFit(resolution, edges, counts.sum() * shares(minuit.values))


def _core(values: Sample) -> tuple[float, float]:
    """A peak and width to start from, which tails do not disturb."""
    low, middle, high = np.quantile(values, [0.1587, 0.5, 0.8413]) if len(values) else (0, 0, 0)
    return float(middle), float(high - low) / 2


def _gauss_cdf(x: Sample, peak: float, resolution: float) -> Sample:
    return ndtr((x - peak) / (peak * resolution))


def gauss_fit(values: Sample) -> PeakFit:
    """σ/μ of a Gaussian fitted within 2σ of its peak, as in arXiv:2101.08150. The range is found by iteration."""
    peak, sigma = _core(values)
    if peak <= 0 or sigma <= 0:
        return PeakFit(FAILED)
    result = PeakFit(FAILED)
    for _ in range(4):
        start = {"peak": (peak, peak / 10, None), "resolution": (sigma / peak, sigma / peak / 10, None)}
        fitted, result = _fit(values, _edges(values, peak - 2 * sigma, peak + 2 * sigma), _gauss_cdf, start)
        if fitted is None:
            break
        peak, sigma = fitted["peak"], fitted["peak"] * fitted["resolution"]
    return result


def _gamma_cdf(x: Sample, peak: float, resolution: float, skew: float) -> Sample:
    shape = 4 / skew**2
    scale = peak * resolution / np.sqrt(shape)
    return gammainc(shape, np.maximum((x - peak) / scale + shape - 1, 0))


def gamma_fit(values: Sample) -> PeakFit:
    """√k θ / peak of a shifted gamma distribution, as in arXiv:2604.27853.

    The parameters are the peak, that ratio and the skew 2/√k, which stay finite as the shape turns Gaussian. The bins
    reach 4σ below the peak and 6σ above, so that one far event cannot move the shift and with it the width.
    """
    peak, sigma = _core(values)
    if peak <= 0 or sigma <= 0:
        return PeakFit(FAILED)
    start = {
        "peak": (peak, peak / 10, None),
        "resolution": (sigma / peak, sigma / peak / 10, None),
        "skew": (0.2, 0.01, 1.9),
    }
    return _fit(values, _edges(values, peak - 4 * sigma, peak + 6 * sigma), _gamma_cdf, start)[1]
