"""The EIC's hits, and collections that look like hits and cannot be read. data/eic.C made the file."""

from dataclasses import replace

import numpy as np
import pytest
from calograin.edm.events import Contributions, Hits
from calograin.edm.summary import summarise
from calograin.edm.writer import write
from calograin.errors import UserError
from calograin.readout.digitise import within_window
from calograin.readout.files import merge_file
from calograin.readout.readout import Rule
from calograin.report.shower import draw_event
from helpers import DATA, read_hits, write_hits
from in_process import printed_by

EIC = DATA / "eic.root"
TWO_HITS = Hits(np.array([0, 2]), np.uint64([1, 2]), np.float32([1, 2]), np.zeros((2, 3), np.float32))


def test_inspect_reads_the_eics_hits_and_explains_the_others():
    printed = printed_by("inspect", EIC)
    assert "RecHits: CalorimeterHit, 3 hits, 1.75 GeV" in printed
    assert "RawHits cannot be read: its raw hits have ADC counts" in printed
    assert "Pulses cannot be read: its type crystals::Pulse" in printed


def test_the_eics_hits_are_merged_and_drawn(tmp_path):
    printed = printed_by("merge", EIC, "-o", tmp_path / "out.root", "--encoding", "layer:8", "--group", "layer=2")
    assert "2 layers with hits" in printed
    hits = read_hits(tmp_path / "out.root")
    assert (hits.energy.tolist(), hits.position.tolist()) == ([0.5, 1.25], [[0, 0, 10], [4, 1, 10]])
    draw_event(EIC, 0, tmp_path / "event.svg")
    assert "3 hits, 1750 MeV" in (tmp_path / "event.svg").read_text()


def test_naming_what_cannot_be_read_or_linked_gives_the_reason(tmp_path):
    with pytest.raises(UserError, match=r"RawHits of .* cannot be read: its raw hits"):
        merge_file(EIC, tmp_path / "out.root", Rule(), ["RawHits"])
    with pytest.raises(UserError, match="no relation that can point at RecHits"):
        merge_file(EIC, tmp_path / "out.root", Rule(), keep=True)


def test_a_subset_of_hits_gets_its_reason(tmp_path):
    path = write_hits(tmp_path / "subset.root", TWO_HITS, "layer:8")
    row = {"id": 1, "type": "edm4hep::CalorimeterHitCollection", "subset": True, "schema": 6, "storage": ""}
    write(path, {}, {}, [{"none": (np.zeros(2), None)}], existing={"events": [row | {"name": "Chosen"}]})
    assert "it is a subset" in summarise(path)["unreadable"]["Chosen"]


def test_a_position_that_is_no_number_is_refused(tmp_path):
    hits = replace(TWO_HITS, position=np.float32([[0, 0, 0], [0, np.nan, 0]]))
    with pytest.raises(UserError, match="non-finite position in event 0"):
        merge_file(write_hits(tmp_path / "nan.root", hits, "layer:8"), tmp_path / "out.root", Rule())


def test_a_time_window_does_not_drop_hits_that_have_no_contributions():
    hits = replace(TWO_HITS, contributions=Contributions(np.array([0, 1, 1]), np.float32([1]), np.float32([0.5])))
    with pytest.raises(UserError, match="energy but no contributions"):
        within_window(hits, 10, "Hits")
