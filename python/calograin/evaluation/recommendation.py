"""Cost against resolution. Designs are chosen on validation events, so that their test figures do not flatter."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from calograin.errors import UserError, choices
from calograin.evaluation.measured import Measured
from calograin.evaluation.moments import Sample
from calograin.evaluation.results import Result
from calograin.readout.channels import Size
from calograin.study.costs import ANY_MATERIAL, Prices, Requirement

WINDOW = 2.5
FEWEST_EVENTS = 30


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


def resolution_in_spectrum(events: Sample, energy: float) -> float:
    """σ / (E dμ/dE) at one energy, from nearby events: μ is a line there, and σ² a power of the energy.

    `events` has the shape (2, events): the estimates and the true energies.
    """
    estimate, truth = events
    distance = np.abs(np.log(truth / energy))
    near = distance <= max(np.log(WINDOW), np.sort(distance)[:FEWEST_EVENTS][-1])
    x, y = truth[near] / energy, estimate[near] / energy
    slope, offset = np.polyfit(x, y, 1, w=x**-0.5)
    squares, basis = (y - slope * x - offset) ** 2, np.column_stack([x**0, np.log(x)])
    if slope <= 0 or not squares.any():
        return np.inf
    terms = np.array([np.log(np.mean(squares / x)), 1])
    for _ in range(8):  # Fisher scoring of a Gaussian likelihood.
        terms += np.clip(np.linalg.lstsq(basis, squares / np.exp(basis @ terms) - 1)[0], -1, 1)
    return float(np.exp(terms[0] / 2) / slope)


@dataclass(frozen=True, eq=False)
class Option:
    result: Result
    cost: float
    validation: dict[float, float]
    """The resolution on validation events, at each test energy."""

    @property
    def merit(self) -> float:
        return float(np.mean(np.log(list(self.validation.values()))))

    def tested(self, requirement: Requirement) -> Measured:
        return self.result.points[self.result.energies.index(requirement.energy)].resolution

    def verdict(self, requirement: Requirement) -> str:
        """What the test events say. Within two standard errors of the limit they cannot tell."""
        figure = self.tested(requirement)
        if figure.failed or abs(figure.value - requirement.resolution) <= 2 * figure.error:
            return "too close to tell"
        return "met" if figure.value < requirement.resolution else "missed"


class Recommendation:
    def __init__(self, results: Sequence[Result], prices: Prices | None, requirements: Sequence[Requirement]) -> None:
        self.requirements = requirements
        self.unit = min(prices.currencies) if prices else "channels"
        options = [
            Option(r, cost(r.size, prices), {e: resolution_in_spectrum(r.validation, e) for e in r.energies})
            for r in results
        ]
        self.options = sorted(options, key=lambda option: (option.cost, option.merit))
        self.front: list[Option] = []
        """From the cheapest, those that no other beats at the same cost or less."""
        for option in self.options:
            if not self.front or option.merit < self.front[-1].merit:
                self.front.append(option)
        self.qualified = [o for o in self.options if all(o.validation[r.energy] <= r.resolution for r in requirements)]
        """From the cheapest, those that meet every requirement."""
