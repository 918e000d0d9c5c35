"""Depths and masses that are measured in the built geometry, against sums over the compact files' slices."""

import numpy as np
import pytest
from calograin import paths
from calograin.campaign.designs import total_size
from calograin.errors import UserError
from calograin.evaluation.costs import costs_by_collection
from calograin.study.costs import Prices
from geometries import collection_of, described, edited, readout

# The Particle Data Group's, in mm and g/cm³. ROOT's formulas for them differ by up to a percent.
X0 = {"Lead": 5.612, "Iron": 17.57, "Silicon": 93.70}
DENSITY = {"Lead": 11.35, "Iron": 7.874, "TungstenDens24": 17.8, "Steel235": 7.85}
SID = paths.GEOMETRIES["sid"]
SIDES = 12
SID_ECAL = [(0, 1.0)] + 20 * [(2.5, 3.75)] + 10 * [(5, 6.25)]
"""Each layer's plate and its whole thickness, in mm."""


def size_of(compact, name="Hits", **settings):
    return readout(collection_of(compact, name), **settings).channels.size()


def staves_litres(radius, length, layers):
    """A layer is as wide as its stave is at the layer's front."""
    plates, thicknesses = np.transpose(layers)
    widths = 2 * np.tan(np.pi / SIDES) * (radius + np.cumsum(thicknesses) - thicknesses)
    return SIDES * length * widths @ plates / 1e6


def endcaps_litres(inner, outer, layers):
    return 2 * SIDES * np.tan(np.pi / SIDES) * (outer**2 - inner**2) * np.sum(layers, axis=0)[0] / 1e6


@pytest.mark.parametrize(
    ("name", "layers", "material", "litres"),
    [
        ("EcalBarrelHits", SID_ECAL, "TungstenDens24", lambda layers: staves_litres(1265, 3530, layers)),
        ("EcalEndcapHits", SID_ECAL, "TungstenDens24", lambda layers: endcaps_litres(210, 1250, layers)),
        ("HcalBarrelHits", 75 * [(10, 16.5)], "TungstenDens24", lambda layers: staves_litres(1419, 3530, layers)),
        ("HcalEndcapHits", 60 * [(20, 26.5)], "Steel235", lambda layers: endcaps_litres(500, 2656.5, layers)),
    ],
)
def test_sid_has_the_material_of_its_xml(name, layers, material, litres):
    for count in (len(layers), 23):
        size = size_of(SID, name, select={"layer": f":{count + 1}"})
        assert size.depth_mm == pytest.approx(np.sum(layers[:count], axis=0)[1])
        kg = sum(each.kg for each in size.absorbers if each.material == material)
        assert kg == pytest.approx(litres(layers[:count]) * DENSITY[material])


def test_sids_ecal_is_as_deep_as_a_stack_of_its_slices(tmp_path):
    def layer(repeat, *slices):
        tags = "".join(
            f'<slice material="{name}" thickness="{mm}*mm" sensitive="{str(name == "Silicon").lower()}"/>'
            for name, mm in (*slices, ("Silicon", 0.32), ("Copper", 0.05), ("Kapton", 0.3), ("Air", 0.33))
        )
        return f'<layer repeat="{repeat}">{tags}</layer>'

    thin, thick = ([("TungstenDens24", mm), ("Air", 0.25)] for mm in (2.5, 5))
    compact = edited(
        "stack",
        tmp_path,
        ("</includes>", f'<gdmlFile ref="{SID.parent}/SiD/SiD_Materials.xml"/></includes>'),
        ('<layer repeat="10">', layer(1) + layer(20, *thin) + layer(10, *thick) + "<!--"),
        ("</layer>\n    </detector>", "--></detector>"),
    )
    # The outline has the driver's own sums, which no measurement enters.
    assert collection_of(compact).outline.endswith("138.5 mm and 25.7 X0 deep")
    stack = size_of(compact, max_depth="18 X0")
    for name in ("EcalBarrelHits", "EcalEndcapHits"):
        size = size_of(SID, name, max_depth="18 X0")
        assert (size.layers, size.depth_x0, size.depth_lambda) == pytest.approx(
            (24, stack.depth_x0, stack.depth_lambda)
        )


