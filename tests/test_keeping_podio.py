"""The real podio reads what `merge --keep` writes, and follows its relations."""

import json
import sys
from importlib.util import find_spec

import pytest
from calograin.readout.files import merge_file
from calograin.readout.readout import Rule
from calograin.readout.steps import Group
from helpers import DATA, TESTS, succeed
from test_keeping import GAMMA, RULE, STEPS, expected_links

pytestmark = pytest.mark.skipif(not find_spec("podio"), reason="needs podio and EDM4hep, as in a Key4hep stack")


def podio(path, merged):
    return json.loads(succeed(sys.executable, TESTS / "scripts/podio_relations.py", path, merged).splitlines()[-1])


def as_links(found):
    links = {}
    for event, rows in enumerate(found["links"]):
        for merged_cell, fine_cell, weight, _ in rows:
            links.setdefault((event, merged_cell), {})[fine_cell] = weight
    return links


def check_frames(before, after):
    """Every frame of every category has the collections and parameters that it had."""
    assert before["frames"].keys() == after["frames"].keys()
    for category, frames in before["frames"].items():
        for (collections, parameters), (kept, kept_parameters) in zip(frames, after["frames"][category], strict=True):
            assert collections.items() <= kept.items()
            assert parameters.items() <= kept_parameters.items()


@pytest.mark.parametrize("name", ["gamma", "gamma_v0.99"])
def test_links_lead_through_simulated_hits_to_their_particles(tmp_path, name):
    source = DATA / f"{name}.edm4hep.root"
    merge_file(source, tmp_path / "out.root", RULE, keep=True)
    found = podio(tmp_path / "out.root", "CaloHitsMerged")
    assert as_links(found) == expected_links(source, 4)
    assert all(particles and set(particles) <= {22, 11, -11} for rows in found["links"] for *_, particles in rows)
    check_frames(podio(source, "none"), found)


def test_digitised_hits_are_reached_through_clusters(tmp_path):
    first, second = tmp_path / "first.root", tmp_path / "second.root"
    merge_file(GAMMA, first, Rule((STEPS[0], Group("x", 2), Group("y", 2))), keep=True)
    merge_file(first, second, Rule((Group("x", 2), Group("y", 2)), RULE.digitisation), ["CaloHitsMerged"], keep=True)
    found = podio(second, "CaloHitsMergedMerged")
    assert as_links(found) == expected_links(GAMMA, 4)
    merged, summed = zip(*found["parts"], strict=True)
    assert summed == pytest.approx(merged, rel=1e-6)


def test_cld_keeps_all_its_detectors(reference_files, tmp_path):
    source, name = reference_files / "public/cld_sim.root", "ECalBarrelCollection"
    merge_file(source, tmp_path / "out.root", Rule((Group("x", 3),)), [name], keep=True)
    before, found = podio(source, "none"), podio(tmp_path / "out.root", f"{name}Merged")
    check_frames(before, found)
    assert [len(rows) for rows in found["links"]] == [sizes[name] for sizes, _ in before["frames"]["events"]]


def test_the_writer_needs_nothing_sourced(tmp_path, monkeypatch):
    """ROOT then finds no dictionary by itself, and has only those that the writer links."""
    with monkeypatch.context() as unsourced:
        for name in ("LD_LIBRARY_PATH", "ROOT_LIBRARY_PATH", "ROOT_INCLUDE_PATH"):
            unsourced.delenv(name, raising=False)
        merge_file(GAMMA, tmp_path / "out.root", Rule())
    events = podio(tmp_path / "out.root", "none")["frames"]["events"]
    assert sum(sizes["CaloHitsMerged"] for sizes, _ in events) == 371
