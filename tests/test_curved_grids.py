"""Grids in φ and one of r, z, η and θ: counts by formula, and centres against Geant4's own steps."""

import numpy as np
import pytest
import uproot
from calograin.edm.events import Hits
from calograin.edm.reader import EventFile
from calograin.errors import UserError
from calograin.readout.readout import Collection
from calograin.readout.signature import possible_signatures
from geometries import CELLS, all_cells, assert_graph_agrees, collection_of, described, edited, readout
from helpers import make_events, read_hits, steered

NAMES = ["Z", "Eta", "Space", "Staves", "Polar", "Discs"]
HALF_LENGTH = 200


def design(name, **settings):
    return readout(collection_of("curved", name), **settings)


def eta_cells(radius, pitch):
    """Of a barrel with this inner radius, whose middle cell is centred on zero."""
    return 2 * int(np.arcsinh(HALF_LENGTH / radius) / pitch + 0.5) + 1


def eta(position):
    return np.arcsinh(position[:, 2] / np.hypot(*position[:, :2].T))


def phi(position):
    return np.arctan2(position[:, 1], position[:, 0])


def test_channels_and_areas():
    def figures(name):
        size = design(name).channels.size()
        return size.channels, size.sensor_area_m2 * 1e6, size.layers, size.depth_mm

    def tubes(*radii):
        return 2 * np.pi * sum(radii) * 2 * HALF_LENGTH

    # The cell at the seam has two IDs, unless the seam is an edge of the grid.
    assert figures("Z") == pytest.approx((2 * 37 * 20, tubes(104, 109), 2, 10))
    assert figures("Eta") == pytest.approx((33 * (eta_cells(123, 0.1) + eta_cells(128, 0.1)), tubes(124, 129), 2, 10))
    rings = sum(eta_cells(radius, 0.2) for radius in (140, 145, 150))
    assert figures("Space") == pytest.approx((16 * rings, tubes(147.5), 3, 15))
    assert figures("Staves")[1:] == pytest.approx((4 * 400 * (400 + 410), 2, 10))

    ends = np.arcsinh([[front / 200, (front + 2) / 60] for front in (253, 258)])
    discs = 2 * 32 * (np.diff(np.rint(ends / 0.1)) + 1).sum()
    assert figures("Discs") == pytest.approx((discs, 4 * np.pi * (200**2 - 60**2), 2, 10))


def test_a_polar_grid_has_the_cells_that_its_hexagon_reaches():
    # In each sixth, a cell reaches as far as the hexagon does at the edge of the cell that is nearer to a corner.
    nearest, furthest = np.radians([[20, 10, 0], [30, 20, 10]])
    inner, outer = 60 / np.cos(nearest), 200 * np.cos(np.pi / 6) / np.cos(furthest)
    rings = np.ceil(outer / 10 - 1e-9) - np.floor(inner / 10)
    assert design("Polar").channels.count == 4 * 12 * rings.sum()


def test_a_group_that_does_not_divide_the_turn_leaves_short_cells():
    channels = design("Eta", select={"layer": [0], "eta": [0]}, group={"phi": 5}).channels
    # The fine cells run from -16 to 16, and the first and last are halves.
    edges = np.array([-16, -15.5, -10.5, -5.5, -0.5, 4.5, 9.5, 14.5, 16]) * np.pi / 16
    centres = channels.centres(all_cells(channels))
    assert phi(centres) == pytest.approx((edges[1:] + edges[:-1]) / 2, abs=1e-5)
    assert np.hypot(*centres[:, :2].T) == pytest.approx(124, abs=1e-3)
    assert channels.size().sensor_area_m2 * 1e6 == pytest.approx(2 * np.pi * 124 * 248 * np.sinh(0.05), rel=0.01)
    assert channels.largest_cell == pytest.approx((12.4, 124 * 5 * np.pi / 16), rel=1e-3)


def test_summed_layers_lie_between_their_sensors():
    barrel = design("Eta", select={"eta": "-5:6"}, group={"layer": 2, "eta": 2}).channels
    assert np.hypot(*barrel.centres(all_cells(barrel))[:, :2].T) == pytest.approx(126.5, abs=1e-3)
    discs = design("Polar", group={"layer": "2@1"}).channels
    assert discs.count == design("Polar").channels.count / 2
    assert np.abs(discs.centres(all_cells(discs))[:, 2]) == pytest.approx(226.5, abs=1e-3)


@pytest.mark.parametrize("group", [{"module": 16}, {"phi": "72@-36"}])
def test_cells_that_have_no_middle_keep_the_mean_of_their_hits(group):
    assert design("Staves", group=group).channels is None
    with pytest.raises(UserError, match="Keep the modules apart"):
        design("Staves", group=group, noise="20 keV", threshold="60 keV")