def test_sids_calorimeters_add_up_where_they_lie_in_a_row():
    def total(*names):
        return total_size([readout(collection_of(SID, f"{name}Hits")) for name in names])

    barrel = total("HcalBarrel", "EcalBarrel")
    assert barrel.depth_mm == pytest.approx(138.5 + 1237.5)
    assert total("EcalBarrel", "EcalEndcap").depth_mm == pytest.approx(138.5)
    assert total("EcalBarrel", "HcalEndcap").depth_mm == pytest.approx(1590)
    assert total("EcalEndcap", "HcalEndcap", "HcalPlug").depth_mm == pytest.approx(138.5 + 1590 + 280)
    # The ECAL's first layer has no plate, and its silicon needs no price by the kg.
    costs = costs_by_collection(barrel, Prices(absorber={"TungstenDens24": "1 EUR/kg"}))
    assert costs["EcalBarrelHits"] == pytest.approx(staves_litres(1265, 3530, SID_ECAL) * 17.8)


def test_two_stacks_in_a_row_with_their_own_readouts(tmp_path):
    hcal = """<detector id="2" name="Hcal" type="calograin_LayeredStack" readout="Rear">
        <dimensions x="1*m" y="1*m" zmin="80*mm"/><layer repeat="4"><slice material="Iron" thickness="20*mm"/>
        <slice material="Silicon" thickness="1*mm" sensitive="yes"/></layer></detector></detectors>"""
    grid = """<readout name="Rear"><segmentation type="CartesianGridXY" grid_size_x="5*cm" grid_size_y="5*cm"/>
        <id>system:8,layer:8,x:32:-16,y:-16</id></readout></readouts>"""
    compact = edited("stack", tmp_path, ("</detectors>", hcal), ("</readouts>", grid))
    front, rear = collection_of(compact), collection_of(compact, "Rear")
    assert front.geometry == described("stack")["collections"]["Hits"]
    alone = readout(rear, max_depth="3 X0")
    assert (alone.channels.size().depth_mm, alone.channels.size().layers) == (42, 2)
    # The layers of the first that are not read still lie in front of the second.
    size = total_size([alone, readout(front, select={"layer": ":3"})])
    assert size.depth_mm == pytest.approx(35 + 42)
    assert size.depth_x0 == pytest.approx(30 / X0["Lead"] + 40 / X0["Iron"] + 7 / X0["Silicon"], rel=0.01)
    assert size.absorber_kg == pytest.approx(3 * 0.03 * DENSITY["Lead"] + 40 * DENSITY["Iron"], rel=1e-3)


def test_summed_modules_each_have_their_sensors():
    apart, summed = size_of("barrel"), size_of("barrel", group={"module": 16})
    assert (summed.sensor_area_m2, summed.depth_mm) == pytest.approx((apart.sensor_area_m2, 200))


def test_depths_need_no_cartesian_grid(tmp_path):
    ring = collection_of(edited("ring", tmp_path, ('"CartesianGridXY"', '"CartesianGridXYStaggered"')))
    assert str(readout(ring, max_depth="11 mm").rule) == "select layer=:4:1"


def test_a_description_without_depths_says_so():
    ring = collection_of("ring")
    sensors = [{key: each[key] for key in each.keys() - {"depth"}} for each in ring.geometry["sensors"]]
    old = type(ring)("Hits", ring.encoding, {**ring.geometry, "sensors": sensors, "absorbers": []})
    assert old.mismatch(ring.geometry) is None
    with pytest.raises(UserError, match="Name its compact file"):
        readout(old, max_depth="11 mm")
    with pytest.raises(UserError, match="mass is unknown in Hits"):
        costs_by_collection(total_size([readout(old)]), Prices(absorber="1 EUR/kg"))
