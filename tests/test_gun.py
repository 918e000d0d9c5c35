"""The gun's ranges of angles, and its flight from far upstream."""

import numpy as np
import pytest
import uproot
from calograin import paths
from calograin.cli import options
from calograin.edm.events import total_energy
from calograin.edm.reader import EventFile
from calograin.errors import UserError
from calograin.evaluation.comparable import require_same_beam
from calograin.simulation.job import Job, mass_gev
from calograin.simulation.run import simulate
from calograin.study.load import validate
from calograin.study.schema import Beam
from helpers import as_table, calograin, read_column, read_hits, read_primaries, steered

SIW = paths.GEOMETRIES["siw"]
START = np.array([2.5, 2.5, 0])
LIGHT_MM_PER_NS = 299.792458


def particles(path):
    """Each event's MCParticles, as a dict of arrays."""
    with uproot.open(path) as file:
        columns = file["events"].arrays(filter_name=["MCParticles.*", "_MCParticles_*.index"], library="np")
    for values in zip(*columns.values(), strict=True):
        event = {name.partition("MCParticles")[2][1:]: value for name, value in zip(columns, values, strict=True)}
        for name in ("vertex", "momentum"):
            event[name] = np.column_stack([event[f"{name}.{axis}"] for axis in "xyz"])
        yield event


def directions(primaries):
    return primaries["momentum"] / np.linalg.norm(primaries["momentum"], axis=1, keepdims=True)


def test_a_beam_without_the_options_has_no_flags_for_them():
    flags = " ".join(Job(SIW, Beam(particle="gamma"), (1, 1), 1, seed=1).settings())
    assert not any(word in flags for word in ("theta", "phi", "distance"))


def test_ranges_of_angles_are_read():
    beam = options.beam("gamma", None, None, None, None, theta="90deg", phi="-0.5rad:1 rad", distance="2.15m")
    assert (*beam.theta, *beam.phi, beam.distance) == pytest.approx((np.pi / 2, np.pi / 2, -0.5, 1, 2150))
    assert Beam(**beam.model_dump()) == beam


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"theta": "10deg", "direction": ["0", "0", "1"]}, "take the place of direction"),
        ({"phi": "10deg", "angle_spread": "1deg"}, "take the place of angle_spread"),
        ({"theta": "20deg:10deg"}, "lower limit first"),
        ({"theta": "0deg:181deg"}, "between 0 and 180"),
        ({"phi": "0deg:361deg"}, "at most 360"),
        ({"theta": "1deg:2deg:3deg"}, "not a range"),
        ({"theta": "10:20"}, "has no unit"),
        ({"distance": "-1m"}, "distance"),
    ],
)
def test_impossible_beams_are_refused(keys, words):
    with pytest.raises(UserError, match=words):
        validate(Beam, {"particle": "gamma", **keys})


def test_theta_is_even_in_its_cosine_and_the_square_lies_across_each_direction(tmp_path):
    flags = ["--theta", "0deg:120deg", "--phi", "-30deg:60deg", "--position-spread", "2mm", "--distance", "1m"]
    calograin("simulate", "siw", "--energy", "1keV", "--events", 2000, "--seed", 1, *flags, "-o", tmp_path / "a.root")
    primaries = read_primaries(tmp_path / "a.root")
    x, y, z = directions(primaries).T
    assert np.quantile(z, [0, 0.5, 1]) == pytest.approx([-0.5, 0.25, 1], abs=0.05)
    assert np.quantile(np.degrees(np.arctan2(y, x)), [0, 0.5, 1]) == pytest.approx([-30, 15, 60], abs=3)
    offsets = primaries["vertex"] + 1000 * directions(primaries) - START
    assert np.abs((offsets * directions(primaries)).sum(axis=1)).max() < 1e-6
    assert (offsets**2).sum(axis=1).mean() == pytest.approx(2 * 2**2 / 3, rel=0.05)
    with EventFile(tmp_path / "a.root") as file:
        gun = file.provenance["gun"]
    assert [gun["distance_mm"], *gun["theta_rad"]] == pytest.approx([1000, 0, 2 * np.pi / 3])


def test_a_stable_particle_makes_the_same_hits_at_the_same_times_from_any_distance(tmp_path):
    near, far = tmp_path / "near.root", tmp_path / "far.root"
    for path, distance in ((near, 0), (far, 5000)):
        beam = Beam(particle="e-", distance=distance, position_spread=5, angle_spread=0.2)
        simulate(Job(SIW, beam, (0.1, 0.1), 30, seed=1, time_edges=(1,)), path)
    assert as_table(read_hits(near)) == pytest.approx(as_table(read_hits(far)))
    times = [read_column(path, "EcalHitsContributions.time") for path in (near, far)]
    assert times[0] == pytest.approx(times[1])
    one, other = read_primaries(near), read_primaries(far)
    assert other["vertex"] == pytest.approx(one["vertex"] - 5000 * directions(one))
    assert other["time"] == pytest.approx(-5000 / LIGHT_MM_PER_NS, rel=1e-4)
    with EventFile(near) as first, EventFile(far) as second, pytest.raises(UserError, match="primaries differ"):
        require_same_beam(first, second)


