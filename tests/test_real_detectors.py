"""Our tracking and the library in a barrel with endcaps, in a field, against Geant4's own tracking."""

from dataclasses import replace

import numpy as np
import pytest
from calograin.edm.reader import EventFile
from calograin.errors import UserError
from calograin.simulation.job import Job
from calograin.simulation.run import library_notes, simulate
from calograin.study.design import ReadoutSettings
from calograin.study.schema import Beam
from calograin.workflow.validation import validate_simulation
from helpers import DATA, as_table, read_hits, read_primaries, steered

COLLIDER = DATA / "collider.xml"
COLLECTIONS = ("BarrelHits", "EndcapHits")
OWN_TRACKING = ("--calograin.tracking", "geant4")
SMALL_LIBRARY = ("--calograin.libraryMegabytes", "40")
# At a corner between two staves, and through the barrel's end into the endcap.
AT_THE_EDGES = Job(
    COLLIDER, Beam(particle="gamma", theta="32 deg:50 deg", phi="19.5 deg:25.5 deg"), (0.5, 0.5), 1200, 1
)


def edited(folder, old, new):
    assert old in COLLIDER.read_text()
    (folder / "edited.xml").write_text(COLLIDER.read_text().replace(old, new))
    return folder / "edited.xml"


def made(path):
    with EventFile(path) as file:
        return file.provenance


def assert_same_mean(ours, theirs):
    error = np.hypot(ours.std() / np.sqrt(len(ours)), theirs.std() / np.sqrt(len(theirs)))
    assert ours.mean() == pytest.approx(theirs.mean(), abs=4 * error)


@pytest.fixture(scope="module")
def unmodified(tmp_path_factory):
    path = tmp_path_factory.mktemp("collider") / "unmodified.root"
    simulate(replace(AT_THE_EDGES, seed=2, ddsim_options=OWN_TRACKING), path)
    return path


@pytest.mark.parametrize("fast", [False, True])
def test_showers_at_the_edges_are_those_of_geant4(tmp_path, unmodified, fast):
    simulate(replace(AT_THE_EDGES, fast=fast, ddsim_options=SMALL_LIBRARY), tmp_path / "ours.root")
    provenance = made(tmp_path / "ours.root")
    assert (provenance["tracking"], provenance["kind"]) == ("stack", "library" if fast else "full")
    assert library_notes(tmp_path / "ours.root") == []

    for name in COLLECTIONS:
        ours, theirs = read_hits(tmp_path / "ours.root", name), read_hits(unmodified, name)
        assert_same_mean(ours.energy_sums(), theirs.energy_sums())
        assert_same_mean(np.diff(ours.offsets), np.diff(theirs.offsets))
        _, in_ours, in_theirs = np.intersect1d(ours.cell_id, theirs.cell_id, return_indices=True)
        assert len(in_ours) > 1000
        np.testing.assert_allclose(ours.position[in_ours], theirs.position[in_theirs], atol=1e-3)

    barrel = read_hits(tmp_path / "ours.root", "BarrelHits")
    by_stave = np.bincount((barrel.cell_id >> 11).astype(int) & 15, barrel.energy)
    assert np.sort(by_stave)[-2:] / by_stave.sum() == pytest.approx([0.5, 0.5], abs=0.06)


def test_a_muon_bends_on_its_circle(tmp_path):
    """With p = 0.3 B r, in a detector so light that the muon loses and scatters next to nothing."""
    compact = edited(tmp_path, '"Lead"', '"Air"')
    simulate(Job(compact, Beam(particle="mu+", theta="90 deg"), (1, 1), 100, 1), tmp_path / "mu.root")
    hits, momenta = read_hits(tmp_path / "mu.root", "BarrelHits"), read_primaries(tmp_path / "mu.root")["momentum"]
    centres = 1000 / (0.29979 * 4) * np.cross(momenta, [0, 0, 1])
    of_hits = np.repeat(centres, np.diff(hits.offsets), axis=0)
    off_circle = np.linalg.norm((hits.position - of_hits)[:, :2], axis=1) - np.linalg.norm(of_hits, axis=1)
    assert len(off_circle) >= 100 * 15
    assert abs(np.median(off_circle)) < 0.25
    assert np.quantile(np.abs(off_circle), 0.8) < 2.5


def test_a_limit_on_a_photons_energy_applies(tmp_path):
    """Geant4 ends a photon below ekin_min as it enters the volume, and leaves its energy there."""
    limit = '<limit name="ekin_min" particles="gamma" value="5" unit="MeV"/></limitset>'
    job = Job(edited(tmp_path, "</limitset>", limit), Beam(particle="gamma", theta="80 deg"), (0.004, 0.004), 600, 1)
    simulate(job, tmp_path / "ours.root")
    simulate(replace(job, seed=2, ddsim_options=OWN_TRACKING), tmp_path / "theirs.root")
    ours, theirs = (read_hits(tmp_path / f"{name}.root", "BarrelHits").energy_sums() for name in ("ours", "theirs"))
    assert_same_mean(ours, theirs)
    assert ours.mean() > 0.002


def test_the_library_serves_a_generators_particles(tmp_path):
    momentum = 0.5 * np.array([np.sin(np.radians(60)), 0, np.cos(np.radians(60))])
    (tmp_path / "in.HEPEvt").write_text("1\n1 22 0 0 {} {} {} 0\n".format(*momentum) * 300)
    flags = "--inputFile", tmp_path / "in.HEPEvt", "-N", 300, "--random.seed", 1
    steered(COLLIDER, tmp_path / "full.root", *flags)
    steered(COLLIDER, tmp_path / "fast.root", *flags, "--calograin.enableLibrary", "--calograin.libraryMegabytes", 15)
    full, fast = (read_hits(tmp_path / f"{name}.root", "BarrelHits") for name in ("full", "fast"))
    assert made(tmp_path / "fast.root")["kind"] == "library"
    assert as_table(fast) != as_table(full)
    assert_same_mean(fast.energy_sums(), full.energy_sums())


def test_where_the_field_is_not_uniform_full_geant4_is_used_and_says_so(tmp_path):
    compact = edited(tmp_path, 'zmax="500*mm" outer_radius="500*mm"', 'zmax="100*mm" outer_radius="500*mm"')
    job = Job(compact, Beam(particle="gamma", theta="90 deg"), (0.5, 0.5), 5, 1, fast=True)
    simulate(replace(job, ddsim_options=("--calograin.libraryMegabytes", "0.01")), tmp_path / "out.root")
    (note,) = library_notes(tmp_path / "out.root")
    assert "Barrel has no flat layers in a uniform field" in note
    assert read_hits(tmp_path / "out.root", "BarrelHits").energy_sums().min() > 0

    with pytest.raises(UserError, match=r"no library to check.*tracking is geant4"):
        validate_simulation(replace(job, ddsim_options=OWN_TRACKING), tmp_path, ReadoutSettings())
