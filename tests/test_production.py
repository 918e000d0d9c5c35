"""Simulating with an experiment's own steering file, sensitive actions and generator files."""

import os
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import uproot
from calograin import paths
from calograin.edm.events import owners, total_energy
from calograin.edm.reader import EventFile
from calograin.errors import UserError
from calograin.processes import dd4hep_environment
from calograin.simulation.job import Job, ddsim
from calograin.simulation.run import simulate
from calograin.study.schema import Beam
from helpers import (
    as_table,
    calograin,
    cmake_build,
    documented,
    execute,
    needs_key4hep,
    read_column,
    read_hits,
    read_primaries,
    refusal,
    steered,
    succeed,
)

SIW = paths.GEOMETRIES["siw"]
(OUR_LINE,) = documented("python", "simulation.md")
PREAMBLE = "from DDSim.DD4hepSimulation import DD4hepSimulation\nSIM = DD4hepSimulation()\n"
MUON_MEV = 5.3
"""The mean loss of each of TWO_MUONS in a plate: 2.0 MeV cm2/g, at 2.33 g/cm3, over 1.15 cm."""


# In the short HEPEvt format, a particle has a status, a PDG code, its first and last daughters, a momentum and a mass.
TWO_MUONS = ["1 13 0 0 -2 1 4 0.105658", "1 -13 0 0 2 1 4 0.105658"]
PHOTON_AND_PION = [
    "1 22 0 0 -0.4 0 0.5 0",
    "2 111 3 4 0.16 0 0.4 0.134977",
    "1 22 0 0 0.142662 0 0.174935 0",
    "1 22 0 0 0.017338 0 0.225065 0",
]
"""The generator has decided the pi0's decay."""


def generator_file(folder, particles, events):
    (folder / "in.HEPEvt").write_text("\n".join([str(len(particles)), *particles, ""]) * events)
    return folder / "in.HEPEvt"


def plates(folder, **encodings):
    """Silicon plates, 1 cm thick, with the given fields for x and y. All but "Tracker" are calorimeters."""
    readouts = detectors = ""
    for number, (name, fields) in enumerate(encodings.items(), start=1):
        readouts += f"""<readout name="{name}Hits"><id>system:8,{fields}</id>
            <segmentation type="CartesianGridXY" grid_size_x="1*mm" grid_size_y="1*mm"/></readout>"""
        detectors += f"""<detector id="{number}" name="{name}" type="DD4hep_BoxSegment" readout="{name}Hits"
            sensitive="true"><material name="Silicon"/><box x="9*cm" y="9*cm" z="5*mm"/>
            <position x="0" y="0" z="{2 * number}*cm"/>
            <sensitive type="{"tracker" if name == "Tracker" else "calorimeter"}"/></detector>"""
    sizes = ("world_x", "world_y", "world_z", "tracker_region_zmax", "tracker_region_rmax")
    (folder / "plates.xml").write_text(f"""<lccdd><info name="plates"/>
        <includes><gdmlFile ref="{SIW.parent}/elements.xml"/><gdmlFile ref="{SIW.parent}/materials.xml"/></includes>
        <define>{"".join(f'<constant name="{name}" value="1*m"/>' for name in sizes)}</define>
        <readouts>{readouts}</readouts><detectors>{detectors}</detectors></lccdd>""")
    return folder / "plates.xml"


SIGNED, UNSIGNED = "x:32:-16,y:-16", "x:32:16,y:16"


def experiment(steering, *flags, drivers=(), run=succeed):
    return run(*ddsim(), "--steeringFile", steering, *flags, env=dd4hep_environment(drivers))


def references(path, branch):
    with uproot.open(path) as file:
        return np.concatenate(file["events"][f"{branch}/{branch}.index"].array(library="np"))


def energy_by_particle(path, name):
    """For each index into MCParticles, the energy of its contributions and their hits' median x / z."""
    energy = read_column(path, f"{name}Contributions.energy")
    counts = read_column(path, f"{name}.contributions_end") - read_column(path, f"{name}.contributions_begin")
    position = read_hits(path, name).position
    slope = np.repeat(position[:, 0] / position[:, 2], counts)
    particle = references(path, f"_{name}Contributions_particle")
    return {
        index: (energy[particle == index].sum(), np.median(slope[particle == index]))
        for index in np.unique(particle).tolist()
    }


