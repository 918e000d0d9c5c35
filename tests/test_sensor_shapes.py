"""Channels, areas and centres, against points that are tested one by one for lying in a sensor."""

import numpy as np
import pytest
from calograin import paths
from calograin.edm.events import Hits
from calograin.edm.reader import EventFile
from calograin.processes import dd4hep_environment
from calograin.readout.readout import Collection
from calograin.simulation import describe
from geometries import CELLS, all_cells, assert_graph_agrees, collection_of, readout
from helpers import cmake_build, make_events, read_hits, steered

PITCH, OFFSET = 5, 2.5


def box(x, y, z=0.25):
    return f'<shape type="Box" dx="{x}*mm" dy="{y}*mm" dz="{z}*mm"/>'


def tube(inner, outer, z=0.25, angle=360):
    return f'<shape type="Tube" rmin="{inner}*mm" rmax="{outer}*mm" dz="{z}*mm" startphi="0" deltaphi="{angle}*deg"/>'


def boolean(operation, first, second, x, y):
    position = f'<position x="{x}*mm" y="{y}*mm" z="0"/>'
    return f'<shape type="BooleanShapeOld" operation="{operation}">{first}{second}{position}</shape>'


def hexagonal_radius(u, v):
    return np.max([u * np.cos(a) + v * np.sin(a) for a in np.radians(np.arange(30, 360, 60))], axis=0)


def prism(corners):
    vertices = "".join(f'<vertex x="{x}*mm" y="{y}*mm" z="{z}*mm"/>' for z in (-0.25, 0.25) for x, y in corners)
    facets = [(2, 1, 0), (3, 4, 5), (0, 1, 4, 3), (1, 2, 5, 4), (2, 0, 3, 5)]
    tags = "".join("<facet " + " ".join(f'v{i}="{v}"' for i, v in enumerate(facet)) + "/>" for facet in facets)
    return f'<shape type="TessellatedSolid">{vertices}{tags}</shape>'


# Each has its grid's axes, its XML, and a test of points in the grid's plane.
SHAPES = {
    "box": ("XY", box(23, 31), lambda u, v: (abs(u) < 23) & (abs(v) < 31)),
    "ring": ("XY", tube(25, 50), lambda u, v: abs(np.hypot(u, v) - 37.5) < 12.5),
    "sector": ("XY", tube(0, 42, angle=90), lambda u, v: (np.hypot(u, v) < 42) & (u > 0) & (v > 0)),
    "trapezoid": (
        "XZ",
        '<shape type="Trd1" x1="12*mm" x2="44*mm" y="0.25*mm" z="32*mm"/>',
        lambda u, v: (abs(v) < 32) & (abs(u) < 28 + v / 2),
    ),
    "hexagon": (
        "XY",
        '<shape type="PolyhedraRegular" numsides="6" rmin="13*mm" rmax="41*mm" dz="0.5*mm"/>',
        lambda u, v: abs(hexagonal_radius(u, v) - 27) < 14,
    ),
    "notched": (
        "XY",
        boolean("subtraction", box(40, 40), box(20, 20, 1), 30, 35),
        lambda u, v: (abs(u) < 40) & (abs(v) < 40) & ~((u > 10) & (v > 15)),
    ),
    "pierced": (
        "XY",
        boolean("subtraction", tube(0, 44), tube(0, 12, 1), 11, 3),
        lambda u, v: (np.hypot(u, v) < 44) & (np.hypot(u - 11, v - 3) > 12),
    ),
    "islands": (
        "XY",
        boolean("union", box(9, 9), box(7, 7), 31, 26),
        lambda u, v: ((abs(u) < 9) & (abs(v) < 9)) | ((abs(u - 31) < 7) & (abs(v - 26) < 7)),
    ),
    "insert": (
        "XY",
        f'{box(30, 30)}<insert>{box(11, 10)}<position x="4*mm" y="0" z="0"/></insert>',
        lambda u, v: (abs(u) < 30) & (abs(v) < 30) & ~((abs(u - 4) < 11) & (abs(v) < 10)),
    ),
    "barrel": ("XZ", tube(32, 33, 21), lambda u, v: (abs(u) < 33) & (abs(v) < 21)),
    "facets": ("XY", prism([(0, 0), (42, 0), (0, 42)]), lambda u, v: (u > 0) & (v > 0) & (u + v < 42)),
}
DESIGNS = [
    {},
    {"group": {"u": "3@1", "v": 2}},
    {"select": {"u": [-4, -3, 0, 1, 3, 5, 6], "v": "-5:"}, "group": {"u": 4}},
]


