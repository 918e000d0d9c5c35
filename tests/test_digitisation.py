from dataclasses import replace

import numpy as np
import pytest
from calograin.edm import reader
from calograin.edm.events import Hits
from calograin.errors import UserError
from calograin.readout.digitise import Digitisation
from calograin.readout.files import merge_file
from calograin.readout.mip import most_probable
from calograin.readout.readout import Readout, Rule
from calograin.readout.steps import Group, Select
from helpers import as_table, calograin, make_events, read_hits, refusal
from scipy.stats import norm

STEPS = (Select("layer", 3, 120, 4), Group("x", 5), Group("y", 5))


def digitised(siw, energy, events=2, **effects):
    """Every event has the same 1600 cells, with the given energies."""
    x, y = np.meshgrid(np.arange(-100, 100, 5), np.arange(-100, 100, 5))
    ids = siw.encoding.encode(system=1, layer=3, x=x.ravel(), y=y.ravel())
    energies = np.broadcast_to(np.float32(energy), (events, 1600)).ravel().copy()
    hits = Hits(1600 * np.arange(events + 1), np.tile(ids, events), energies)
    return Readout(siw, Rule(STEPS, Digitisation(**effects)))(make_events(hits, name="EcalHits"))


def test_gains_belong_to_cells(siw):
    first, second = digitised(siw, 1, gain_spread=0.1).energy.reshape(2, -1)
    assert (first == second).all()
    assert (first.mean(), first.std()) == pytest.approx((1, 0.1), abs=0.008)
    assert (digitised(siw, 1, gain_spread=0.1, seed=1).energy[:1600] != first).all()


def test_dead_cells_stay_dead(siw):
    first, second = digitised(siw, 1, dead_fraction=0.25).cell_id.reshape(2, -1)
    assert (first == second).all()
    assert len(first) == pytest.approx(1200, abs=55)


def test_saturation_and_adc(siw):
    energies = np.linspace(0.01, 10, 1600)
    assert digitised(siw, energies, saturation=7).energy.max() == 7
    counts = digitised(siw, energies, events=1, saturation=7, adc_bits=3).energy
    assert counts.tolist() == np.minimum(np.rint(energies[energies > 0.5]), 7).tolist()


def test_noise_on_signal_and_alone(siw):
    hits = digitised(siw, 100, events=50, noise=1, threshold=2.5)
    signal, alone = hits.energy[hits.energy > 50], hits.energy[hits.energy < 50]
    assert (len(signal), signal.mean(), signal.std()) == pytest.approx((80_000, 100, 1), abs=0.012)
    assert len(alone) == pytest.approx(50 * (48_000 - 1600) * norm.sf(2.5), rel=0.03)
    assert alone.mean() == pytest.approx(norm.pdf(2.5) / norm.sf(2.5), abs=0.01)
    assert len(as_table(hits)) == len(hits.energy)
    assert set(siw.encoding["layer"].decode(hits.cell_id)) == set(range(3, 120, 4))
    assert np.abs(hits.position[:, :2]).max() == 97.5


def test_chunks_change_nothing(photons, tmp_path, monkeypatch):
    effects = Digitisation(None, 0.05, 1e-5, 5e-3, 10, 3e-5, 0.02, seed=3)
    merge_file(photons, tmp_path / "large.root", Rule(STEPS, effects))
    merge_file(photons, tmp_path / "other.root", Rule(STEPS, replace(effects, seed=4)))
    monkeypatch.setattr(reader, "CHUNK_ITEMS", 7000)
    merge_file(photons, tmp_path / "small.root", Rule(STEPS, effects))
    large, small, other = (as_table(read_hits(tmp_path / f"{name}.root")) for name in ("large", "small", "other"))
    assert large == small != other


@pytest.mark.parametrize(
    ("effects", "cause"),
    [
        ({"adc_bits": 8}, "needs a saturation"),
        ({"noise": 1}, "Give a threshold"),
        ({"noise": 1, "threshold": 0.5}, "limit"),
    ],
)
def test_impossible_electronics_are_refused(siw, effects, cause):
    with pytest.raises(UserError, match=cause):
        Readout(siw, Rule((), Digitisation(**effects)))


def test_time_bins_let_a_window_be_scanned(pions, tmp_path):
    totals = []
    for window in ("10ns", "100ns"):
        calograin("merge", pions, "-o", tmp_path / "out.root", "--time-window", window)
        totals.append(read_hits(tmp_path / "out.root").energy.sum())
    whole = read_hits(pions).energy.sum()
    assert 0.5 * whole < totals[0] < totals[1] < 0.995 * whole
    assert "time edges: 10, 100 ns" in refusal("merge", pions, "-o", tmp_path / "out.root", "--time-window", "50ns")


def test_the_peak_of_a_landau_with_junk_below_it():
    generator = np.random.default_rng(0)
    signal = 200 - 15 * np.log(generator.normal(size=20_000) ** 2)  # Moyal's distribution, which peaks at 200.
    assert most_probable(np.concatenate([signal, generator.exponential(30, 4000)])) == pytest.approx(200, rel=0.02)


def test_mips_of_summed_sub_layers_match_the_published_ones(tmp_path):
    muons = tmp_path / "muons.root"
    calograin(
        "simulate", "siw-thin-si", "--particle", "mu-", "--energy", "10GeV", "--events", 200, "--seed", 1, "-o", muons
    )
    for slices, published in ((1, 41.0), (3, 132.8), (5, 228.2)):
        flags = ["--edges", f"slice=0,{slices}", "--threshold", "1MIP", "--muons", muons]
        printed = calograin("merge", muons, "-o", tmp_path / "out.root", *flags)
        assert float(printed.partition("threshold ")[2].split()[0]) == pytest.approx(published, rel=0.05)
        assert "192,000 channels, 4.8 m²" in printed
