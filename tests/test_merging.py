from collections import defaultdict

import numpy as np
import pytest
from calograin.edm.encoding import Encoding
from calograin.edm.events import Hits, offsets_from
from calograin.edm.reader import EventFile
from calograin.errors import UserError
from calograin.readout.design import make_rule
from calograin.readout.readout import Collection, Readout, Rule
from calograin.readout.steps import Bin, Group, Keep, Select
from calograin.study.design import ReadoutSettings
from helpers import (
    BASELINE,
    as_table,
    calograin,
    edited_geometry,
    make_events,
    read_hits,
    refusal,
    steered,
)
from hypothesis import given
from hypothesis import strategies as st

# "u" straddles bit 32, and "v" reaches bit 63.
ENCODING = Encoding.parse("module:4,depth:8,u:24:-16,v:40:-24")
cell = st.tuples(st.integers(0, 2), st.integers(0, 12), st.integers(-20, 20), st.integers(-20, 20))
event_lists = st.lists(st.lists(st.tuples(cell, st.integers(0, 1000)), max_size=40), min_size=1, max_size=5)


def to_hits(events):
    cells = np.array([hit[0] for event in events for hit in event], np.int64).reshape(-1, 4)
    energy = np.array([hit[1] for event in events for hit in event], np.float32)
    ids = ENCODING.encode(**dict(zip(ENCODING.names, cells.T, strict=True)))
    return Hits(offsets_from(np.array([len(event) for event in events])), ids, energy, cells[:, 1:].astype(np.float32))


def merged(hits, *steps, encoding=ENCODING):
    return Readout(Collection("Hits", encoding), Rule(steps))(make_events(hits))


def expected(events, rule):
    """The same merging, one hit at a time. `rule` gives a cell's merged fields, or None."""
    sums = defaultdict(float)
    for number, event in enumerate(events):
        for fields, energy in event:
            if (target := rule(*fields)) is not None:
                sums[number, int(ENCODING.encode(**dict(zip(ENCODING.names, target, strict=True))))] += energy
    return sums


def readout(collection, **settings):
    return Readout(collection, make_rule(ReadoutSettings.model_validate(settings), collection))