def sensor(shape, z=0, tag="sensor", x=0, **ids):
    numbers = " ".join(f'{name}="{value}"' for name, value in ids.items())
    return f'<{tag}>{shape}<position x="{x}*mm" y="0" z="{z}*mm"/><ids {numbers}/></{tag}>'


def compact_file(folder, detectors, mirrored=()):
    """`detectors` has, for each readout's name, the grid's axes and the sensors."""
    readouts = parts = ""
    for number, (name, (axes, sensors)) in enumerate(detectors.items(), 1):
        grid = " ".join(
            f'identifier_{a}="{field}" grid_size_{a}="{PITCH}*mm" offset_{a}="{OFFSET}*mm"'
            for a, field in zip(axes.lower(), "uvw", strict=False)
        )
        fields = "system:8,layer:8,wafer:8,w:-8,u:-16,v:-16"
        readouts += (
            f'<readout name="{name}"><segmentation type="CartesianGrid{axes}" {grid}/><id>{fields}</id></readout>'
        )
        mirror = 'mirror="true"' * (name in mirrored)
        parts += (
            f'<detector id="{number}" name="{name}" type="ShapedSensors" readout="{name}" {mirror}>{sensors}</detector>'
        )
    head = (CELLS / "stack.xml").read_text().partition("<readouts>")[0]
    path = folder / "shapes.xml"
    path.write_text(f"{head}<readouts>{readouts}</readouts><detectors>{parts}</detectors></lccdd>")
    return path


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    folder = cmake_build("shaped_sensors", tmp_path_factory.mktemp("shaped_sensors"))
    environment = dd4hep_environment()
    environment["LD_LIBRARY_PATH"] += f":{folder}"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(describe, "dd4hep_environment", lambda *_: environment)
        yield folder


@pytest.fixture(scope="module")
def shapes(driver, tmp_path_factory):
    detectors = {name: (axes, sensor(shape, layer=1)) for name, (axes, shape, _) in SHAPES.items()}
    detectors["mixed"] = "XY", sensor(SHAPES["ring"][1], -10, layer=0) + sensor(SHAPES["box"][1], 10, layer=1)
    detectors["ball"] = "XYZ", sensor('<shape type="Sphere" rmin="0" rmax="22*mm"/>', layer=0)
    detectors["raised"] = "XY", sensor(f'<shape type="Polycone" start="0" deltaphi="360*deg">{RAISED}</shape>', layer=0)
    wafers = [
        sensor(box(10, 10), 5 * layer, x=30 * i, layer=layer, wafer=2 * layer + i) for layer, i in np.ndindex(2, 2)
    ]
    detectors["wafers"] = "XY", "".join(wafers)
    row = sensor(box(10, 10), layer=0).replace("<sensor>", '<sensor copies="3" replicated="true">')
    detectors["replicas"] = "XY", row
    return compact_file(tmp_path_factory.mktemp("shapes"), detectors)


RAISED = '<zplane rmin="0" rmax="20*mm" z="4*mm"/><zplane rmin="0" rmax="20*mm" z="6*mm"/>'


def points(step, dimensions=2):
    # The odd shift keeps the points off slanted edges.
    lines = [np.arange(-55 + step * (0.5 + axis * 1e-3), 55, step) for axis in range(dimensions)]
    return np.stack(np.meshgrid(*lines), axis=-1).reshape(-1, dimensions)


def sampled(design, local, position, layer=1):
    """The merged cells that points fall in, with the number of points in each and their mean position."""
    collection = design.collection
    cells = dict(zip("uvw", np.floor(local / PITCH).astype(int).T, strict=False))
    system = collection.encoding["system"].decode(collection.calorimeter.ids)[0]
    merged, read = design.cell_map.apply(collection.encoding.encode(system=system, layer=layer, **cells))
    ids, owner, counts = np.unique(merged[read], return_inverse=True, return_counts=True)
    return ids, counts, np.column_stack([np.bincount(owner, each) for each in position[read].T]) / counts[:, None]


