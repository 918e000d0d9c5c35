from dataclasses import replace

import numpy as np
import pytest
import uproot
from calograin import paths
from calograin.edm.events import total_energy
from calograin.edm.reader import EventFile
from calograin.errors import UserError
from calograin.simulation.check import find_fault
from calograin.simulation.job import Job
from calograin.simulation.log import first_error
from calograin.simulation.run import simulate
from calograin.study.design import ReadoutSettings
from calograin.study.schema import Beam
from calograin.workflow.validation import validate_simulation
from helpers import (
    as_table,
    calograin,
    edited_geometry,
    execute,
    read_column,
    read_hits,
    read_primaries,
    refusal,
    steered,
)

SIW = paths.GEOMETRIES["siw"]


def test_a_photon_leaves_755_mev_in_the_silicon(photons):
    assert read_hits(photons).energy_sums().mean() == pytest.approx(0.755, rel=0.01)
    with uproot.open(photons) as file:
        branches = [branch for branch in file["events"].itervalues() if "ontributions" not in branch.name]
        assert sum(branch.compressed_bytes for branch in branches) < 60 * 35_000
    assert read_primaries(photons)["vertex"][0].tolist() == [2.5, 2.5, 0]


def test_the_file_says_how_it_was_made(pions):
    with EventFile(pions) as file:
        made = file.provenance
    assert (made["seed"], made["physics_list"], made["kind"], made["tracking"]) == (1, "FTFP_BERT", "full", "stack")
    assert (made["geometry"], made["gun"]["energy_meaning"]) == (["pbwo4_hcal.xml"], "total energy")
    assert {"calograin", "dd4hep", "geant4", "root"} <= made["versions"].keys()
    assert total_energy(read_primaries(pions)) == pytest.approx(10, rel=1e-12)


def test_events_depend_on_the_seed_and_not_on_the_jobs(tmp_path):
    job = Job(paths.GEOMETRIES["pbwo4"], Beam(particle="pi-"), (1, 3), 9, seed=7, time_edges=(10,))
    simulate(job, tmp_path / "one.root")
    simulate(job, tmp_path / "two.root", jobs=2)
    simulate(replace(job, seed=8), tmp_path / "other.root")
    one, two, other = (as_table(read_hits(tmp_path / f"{name}.root")) for name in ("one", "two", "other"))
    assert one == two != other
    assert find_fault(job, tmp_path / "two.root") is None
    assert "9 of 10 events" in find_fault(replace(job, events=10), tmp_path / "two.root")
    assert "energies run" in find_fault(replace(job, energy=(1, 1.1)), tmp_path / "two.root")


def test_spectrum_and_spreads(tmp_path):
    flags = [
        "--spectrum",
        "log-flat",
        "--position",
        "-1mm,0mm,-20mm",
        "--direction",
        "1,0,1",
        "--position-spread",
        "2mm",
    ]
    path = tmp_path / 'a "quoted" é.root'
    calograin(
        "simulate", "siw", "--energy", "1keV:1MeV", "--events", 3000, *flags, "--angle-spread", "10deg", "-o", path
    )
    primaries, axis = read_primaries(path), np.array([1, 0, 1]) / np.sqrt(2)
    assert np.log10(total_energy(primaries)).mean() == pytest.approx(-4.5, abs=0.08)
    offsets = primaries["vertex"] - [-1, 0, -20]
    assert (np.abs(offsets @ axis).max(), np.abs(offsets[:, 1]).max()) == pytest.approx((0, 2), abs=0.02)
    angles = np.degrees(np.arccos(primaries["momentum"] @ axis / total_energy(primaries)))
    assert (angles.max(), np.median(angles)) == pytest.approx((10, 10 / np.sqrt(2)), abs=0.3)

    with EventFile(path) as file:
        flat = Job(SIW, Beam(particle="gamma"), (1e-6, 1e-3), 3000, file.provenance["seed"])
    assert find_fault(flat, path) == "its spectrum is not flat"


