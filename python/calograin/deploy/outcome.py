"""What inference writes, and its account of it."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from calograin.deploy.model import NOT_COVERED, OUT_OF_RANGE

PREFIX = "Calograin"
"""Of every collection that inference adds."""
CLUSTERS = f"{PREFIX}Clusters"


@dataclass
class Outcome:
    events: int = 0
    flagged: int = 0
    """Clusters whose estimate is outside the training range, or that no model covers."""
    clusters: int = 0
    not_covered: int = 0
    waived: dict[str, str] = field(default_factory=dict)
    """The cause of each check that failed, and was allowed to."""

    def count(self, types: NDArray[np.int32]) -> None:
        self.clusters += len(types)
        self.flagged += int(np.count_nonzero(types & OUT_OF_RANGE))
        self.not_covered += int(np.count_nonzero(types & NOT_COVERED))
