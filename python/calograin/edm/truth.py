"""What is true of an event, whatever task asks."""

import numpy as np
from numpy.typing import NDArray

TRUTH = np.dtype(
    [
        ("energy", "f8"),
        ("pdg", "i4"),
        ("vertex", "f4", 3),
        ("direction", "f4", 3),
        ("beam", "i4"),
        ("number", "i8"),
    ]
)
"""The primary's total energy, code, starting point and unit vector. "beam" is its beam's place among a task's, and
"number" the event's place in that beam's training or test files."""

Truth = NDArray[np.void]
"""One TRUTH for each event. It may have further fields."""