def check_three_showers(path):
    """The contributions of PHOTON_AND_PION belong to its three photons."""
    showers = energy_by_particle(path, "EcalHits")
    assert read_column(path, "MCParticles.PDG")[list(showers)].tolist() == [22, 22, 22]
    px, pz = (read_column(path, f"MCParticles.momentum.{axis}")[list(showers)] for axis in "xz")
    assert [slope for _, slope in showers.values()] == pytest.approx(px / pz, abs=0.2)
    assert sum(energy for energy, _ in showers.values()) == pytest.approx(read_hits(path).energy.sum(), rel=1e-4)


@pytest.fixture(scope="module")
def own_actions(tmp_path_factory):
    return cmake_build("own_actions", tmp_path_factory.mktemp("own_actions"))


@pytest.fixture(scope="module")
def production(tmp_path_factory, own_actions):
    """Two muons an event through plates, from an experiment's steering file with our line."""
    folder = tmp_path_factory.mktemp("production")
    compact = plates(folder, Tracker=SIGNED, Plain=SIGNED, Bare=SIGNED, Derived=SIGNED, Narrow=UNSIGNED)
    settings = """
SIM.action.mapActions = {"Bare": "BareHitAction", "Derived": "DerivedHitAction"}
SIM.enableDetailedShowerMode = True
SIM.part.minimalKineticEnergy = 0.3
SIM.random.seed = 4
"""
    (folder / "steer.py").write_text(PREAMBLE + settings + OUR_LINE)
    flags = ["--compactFile", compact, "-I", generator_file(folder, TWO_MUONS, 12), "-N", 10]
    experiment(folder / "steer.py", *flags, "-O", folder / "out.root", drivers=[own_actions])
    return folder / "out.root"


def test_our_line_keeps_the_experiments_settings(production):
    with EventFile(production) as file:
        assert (file.events, file.provenance["seed"]) == (10, 4)
    status, pdg = (read_column(production, f"MCParticles.{member}") for member in ("generatorStatus", "PDG"))
    assert pdg[status == 1].tolist() == [13, -13] * 10
    assert 11 in pdg[status == 0]
    assert len(references(production, "_MCParticles_parents")) == (status == 0).sum()

    through = read_column(production, "TrackerHits.pathLength") > 11.4
    x, particle = read_column(production, "TrackerHits.position.x"), references(production, "_TrackerHits_particle")
    muon = through & (particle < 2)
    assert x[muon] == pytest.approx(np.where(particle[muon] == 0, -10, 10), abs=0.5)
    assert muon.sum() >= 20
    assert {13, -13} <= set(read_column(production, "PlainHitsContributions.PDG"))


@pytest.mark.parametrize("name", ["PlainHits", "BareHits", "DerivedHits"])
def test_hits_of_any_action_are_written_whole(production, name):
    hits = read_hits(production, name)
    assert np.median(hits.energy_sums()) * 1000 == pytest.approx(2 * MUON_MEV, rel=0.3)
    if name != "PlainHits":
        assert hits.position.tolist() == [[1, 2, 3]] * 10
    if name != "BareHits":
        muons = energy_by_particle(production, name)
        assert list(muons) == [0, 1]
        assert muons[0][0] + muons[1][0] == pytest.approx(hits.energy.sum(), rel=1e-4)


def test_steps_with_no_cell_are_skipped_and_counted(production):
    hits = read_hits(production, "NarrowHits")
    assert hits.position[:, 0].min() >= 0
    with EventFile(production) as file:
        assert file.provenance["skipped_gev"] == pytest.approx(hits.energy.sum(), rel=0.5)


def test_a_sample_that_lacks_much_of_its_energy_is_refused(tmp_path):
    job = Job(plates(tmp_path, Narrow=UNSIGNED), Beam(particle="mu-", position_spread="20 mm"), (5, 5), 10, 1)
    with pytest.raises(UserError, match="segmentation has no cell"):
        simulate(job, tmp_path / "out.root")


def test_a_missing_action_and_hits_that_cannot_be_written_are_refused(own_actions, tmp_path):
    (tmp_path / "steer.py").write_text(PREAMBLE + "SIM.action.calo = 'AlienHitAction'")
    job = Job(plates(tmp_path, Alien=SIGNED), Beam(particle="mu-"), (5, 5), 1, 1)
    with pytest.raises(UserError, match=r"action AlienHitAction was not found.*--drivers"):
        simulate(replace(job, steering=tmp_path / "steer.py"), tmp_path / "out.root")
    with pytest.raises(UserError, match=r"AlienHits are of the class .*AlienHit.*userOutputPlugin"):
        simulate(replace(job, steering=tmp_path / "steer.py", drivers=(own_actions,)), tmp_path / "out.root")