def assert_cells(channels, ids, counts, centres, tolerance):
    listed = all_cells(channels)
    assert len(set(listed.tolist())) == len(listed)
    assert set(ids.tolist()) <= set(listed.tolist())
    # Points find the centre of a small corner only roughly.
    errors = np.abs(channels.centres(ids) - centres).max(axis=1)
    assert errors[counts > 100].max() < tolerance
    assert errors.max() < 5 * tolerance
    return len(listed) - len(ids)


@pytest.mark.parametrize("name", SHAPES)
def test_cells_are_what_the_sensor_holds(shapes, name):
    collection, step = collection_of(shapes, name), 0.125
    local = points(step)
    local = local[SHAPES[name][2](*local.T)]
    position = collection.calorimeter.origins[0] + local @ collection.calorimeter.axes[0]
    for settings in DESIGNS:
        design = readout(collection, **settings)
        ids, counts, centres = sampled(design, local, position)
        missed_by_points = assert_cells(design.channels, ids, counts, centres, 0.08)
        assert missed_by_points <= (4 if name in ("hexagon", "pierced") else 0)
        size = design.channels.size()
        assert size.exact
        assert size.sensor_area_m2 * 1e6 == pytest.approx(counts.sum() * step**2, rel=4e-3)


@pytest.mark.parametrize("name", [name for name in SHAPES if name != "barrel"])
def test_a_plate_of_any_shape_weighs_what_it_holds(shapes, name):
    size = readout(collection_of(shapes, name)).channels.size()
    assert (size.depth_mm, size.absorber_kg) == pytest.approx((0.5, size.sensor_area_m2 * 0.5 * 2.33), rel=0.01)


def test_summed_sensors_of_different_shapes(shapes):
    collection, local = collection_of(shapes, "mixed"), points(0.125)
    held = [local[SHAPES[name][2](*local.T)] for name in ("ring", "box")]
    position = [
        origin + np.pad(each, ((0, 0), (0, 1)))
        for origin, each in zip(collection.calorimeter.origins, held, strict=True)
    ]
    design = readout(collection, group={"layer": 2, "u": 2})
    ids, counts, centres = sampled(design, np.concatenate(held), np.concatenate(position))
    assert assert_cells(design.channels, ids, counts, centres, 0.2) == 0
    assert design.channels.size().sensor_area_m2 * 1e6 == pytest.approx(np.pi * (50**2 - 25**2) + 46 * 62, rel=3e-4)


def test_a_grid_in_space(shapes):
    collection, local = collection_of(shapes, "ball"), points(0.5, 3)
    local = local[np.linalg.norm(local, axis=1) < 22]
    design = readout(collection, group={"u": 2})
    ids, _, _ = sampled(design, local, local, layer=0)
    corners = np.stack(np.meshgrid([0, 10, 20], *2 * [[0, 5, 10, 15, 20]]))
    assert design.channels.count == 8 * np.count_nonzero(np.linalg.norm(corners, axis=0) < 22)
    assert set(ids.tolist()) <= set(all_cells(design.channels).tolist())
    assert design.channels.size().layers == 10


def test_a_sensor_that_is_not_centred_on_its_origin(shapes):
    collection = collection_of(shapes, "raised")
    channels = readout(collection).channels
    assert channels.centres(all_cells(channels))[:, 2] == pytest.approx(collection.calorimeter.origins[0, 2] + 5)


def test_wafers_that_are_numbered_through_the_layers_join_those_behind_them(shapes):
    channels = readout(collection_of(shapes, "wafers"), group={"layer": 2}).channels
    assert channels.count == 2 * 16
    assert channels.frames[:, 0, 0] == pytest.approx([0, 30])


def test_replicas_are_centred_in_their_mother_as_in_geant4(shapes):
    assert collection_of(shapes, "replicas").calorimeter.origins[:, 0] == pytest.approx([-20, 0, 20])


def test_plates_that_lie_outside_the_numbered_layers_count(driver, tmp_path):
    plates = "".join(sensor(box(20, 20, 1), 5 * layer - 2, "plate") for layer in range(4))
    wafers = [sensor(box(10, 20), 5 * layer, x=20 * i - 10, layer=layer, wafer=i) for layer, i in np.ndindex(3, 2)]
    beside = sensor(box(10, 10), layer=0) + sensor(box(10, 10), 5, x=50, layer=1)
    compact = compact_file(tmp_path, {"Plates": ("XY", plates + "".join(wafers)), "Beside": ("XY", beside)})
    size = readout(collection_of(compact, "Plates")).channels.size()
    assert (size.depth_mm, size.absorber_kg) == pytest.approx((13.25, 3 * 4 * 4 * 0.2 * 11.35e-3))
    assert size.depth_x0 == pytest.approx(6 / 5.612 + 1.5 / 93.7, rel=0.01)
    assert readout(collection_of(compact, "Beside")).channels.size().depth_mm is None


