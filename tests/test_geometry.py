import sys
from pathlib import Path

import numpy as np
import pytest
from calograin import paths
from calograin.edm.geometry import Calorimeter
from calograin.errors import UserError
from calograin.processes import dd4hep_environment
from calograin.simulation.describe import describe_geometry
from calograin.simulation.job import ddsim
from helpers import cmake_build, edited_geometry, read_hits, steered, succeed


@pytest.mark.parametrize(
    ("name", "sensors", "cells", "depth"),
    [
        ("siw", 120, range(-100, 100), 606),
        ("siw-thin-si", 600, range(-20, 20), 606),
        ("pbwo4", 60, range(-15, 15), 2500),
    ],
)
def test_prototypes(name, sensors, cells, depth, tmp_path):
    (description,) = describe_geometry(paths.GEOMETRIES[name])["collections"].values()
    calorimeter = Calorimeter.from_json(description)
    assert len(set(calorimeter.ids)) == sensors
    assert calorimeter.cell_range(0) == calorimeter.cell_range(1) == cells
    assert calorimeter.depths[-1, 0] == pytest.approx(depth)

    flags = ["--compactFile", paths.GEOMETRIES[name], "-G", "-N", 1, "-O", tmp_path / "stock.root"]
    succeed(*ddsim(), *flags, env=dd4hep_environment() | geant4_data())
    assert (tmp_path / "stock.root").stat().st_size > 0


def geant4_data():
    """What activating the environment would set. Our steering file does it by itself."""
    scripts = Path(sys.prefix).glob("etc/conda/activate.d/activate-geant4-data-*.sh")
    shell = "".join(f"source '{script}' > /dev/null;" for script in scripts) + "env"
    lines = succeed("bash", "-c", shell, env={"CONDA_PREFIX": sys.prefix}).splitlines()
    return dict(line.split("=", 1) for line in lines if line.startswith("G4"))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("layer:12", "layer:4", "'layer' holds 0 to 15, but must hold 16"),
        ("x:32:-16", "x:32:16", "'x' holds 0 to 65535, but must hold -100"),
        ("y:-16", "y:-7", "'y' holds -64 to 63"),
        ("layer:12", "plane:12", "no field 'layer'"),
        ('value="0.7*mm"', 'value="0*mm"', "positive thickness"),
        ('"world_x" value="width"', '"world_x" value="width/3"', "does not fit in the world"),
        ('value="Tungsten"', 'value="Unobtainium"', "Unobtainium"),
        ("</detectors>", "", "cannot be built"),
    ],
)
def test_the_driver_refuses(tmp_path, old, new, cause):
    with pytest.raises(UserError, match=cause):
        describe_geometry(edited_geometry("siw", tmp_path, (old, new)))


def test_a_scintillator_needs_a_birks_constant(tmp_path):
    plastic = """<materials><material name="Plastic"><D type="density" unit="g/cm3" value="1"/>
        <composite n="9" ref="C"/><composite n="10" ref="H"/></material></materials><readouts>"""
    with pytest.raises(UserError, match="no Birks constant"):
        describe_geometry(edited_geometry("siw", tmp_path, ("<readouts>", plastic), ('"Silicon"', '"Plastic"')))


def test_the_fingerprint_follows_the_geometry_and_not_the_text(tmp_path):
    def fingerprint(*change):
        return describe_geometry(edited_geometry("siw", tmp_path, *change))["fingerprint"]

    assert (
        fingerprint() == fingerprint(("<define>", "<!-- a note --><define>")) != fingerprint(('"Tungsten"', '"Lead"'))
    )


@pytest.fixture(scope="module")
def real_cells_plugin(tmp_path_factory):
    return cmake_build("real_cells", tmp_path_factory.mktemp("real_cells"))


def hits_per_event(compact, events, *flags, **environment):
    gun = ["--gun.particle", "e-", "--gun.energy", "1*GeV", "-N", events, "--random.seed", 5]
    steered(compact, compact.with_suffix(".root"), *gun, *flags, **environment)
    return np.count_nonzero(read_hits(compact.with_suffix(".root")).energy > 22.8e-6) / events


@pytest.mark.parametrize("size", [1, 5])
def test_shared_steps_count_hits_as_real_cells_do(tmp_path, real_cells_plugin, size):
    short = ('"120"', '"12"'), ('"200*mm"', '"20*mm"'), ('"cell_size" value="1*mm"', f'"cell_size" value="{size}*mm"')
    midpoint = "--action.calo", "Geant4CalorimeterAction"
    real = ("calograin_LayeredStack", "RealCells"), ("CartesianGridXY", "NoSegmentation")
    compact = edited_geometry("siw", tmp_path, *short, *real)
    truth = hits_per_event(compact, 16_000, *midpoint, LD_LIBRARY_PATH=str(real_cells_plugin))

    compact = edited_geometry("siw", tmp_path, *short)
    assert hits_per_event(compact, 16_000) == pytest.approx(truth, rel=0.015)
    if size == 1:
        assert hits_per_event(compact, 2000, *midpoint) < 0.95 * truth


def test_sid_is_the_one_that_comes_with_dd4hep(tmp_path, monkeypatch):
    assert "clic_sid_cdr" in paths.shipped_path("sid").read_text()
    monkeypatch.setattr(paths, "SID", tmp_path / "SiD.xml")
    monkeypatch.setitem(paths.GEOMETRIES, "sid", paths.SID)
    with pytest.raises(UserError, match="Set DD4hepINSTALL"):
        paths.resolve("sid", paths.GEOMETRIES, "geometry")