def test_a_steering_file_cannot_change_a_jobs_beam_seed_or_output(tmp_path):
    settings = """
SIM.random.seed, SIM.random.enableEventSeed, SIM.numberOfEvents, SIM.skipNEvents = 99, True, 7, 3
SIM.outputFile, SIM.outputConfig.forceDD4HEP, SIM.inputFiles, SIM.runType = "other.root", True, ["a.hepmc"], "shell"
SIM.crossingAngleBoost, SIM.vertexSigma, SIM.enableDetailedShowerMode = 0.015, [1, 1, 1, 0], True
SIM.gun.particle, SIM.gun.multiplicity, SIM.gun.distribution, SIM.gun.position = "mu-", 2, "uniform", (9, 9, 0)
"""
    (tmp_path / "steer.py").write_text(PREAMBLE + settings + OUR_LINE)
    simulate(Job(SIW, Beam(particle="gamma"), (0.2, 0.2), 2, 5), tmp_path / "plain.root")
    flags = ["--energy", "0.2GeV", "--events", 2, "--seed", 5, "--steering", tmp_path / "steer.py"]
    calograin("simulate", "siw", *flags, "-o", tmp_path / "steered.root")
    assert as_table(read_hits(tmp_path / "steered.root")) == as_table(read_hits(tmp_path / "plain.root"))
    assert "have none" in refusal("merge", tmp_path / "steered.root", "--time-window", "5ns", "-o", tmp_path / "m.root")


def test_a_job_does_not_override_a_steering_files_physics_list(tmp_path):
    (tmp_path / "steer.py").write_text(PREAMBLE + "SIM.physicsList = 'QGSP_BERT'")
    with pytest.raises(UserError, match="has the physics list QGSP_BERT, and this job has FTFP_BERT"):
        simulate(Job(SIW, Beam(particle="gamma"), (1, 1), 1, 1, steering=tmp_path / "steer.py"), tmp_path / "out.root")


@pytest.mark.parametrize("tracking", ["auto", "geant4"])
def test_a_generator_file_gives_its_own_events_and_no_others(tmp_path, tracking):
    source, output = generator_file(tmp_path, PHOTON_AND_PION, 3), tmp_path / "out.root"
    flags = ["--inputFile", source, "-N", 5, "--skipNEvents", 1, "--random.seed", 1, "--calograin.tracking", tracking]
    assert "ends after 2 of the 5 events" in steered(SIW, output, *flags)
    assert read_column(output, "EventHeader.eventNumber").tolist() == [1, 2]
    assert sorted(read_column(output, "MCParticles.PDG")) == [22] * 6 + [111] * 2
    assert len(references(output, "_MCParticles_daughters")) == 4
    check_three_showers(output)


def test_an_input_that_cannot_be_read_fails(tmp_path):
    lines = [
        "HepMC::Version 3.02.05",
        "HepMC::Asciiv3-START_EVENT_LISTING",
        "E 0 0 1",
        "U GEV MM",
        "P 1 0 22 0 0 1 1 0 1",
    ]
    (tmp_path / "in.hepmc").write_text("\n".join([*lines, "HepMC::Asciiv3-END_EVENT_LISTING", ""]))
    flags = "-I", tmp_path / "in.hepmc", "-N", 1, "--hepmc3.useHepMC3", "False"
    result = steered(SIW, tmp_path / "out.root", *flags, run=execute)
    assert result.returncode != 0
    assert "a format that this DD4hep lacks" in result.stdout


def test_event_seeds_do_not_give_two_jobs_the_same_showers(tmp_path):
    flags = ["--gun.particle", "gamma", "--gun.energy", "0.1*GeV", "--random.seed", 1, "--random.enableEventSeed"]
    flags += ["--calograin.tracking", "geant4"]
    steered(SIW, tmp_path / "first.root", *flags, "-N", 2)
    steered(SIW, tmp_path / "second.root", *flags, "-N", 1, "--meta.eventNumberOffset", 1)
    first, second = (read_hits(tmp_path / f"{name}.root").energy_sums() for name in ("first", "second"))
    assert first[0] != second[0] == first[1]


