"""What a design costs."""

from calograin.errors import UserError, choices
from calograin.readout.channels import Size
from calograin.study.costs import ANY_MATERIAL, Prices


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


def cost_unit(prices: Prices | None) -> str:
    return min(prices.currencies) if prices else "channels"
