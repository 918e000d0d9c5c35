"""What a design is said to take, where detectors, collections and layers share a readout in less usual ways."""

import numpy as np
import pytest
from calograin import paths
from calograin.edm.events import Hits
from calograin.errors import UserError
from calograin.readout.readout import Collection, Readout, Rule
from calograin.readout.size import Size
from calograin.readout.steps import Group
from geometries import all_cells, collection_of, edited, readout
from helpers import make_events

LEAD = '<slice material="Lead" thickness="3*mm"/>'
SILICON = '<slice material="Silicon" thickness="0.5*mm" sensitive="yes"/>'
PLATE_KG = 10 * 10 * 0.3 * 11.35e-3


def figures(size):
    return size.channels, size.sensor_area_m2, size.depth_mm, size.layers


def test_each_collection_of_a_split_readout_has_its_own_cells():
    front, back = (readout(collection_of("split", name)) for name in ("Front", "Back"))
    assert figures(front.channels.size()) == pytest.approx((800, 0.02, 7, 2))
    assert figures(back.channels.size()) == pytest.approx((3200, 0.08, 35, 8))
    assert set(front.encoding["layer"].decode(all_cells(front.channels))) == {0, 1}
    total = Size.total([front.channels.size(), back.channels.size()])
    assert (*figures(total), total.absorber_kg) == pytest.approx((4000, 0.1, 35, 10, 10 * PLATE_KG))
    # Signatures of designs hash these, and those of older models must stay valid.
    assert front.collection.values_in_use("layer").tolist() == list(range(10))


def test_a_readout_that_is_split_along_its_grid(tmp_path):
    size = readout(collection_of(edited("split", tmp_path, ('key="layer"', 'key="x"')), "Front")).channels.size()
    assert figures(size) == pytest.approx((400, 0.01, 35, 10))


def test_stacks_that_share_a_readout_add_up(tmp_path):
    front = f"""<detector id="2" name="Zero" type="calograin_LayeredStack" readout="Hits">
        <dimensions x="50*mm" y="50*mm" zmin="-100*mm"/><layer repeat="4">{LEAD}{SILICON}</layer></detector>"""
    both = collection_of(edited("stack", tmp_path, ("</detectors>", f"{front}</detectors>")))
    size = readout(both).channels.size()
    assert (*figures(size), size.absorber_kg) == pytest.approx((4400, 0.11, 49, 14, 11 * PLATE_KG))
    assert figures(readout(both, max_depth="8 mm").channels.size()) == pytest.approx((200, 0.005, 7, 2))
    assert figures(readout(both, max_depth="36 mm").channels.size()) == pytest.approx((2800, 0.07, 35, 10))
    with pytest.raises(UserError, match="readout of its own"):
        readout(both, max_depth="18 mm")


@pytest.mark.parametrize("slices", [LEAD.replace("/>", ' repeat="2"/>') + SILICON, LEAD + SILICON + LEAD])
def test_all_of_a_layers_absorber_weighs(tmp_path, slices):
    compact = edited("stack", tmp_path, (LEAD, ""), (SILICON, slices))
    assert readout(collection_of(compact)).channels.size().absorber_kg == pytest.approx(20 * PLATE_KG)


def test_cells_that_are_not_read_need_no_sensor():
    size = readout(collection_of("stack"), select={"x": "0:", "y": "::2"}).channels.size()
    assert (size.channels, size.sensor_area_m2, size.absorber_kg) == pytest.approx((1000, 0.025, 10 * PLATE_KG))


def test_the_largest_cell():
    channels = readout(collection_of("stack"), group={"x": 3, "y": "20@-10"}).channels
    assert (channels.largest_cell, channels.cells_across) == (pytest.approx((15, 100)), (8, 1))


def test_a_repeated_field_is_the_one_that_holds_the_values():
    twice = collection_of("twice")
    assert twice.values_in_use("layer").tolist() == list(range(10))
    for settings in ({"select": {"layer": "0:5"}}, {"group": {"layer": 2}}, {"max_depth": "18 mm"}):
        assert str(readout(twice, **settings).channels.size()).startswith("2,000 channels")


def test_summing_layers_joins_slices_that_are_numbered_through_the_detector():
    ring = collection_of("ring")
    design, fine = readout(ring, group={"layer": "6@1"}), readout(ring).channels
    assert design.rule == readout(ring, group={"layer": "6@1", "slice": 256}).rule
    # In each quarter of the two rings, the cells whose near corner is inside and whose far corner is out of the hole.
    x, y = 5 * np.indices((20, 20))
    cells = 8 * np.count_nonzero((np.hypot(x, y) < 100) & (np.hypot(x + 5, y + 5) > 60))
    assert design.channels.count == cells == fine.count // 6
    assert str(design.channels.size()).endswith(", 1 layer")
    assert readout(ring, edges={"layer": [1, 3, 7]}).channels.count == fine.count // 3
    # A recorded rule means what it did, and so does one that names the field.
    assert Readout(ring, Rule((Group("layer", 6, 1),))).channels.count == fine.count
    assert readout(ring, group={"layer": "6@1", "slice": 1}).channels.count == fine.count


def test_the_slices_of_one_layer_stay_apart(tmp_path):
    thin = readout(collection_of(paths.GEOMETRIES["siw-thin-si"], "EcalHits"), group={"layer": 4})
    assert thin.rule.steps == (Group("layer", 4),)
    assert len(thin.channels.sensor_ids) == 30 * 5

    design = readout(collection_of(edited("ring", tmp_path, (SILICON, 2 * SILICON))), group={"layer": "3@1"})
    depths = np.sort(design.channels.frames[:, 0, 2])
    assert depths[depths > 0] == pytest.approx([207.25, 207.75, 219.25, 219.75])
    assert Rule.from_json(design.rule.to_json()) == design.rule


def test_layers_are_joined_with_any_segmentation(tmp_path):
    polar = 'type="PolarGridRPhi" grid_size_r="5*mm" grid_size_phi="5*deg"'
    cartesian = 'type="CartesianGridXY" grid_size_x="5*mm" grid_size_y="5*mm" offset_x="2.5*mm" offset_y="2.5*mm"'
    ring = collection_of(edited("ring", tmp_path, (cartesian, polar), ("x:32:-16,y:-16", "r:32:-16,phi:-16")))
    ids = ring.encoding.encode(system=1, barrel=1, layer=[1, 2], slice=[2, 4], r=13, phi=0)
    hits = Hits(np.array([0, 2]), ids, np.ones(2, np.float32))
    assert readout(ring, group={"layer": "2@1"})(make_events(hits)).energy.tolist() == [2]


def test_with_no_geometry_a_sum_that_joins_nothing_is_refused():
    ring = collection_of("ring")
    ids = all_cells(readout(ring).channels)
    unknown = Collection("Hits", ring.encoding, glimpse=Hits(np.array([0, len(ids)]), ids, np.ones(len(ids))))
    with pytest.raises(UserError, match=r"'slice' differs from layer to layer.*group slice=256"):
        readout(unknown, group={"layer": "6@1"})
    assert len(readout(unknown, group={"layer": "6@1", "slice": 256}).rule.steps) == 2