def test_ddsims_usual_flags(tmp_path):
    flags = ["-G", "--gun.particle", "proton", "--gun.momentumMin", "1*GeV", "--gun.momentumMax", "1.1*GeV", "-N", 5]
    flags += ["--gun.distribution", "uniform", "--gun.thetaMax", "5*deg", "--gun.position", "0,0,1*mm"]
    flags += ["--gun.multiplicity", 2, "--physics.list", "QGSP_BERT_EMZ", "--meta.eventNumberOffset", 100]
    steered(SIW, tmp_path / "out.root", *flags)
    with EventFile(tmp_path / "out.root") as file:
        (events,) = file.chunks()
        assert file.provenance["physics_list"] == "QGSP_BERT_EMZ"
    momentum = np.linalg.norm(events.primaries["momentum"], axis=1)
    assert len(momentum) == 10
    assert ((momentum >= 1) & (momentum <= 1.1) & (events.primaries["momentum"][:, 2] < momentum)).all()
    assert (events.primaries["vertex"][0].tolist(), events.header["eventNumber"][0]) == ([0, 0, 1], 100)


def test_ddsims_own_output_still_works(tmp_path):
    steered(SIW, tmp_path / "native.root", "--gun.energy", "1*GeV", "-N", 2, "--outputConfig.forceDD4HEP")
    with uproot.open(tmp_path / "native.root") as file:
        assert file["EVENT"].num_entries == 2
        assert file["EVENT/EcalHits"].uncompressed_bytes > 20_000


def test_time_bins_hold_what_ddsims_own_action_puts_in_them(pions, tmp_path):
    def binned(*flags):
        gun = ["--gun.particle", "pi+", "--gun.energy", "5*GeV", "-N", 5, "--random.seed", 1]
        options = ["--calograin.tracking", "geant4", "--calograin.timeEdges", "10*ns", "100*ns"]
        steered(paths.GEOMETRIES["pbwo4"], tmp_path / "out.root", *gun, *options, *flags)
        time, energy = (read_column(tmp_path / "out.root", f"HcalHitsContributions.{m}") for m in ("time", "energy"))
        return np.bincount(np.digitize(time, [10, 100]), energy)

    np.testing.assert_allclose(binned(), binned("--action.calo", "Geant4ScintillatorCalorimeterAction"), rtol=0.02)
    assert len(read_column(pions, "HcalHitsContributions.energy")) > 1.1 * len(read_hits(pions).energy)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["siv", "--energy", "1GeV"], "Did you mean 'siw'"),
        (["siw", "--energy", "10"], "has no unit"),
        (["siw", "--energy", "1GeV", "--particle", "photon"], "gamma"),
        (["siw", "--energy", "0.5GeV", "--particle", "proton"], "mass"),
        (["siw", "--energy", "0GeV:1GeV", "--spectrum", "log-flat"], "cannot start at zero"),
        (["siw", "--energy", "1GeV", "--physics-list", "FTFP"], "physics lists"),
    ],
)
def test_mistakes_are_refused_at_once(tmp_path, flags, cause):
    assert cause in refusal("simulate", *flags, "--events", 1, "-o", tmp_path / "out.root")
    assert list(tmp_path.iterdir()) == []


def test_a_failed_job_leaves_only_its_log(tmp_path):
    job = Job(SIW, Beam(particle="gamma", position=("9 m", "0 m", "0 m")), (1, 1), 1, 1)
    with pytest.raises(UserError, match="outside the world"):
        simulate(job, tmp_path / "out.root")
    assert [path.name for path in tmp_path.iterdir()] == ["out.root.log"]


def test_plain_ddsim_fails_on_an_impossible_energy(tmp_path):
    result = steered(
        SIW, tmp_path / "out.root", "--gun.particle", "proton", "--gun.energy", "1*MeV", "-N", 1, run=execute
    )
    assert result.returncode != 0
    assert "impossible for a proton" in first_error(result.stdout + result.stderr)


