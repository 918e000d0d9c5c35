"""A geometry that the user names must be that of the hits."""

from dataclasses import replace

import numpy as np
import pytest
from calograin import paths
from calograin.edm.events import Hits, offsets_from
from calograin.edm.reader import EventFile
from calograin.edm.writer import TRUTH, hit_column, metadata, truth_columns, write
from calograin.errors import UserError
from calograin.readout.mip import measure_mips
from calograin.readout.readout import Collection, Readout, Rule
from calograin.readout.steps import Group
from geometries import all_cells, collection_of, described, edited, readout
from helpers import DATA, make_events

THICKER = ('thickness="0.5*mm"', 'thickness="3*mm"')


def as_released(description):
    """The keys that version 0.1 wrote."""
    sensors = [{key: each[key] for key in each.keys() - {"shape", "middle"}} for each in description["sensors"]]
    return {key: description[key] for key in description.keys() - {"shapes", "part", "sensitive"}} | {
        "sensors": sensors
    }


def hit_file(path, collection, name, carried=None, encoded=True, energy=1e-4):
    """One muon's hits in every seventh cell, where DD4hep would put them."""
    ids = all_cells(readout(collection).channels)[::7]
    position = collection.calorimeter.nominal_centres(ids).astype(np.float32)
    hits = Hits(offsets_from(np.array([len(ids)])), ids, np.full(len(ids), energy, np.float32), position)
    events = make_events(hits)
    events.primaries["PDG"] = 13
    parameters = metadata({}, {name: collection.encoding} if encoded else {}, carried or {})
    write(path, TRUTH | {name: "CalorimeterHit"}, parameters, [truth_columns(events) | {name: hit_column(hits)}])
    return path


def opened(path, compact=None):
    with EventFile(path) as file:
        return Collection.of(file, file.hit_collections[0], geometry=compact and described(compact))


@pytest.fixture(scope="module")
def digitised(tmp_path_factory):
    return hit_file(tmp_path_factory.mktemp("digitised") / "digi.root", collection_of("stack"), "HitsDigi")


def test_a_collection_of_another_name_gets_its_readout(digitised, tmp_path):
    size = readout(opened(digitised, "stack"), cell_size="10 mm").channels.size()
    assert str(size).startswith("1,000 channels, 0.1 m²")
    bare = hit_file(tmp_path / "bare.root", collection_of("split", "Back"), "Rec", encoded=False)
    assert readout(opened(bare, "split")).channels.count == 3200
    assert readout(opened(digitised, "split")).channels.count == 4000


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (THICKER, r"layer 9.* is 23.\d mm from that cell"),
        (('zmin="10*mm"', 'zmin="10.1*mm"'), "is 0.1 mm from that cell"),
        (('repeat="10"', 'repeat="9"'), r"it has no cell \(system 1, layer 9"),
        (("layer:8", "layer:9"), "encoded as"),
    ],
)
def test_a_geometry_must_fit_the_ids_and_positions(digitised, tmp_path, change, cause):
    with pytest.raises(UserError, match=cause):
        opened(digitised, edited("stack", tmp_path, change))


def test_two_calorimeters_that_fit_are_refused(digitised, tmp_path):
    everything = ('key_max="1"', 'key_max="9"'), ('key_min="2"', 'key_min="0"')
    with pytest.raises(UserError, match=r"More than one calorimeter .*: Back, Front"):
        opened(digitised, edited("split", tmp_path, *everything))


def test_a_geometry_must_be_the_one_that_the_file_describes(tmp_path):
    stack = collection_of("stack")
    path = hit_file(tmp_path / "hits.root", stack, "Hits", {"Hits": stack.geometry})
    assert opened(path, "stack").geometry == stack.geometry
    for change, cause in [
        (THICKER, "are 10 of 0.5 mm Silicon, not 10 of 3 mm Silicon"),
        (('"Lead"', '"Iron"'), "X0 deep, not"),
        (('x="100*mm"', 'x="120*mm"'), "differ in their sizes"),
    ]:
        with pytest.raises(UserError, match=cause):
            opened(path, edited("stack", tmp_path, change))


def test_a_sample_of_the_first_release_fits_its_geometry_and_no_other():
    sample = DATA / "format-1/sample.edm4hep.root"
    old, new = opened(sample), opened(sample, paths.GEOMETRIES["siw"])
    assert old.outline == new.outline
    assert str(readout(old, cell_size="5 mm").channels.size()) == str(readout(new, cell_size="5 mm").channels.size())
    with pytest.raises(UserError, match="encoded as"):
        opened(sample, paths.GEOMETRIES["siw-thin-si"])


@pytest.mark.parametrize(("compact", "names"), [("ring", ["Hits"]), ("split", ["Front", "Back"])])
def test_a_named_geometry_supplies_what_an_old_description_lacks(tmp_path, compact, names):
    carried = {name: as_released(collection_of(compact, name).geometry) for name in names}
    collection = collection_of(compact, names[0])
    path = hit_file(tmp_path / "old.root", collection, names[0], carried)
    assert str(readout(opened(path)).channels.size()).startswith("at most")
    noise = {"noise": "20 keV", "threshold": "60 keV"}
    with pytest.raises(UserError, match="too old to tell which cells exist"):
        readout(opened(path), **noise)
    assert readout(opened(path, compact), **noise).channels.size() == readout(collection).channels.size()


def test_hits_that_were_merged_with_no_geometry_fit_their_own(digitised, tmp_path):
    fine = opened(digitised)
    design = Readout(fine, Rule((Group("x", 4), Group("layer", 2, 1))))
    merged = replace(design.merged, glimpse=design(make_events(fine.glimpse, name="HitsDigi")))
    assert merged.mismatch(collection_of("stack").geometry) is None
    assert "mm from" in merged.mismatch(collection_of(edited("stack", tmp_path, ('zmin="10', 'zmin="100'))).geometry)


@pytest.mark.parametrize("named", ["stack", None])
def test_muons_of_the_same_calorimeter_measure_a_mip_under_any_name(digitised, tmp_path, named):
    def mip(compact):
        collection = collection_of(compact)
        muons = hit_file(tmp_path / "muons.root", collection, "Hits", {"Hits": collection.geometry}, energy=2e-4)
        return measure_mips(muons, [readout(opened(digitised, named))])[0]

    assert mip("stack") == pytest.approx(2e-4, rel=0.01)
    with pytest.raises(UserError, match="No collection of the muons"):
        mip(edited("stack", tmp_path, THICKER))
