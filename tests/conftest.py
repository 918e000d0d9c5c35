import os
from pathlib import Path

import pytest
from calograin import paths
from calograin.edm.reader import EventFile
from calograin.readout.readout import Collection
from helpers import calograin, steered
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

STUDY = """
title = "<script>alert(1)</script>"
estimators = ["sum-e", "n-hits", "n-hits-spline", "software-compensation", "default"]

[detector]
geometry = "siw"

[beam]
particle = "gamma"
position_spread = "10 mm"

[train]
events = 600
schedule = 0.02
repeats = 0

[test]
energies = ["0.3 GeV", "0.6 GeV", "1 GeV"]
events = 150

[designs.baseline]
select.layer = "3:120:4"
cell_size = "5 mm"
threshold = "22.8 keV"

[designs.sparse]
select.layer = "11:120:12"
cell_size = "20 mm"
threshold = "0.1 MIP"
estimators = ["sum-e", "mlp", "mlp-mse", "mlp-relative-mse", "dgcnn", "compensation-cnn"]
"""


TINY_STUDY = """
estimators = ["sum-e"]
detector.geometry = "siw"
beam.particle = "gamma"
train.events = 200
test = { energies = ["0.3 GeV", "0.6 GeV"], events = 100 }
designs.baseline = { select.layer = "3:120:4", cell_size = "5 mm" }
"""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Each worker builds its own fixtures, so tests that share a costly one stay together."""
    for item in items:
        shared = {"study_run", "tiny_run"}.intersection(item.fixturenames)
        item.add_marker(pytest.mark.xdist_group(min(shared, default=item.path.stem)))


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["CALOGRAIN_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def photons(tmp_path_factory):
    """60 photons of 10 GeV in the SiW, from the plain ddsim command."""
    path = tmp_path_factory.mktemp("photons") / "photons.edm4hep.root"
    flags = ["--gun.particle", "gamma", "--gun.energy", "10*GeV", "-N", 60, "--random.seed", 1]
    steered(paths.GEOMETRIES["siw"], path, *flags)
    return path


@pytest.fixture(scope="session")
def soft_photons(tmp_path_factory):
    """Low energies, so that some events have one hit or none in a sparse design."""
    path = tmp_path_factory.mktemp("soft") / "soft.edm4hep.root"
    flags = ["--energy", "0.1MeV:3GeV", "--spectrum", "log-flat", "--events", 60, "--seed", 2]
    calograin("simulate", "siw", *flags, "-o", path)
    return path


@pytest.fixture(scope="session")
def pions(tmp_path_factory):
    """40 pions of 10 GeV in the PbWO4, with time bins."""
    path = tmp_path_factory.mktemp("pions") / "pions.edm4hep.root"
    flags = ["--gun.particle", "pi+", "--gun.energy", "10*GeV", "-N", 40, "--random.seed", 1]
    steered(paths.GEOMETRIES["pbwo4"], path, *flags, "--calograin.timeEdges", "10*ns", "100*ns")
    return path


@pytest.fixture(scope="session")
def siw(photons):
    with EventFile(photons) as file:
        return Collection.of(file, "EcalHits")


@pytest.fixture(scope="session")
def study_run(tmp_path_factory):
    """A finished study of every estimator, in a folder whose name needs quoting."""
    folder = tmp_path_factory.mktemp("study") / "étude {1}; a b $H"
    folder.mkdir()
    (folder / "study.toml").write_text(STUDY)
    calograin("run", folder / "study.toml", "-o", folder)
    return folder


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory):
    """An undisturbed local run, which others must equal."""
    folder = tmp_path_factory.mktemp("tiny")
    (folder / "study.toml").write_text(TINY_STUDY)
    calograin("run", folder / "study.toml", "-o", folder)
    return folder


@pytest.fixture(scope="session")
def reference_files():
    """Other people's files, which are not ours to distribute."""
    folder = Path(os.environ.get("CALOGRAIN_REFERENCE_FILES", Path(__file__).parents[2] / "shared/data"))
    if not (folder / "public/expected.json").is_file():
        pytest.skip("needs the folder of public EDM4hep files that CALOGRAIN_REFERENCE_FILES names")
    return folder
