"""Against the real podio, EDM4hep, Gaudi and k4FWCore."""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from calograin import paths
from calograin.deploy.infer import infer_file
from calograin.deploy.model import FLAGS, NOT_COVERED, OUT_OF_RANGE
from calograin.edm.events import owners, sum_lists
from calograin.edm.links import collection_id
from calograin.edm.reader import EventFile
from calograin.edm.reconstructed import Objects
from calograin.edm.writer import join
from calograin.processes import dd4hep_environment
from calograin.simulation.job import ddsim
from deployment import SAMPLE, assert_members_alike, inferred, rewritten
from helpers import (
    BASELINE,
    TESTS,
    as_table,
    calograin,
    execute,
    needs_key4hep,
    read_column,
    read_hits,
    steered,
    succeed,
)
from reconstruction import clustered, read, shape_parameters, simulate_showers

pytestmark = needs_key4hep
MODEL = "siw-baseline"
THREE_TASKS = ["siw-axis:22,111", "siw-baseline:22,111", "siw-pi0"]
MASSES = {22: 0, 13: 0.105658, 130: 0.497611}
SID_HITS = ["EcalBarrelHitsMerged", "HcalBarrelHitsMerged"]
RECALIBRATED = [
    *(f"CalograinClusters.{member}" for member in ("energy", "energyError", "type")),
    *(f"CalograinParticles.{member}" for member in ("PDG", "energy", "momentum.x", "momentum.z")),
    "_CalograinClusters_shapeParameters",
    *(
        f"_Calograin{relation}.{part}"
        for relation in ("Clusters_hits", "Particles_clusters", "ClusterMCTruthLink_from", "RecoMCTruthLink_from")
        for part in ("index", "collectionID")
    ),
]


class Chain(NamedTuple):
    run: Callable
    models: list[Path]
    reconstructed: Path
    """Events with a photon, a neutral kaon and a muon, before recalibration."""


def podio(path):
    return json.loads(succeed(sys.executable, TESTS / "scripts/podio_dump.py", path).splitlines()[-1])


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    """The environment after a plain CMake install and its set-up script. The package under test may be one already."""
    prefix = paths.NATIVE.resolve()
    if not (prefix / "bin/thiscalograin.sh").exists():
        build, prefix = tmp_path_factory.mktemp("build"), tmp_path_factory.mktemp("prefix")
        succeed("cmake", "-S", TESTS.parent, "-B", build, f"-DCMAKE_INSTALL_PREFIX={prefix}")
        succeed("cmake", "--build", build, "--parallel", 2, "--target", "install")
    dump = "import json, os; print(json.dumps(dict(os.environ)))"
    return json.loads(succeed("bash", "-c", f"source {prefix}/bin/thiscalograin.sh; python -c '{dump}'"))


@pytest.fixture(scope="module")
def pions(tmp_path_factory):
    """Fewer than other tests have, since podio's Python reads them object by object."""
    path = tmp_path_factory.mktemp("pions") / "pions.root"
    flags = ["--gun.particle", "pi+", "--gun.energy", "3*GeV", "-N", 3, "--random.seed", 1]
    steered(paths.GEOMETRIES["pbwo4"], path, *flags, "--calograin.timeEdges", "10*ns", "100*ns")
    return path


def k4run(stack, options, *flags, run=succeed):
    return run("k4run", Path(stack["CALOGRAIN"]) / "share/calograin/options" / options, *flags, env=stack)


def by_event(path, column):
    """In the order of the events' numbers, since the multithreaded scheduler writes them as they finish."""
    with EventFile(path) as file:
        offsets, values = file.column(column)
        numbers = file.column("EventHeader.eventNumber")[1]
    return values[np.argsort(numbers[owners(offsets)], kind="stable")]


def clusters_by_event(path):
    members = "energy", "energyError", "type", "position.x", "position.y", "position.z"
    return np.array([by_event(path, f"CalograinClusters.{member}") for member in members])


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
    assert (clusters[:2] == clusters_by_event(tmp_path / "clusters.root")[:2]).all()

    binned = podio(pions)["collections"]
    assert sum(row[3] for row in binned["HcalHits"]) == len(binned["HcalHitsContributions"])
    assert {row[2] for row in binned["HcalHitsContributions"]} == {211}


