"""`merge --keep`: the whole input, and links from merged hits to fine ones. test_keeping_podio.py asks podio too."""

import shutil
import sys
from collections import defaultdict
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot
from calograin.edm import reader
from calograin.edm.events import CLUSTER, RECONSTRUCTED_PARTICLE, owners
from calograin.edm.extending import extend
from calograin.edm.links import collection_id
from calograin.edm.reader import EventFile
from calograin.edm.summary import summarise
from calograin.errors import UserError
from calograin.readout.digitise import Digitisation
from calograin.readout.files import merge_file
from calograin.readout.readout import Rule
from calograin.readout.steps import Group, Select
from helpers import DATA, as_table, read_hits, succeed
from in_process import printed_by

GAMMA = DATA / "gamma.edm4hep.root"
STEPS = (Select("layer", 2, 19), Group("x", 4), Group("y", 4))
RULE = Rule(STEPS, Digitisation(threshold=2e-4))


def leaves(tree):
    """Every branch that holds data, as the bytes of its baskets."""
    return {
        path: [branch.basket(at).data.tobytes() for at in range(branch.num_baskets)]
        for path, branch in tree.iteritems()
    }


def struct_layouts(file):
    return {
        (name, version, info.member("fCheckSum"))
        for name, versions in file.file.streamers.items()
        for version, info in versions.items()
        if name.startswith("edm4hep")
    }


def check_kept(source, output):
    with uproot.open(source) as before, uproot.open(output) as after:
        assert set(before.keys(cycle=False)) == set(after.keys(cycle=False))
        for name in set(before.keys(cycle=False)) - {"metadata", "podio_metadata"}:
            kept = leaves(after[name])
            assert {path: kept[path] for path in leaves(before[name])} == leaves(before[name])
        for path in before["podio_metadata"].keys(filter_name=["EDMDefinitions._*"]):
            assert after["podio_metadata"][path].array().tolist() == before["podio_metadata"][path].array().tolist()
        assert struct_layouts(before) <= struct_layouts(after)
    with EventFile(source) as before, EventFile(output) as after:
        for category in before.podio.categories():
            assert set(before.podio.stored_collections(category)) <= set(after.podio.stored_collections(category))
        for key, values in before.podio.string_parameters()[0].items():
            assert key.startswith("calograin__") or after.parameter(key) == values


def follow(path, branch, member):
    """For each item of a relation, that member of the object it points at."""
    with uproot.open(path) as file, EventFile(path) as ours:
        tree = file["events"]
        (target,) = np.unique(ak.flatten(tree[f"{branch}.collectionID"].array()).to_numpy()).tolist()
        return ak.flatten(tree[f"{ours.collection_names[target]}.{member}"].array()[tree[f"{branch}.index"].array()])


def linked(path, links):
    """{(event, merged cell): {fine cell: weight}}"""
    with EventFile(path) as file:
        offsets, weights = file.column(f"{links}.weight")
    merged, fine = (follow(path, f"_{links}_{end}", "cellID").tolist() for end in ("from", "to"))
    found = defaultdict(dict)
    for event, merged_cell, fine_cell, weight in zip(owners(offsets).tolist(), merged, fine, weights, strict=True):
        assert fine_cell not in found[event, merged_cell]
        found[event, merged_cell][fine_cell] = weight
    return found


