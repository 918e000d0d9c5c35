"""Samples that do not belong together, given to `compare` or joined by hadd."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from calograin.edm.events import Hits
from calograin.edm.reader import EventFile
from calograin.edm.writer import TRUTH, hit_column, metadata, truth_columns, write
from calograin.errors import UserError
from calograin.readout.digitise import Digitisation
from calograin.readout.files import merge_file
from calograin.readout.readout import Collection, Readout, Rule
from calograin.study.design import ReadoutSettings
from calograin.workflow.validation import compare_files
from helpers import make_events, succeed
from in_process import printed_by

EVENTS = 60
MADE = {
    "kind": "full",
    "geometry": ["stack.xml"],
    "geometry_fingerprint": "a",
    "physics_list": "FTFP_BERT",
    "gun": {"particle": "gamma"},
    "seed": 1,
    "first_event": 0,
    "events_requested": EVENTS,
    "time_edges_ns": [10, 100],
}


def sample(path, seed, energy=(1, 1), pdg=22, x=0.0, levels=None, name="Hits", **provenance):
    """Events of four hits. With `levels`, their energies take so few values that events are alike by chance."""
    generator = np.random.default_rng(seed)
    energies = generator.integers(1, levels + 1, 4 * EVENTS) if levels else generator.uniform(1, 2, 4 * EVENTS)
    positions = generator.uniform(1, 50, (4 * EVENTS, 3))
    cells = np.tile(np.arange(4, dtype=np.uint64), EVENTS)
    hits = Hits(4 * np.arange(EVENTS + 1), cells, np.float32(energies), np.float32(positions))
    events = make_events(hits, generator.uniform(*energy, EVENTS))
    events.primaries["PDG"], events.primaries["vertex"][:, 0] = pdg, x
    parameters = metadata(MADE | {"seed": seed} | provenance, {name: "layer:8"}, {})
    write(path, TRUTH | {name: "CalorimeterHit"}, parameters, [truth_columns(events) | {name: hit_column(hits)}])
    return path


def hadd(output, *parts):
    succeed(shutil.which("hadd", path=Path(sys.prefix) / "bin"), "-fk", output, *parts)
    return output


def compare(first, second):
    return compare_files(first, second, first.with_name("page.html"), ReadoutSettings())


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return sample(tmp_path_factory.mktemp("reference") / "reference.root", 1)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ({"seed": 2, "pdg": 211}, "PDG code 22, and .* with 211"),
        ({"seed": 2, "energy": (1.003, 1.003)}, r"differ in energy \[GeV\]: 1 in .* and 1.003"),
        ({"seed": 2, "energy": (0.5, 3)}, "differ in energy"),
        ({"seed": 2, "x": 2.5}, "differ in their starting x"),
        ({"seed": 1}, "share 60 events"),
    ],
)
def test_another_beam_or_the_same_events_are_refused(reference, tmp_path, other, cause):
    with pytest.raises(UserError, match=cause):
        compare(reference, sample(tmp_path / "other.root", **other))


def test_a_sample_that_repeats_its_own_events_is_refused(reference, tmp_path):
    part = sample(tmp_path / "part.root", 2)
    twice = hadd(tmp_path / "twice.root", part, part)
    with pytest.raises(UserError, match="candidate repeats 60 of its events"):
        compare(reference, twice)
    assert "60 events are copies of others" in printed_by("inspect", twice)


def test_independent_samples_pass_and_known_differences_are_named(tmp_path):
    first = sample(tmp_path / "1.root", 1, energy=(1, 5), levels=2)
    second = sample(tmp_path / "2.root", 2, energy=(1, 5), levels=2, physics_list="QGSP_BERT", geometry_fingerprint="b")
    assert compare(first, second).verdict().startswith("The samples have different physics lists and geometries.")


def test_other_designs_are_refused(reference, tmp_path):
    merge_file(reference, tmp_path / "1.root", Rule())
    merge_file(sample(tmp_path / "other.root", 2), tmp_path / "2.root", Rule((), Digitisation(threshold=1.1)))
    with pytest.raises(UserError, match="different designs"):
        compare(tmp_path / "1.root", tmp_path / "2.root")


def test_hits_that_were_merged_from_others_do_not_count_twice(reference, tmp_path):
    merge_file(reference, tmp_path / "kept.root", Rule(), keep=True)
    comparison = compare(tmp_path / "kept.root", sample(tmp_path / "other.root", 2))
    assert comparison.views[0].reference["mean hit count"].value == 4


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ({"physics_list": "QGSP_BERT"}, "different physics lists"),
        ({"geometry_fingerprint": "b"}, "different geometries"),
        ({"time_edges_ns": [50]}, "share no time edge"),
        ({"name": "Others"}, r"different collections \(Hits, Others\)"),
    ],
)
def test_joined_parts_must_be_one_sample(reference, tmp_path, other, cause):
    with pytest.raises(UserError, match=cause):
        EventFile(hadd(tmp_path / "joined.root", reference, sample(tmp_path / "other.root", 2, **other)))


def test_a_joined_file_has_the_provenance_of_all_its_parts(reference, tmp_path):
    joined = hadd(
        tmp_path / "joined.root", reference, sample(tmp_path / "2.root", 2, time_edges_ns=[10], kind="library")
    )
    merge_file(joined, tmp_path / "merged.root", Rule())
    printed = printed_by("inspect", tmp_path / "merged.root")
    assert "with a sub-shower library: stack.xml, FTFP_BERT, seeds 1, 2" in printed
    assert "copies" not in printed
    with EventFile(joined) as file, pytest.raises(UserError, match="time edges: 10 ns"):
        Readout(Collection.of(file, "Hits"), Rule((), Digitisation(time_window=100)))