@pytest.mark.parametrize(("threads", "merged"), [(1, False), (3, False), (3, True)])
def test_k4run_agrees_with_infer(stack, soft_photons, tmp_path, threads, merged):
    source = tmp_path / "merged.root" if merged else soft_photons
    if merged:
        calograin("merge", soft_photons, "-o", source, *BASELINE)
    calograin("infer", MODEL, soft_photons, "-o", tmp_path / "python.root")
    flags = ["--input", source, "--model", MODEL, "--hits", "EcalHitsMerged" if merged else "EcalHits"]
    k4run(stack, "prototype.py", *flags, "--threads", threads, "--output", tmp_path / "gaudi.root")
    found, expected = (clusters_by_event(tmp_path / name) for name in ("gaudi.root", "python.root"))
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Photons and pi0 of 40 GeV, and then photons of 1 GeV, which are too soft for siw-pi0."""
    folder = tmp_path_factory.mktemp("mixed")
    parts = [simulate_showers(folder / f"{particle}.root", particle, 4) for particle in ("gamma", "pi0")]
    calograin("simulate", "siw", "--energy", "1GeV", "--events", 2, "--seed", 1, "-o", folder / "soft.root")
    join([*parts, folder / "soft.root"], folder / "mixed.root")
    return folder / "mixed.root"


def assert_clusters_alike(found, expected):
    """Both must have their events in the same order."""
    structs = read(expected, "CalograinClusters").structs
    members = {member: structs[member] for member in structs.dtype.names if member != "ranges"}
    assert_members_alike(read(found, "CalograinClusters").structs, members)
    (names, values), (expected_names, expected_values) = map(shape_parameters, (found, expected))
    assert names == expected_names
    np.testing.assert_allclose(values, expected_values, atol=1e-4)


@pytest.mark.parametrize("models", [THREE_TASKS, THREE_TASKS[:1], THREE_TASKS[2:]], ids=["all", "axis", "identity"])
def test_k4run_makes_clusters_with_an_axis_and_an_identity_as_infer_does(stack, mixed, tmp_path, models):
    infer_file(models, mixed, tmp_path / "python.root")
    k4run(stack, "prototype.py", "--input", mixed, "--model", *models, "--output", tmp_path / "gaudi.root")
    assert_clusters_alike(tmp_path / "gaudi.root", tmp_path / "python.root")


def test_k4run_gives_existing_clusters_all_tasks_in_one_pass_or_in_three(stack, mixed, tmp_path):
    source, python = clustered(mixed, tmp_path), tmp_path / "python.root"
    infer_file(THREE_TASKS, source, python, clusters="Clusters")
    identity_flags = read(python, "CalograinClusters").structs["type"] & FLAGS["identity"].both
    assert identity_flags.tolist() == [0] * 8 + [FLAGS["identity"].both] * 2
    from_podio = np.array(podio(python)["collections"]["CalograinClusters"])
    np.testing.assert_array_equal(from_podio[:, 3:], shape_parameters(python)[1])

    flags = ["--input", source, "--model", *THREE_TASKS, "--output"]
    k4run(stack, "cld.py", *flags, tmp_path / "once.root", "--clusters", "Clusters", "--hits", "EcalHitsMerged")
    assert_clusters_alike(tmp_path / "once.root", python)
    succeed("k4run", TESTS / "chain/passes.py", *flags, tmp_path / "chained.root", env=stack)
    assert_clusters_alike(tmp_path / "chained.root", python)


def test_mistakes_stop_the_job(stack, soft_photons, pions, tmp_path):
    (tmp_path / "corrupt.onnx").write_bytes(paths.MODELS[MODEL].read_bytes()[:5000])
    mislabelled = rewritten(SAMPLE, tmp_path / "pions.root", primaries={"PDG": 211})
    for source, hits, model, cause in [
        (pions, "HcalHits", MODEL, "Use a model trained for this calorimeter"),
        (mislabelled, "EcalHits", MODEL, "allow 'particle'"),
        (soft_photons, "Missing", MODEL, "Either that collection is missing"),
        (soft_photons, "EcalHits", tmp_path / "corrupt.onnx", "not a readable ONNX model"),
    ]:
        flags = ["--input", source, "--hits", hits, "--model", model, "--output", tmp_path / "out.root"]
        result = k4run(stack, "prototype.py", *flags, run=execute)
        assert result.returncode != 0
        assert cause in result.stdout
    flags = ["--input", mislabelled, "--model", MODEL, "--output", tmp_path / "out.root"]
    k4run(stack, "prototype.py", *flags, "--allow", "particle")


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
    assert clusters_by_event(tmp_path / "clusters.root")[0].mean() == pytest.approx(10, rel=0.06)
    assert len(read_hits(tmp_path / "stock.root").energy) / 10 == pytest.approx(2900, rel=0.05)


def test_a_design_inside_the_job_gives_what_merge_does(stack, tmp_path):
    """From simulated hits, and then again from those digitised ones. The real podio follows the relations of both."""
    stages = [
        ("EcalHits", BASELINE, []),
        ("EcalHitsMerged", ["--group", "x=2"], ["--parts", "--links", "EcalHitsMergedLinks"]),
    ]
    python = gaudi = SAMPLE
    for name, design, options in stages:
        inputs, python, gaudi = (python, gaudi), tmp_path / f"{name}-python.root", tmp_path / f"{name}-gaudi.root"
        flags = ["--collection", name, *design, "--keep", "--design-file", tmp_path / "design.onnx"]
        calograin("merge", inputs[0], "-o", python, *flags)
        flags = ["--design", tmp_path / "design.onnx", "--hits", name, *options]
        k4run(stack, "design.py", "--input", inputs[1], "--output", gaudi, *flags)

    expected, found = podio(python), podio(gaudi)
    made = {"EcalHitsMerged", "EcalHitsMergedLinks", *(f"EcalHitsMergedMerged{end}" for end in ("", "Links", "Parts"))}
    for name in made:
        assert len(found["collections"][name]) > 100
        np.testing.assert_allclose(
            *(np.array(each["collections"][name], float) for each in (found, expected)), rtol=1e-5
        )
    weight, merged_energy, fine_energy = np.array(found["collections"]["EcalHitsMergedMergedLinks"]).T
    np.testing.assert_allclose(weight * merged_energy, fine_energy, rtol=1e-5)
    assert as_table(read_hits(gaudi, "EcalHitsMerged")).keys() == as_table(read_hits(python, "EcalHitsMerged")).keys()

    energies = [inferred(MODEL, gaudi, tmp_path, collections=[name])[0] for name in ("EcalHits", "EcalHitsMerged")]
    np.testing.assert_allclose(*energies, rtol=1e-5)


def write_generator_file(path):
    """Particles towards SiD's barrel, in the short HEPEvt format. Returns the first event and the size of each part."""
    random = np.random.default_rng(1)

    def particle(pdg, energy, phi=0.0):
        cos_theta, phi = random.uniform(-0.3, 0.3), phi + random.uniform(-0.2, 0.2)
        direction = np.array([*np.sqrt(1 - cos_theta**2) * np.array([np.cos(phi), np.sin(phi)]), cos_theta])
        momentum = np.sqrt(energy**2 - MASSES[pdg] ** 2) * direction
        return f"1 {pdg} 0 0 {' '.join(map(str, momentum))} {MASSES[pdg]}"

    parts = {
        "photons-train": [[particle(22, random.uniform(0.5, 3))] for _ in range(110)],
        "photons-test": [[particle(22, 2)] for _ in range(10)],
        "hadrons-train": [[particle(130, random.uniform(1.5, 6))] for _ in range(110)],
        "hadrons-test": [[particle(130, 3)] for _ in range(30)],
        "several": [[particle(22, 2), particle(130, 3, 2.1), particle(13, 5, 4.2)] for _ in range(12)],
    }
    path.write_text("".join("\n".join([str(len(event)), *event, ""]) for part in parts.values() for event in part))
    sizes = [len(part) for part in parts.values()]
    return {name: (sum(sizes[:at]), sizes[at]) for at, name in enumerate(parts)}


