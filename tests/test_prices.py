"""Prices that differ by collection."""

import pytest
from calograin.campaign.designs import total_size
from calograin.errors import UserError
from calograin.evaluation.costs import cost, costs_by_collection
from calograin.study.costs import Prices
from calograin.study.load import validate
from geometries import collection_of, readout

PLATE_KG = 10 * 10 * 0.3 * 11.35e-3


def split_costs(prices):
    """Of two layers in Front and eight in Back, each with 400 cells in 0.01 m²."""
    size = total_size([readout(collection_of("split", name)) for name in ("Back", "Front")])
    prices = prices and validate(Prices, prices)
    costs = costs_by_collection(size, prices)
    assert cost(size, prices) == sum(costs.values())
    return costs


def test_a_collections_prices_replace_the_common_ones_key_by_key():
    common = {"channel": "2 EUR", "sensor": "1 EUR/cm2", "absorber": {"Lead": "10 EUR/kg"}}
    front = 1600 + 200 + 2 * PLATE_KG * 10
    assert split_costs(common) == pytest.approx({"Front": front, "Back": 4 * front})
    own = {"Back": {"sensor": "100 EUR/m2", "absorber": "1 EUR/kg"}}
    assert split_costs(common | {"collections": own}) == pytest.approx({"Front": front, "Back": 6408 + 8 * PLATE_KG})
    assert split_costs(common | {"collections": {"Back": {"absorber": {}}}})["Back"] == pytest.approx(7200)
    assert split_costs(None) == {"Front": 800, "Back": 3200}


@pytest.mark.parametrize(
    ("prices", "cause"),
    [
        ({"channel": "1 EUR", "collections": {"Bak": {"channel": "2 EUR"}}}, "'Bak'. Did you mean 'Back'"),
        ({"channel": "1 EUR", "collections": {"Back": {"sensor": "2 CHF/m2"}}}, "in CHF and EUR"),
        ({"collections": {"Back": {"channel": "2 EUR"}}}, "Front has no price"),
        ({"collections": {"Back": {}}}, "Give a price"),
        ({"collections": {"Back": {"sensors": "2 EUR/m2"}}}, "collections.Back.sensors: .* Did you mean 'sensor'"),
        (
            {"channel": "1 EUR", "collections": {"Back": {"absorber": {"Iron": "2 EUR/kg"}}}},
            "Lead has no price for Back",
        ),
    ],
)
def test_wrong_prices_are_refused(prices, cause):
    with pytest.raises(UserError, match=cause):
        split_costs(prices)