SECTIONS = """</layer><layer repeat="10"><slice material="Iron" thickness="20*mm"/>
    <slice material="Polystyrene" thickness="5*mm" sensitive="yes"/></layer>"""
SMALL_LIBRARY = ("--calograin.libraryMegabytes", "40")


@pytest.mark.parametrize(
    ("name", "particle", "energy", "events", "fast"),
    [
        ("siw", "gamma", 0.3, 1500, False),
        ("pbwo4", "pi+", 0.6, 1500, False),
        ("siw", "gamma", 1, 1500, True),
        ("pbwo4", "pi+", 2, 1000, True),
        ("own", "e-", 1, 1500, True),
    ],
)
def test_quick_simulations_agree_with_slow_ones(tmp_path, name, particle, energy, events, fast):
    """The user's own stack has two sections, a scintillator, and edges and a back face that leak."""
    own = ('"120"', '"20"'), ('"200*mm"', '"50*mm"'), ("</layer>", SECTIONS), ("2*front +", "500*mm +")
    compact = paths.GEOMETRIES.get(name) or edited_geometry("siw", tmp_path, *own)
    beam = Beam(particle=particle, angle_spread="15 deg" if name == "own" else "0 deg")
    job = Job(compact, beam, (energy, energy), events, 1, fast=fast, ddsim_options=SMALL_LIBRARY)
    comparison = validate_simulation(job, tmp_path, ReadoutSettings(group={"x": 5, "y": 5}), jobs=2)

    assert comparison.labels[1] == ("the sub-shower library" if fast else "full Geant4")
    assert comparison.p_value() > 1e-3
    for view in comparison.views:
        for figure, shift in view.shifts.items():
            assert abs(shift.value) < 4 * shift.error, figure
    assert "data:image/svg" in (tmp_path / "comparison.html").read_text()


def test_the_comparison_sees_a_real_difference(tmp_path):
    thicker = edited_geometry("siw", tmp_path, ('value="0.7*mm"', 'value="0.8*mm"'))
    for seed, compact in enumerate((SIW, thicker)):
        simulate(Job(compact, Beam(particle="gamma"), (0.5, 0.5), 500, seed), tmp_path / f"{seed}.root")
    printed = calograin("compare", tmp_path / "0.root", tmp_path / "1.root", "-o", tmp_path / "page.html")
    assert "differ by more than" in printed
    assert "spectra fail" in printed


def test_a_library_is_reused_unless_it_is_stale_or_damaged(tmp_path):
    cache = tmp_path / "cache"
    options = ("--calograin.libraryMegabytes", "3", "--calograin.libraryCache", str(cache))
    job = Job(SIW, Beam(particle="gamma"), (5, 5), 5, 1, fast=True, ddsim_options=options)

    def run(**changes):
        simulate(replace(job, **changes), tmp_path / "out.root")
        return as_table(read_hits(tmp_path / "out.root"))

    first = run()
    (library,) = cache.glob("*.subshowers")
    built = library.stat().st_mtime_ns
    run(seed=2, energy=(4, 6), events=3)
    assert library.stat().st_mtime_ns == built

    whole = library.read_bytes()
    library.write_bytes(whole[:1000])
    assert run() == first
    assert library.read_bytes() == whole

    middle = len(whole) // 2
    library.write_bytes(whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :])
    assert run() == first
    assert library.read_bytes() == whole

    assert len(list(cache.glob("*.subshowers"))) == 1
    run(geometry=edited_geometry("siw", tmp_path, ('"Tungsten"', '"Lead"')))
    run(physics_list="QGSP_BERT")
    run(ddsim_options=(*options, "--physics.decays", "True"))
    assert len(list(cache.glob("*.subshowers"))) == 4