def test_a_pi0s_photons_arrive_apart_and_are_its_daughters(tmp_path):
    """This content brings Geant4's own tracking, and DD4hep's history of the particles."""
    gun = ["--gun.particle", "pi0", "--gun.energy", "3*GeV", "--calograin.distance", "0.8*m", "--random.seed", 1]
    steered(SIW, tmp_path / "a.root", *gun, "--gun.direction", "0,0,1", "-N", 6, "--calograin.content", "all")
    hits = read_hits(tmp_path / "a.root")
    misses = []
    for number, event in enumerate(particles(tmp_path / "a.root")):
        assert event["PDG"][event["generatorStatus"] != 0].tolist() == [111]
        assert event["vertex"][0] == pytest.approx(START - [0, 0, 800])
        daughters = event["daughters.index"][event["daughters_begin"][0] : event["daughters_end"][0]]
        assert event["PDG"][daughters].tolist() == [22, 22]
        assert event["parents.index"][event["parents_begin"][daughters]].tolist() == [0, 0]
        assert event["momentum"][daughters].sum(axis=0) == pytest.approx(event["momentum"][0], abs=1e-6)
        assert event["vertex"][daughters] == pytest.approx(event["vertex"][[0, 0]], abs=0.01)

        own = slice(hits.offsets[number], hits.offsets[number + 1])
        position, energy = hits.position[own], hits.energy[own]
        for vertex, momentum in zip(event["vertex"][daughters], event["momentum"][daughters], strict=True):
            offsets = position - vertex - np.outer(position[:, 2] - vertex[2], momentum / momentum[2])
            near = np.linalg.norm(offsets, axis=1) < 25
            if momentum[2] > 0.7:
                misses.append(np.linalg.norm(np.average(offsets[near], axis=0, weights=energy[near])))
    assert len(misses) >= 6
    assert max(misses) < 5


def test_slow_pi0s_decay_by_geant4s_table_and_may_miss_the_world(tmp_path):
    simulate(Job(SIW, Beam(particle="pi0", distance=2000), (0.15, 0.15), 2000, seed=1), tmp_path / "a.root")
    events = list(particles(tmp_path / "a.root"))
    for event in events:
        assert event["generatorStatus"].tolist() == [1] + [0] * len(event["daughters.index"])
        assert event["parents.index"].tolist() == [0] * len(event["daughters.index"])
        assert event["vertex"][:, 2] == pytest.approx(-2000, abs=0.01)
    dalitz = sum(sorted(event["PDG"][1:]) == [-11, 11, 22] for event in events)
    assert 10 < dalitz < 40
    assert any((event["momentum"][1:, 2] < 0).any() for event in events)
    # The prototype is 200 mm wide, so only a product within 4 degrees of the beam can leave a hit.
    aimed = [(np.abs(each["momentum"][1:, :2]).max(axis=1) < 0.052 * each["momentum"][1:, 2]).any() for each in events]
    has_hits = np.diff(read_hits(tmp_path / "a.root").offsets) > 0
    assert (has_hits & aimed).sum() >= 0.7 * sum(aimed) > 0
    assert (has_hits & ~np.array(aimed)).sum() <= 1


def test_decay_lengths_follow_the_lifetime_and_products_decay_too(tmp_path):
    # The beam points away from the stack, which keeps the showers out of the test's time.
    beam = Beam(particle="kaon0S", distance=50, direction=(0, 0, -1), position=(0, 0, -300))
    simulate(Job(SIW, beam, (1, 1), 1500, seed=1), tmp_path / "a.root")
    events = list(particles(tmp_path / "a.root"))
    assert total_energy(read_primaries(tmp_path / "a.root")) == pytest.approx(1, rel=1e-6)
    decay_length = 26.84 * np.sqrt(1 / mass_gev("kaon0S") ** 2 - 1)
    assert np.mean([len(each["PDG"]) == 1 for each in events]) == pytest.approx(np.exp(-50 / decay_length), abs=0.04)
    assert any(sorted(each["PDG"][1:]) == [22, 22, 22, 22, 111, 111] for each in events)


def test_a_slanted_beams_photons_skip_no_material(tmp_path):
    """The plane across the beam cuts deep into the stack, on the side of positive x."""
    beam = Beam(particle="pi0", distance=100, direction=(-1, 0, 1), position=(20, 0, 9))
    simulate(Job(SIW, beam, (0.6, 0.6), 150, seed=1, time_edges=(100,)), tmp_path / "a.root")
    with uproot.open(tmp_path / "a.root") as file:
        names = ["EcalHits.position.z", "EcalHits.contributions_begin", "_EcalHitsContributions_particle.index"]
        columns = file["events"].arrays(filter_name=names, library="np")
    starts = []
    for event, *hits in zip(particles(tmp_path / "a.root"), *(columns[name] for name in names), strict=True):
        depth, first_contribution, owner = hits
        for index, (x, _, z) in enumerate(event["momentum"]):
            own = depth[owner[first_contribution] == index]
            if len(own) > 10 and -x < 0.7 * z:
                starts.append(own.min())
    # One in five converts in the first two layers, which end at 20.3 mm.
    assert len(starts) > 30
    assert np.mean(np.array(starts) < 20.3) > 0.15