@pytest.fixture(scope="session")
def sid(stack, tmp_path_factory):
    """Runs tests/chain/job.py on a part of a sample in SiD. It comes with a model for photons and one for hadrons."""
    folder = tmp_path_factory.mktemp("sid")
    succeed("cmake", "-S", TESTS / "chain", "-B", folder / "chain", env=stack)
    succeed("cmake", "--build", folder / "chain", env=stack)
    parts = write_generator_file(folder / "particles.HEPEvt")
    compact = Path(dd4hep_environment()["DD4hepINSTALL"]) / "DDDetectors/compact/SiD.xml"
    flags = ["--steeringFile", paths.STEERING, "--compactFile", compact, "--inputFiles", folder / "particles.HEPEvt"]
    succeed(*ddsim(), *flags, "-N", sum(parts["several"]), "--random.seed", 1, "-O", folder / "fine.root")
    design = ["--collection", "EcalBarrelHits", "--collection", "HcalBarrelHits", "--group", "x=2", "--group", "y=2"]
    design += ["--threshold", "40keV", "--design-file", folder / "design.onnx"]
    calograin("merge", folder / "fine.root", "-o", folder / "merged.root", *design)

    def run(part, output, *flags):
        first, events = parts[part]
        files = ["--input", folder / "fine.root", "--design", folder / "design.onnx", "--output", output]
        job = [TESTS / "chain/job.py", *files, "--IOSvc.FirstEventEntry", first, "-n", events, *flags]
        succeed(folder / "chain/run", "k4run", *job, env=stack)
        return output

    studies = [("photons", SID_HITS[:1], "2 GeV", "sum-e"), ("hadrons", SID_HITS, "3 GeV", "default")]
    for name, collections, energy, estimator in studies:
        train, test = (run(f"{name}-{role}", folder / f"{name}-{role}.root").name for role in ("train", "test"))
        (folder / f"{name}.toml").write_text(f"""
            estimators = ["{estimator}"]
            detector = {{ collections = {json.dumps(collections)}, clusters = "PandoraClusters" }}
            train = {{ files = ["{train}"], schedule = 0.1, repeats = 0 }}
            test = {{ files = ["{test}"], energies = ["{energy}"] }}
            designs.built = {{}}
        """)
        calograin("run", folder / f"{name}.toml", "-o", folder / name)
    models = [folder / name / f"models/built/{estimator}.onnx" for name, *_, estimator in studies]
    return Chain(run, models, run("several", folder / "several.root"))