def test_plain_ddsim_gives_every_hit_contributions_with_times(photons):
    hits = read_hits(photons)
    with EventFile(photons) as file:
        offsets, energy = file.column("EcalHitsContributions.energy")
    counts = read_column(photons, "EcalHits.contributions_end") - read_column(photons, "EcalHits.contributions_begin")
    assert counts.min() == 1
    assert np.bincount(owners(offsets), energy) == pytest.approx(hits.energy_sums(), rel=1e-5)
    flight_ns = np.repeat(np.linalg.norm(hits.position, axis=1), counts) / 299.79
    delay = read_column(photons, "EcalHitsContributions.time") - flight_ns
    assert 0 <= np.median(delay) < 0.05


def test_numpy_numbers_make_the_same_job():
    beam = Beam(particle="gamma", direction=tuple(np.array([0.0, 1.0, 1.0])))
    job = Job(SIW, beam, np.array([1, 2.5]), np.int64(3), np.uint32(4), time_edges=np.array([10, 100], np.float32))
    plain = Job(SIW, Beam(particle="gamma", direction=(0, 1, 1)), (1, 2.5), 3, 4, time_edges=(10, 100))
    assert job.settings() == plain.settings()
    with pytest.raises(UserError, match="events must be an integer"):
        replace(job, events=np.float64(2.5))


@needs_key4hep
def test_ddsims_own_edm4hep_output_points_at_the_primaries(tmp_path):
    flags = ["-I", generator_file(tmp_path, PHOTON_AND_PION, 1), "-N", 2, "--random.seed", 1]
    steered(SIW, tmp_path / "out.root", *flags, "--outputConfig.forceEDM4HEP")
    assert len(read_column(tmp_path / "out.root", "EventHeader.eventNumber")) == 1
    check_three_showers(tmp_path / "out.root")


def cld_ecal_barrel(folder):
    """CLD's compact file, with its field and tracking volume, and without its other detectors."""
    source = Path(os.environ["K4GEO"]) / "FCCee/CLD/compact/CLD_o2_v07/CLD_o2_v07.xml"
    tree = ElementTree.parse(source)
    for element in [*tree.findall("include"), *tree.findall("plugins")]:
        if not any(part in element.get("ref", "") for part in ("ECalBarrel", "detector_types")):
            tree.getroot().remove(element)
    for element in [*tree.findall("include"), *tree.iter("gdmlFile")]:
        element.set("ref", str(source.parent / os.path.expandvars(element.get("ref"))))
    tree.write(folder / "barrel.xml")
    return folder / "barrel.xml"


@pytest.mark.skipif(
    not {"K4GEO", "CLDCONFIG"} <= os.environ.keys(), reason="needs k4geo and CLDConfig, named by K4GEO and CLDCONFIG"
)
def test_clds_steering_file_with_our_line_simulates_its_ecal_barrel(tmp_path):
    theirs = next(Path(os.environ["CLDCONFIG"]).rglob("cld_steer.py"))
    (tmp_path / "ours.py").write_text(f"{theirs.read_text()}\n{OUR_LINE}")
    compact = cld_ecal_barrel(tmp_path)
    flags = ["--compactFile", compact, "-N", 20, "--random.seed", 1, "--enableGun", "--gun.particle", "gamma"]
    flags += ["--gun.energy", "2*GeV", "--gun.direction", "0,1,0.2"]
    experiment(theirs, *flags, "-O", tmp_path / "stock.edm4hep.root")
    experiment(tmp_path / "ours.py", *flags, "-O", tmp_path / "ours.root")
    job = Job(compact, Beam(particle="gamma", direction=(0, 1, 0.2)), (2, 2), 20, 2, steering=theirs)
    simulate(job, tmp_path / "lean.root")

    stock = read_hits(tmp_path / "stock.edm4hep.root", "ECalBarrelCollection").energy_sums()
    for name in ("ours", "lean"):
        hits = read_hits(tmp_path / f"{name}.root", "ECalBarrelCollection")
        error = np.hypot(stock.std(), hits.energy_sums().std()) / np.sqrt(20)
        assert hits.energy_sums().mean() == pytest.approx(stock.mean(), abs=4 * error)
    assert read_column(tmp_path / "ours.root", "ECalBarrelCollectionContributions.time").min() > 7
    boosted = read_primaries(tmp_path / "ours.root")
    assert boosted["momentum"][:, 0] / total_energy(boosted) == pytest.approx(0.015, rel=0.01)
