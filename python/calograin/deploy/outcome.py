"""What inference writes, and its account of it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from calograin.deploy.card import ENERGY
from calograin.deploy.model import FLAGS

PREFIX = "Calograin"
"""Of every collection that inference adds, unless the user gives another."""


@dataclass
class Outcome:
    events: int = 0
    clusters: int = 0
    flagged_by_task: Counter[str] = field(default_factory=Counter)
    """Clusters that are outside the training range of the task's model, or that none of its models covers."""
    not_covered_by_task: Counter[str] = field(default_factory=Counter)
    waived: dict[str, str] = field(default_factory=dict)
    """The cause of each check that failed, and was allowed to."""

    @property
    def flagged(self) -> int:
        return self.flagged_by_task[ENERGY]

    @property
    def not_covered(self) -> int:
        return self.not_covered_by_task[ENERGY]

    def count(self, types: NDArray[np.int32], tasks: Iterable[str]) -> None:
        self.clusters += len(types)
        for task in tasks:
            self.flagged_by_task[task] += int(np.count_nonzero(types & FLAGS[task].out_of_range))
            self.not_covered_by_task[task] += int(np.count_nonzero(types & FLAGS[task].not_covered))
