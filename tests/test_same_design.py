"""What `merge` applies is what it prints, and what a study and its models apply."""

import numpy as np
import pytest
from calograin.deploy.card import with_card
from calograin.deploy.model import Model
from calograin.edm.events import Hits
from calograin.edm.reader import EventFile, Request
from calograin.edm.writer import TRUTH, hit_column, metadata, truth_columns, write
from calograin.errors import UserError
from calograin.readout.digitise import Digitisation, Digitiser
from calograin.readout.files import merge_file
from calograin.readout.readout import Collection, Rule
from calograin.readout.signature import signature
from calograin.study.design import ReadoutSettings
from calograin.study.schema import Study
from helpers import DATA, as_table, read_hits
from hypothesis import given
from hypothesis import strategies as st
from in_process import printed_by
from scipy.stats import norm

SAMPLE = DATA / "format-1/sample.edm4hep.root"
MODEL = DATA / "format-1/model.onnx"
KEV = 1e-6
TWO_BITS = Digitisation(saturation=7086 * KEV, adc_bits=2, threshold=118 * KEV)
RECORD_OF_FIRST_RELEASE = {
    **{"time_window": None, "gain_spread": 0, "noise": 0, "saturation": 7086 * KEV, "adc_bits": 2},
    **{"threshold": 118 * KEV, "dead_fraction": 0, "seed": 1},
}


def read(digitisation, energies):
    """{index of the signal: its reading}"""
    hits = Hits(np.array([0, len(energies)]), np.arange(len(energies), dtype=np.uint64), np.float32(energies))
    hits = Digitiser(digitisation, "Hits", None)(hits, None)
    return dict(zip(hits.cell_id.tolist(), hits.energy.tolist(), strict=True))


def test_a_coarse_adc_keeps_the_stated_threshold():
    readings = read(TWO_BITS, np.array([117, 119, 1180, 3600, 9000]) * KEV)
    assert readings == pytest.approx({1: 2362 * KEV, 2: 2362 * KEV, 3: 4724 * KEV, 4: 7086 * KEV})
    assert "threshold 118 keV" in str(Rule((), TWO_BITS))
    assert Digitisation.from_json(TWO_BITS.to_json()) == TWO_BITS
    noisy = Digitisation(noise=59 * KEV, saturation=7086 * KEV, adc_bits=2, threshold=118 * KEV)
    assert noisy.noise_probability() == pytest.approx(norm.sf(2))


def test_a_recorded_rule_keeps_its_meaning_and_prints_its_real_threshold():
    recorded = Digitisation.from_json(RECORD_OF_FIRST_RELEASE)
    assert read(recorded, np.array([119, 1180, 1182]) * KEV) == pytest.approx({2: 2362 * KEV})
    assert "threshold 1181 keV" in str(Rule((), recorded))
    assert recorded.to_json() == RECORD_OF_FIRST_RELEASE


@pytest.mark.parametrize(("bits", "released", "same"), [(2, "a9e10928d3e1d2f3", False), (12, "0b7d56a68abee502", True)])
def test_the_order_makes_another_design_only_for_a_coarse_adc(bits, released, same):
    record = RECORD_OF_FIRST_RELEASE | {"adc_bits": bits}
    old, new = (
        signature(Collection("Hits", None, history=(Rule((), digitisation),)))
        for digitisation in (Digitisation.from_json(record), Digitisation(**record))
    )
    assert old == released
    assert (new == released) == same


@given(st.integers(1, 16), st.sampled_from([None, 1, 2, 3, 7]) | st.floats(0.01, 14), st.booleans())
def test_the_least_signal_is_what_is_applied(bits, threshold, adc_first):
    digitisation = Digitisation(saturation=15, adc_bits=bits, threshold=threshold, adc_first=adc_first)
    readings = read(digitisation, digitisation.least_signal * np.array([1 - 1e-5, 1 + 1e-5]))
    assert list(readings) == [1]
    assert np.float32(readings[1]) > np.float32(threshold or 0)


def test_merge_has_the_dead_cells_of_a_study(tmp_path):
    settings = ReadoutSettings(dead_fraction=0.3)
    merge_file(SAMPLE, tmp_path / "study.root", settings, seed=Study.model_fields["seed"].default)
    merge_file(SAMPLE, tmp_path / "function.root", settings)
    printed_by("merge", SAMPLE, "-o", tmp_path / "command.root", "--dead-fraction", 0.3)
    study, function, command = (as_table(read_hits(tmp_path / f"{n}.root")) for n in ("study", "function", "command"))
    assert study == function == command


@pytest.mark.parametrize("own_geometry", [True, False])
def test_merge_applies_a_models_dead_cells_under_any_name(tmp_path, own_geometry):
    card = Model(MODEL).card
    rule = card["collections"][0]["rule"]
    rule["digitisation"] |= {"seed": 7, "dead_fraction": 0.3, "gain_spread": 0.1, "noise": 5 * KEV}
    (tmp_path / "model.onnx").write_bytes(with_card(MODEL.read_bytes(), card))
    (readout,) = merge_file(SAMPLE, tmp_path / "expected.root", Rule.from_json(rule))

    with EventFile(SAMPLE) as file:
        geometry = {"Other": file.geometry["EcalHits"]} if own_geometry else {}
        parameters = metadata(file.provenance, {"Other": readout.collection.encoding}, geometry)
        chunks = [
            truth_columns(e) | {"Other": hit_column(e.hits["EcalHits"])} for e in file.chunks([Request("EcalHits")])
        ]
    write(tmp_path / "renamed.root", TRUTH | {"Other": "CalorimeterHit"}, parameters, chunks)
    flags = ["--model", tmp_path / "model.onnx", *([] if own_geometry else ["--geometry", "siw"])]
    printed_by("merge", tmp_path / "renamed.root", "-o", tmp_path / "out.root", *flags)
    assert as_table(read_hits(tmp_path / "out.root")) == as_table(read_hits(tmp_path / "expected.root"))


def test_a_model_leaves_no_room_for_other_settings(tmp_path):
    with pytest.raises(UserError, match="sets the whole design"):
        printed_by("merge", SAMPLE, "-o", tmp_path / "x.root", "--model", MODEL, "--seed", 2)
