"""Cost against resolution. Designs are chosen on validation events, so that their test figures do not flatter."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from calograin.errors import UserError, choices
from calograin.evaluation.measured import Measured
from calograin.evaluation.results import Result
from calograin.evaluation.validation import resolution_in_spectrum
from calograin.readout.channels import Size
from calograin.study.costs import ANY_MATERIAL, Prices, Requirement


def cost(size: Size | None, prices: Prices | None) -> float:
    """With no prices it is the number of channels."""
    if size is None:
        raise UserError("Costs need the cells' geometry. Give detector.geometry, with a Cartesian grid.")
    if prices is None:
        return size.channels
    total = sum(
        n * price.value for n, price in ((size.channels, prices.channel), (size.sensor_area_m2, prices.sensor)) if price
    )
    if prices.absorber and not size.absorbers:
        raise UserError("The absorber's mass is known only for calograin's layered stacks. Leave its price out.")
    for absorber in (size.absorbers or ()) if prices.absorber else ():
        if not (price := prices.absorber.get(absorber.material) or prices.absorber.get(ANY_MATERIAL)):
            raise UserError(
                f"The absorber {absorber.material} has no price. {choices(absorber.material, prices.absorber)}"
            )
        total += absorber.kg * price.value
    return total


def verdict(figure: Measured, requirement: Requirement) -> str:
    """Within two standard errors of the limit, a figure cannot tell."""
    if figure.failed or abs(figure.value - requirement.resolution) <= 2 * figure.error:
        return "too close to tell"
    return "met" if figure.value < requirement.resolution else "missed"


@dataclass(frozen=True, eq=False)
class Option:
    result: Result
    cost: float
    validation: dict[float, Measured]
    """The resolution on validation events, at each test energy."""

    def _ranked_value(self, energy: float) -> float:
        return np.inf if self.validation[energy].failed else self.validation[energy].value

    @property
    def merit(self) -> float:
        return float(np.mean([np.log(self._ranked_value(energy)) for energy in self.validation]))

    def excess(self, requirements: Sequence[Requirement]) -> float:
        """The largest of its validation figures, in units of their limits."""
        return max((self._ranked_value(each.energy) / each.resolution for each in requirements), default=0)

    def tested(self, requirement: Requirement) -> Measured:
        return self.result.points[self.result.energies.index(requirement.energy)].resolution

    def verdict(self, requirement: Requirement) -> str:
        """What the test events say."""
        return verdict(self.tested(requirement), requirement)

    def ruled_out(self, requirement: Requirement) -> bool:
        """The validation or the test events clearly miss it, and the others at least lean that way."""
        figures = [each for each in (self.validation[requirement.energy], self.tested(requirement)) if not each.failed]
        missed = any(verdict(figure, requirement) == "missed" for figure in figures)
        return missed and all(figure.value > requirement.resolution for figure in figures)


class Recommendation:
    def __init__(self, results: Sequence[Result], prices: Prices | None, requirements: Sequence[Requirement]) -> None:
        self.requirements = requirements
        self.unit = min(prices.currencies) if prices else "channels"
        options = [
            Option(
                result,
                cost(result.size, prices),
                {e: resolution_in_spectrum(result.validation, e, result.held_out) for e in result.energies},
            )
            for result in results
        ]
        self.options = sorted(options, key=lambda option: (option.cost, option.merit))
        self.front: list[Option] = []
        """From the cheapest, those that no other beats at the same cost or less."""
        for option in self.options:
            if not self.front or option.merit < self.front[-1].merit:
                self.front.append(option)
        self.qualified = [option for option in self.options if option.excess(requirements) <= 1]
        """From the cheapest, those that meet every requirement."""
        cheaper = self.options[: self.options.index(self.qualified[0])] if self.qualified else self.options
        self.undecided = [option for option in cheaper if not any(map(option.ruled_out, requirements))]
        """Those cheaper still, which more events might show to meet them."""
        self.nearest = min(self.undecided or self.options, key=lambda option: option.excess(requirements))