def test_noise_fires_only_in_cells_that_exist():
    design = readout(collection_of("ring"), noise="20 keV", threshold="30 keV")
    nothing = Hits(np.zeros(21, np.int64), np.zeros(0, np.uint64), np.zeros(0, np.float32))
    radius = np.hypot(*design(make_events(nothing)).position[:, :2].T)
    assert len(radius) > 10_000
    assert 60 < radius.min() < 60.5
    assert 99.5 < radius.max() < 100


@pytest.mark.parametrize(
    ("name", "settings", "cell", "centre"),
    [
        ("barrel", {"cell_size": "60 mm"}, {"module": 1, "layer": 3, "slice": 2, "x": 2, "y": 0}, (159, 130, 30)),
        ("part_cell", {"group": {"x": 2, "y": 2}}, {"layer": 0, "x": 1, "y": 0}, (47.5, 15, 13.25)),
    ],
)
def test_a_cut_cell_lies_at_the_centre_of_what_is_left(name, settings, cell, centre):
    design = readout(collection_of(name), **settings)
    cell_id = design.encoding.encode(system=[1], **cell)
    assert design.channels.centres(cell_id)[0] == pytest.approx(centre, abs=1e-3)


@pytest.mark.parametrize(("name", "group"), [("pierced", {"u": 2}), ("mixed", {"layer": 2}), ("ball", {"w": 2})])
def test_the_graph_gives_the_same_centres(shapes, name, group):
    assert_graph_agrees(collection_of(shapes, name), group)


def test_mirrored_and_parameterised_sensors_with_numbered_absorbers_have_their_hits(driver, tmp_path):
    plates = "".join(sensor(box(60, 60), 5 * layer - 2, "plate", absorber=layer) for layer in range(3))
    whole = "".join(sensor(box(60, 60), 5 * layer, x=20, layer=layer) for layer in range(3))
    rows = whole.replace('dx="60', 'dx="15').replace("<sensor>", '<sensor copies="4">')
    sensors = {"Normal": whole, "Mirror": whole, "Rows": rows, "MirrorRows": rows}
    detectors = {name: ("XY", each + plates) for name, each in sensors.items()}
    compact = compact_file(tmp_path, detectors, mirrored=["Mirror", "MirrorRows"])
    gun = ["--gun.particle", "mu-", "--gun.energy", "10*GeV", "--gun.position", "(7,7,0)", "-N", 5, "--random.seed", 1]
    steered(compact, tmp_path / "a.root", *gun, LD_LIBRARY_PATH=str(driver))
    geometry = describe.describe_geometry(compact)
    for name, wafer_and_u in {"Normal": [0, -3], "Mirror": [0, -6], "Rows": [1, 0], "MirrorRows": [1, -3]}.items():
        hits = read_hits(tmp_path / "a.root", name)
        with EventFile(tmp_path / "a.root") as file:
            collection = Collection.of(file, name, geometry=geometry)
        assert 15 <= len(hits.energy) < 25
        assert [np.median(collection.encoding[field].decode(hits.cell_id)) for field in ("wafer", "u")] == wafer_and_u
        assert np.median(hits.position[:, :2], axis=0) == pytest.approx([7.5, 7.5])
        np.testing.assert_allclose(readout(collection).channels.centres(hits.cell_id), hits.position, atol=1e-3)


def test_sid():
    sid = paths.GEOMETRIES["sid"]
    lumical = collection_of(sid, "LumiCalHits")
    size = readout(lumical).channels.size()
    assert size.sensor_area_m2 == pytest.approx(70 * np.pi * (0.240**2 - 0.064**2), rel=1e-4)
    assert 1 < size.channels * 3.5**2 / 1e6 / size.sensor_area_m2 < 1.04
    assert readout(lumical, group={"layer": "2@1"}).channels.count == size.channels // 35 * 18

    barrel = readout(collection_of(sid, "EcalBarrelHits"), group={"layer": "2@1"}).channels
    assert (len(barrel.sensor_ids), barrel.size().layers) == (12 * 16, 16)
    assert readout(collection_of(sid, "BeamCalHits")).channels.size().layers == 50