@given(event_lists, st.integers(1, 9), st.integers(-20, 20), st.integers(1, 5))
def test_grouping_conserves_energy_and_keeps_modules_apart(events, factor, origin, layers):
    hits = to_hits(events)
    result = merged(hits, Group("u", factor, origin), Group("v", factor), Group("depth", layers))
    assert result.energy_sums().tolist() == hits.energy_sums().tolist()
    assert as_table(result) == expected(
        events, lambda m, d, u, v: (m, d // layers, (u - origin) // factor, v // factor)
    )
    assert len(as_table(result)) == len(result.energy)


@given(event_lists)
def test_grouping_by_two_and_then_three_is_grouping_by_six(events):
    hits = to_hits(events)
    by_six = as_table(merged(hits, Group("u", 6)))
    assert as_table(merged(merged(hits, Group("u", 2)), Group("u", 3))) == by_six
    assert as_table(merged(hits, Group("u", 2), Group("u", 3))) == by_six


@given(event_lists)
def test_selections_edges_and_zones(events):
    hits = to_hits(events)
    assert as_table(merged(hits, Select("depth", 3, 11, 4))) == expected(
        events, lambda *c: c if c[1] in (3, 7) else None
    )
    assert as_table(merged(hits, Keep("u", (-1, 4)))) == expected(events, lambda *c: c if c[2] in (-1, 4) else None)
    assert as_table(merged(hits, Bin("depth", (1, 3, 9)))) == expected(
        events, lambda m, d, u, v: (m, int(d >= 3), u, v) if 1 <= d < 9 else None
    )
    zones = Group("u", 2, where=Select("depth", 0, 4)), Group("u", 5, where=Select("depth", 4, 8)), Group("depth", 2)
    assert as_table(merged(hits, *zones)) == expected(
        events, lambda m, d, u, v: (m, d // 2, u // (2 if d < 4 else 5 if d < 8 else 1), v)
    )


def test_sums_cannot_straddle_zones():
    with pytest.raises(UserError, match="different zones"):
        merged(to_hits([[]]), Group("u", 2, where=Select("depth", 0, 3)), Group("depth", 2))


def test_negative_indices_make_a_field_signed_or_are_refused():
    hits = to_hits([[((0, 0, 0, 0), 1)]])
    halved = Readout(Collection("Hits", ENCODING), Rule((Group("depth", 2, 1),)))
    assert halved.encoding["depth"].decode(halved(make_events(hits)).cell_id).tolist() == [-1]
    with pytest.raises(UserError, match="Move the origin"):
        merged(hits, Group("depth", 1, 1))


def test_unknown_geometry_gives_the_weighted_mean_position():
    hits = to_hits([[((0, 0, 0, 0), 1), ((0, 0, 1, 0), 3), ((0, 0, 4, 0), 0), ((0, 0, 5, 0), 0)]])
    assert merged(hits, Group("u", 2)).position[:, 1].tolist() == [0.75, 4.5]


def test_known_geometry_gives_the_centre_even_of_a_cut_cell(siw):
    ids = siw.encoding.encode(system=1, layer=[0, 119], x=[-100, 99], y=[-1, 0])
    events = make_events(Hits(np.array([0, 2]), ids, np.ones(2, np.float32)), name="EcalHits")
    position = readout(siw, group={"x": 7, "y": 5, "layer": 7})(events).position
    first_sensor = 10 + 0.7 + 1.5 + 0.2 + 0.375
    np.testing.assert_allclose(
        position, [[-99, -2.5, first_sensor + 3 * 5.05], [99, 2.5, first_sensor + 119 * 5.05]], rtol=1e-6
    )


def test_centres_match_the_simulated_positions(photons, siw):
    hits = read_hits(photons)
    np.testing.assert_allclose(readout(siw).channels.centres(hits.cell_id), hits.position, atol=1e-4)


def test_sizes(siw):
    size = readout(siw, select={"layer": "3:120:4"}, cell_size="5 mm").channels.size()
    assert (size.channels, size.sensor_area_m2, size.depth_mm) == (30 * 40 * 40, pytest.approx(1.2), pytest.approx(606))
    assert size.depth_x0 == pytest.approx(28.2, abs=0.2)

    zones = [{"where": {"layer": "0:40"}, "cell_size": "2 mm"}, {"where": {"layer": "40:"}, "group": {"x": 7, "y": 7}}]
    size = readout(siw, zones=zones, max_depth="404 mm", group={"layer": 2}).channels.size()
    assert (size.channels, size.sensor_area_m2) == (20 * 100**2 + 20 * 30**2, pytest.approx(80 * 0.04))


def test_a_grid_starts_at_the_edge(pions):
    with EventFile(pions) as file:
        block = Collection.of(file, "HcalHits")
    coarse = readout(block, grid=3, group={"layer": 60})
    assert coarse.rule.steps[1:] == (Group("x", 10, -15), Group("y", 10, -15))
    assert coarse.channels.count == 9
    with pytest.raises(UserError, match="1, 2, 3, 5, 6, 10, 15, 30"):
        readout(block, grid=4)


def test_the_command_thresholds_after_merging_and_keeps_the_truth(photons, siw, tmp_path):
    calograin("merge", photons, "-o", tmp_path / "merged.root", *BASELINE)
    result = read_hits(tmp_path / "merged.root", "EcalHitsMerged")
    steps = Select("layer", 3, 120, 4), Group("x", 5), Group("y", 5)
    summed = merged(read_hits(photons), *steps, encoding=siw.encoding)
    assert as_table(result) == {key: energy for key, energy in as_table(summed).items() if energy > 22.8e-6}
    with EventFile(photons) as before, EventFile(tmp_path / "merged.root") as after:
        first, second = next(before.chunks()), next(after.chunks())
        assert (first.header == second.header).all()
        assert (first.primaries == second.primaries).all()
        assert after.encoding("EcalHitsMerged") == siw.encoding


def test_merging_a_merged_file_keeps_true_centres(photons, tmp_path):
    calograin("merge", photons, "-o", tmp_path / "2.root", "--group", "x=2")
    calograin("merge", tmp_path / "2.root", "-o", tmp_path / "2x3.root", "--group", "x=3")
    calograin("merge", photons, "-o", tmp_path / "6.root", "--group", "x=6")
    twice, once = read_hits(tmp_path / "2x3.root"), read_hits(tmp_path / "6.root")
    assert (twice.cell_id == once.cell_id).all()
    assert (twice.position == once.position).all()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--group", "z=2"], "no field 'z'. The choices are: system, layer, x, y"),
        (["--group", "x=0"], "at least 1"),
        (["--select", "layer=200:300"], "reads none"),
        (["--select", "layer=9:3"], "is empty"),
        (["--collection", "Ecal"], "Did you mean 'EcalHits'"),
        (["--threshold", "22.8"], "has no unit"),
        (["--threshold", "0.1MIP"], "--muons"),
        (["--cell-size", "2.5mm"], "not a multiple"),
        (["--encoding", "a:32,b:32"], "conflicts"),
    ],
)
def test_mistakes_leave_no_file(photons, tmp_path, flags, cause):
    assert cause in refusal("merge", photons, "-o", tmp_path / "out.root", *flags)
    assert list(tmp_path.iterdir()) == []


def test_neither_the_input_nor_a_foreign_file_is_overwritten(photons, tmp_path):
    assert "also an input" in refusal("merge", photons, "-o", photons)
    (tmp_path / "notes.root").write_text("precious")
    assert "exists" in refusal("merge", photons, "-o", tmp_path / "notes.root")
    assert (tmp_path / "notes.root").read_text() == "precious"


def test_merged_cells_are_those_of_a_direct_simulation(photons, tmp_path):
    """Cells do not affect the tracking, so the same seed gives the same showers, and the closure is hit by hit."""
    coarse = edited_geometry("siw", tmp_path, ('"cell_size" value="1*mm"', '"cell_size" value="5*mm"'))
    steered(
        coarse,
        tmp_path / "direct.root",
        "--gun.particle",
        "gamma",
        "--gun.energy",
        "10*GeV",
        "-N",
        60,
        "--random.seed",
        1,
    )
    calograin("merge", photons, "-o", tmp_path / "merged.root", "--cell-size", "5mm")
    direct, summed = read_hits(tmp_path / "direct.root"), read_hits(tmp_path / "merged.root")
    assert as_table(summed) == pytest.approx(as_table(direct), rel=1e-5)
    first, second = (hits.position[np.argsort(hits.cell_id)] for hits in (direct, summed))
    np.testing.assert_allclose(first, second, atol=1e-4)
