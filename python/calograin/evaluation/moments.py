"""Means and widths, with errors that hold for any distribution."""

import numpy as np
from numpy.typing import NDArray

from calograin.evaluation.measured import FAILED, Measured

Sample = NDArray[np.float64]


def mean(values: Sample) -> Measured:
    if len(values) < 2:
        return FAILED
    return Measured(float(values.mean()), float(values.std(ddof=1) / np.sqrt(len(values))))


def width_influence(values: Sample) -> Sample:
    """Each value's first-order effect on the standard deviation. Their mean's error is the width's error."""
    squares = (values - values.mean()) ** 2
    return (squares - squares.mean()) / (2 * values.std() or 1)


def width(values: Sample) -> Measured:
    """The standard deviation. Its error comes from the fourth moment, so tails enlarge it."""
    if len(values) < 2:
        return FAILED
    return Measured(float(values.std(ddof=1)), mean(width_influence(values)).error)
