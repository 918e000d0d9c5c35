"""Against the real podio, EDM4hep, Gaudi and k4FWCore."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from calograin import paths
from calograin.edm.events import owners
from calograin.edm.reader import EventFile
from calograin.simulation.job import ddsim
from helpers import BASELINE, TESTS, calograin, execute, needs_key4hep, read_column, read_hits, steered, succeed

pytestmark = needs_key4hep
MODEL = paths.MODELS["siw-baseline"]


def podio(path):
    return json.loads(succeed(sys.executable, TESTS / "scripts/podio_dump.py", path).splitlines()[-1])


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    """The environment after a plain CMake install and its set-up script."""
    folder = tmp_path_factory.mktemp("stack")
    succeed("cmake", "-S", TESTS.parent, "-B", folder / "build", f"-DCMAKE_INSTALL_PREFIX={folder / 'prefix'}")
    succeed("cmake", "--build", folder / "build", "--parallel", 2, "--target", "install")
    dump = "import json, os; print(json.dumps(dict(os.environ)))"
    return json.loads(succeed("bash", "-c", f"source {folder}/prefix/bin/thiscalograin.sh; python -c '{dump}'"))


def k4run(stack, options, *flags, run=succeed):
    return run("k4run", Path(stack["CALOGRAIN"]) / "share/calograin/options" / options, *flags, env=stack)


def by_event(path):
    """The multithreaded scheduler writes events as they finish."""
    order = np.argsort(read_column(path, "EventHeader.eventNumber"))
    return np.array([read_column(path, f"CalograinClusters.{m}")[order] for m in ("energy", "energyError", "type")])


def test_podio_reads_what_we_write(pions, tmp_path):
    calograin("simulate", "siw", "--energy", "1GeV", "--events", 5, "--jobs", 2, "-o", tmp_path / "fine.root")
    calograin("merge", tmp_path / "fine.root", "-o", tmp_path / "merged.root", *BASELINE)
    calograin("infer", MODEL, tmp_path / "fine.root", "-o", tmp_path / "clusters.root")
    for file, name in (("fine", "EcalHits"), ("merged", "EcalHitsMerged")):
        found, hits = podio(tmp_path / f"{file}.root"), read_hits(tmp_path / f"{file}.root")
        columns = hits.cell_id.tolist(), hits.energy.tolist(), hits.position[:, 2].tolist()
        assert [tuple(row[:3]) for row in found["collections"][name]] == list(zip(*columns, strict=True))
        assert found["collections"]["MCParticles"] == [[22, 1, pytest.approx(1)]] * 5
        assert found["collections"]["EventHeader"] == [[number] for number in range(5)]
        assert found["metadata"][f"{name}__CellIDEncoding"] == "system:0:8,layer:8:12,x:32:-16,y:48:-16"
    clusters = np.array(podio(tmp_path / "clusters.root")["collections"]["CalograinClusters"]).T
    assert (clusters[:2] == by_event(tmp_path / "clusters.root")[:2]).all()

    binned = podio(pions)["collections"]
    assert sum(row[3] for row in binned["HcalHits"]) == len(binned["HcalHitsContributions"])
    assert {row[2] for row in binned["HcalHitsContributions"]} == {211}


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("merged", [False, True])
def test_k4run_agrees_with_infer(stack, soft_photons, tmp_path, threads, merged):
    source = tmp_path / "merged.root" if merged else soft_photons
    if merged:
        calograin("merge", soft_photons, "-o", source, *BASELINE)
    calograin("infer", MODEL, soft_photons, "-o", tmp_path / "python.root")
    flags = ["--input", source, "--model", MODEL, "--hits", "EcalHitsMerged" if merged else "EcalHits"]
    k4run(stack, "prototype.py", *flags, "--threads", threads, "--output", tmp_path / "gaudi.root")
    np.testing.assert_allclose(by_event(tmp_path / "gaudi.root"), by_event(tmp_path / "python.root"), rtol=1e-5)


def test_mistakes_stop_the_job(stack, soft_photons, pions, tmp_path):
    (tmp_path / "corrupt.onnx").write_bytes(MODEL.read_bytes()[:5000])
    for source, hits, model, cause in [
        (pions, "HcalHits", MODEL, "Use a model trained for this calorimeter"),
        (soft_photons, "Missing", MODEL, "Either that collection is missing"),
        (soft_photons, "EcalHits", tmp_path / "corrupt.onnx", "not a readable ONNX model"),
    ]:
        flags = ["--input", source, "--hits", hits, "--model", model, "--output", tmp_path / "out.root"]
        result = k4run(stack, "prototype.py", *flags, run=execute)
        assert result.returncode != 0
        assert cause in result.stdout


def test_the_installed_package_and_steering_file(stack, tmp_path):
    """This build writes with the real EDM4hep's dictionaries."""
    assert succeed("calograin", "path", "steering", env=stack).startswith(stack["CALOGRAIN"])
    succeed("calograin", "simulate", "siw", "--energy", "1GeV", "--events", 3, "-o", tmp_path / "fine.root", env=stack)
    succeed("calograin", "infer", "siw-baseline", tmp_path / "fine.root", "-o", tmp_path / "clusters.root", env=stack)
    assert len(podio(tmp_path / "clusters.root")["collections"]["CalograinClusters"]) == 3