def expected_links(path, size, threshold=2e-4):
    """The same, from decoding each fine hit."""
    with EventFile(path) as file:
        encoding = file.encoding("CaloHits")
    cells = defaultdict(dict)
    for (event, cell), energy in as_table(read_hits(path, "CaloHits")).items():
        fields = {name: encoding[name].decode(np.uint64([cell])) for name in encoding.names}
        if 2 <= fields["layer"] < 19:
            merged = encoding.encode(**fields | {"x": fields["x"] // size, "y": fields["y"] // size})
            cells[event, int(merged[0])][cell] = energy
    return {
        key: {cell: pytest.approx(energy / sum(parts.values()), rel=1e-5) for cell, energy in parts.items()}
        for key, parts in cells.items()
        if sum(parts.values()) > threshold
    }


@pytest.mark.parametrize("name", ["gamma", "gamma_v0.99"])
def test_everything_is_kept_and_merged_hits_lead_to_their_fine_hits(tmp_path, name):
    source, kept, plain = DATA / f"{name}.edm4hep.root", tmp_path / "kept.root", tmp_path / "plain.root"
    merge_file(source, kept, RULE, keep=True)
    merge_file(source, plain, RULE)
    check_kept(source, kept)
    assert as_table(read_hits(kept, "CaloHitsMerged")) == as_table(read_hits(plain))
    links = linked(kept, "CaloHitsMergedLinks")
    assert links == expected_links(source, 4)
    assert set(links) == set(as_table(read_hits(plain)))
    assert max(map(len, links.values())) > 2


def test_digitised_hits_are_gathered_and_their_links_followed(tmp_path, monkeypatch):
    """hadd makes enough events for several chunks."""
    monkeypatch.setattr(reader, "CHUNK_ITEMS", 300)
    source, first, second = (tmp_path / f"{name}.root" for name in ("source", "first", "second"))
    succeed(shutil.which("hadd", path=Path(sys.prefix) / "bin"), "-fk", source, *[GAMMA] * 5)
    merge_file(source, first, Rule((STEPS[0], Group("x", 2), Group("y", 2))), keep=True)
    merge_file(first, second, Rule((Group("x", 2), Group("y", 2)), RULE.digitisation), ["CaloHitsMerged"], keep=True)
    check_kept(first, second)
    assert linked(second, "CaloHitsMergedMergedLinks") == expected_links(source, 4)

    with EventFile(second) as file:
        _, clusters = file.structs("CaloHitsMergedMergedParts", CLUSTER, 0, file.events)
        assert set(file.provenance["designs"]) == {"CaloHitsMerged", "CaloHitsMergedMerged"}
    cluster = np.repeat(np.arange(len(clusters)), np.diff(clusters["ranges"][:, -2:]).ravel())
    sums = np.bincount(cluster, follow(second, "_CaloHitsMergedMergedParts_hits", "energy").to_numpy())
    assert sums == pytest.approx(read_hits(second, "CaloHitsMergedMerged").energy, rel=1e-6)


def test_late_hits_and_dead_cells_have_no_links(tmp_path):
    effects = Digitisation(time_window=0.45, dead_fraction=0.3)
    merge_file(GAMMA, tmp_path / "out.root", Rule(STEPS, effects), keep=True)
    merge_file(GAMMA, tmp_path / "early.root", Rule((), Digitisation(time_window=0.45)))
    early, merged = as_table(read_hits(tmp_path / "early.root")), read_hits(tmp_path / "out.root", "CaloHitsMerged")
    assert 20 < len(early) < 300
    links = linked(tmp_path / "out.root", "CaloHitsMergedLinks")
    for (event, cell), energy in as_table(merged).items():
        parts = links.pop((event, cell))
        assert parts == {fine: pytest.approx(early[event, fine] / energy, rel=1e-5) for fine in parts}
        assert sum(parts.values()) == pytest.approx(1)
    assert not links


def test_our_own_sample_keeps_its_geometry_under_an_odd_name(tmp_path):
    source, output = DATA / "format-1/sample.edm4hep.root", tmp_path / "run$HOME ?#" / "a$H#b.root"
    flags = ["--group", "x=5", "--noise", "10keV", "--threshold", "45keV"]
    printed_by("merge", source, "-o", output, *flags, "--keep")
    (plain := tmp_path / "plain.root").write_bytes(output.read_bytes())  # uproot reads # in its own way too.
    check_kept(source, plain)
    with EventFile(source) as before, EventFile(output) as after:
        assert after.geometry == dict.fromkeys(("EcalHits", "EcalHitsMerged"), before.geometry["EcalHits"])
        assert after.provenance["seed"] == before.provenance["seed"]
    # Hits of noise alone have no fine hits.
    assert set(linked(plain, "EcalHitsMergedLinks")) < set(as_table(read_hits(plain, "EcalHitsMerged")))


def test_other_peoples_files_are_kept(reference_files, tmp_path):
    source, names = reference_files / "public/cld_sim.root", ["ECalBarrelCollection", "HCalBarrelCollection"]
    merge_file(source, tmp_path / "out.root", Rule((Group("x", 3),)), names, keep=True)
    check_kept(source, tmp_path / "out.root")
    for name in names:
        energies = follow(tmp_path / "out.root", f"_{name}MergedLinks_to", "energy")
        assert ak.sum(energies) == pytest.approx(summarise(source)["collections"][name]["energy_gev"], rel=1e-5)


@pytest.mark.parametrize(("name", "cause"), [("pion_rntuple", "RNTuple"), ("gamma_v0.10", "podio before 1.0")])
def test_layouts_that_cannot_be_kept_are_refused(tmp_path, name, cause):
    with pytest.raises(UserError, match=cause):
        merge_file(DATA / f"{name}.edm4hep.root", tmp_path / "out.root", RULE, keep=True)
    assert not list(tmp_path.iterdir())


def test_a_collection_is_not_added_twice(tmp_path):
    merge_file(GAMMA, tmp_path / "once.root", RULE, keep=True)
    with pytest.raises(UserError, match="has CaloHitsMerged, CaloHitsMergedLinks already"):
        merge_file(tmp_path / "once.root", tmp_path / "twice.root", RULE, ["CaloHits"], keep=True)


@pytest.mark.parametrize(("kind", "dtype"), [("Cluster", CLUSTER), ("ReconstructedParticle", RECONSTRUCTED_PARTICLE)])
def test_structs_come_back_whole(tmp_path, kind, dtype):
    structs = np.random.default_rng(0).integers(1, 100, 5 * dtype.itemsize // 4, np.int32).view(dtype)
    with EventFile(GAMMA) as file:
        extend(file, tmp_path / "out.root", {"New": kind}, {"names": ["a", "a"]}, [{"New": (np.arange(6), structs)}])
    with EventFile(tmp_path / "out.root") as file:
        assert file.structs("New", dtype, 0, 5)[1].tobytes() == structs.tobytes()
        assert file.parameter("names") == ["a", "a"]
        assert all(collection_id(name) == key for key, name in file.collection_names.items())