def test_noise_fires_evenly_in_the_cells_that_exist():
    noisy = design("Staves", group={"phi": 5, "theta": 4}, noise="20 keV", threshold="20 keV")
    nothing = Hits(np.zeros(201, np.int64), np.zeros(0, np.uint64), np.zeros(0, np.float32))
    hits = noisy(make_events(nothing, name="Staves"))
    assert set(hits.cell_id.tolist()) == set(all_cells(noisy.channels).tolist())
    assert len(hits.energy) / 200 / noisy.channels.count == pytest.approx(0.1587, rel=0.02)
    assert np.unique(np.abs(hits.position[:, :2]).max(axis=1).round(2)) == pytest.approx([204, 209])
    assert np.abs(hits.position[:, 2]).max() < HALF_LENGTH + 1


@pytest.mark.parametrize("name", NAMES)
def test_the_graph_gives_the_same_centres(name):
    assert_graph_agrees(collection_of("curved", name), {"phi": 5})


def test_a_design_keeps_its_signature_and_older_samples_fit():
    new = collection_of("curved", "Eta")
    assert len(set(possible_signatures(design("Eta", group={"phi": 2}).merged))) == 1
    old = {key: new.geometry[key] for key in ("encoding", "grid", "sensors", "unsaturated", "volume_ids")}
    assert Collection("Eta", new.encoding, old).mismatch(new.geometry) is None
    assert readout(Collection("Eta", new.encoding, old), group={"phi": 2}).channels is None


def test_another_geometry_is_told_apart(tmp_path):
    other = edited("curved", tmp_path, ('inner_r="120*mm"', 'inner_r="121*mm"'), ('phi_bins="72"', 'phi_bins="36"'))
    assert "positions" in collection_of("curved", "Eta").mismatch(collection_of(other, "Eta").geometry)
    assert "0.087266 in phi, not" in collection_of("curved", "Staves").mismatch(collection_of(other, "Staves").geometry)


@pytest.fixture(scope="module")
def showers(tmp_path_factory):
    path = tmp_path_factory.mktemp("curved") / "curved.root"
    gun = ["--gun.particle", "e-", "--gun.energy", "0.3*GeV", "--gun.distribution", "uniform", "--random.seed", 1]
    stock = ["--action.calo", "Geant4CalorimeterAction", "--enableDetailedShowerMode"]
    steered(CELLS / "curved.xml", path, *gun, *stock, "-N", 300)
    return path


def simulated(path, name):
    """The hits, and the centres of their cells."""
    with EventFile(path) as file:
        collection = Collection.of(file, name, geometry=described("curved"))
    hits, channels = read_hits(path, name), readout(collection).channels
    assert len(hits.energy) > 300
    assert np.isin(hits.cell_id, all_cells(channels)).all()
    return hits, channels.centres(hits.cell_id)


@pytest.mark.parametrize("name", NAMES)
def test_geant4s_steps_lie_evenly_around_the_centres(showers, name):
    _, centres = simulated(showers, name)
    with uproot.open(showers) as file:
        events = file["events"]

        def column(member):
            return np.concatenate(events[member].array(library="np"))

        steps = np.column_stack([column(f"{name}Contributions.stepPosition.{axis}") for axis in "xyz"])
        counts = column(f"{name}.contributions_end") - column(f"{name}.contributions_begin")
    centres = np.repeat(centres, counts, axis=0)
    assert np.linalg.norm(steps - centres, axis=1).max() < 45
    half_cell = np.pi / {"Z": 36, "Polar": 36, "Space": 16, "Staves": 72}.get(name, 32)
    assert np.abs(phi(steps) - phi(centres)).max() == pytest.approx(half_cell, rel=0.02)
    for coordinate in (eta, lambda position: np.log(np.linalg.norm(position, axis=1))):
        assert abs(np.median(coordinate(steps) - coordinate(centres))) < 0.01


def test_whole_cells_lie_where_dd4hep_puts_their_hits(showers):
    hits, centres = simulated(showers, "Polar")
    whole = abs(np.hypot(*hits.position[:, :2].T) - 120) < 50
    np.testing.assert_allclose(centres[whole], hits.position[whole], atol=2e-3)

    hits, centres = simulated(showers, "Z")
    encoding = collection_of("curved", "Z").encoding
    # The segmentation has one radius, which is that of the first layer.
    whole = (encoding["layer"].decode(hits.cell_id) == 0) & (encoding["phi"].decode(hits.cell_id) % 36 > 0)
    np.testing.assert_allclose(centres[whole], hits.position[whole], atol=2e-3)

    hits, centres = simulated(showers, "Space")
    whole = abs(eta(centres)) < 0.9
    np.testing.assert_allclose(centres[whole], hits.position[whole], atol=2e-3)
