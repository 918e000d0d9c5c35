"""Cost against performance. Designs are chosen on validation events, so that their test figures do not flatter."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from calograin.evaluation.measured import Measured
from calograin.evaluation.results import Quantity, Result


class Subject(NamedTuple):
    """What one ranking is about."""

    task: str
    beam: str


class Limit(NamedTuple):
    """One requirement on one figure."""

    subject: Subject
    figure: str
    quantity: Quantity
    energy: float | None
    value: float

    @property
    def allowed(self) -> float:
        return abs(self.value - self.quantity.ideal)

    def excess(self, figure: Measured) -> float:
        """The figure's distance from its ideal, in units of what is allowed."""
        return np.inf if figure.failed else abs(figure.value - self.quantity.ideal) / self.allowed

    def verdict(self, figure: Measured) -> str:
        """Within two standard errors of the limit, a figure cannot tell."""
        if figure.failed or abs(self.excess(figure) - 1) <= 2 * figure.error / self.allowed:
            return "too close to tell"
        return "met" if self.excess(figure) < 1 else "missed"


@dataclass(frozen=True, eq=False)
class Option:
    design: str
    cost: float
    results: Mapping[Subject, Result]
    ranked_by: Mapping[Subject, str]
    """The figures that rank the designs."""

    @cached_property
    def merits(self) -> dict[Subject, float]:
        """The mean logarithm of each ranking's figure on validation events. A value of zero counts as its error."""
        merits = {}
        for subject, result in self.results.items():
            figures = [result.validation(self.ranked_by[subject], energy) for energy in result.energies]
            values = [np.inf if figure.failed else figure.value or figure.error for figure in figures]
            merits[subject] = float(np.log(np.maximum(values, np.finfo(float).tiny)).mean())
        return merits

    def validated(self, limit: Limit) -> Measured:
        return self.results[limit.subject].validation(limit.figure, limit.energy)

    def tested(self, limit: Limit) -> Measured:
        return self.results[limit.subject].scores.figure(limit.figure, limit.energy)

    def excess(self, *limits: Limit) -> float:
        """The largest on validation events."""
        return max((limit.excess(self.validated(limit)) for limit in limits), default=0)

    def ruled_out(self, limit: Limit) -> bool:
        """The validation or the test events clearly miss it, and the others at least lean that way."""
        figures = [each for each in (self.validated(limit), self.tested(limit)) if not each.failed]
        missed = any(limit.verdict(figure) == "missed" for figure in figures)
        return missed and all(limit.excess(figure) > 1 for figure in figures)


class Recommendation:
    def __init__(self, options: Sequence[Option], limits: Sequence[Limit]) -> None:
        self.limits = limits
        self.options = sorted(options, key=lambda option: (option.cost, sum(option.merits.values())))
        self.chosen = next((option for option in self.options if option.excess(*limits) <= 1), None)
        """The cheapest that meets every requirement."""
        self._cheaper = self.options[: self.options.index(self.chosen)] if self.chosen else self.options
        self.undecided = [option for option in self._cheaper if not any(map(option.ruled_out, limits))]
        """Those cheaper still, which more events might show to meet them."""
        self.nearest = self.chosen or min(self.undecided or self.options, key=self._excess)

    def _excess(self, option: Option) -> float:
        return option.excess(*self.limits)

    def front(self, *subjects: Subject) -> list[Option]:
        """From the cheapest, those that no other matches in all of these rankings, at the same cost or less."""
        front: list[Option] = []
        for option in self.options:
            if not any(all(other.merits[each] <= option.merits[each] for each in subjects) for other in front):
                front.append(option)
        return front

    def binding(self) -> list[Limit]:
        """The requirements that decide, from the one that is missed most narrowly.

        One binds if a cheaper design misses it alone, so that relaxing it changes the answer. If each of them misses
        several, all those of the nearest bind. If the cheapest design meets them all, none does.
        """

        def missed(option: Option) -> list[Limit]:
            return [limit for limit in self.limits if option.excess(limit) > 1]

        nearest_first = [missed(option) for option in sorted(self._cheaper, key=self._excess)]
        alone = [limits[0] for limits in nearest_first if len(limits) == 1]
        return list(dict.fromkeys(alone)) or next(iter(nearest_first), [])