def test_the_steering_file_with_dd4heps_own_edm4hep_output(stack, tmp_path):
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
    if not any((Path(folder) / "libDDG4EDM4HEP.components").exists() for folder in folders):
        pytest.skip("needs DD4hep's EDM4hep output plugin")
    enabled = "from DDSim.Helper import OutputConfig as c; c.DD4HEP_USE_EDM4HEP = True; import runpy, sys; "
    launch = enabled + "sys.argv.pop(0); runpy.run_path(sys.argv[0], run_name='__main__')"
    flags = ["--steeringFile", Path(stack["CALOGRAIN"]) / "share/calograin/steering.py", "--outputConfig.forceEDM4HEP"]
    flags += ["--compactFile", paths.GEOMETRIES["siw"], "--gun.particle", "gamma", "--gun.energy", "10*GeV", "-N", 10]
    succeed(sys.executable, "-c", launch, ddsim()[-1], *flags, "-O", tmp_path / "stock.root", env=stack)
    calograin("infer", MODEL, tmp_path / "stock.root", "-o", tmp_path / "clusters.root")
    assert by_event(tmp_path / "clusters.root")[0].mean() == pytest.approx(10, rel=0.06)
    assert len(read_hits(tmp_path / "stock.root").energy) / 10 == pytest.approx(2900, rel=0.05)


def test_recalibrating_clusters_in_sid(stack, tmp_path):
    names = ["EcalBarrelHitsMerged", "HcalBarrelHitsMerged"]

    def clustered(name, events, *flags):
        gun = ["--gun.particle", "neutron", "--gun.direction", "1,0,0", "--calograin.angleSpread", "25*deg", *flags]
        steered(Path(sys.prefix) / "DDDetectors/compact/SiD.xml", tmp_path / "fine.root", "-N", events, *gun)
        both = [flag for each in names for flag in ("--collection", each.removesuffix("Merged"))]
        calograin("merge", tmp_path / "fine.root", "-o", tmp_path / "digi.root", *both, "--threshold", "40keV")
        succeed(sys.executable, TESTS / "scripts/cone_clusters.py", tmp_path / "digi.root", tmp_path / name, *names)
        return tmp_path / name

    clustered("train.root", 200, "--calograin.energyMin", "2*GeV", "--calograin.energyMax", "8*GeV", "--random.seed", 1)
    test = clustered("test.root", 30, "--gun.energy", "5*GeV", "--random.seed", 2)
    spectrum = [
        "--calograin.energyMin",
        "0.9396*GeV",
        "--calograin.energyMax",
        "5*GeV",
        "--calograin.spectrum",
        "log-flat",
    ]
    busy = clustered(
        "busy.root", 40, *spectrum, "--calograin.angleSpread", "180*deg", "--gun.multiplicity", 2, "--random.seed", 3
    )
    (tmp_path / "study.toml").write_text(f"""
        estimators = ["default"]
        detector = {{ collections = {json.dumps(names)}, clusters = "ConeClusters" }}
        train = {{ files = ["train.root"], schedule = 0.1 }}
        test = {{ files = ["test.root"], energies = ["5 GeV"] }}
        designs.halved.group = {{ x = 2, y = 2 }}
    """)
    calograin("run", tmp_path / "study.toml", "-o", tmp_path / "run")
    model = tmp_path / "run/models/halved/default.onnx"

    for source in (test, busy):
        flags = ["--input", source, "--model", model, "--clusters", "ConeClusters", "--hits", *names]
        k4run(stack, "cld.py", *flags, "--output", tmp_path / "gaudi.root")
        found = podio(tmp_path / "gaudi.root")
        before, after = (np.array(found["collections"][name]) for name in ("ConeClusters", "CalograinClusters"))
        assert found["metadata"]["CalograinClusters__shapeParameterNames"] == ["hits", "rawE"]
        assert (after[:, 2:] == before[:, [2, 3, 0]]).all()
        assert (after[:, 1] > 0).all()

        calograin("infer", model, source, "-o", tmp_path / "python.root")
        with EventFile(tmp_path / "gaudi.root") as file:
            offsets, raw = file.column("ConeClusters.energy")
        counts = np.diff(offsets)
        leading = np.lexsort((-raw, owners(offsets)))[offsets[:-1][counts > 0]]
        np.testing.assert_allclose(after[leading, 0], by_event(tmp_path / "python.root")[0][counts > 0], rtol=1e-5)
    assert counts.min() == 0
    assert counts.max() > 1