@pytest.fixture(scope="session")
def sid_inferred(sid):
    output = sid.reconstructed.with_name("inferred.root")
    calograin("infer", sid.models[0], "--model", sid.models[1], sid.reconstructed, "-o", output)
    return output


def assert_recalibrated_alike(found, expected):
    for column in RECALIBRATED:
        np.testing.assert_allclose(by_event(found, column), by_event(expected, column), rtol=1e-5, err_msg=column)
    with EventFile(found) as file:
        assert file.parameter("CalograinClusters__shapeParameterNames") == ["unnamed0", "rawE"]


def test_infer_gives_each_particle_in_sid_its_model(sid_inferred):
    found = podio(sid_inferred)["collections"]
    pdg, energy, momentum, cluster_energy = np.array(found["CalograinParticles"]).T
    *_, raw_energy = np.array(found["PandoraPFOs"]).T
    covered = read_column(sid_inferred, "CalograinClusters.type") & NOT_COVERED == 0
    photons, hadrons = covered & (pdg == 22), covered & (pdg == 2112)
    assert min(photons.sum(), hadrons.sum()) >= 9
    assert energy[photons].mean() == pytest.approx(2, rel=0.15)
    assert energy[hadrons].mean() == pytest.approx(3, rel=0.3)
    assert (energy == cluster_energy).all()
    np.testing.assert_allclose(energy[hadrons] ** 2 - momentum[hadrons] ** 2, MASSES[130] ** 2, rtol=1e-3)
    assert (pdg[~covered] == 13).sum() == (pdg == 13).sum() > 0
    assert (energy[~covered] == raw_energy[~covered]).all()
    for links in ("CalograinClusterMCTruthLink", "CalograinRecoMCTruthLink"):
        _, linked_energy, true_energy = np.array(found[links]).T
        assert (linked_energy == energy).all()
        np.testing.assert_allclose(true_energy[photons], 2, rtol=1e-5)


@pytest.mark.parametrize("threads", [1, 3])
def test_one_job_makes_recalibrates_and_uses_clusters_in_sid(sid, sid_inferred, tmp_path, threads):
    """No collection has an ID while the job runs."""
    output = sid.run("several", tmp_path / "job.root", "--threads", threads, "--model", *sid.models)
    assert_recalibrated_alike(output, sid_inferred)
    seen = by_event(output, "SeenEnergies").reshape(-1, 2)
    np.testing.assert_allclose(seen[:, 0], by_event(sid_inferred, "CalograinParticles.energy"), rtol=1e-5)
    np.testing.assert_allclose(seen[:, 1], by_event(sid_inferred, "CalograinClusters.energy"), rtol=1e-5)


def test_the_cld_options_recalibrate_a_reconstructed_file(stack, sid, sid_inferred, tmp_path):
    flags = ["--input", sid.reconstructed, "--output", tmp_path / "out.root", "--hits", *SID_HITS]
    k4run(stack, "cld.py", *flags, "--model", *sid.models)
    assert_recalibrated_alike(tmp_path / "out.root", sid_inferred)

    result = k4run(stack, "cld.py", *flags, "--model", sid.models[0], "--particles", run=execute)
    assert result.returncode != 0
    assert "Name the reconstructed particles" in result.stdout


def test_a_cluster_that_is_partly_outside_its_model_keeps_its_energy(stack, sid, tmp_path):
    """The photons' model has only the ECAL, and is told to serve hadrons."""
    flags = ["--input", sid.reconstructed, "--output", tmp_path / "out.root", "--hits", SID_HITS[0]]
    k4run(stack, "cld.py", *flags, "--model", f"{sid.models[0]}:2112")
    with EventFile(tmp_path / "out.root") as file:
        old, new = (Objects.read(file, name, 0, file.events) for name in ("PandoraClusters", "CalograinClusters"))
    starts, hits = old.members["hits"]
    outside = sum_lists(starts, hits["collectionID"] != collection_id(SID_HITS[0])) / np.diff(starts)
    split = (read_column(tmp_path / "out.root", "PandoraPFOs.PDG") == 2112) & (outside > 0.1) & (outside < 1)
    assert split.sum() >= 3
    assert (new.structs["energy"][split] == old.structs["energy"][split]).all()
    assert (new.structs["type"][split] == NOT_COVERED | OUT_OF_RANGE).all()
