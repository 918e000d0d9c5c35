"""What a design costs."""

from calograin.errors import UserError, choices
from calograin.readout.size import Size
from calograin.study.costs import ANY_MATERIAL, Prices, UnitPrices


def cost(size: Size | None, prices: Prices | None) -> float:
    """With no prices it is the number of channels."""
    return sum(costs_by_collection(size, prices).values())


def costs_by_collection(size: Size | None, prices: Prices | None) -> dict[str, float]:
    """The terms of a design's cost. A size that names no collections has one, whose name is empty."""
    if size is None:
        raise UserError("Costs need the cells' geometry. Give detector.geometry, with a segmentation that has sizes.")
    shares = size.shares or {"": size}
    if prices is None:
        return {name: share.channels for name, share in shares.items()}
    for name in sorted(prices.collections.keys() - shares.keys()):
        raise UserError(f"The study does not use the collection '{name}'. {choices(name, shares)}")
    return {name: _cost_of(name, share, prices.for_collection(name)) for name, share in shares.items()}


def _cost_of(name: str, size: Size, prices: UnitPrices) -> float:
    if not prices.currencies:
        raise UserError(f"{name} has no price. Give one for all collections, or under prices.collections.{name}.")
    total = 0.0
    if prices.channel:
        total += size.channels * prices.channel.value
    if prices.sensor:
        total += size.sensor_area_m2 * prices.sensor.value
    if not prices.absorber:
        return total
    if size.absorbers is None:
        raise UserError(
            f"The absorber's mass is unknown in {name}. Name the compact file if its hits are from an older calograin, "
            f"or else leave the price out with prices.collections.{name}.absorber = {{}}."
        )
    has_plates = not all(each.sensitive for each in size.absorbers)
    for absorber in size.absorbers:
        if price := prices.absorber.get(absorber.material) or prices.absorber.get(ANY_MATERIAL):
            total += absorber.kg * price.value
        # A sampling calorimeter may start with a bare sensor, which is paid for by its area.
        elif not (absorber.sensitive and has_plates):
            remedy = choices(absorber.material, prices.absorber)
            raise UserError(f"The absorber {absorber.material} has no price for {name}. {remedy}")
    return total


def cost_unit(prices: Prices | None) -> str:
    return min(prices.currencies) if prices else "channels"
