import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import uproot
from calograin.edm.events import Hits
from calograin.edm.reader import EventFile, Request
from calograin.edm.summary import summarise
from calograin.errors import UserError
from calograin.readout.files import merge_file
from calograin.readout.readout import Rule
from calograin.readout.steps import Group
from helpers import DATA, calograin, read_hits, refusal, succeed, write_hits


def check_against_podio(path):
    """The JSON files hold what podio's own reader returns."""
    reference = json.loads(
        path.with_name(path.name.replace("_rntuple", "").replace(".edm4hep.root", ".json")).read_text()
    )
    with EventFile(path) as file:
        assert file.stored_encoding("CaloHits") == reference["encoding"]
        (events,) = file.chunks([Request("CaloHits", times=True)])
    hits = events.hits["CaloHits"]
    for index, event in enumerate(reference["events"]):
        start, stop = hits.offsets[index : index + 2]
        assert (events.header["eventNumber"][index], stop - start) == (event["event_number"], event["n_hits"])
        assert hits.energy_sums()[index] == pytest.approx(event["energy_sum"], rel=1e-9)
        assert hits.contributions.offsets[stop] - hits.contributions.offsets[start] == event["n_contributions"]
        assert events.primaries[index]["PDG"] == event["primary"]["pdg"]
        assert events.primaries[index]["momentum"].tolist() == event["primary"]["momentum"]
        for at, hit in enumerate(event["first_hits"], start):
            assert (hits.cell_id[at], hits.position[at].tolist()) == (hit["cellID"], hit["position"])
            parts = slice(*hits.contributions.offsets[at : at + 2])
            assert hits.contributions.energy[parts].sum() == pytest.approx(hit["energy"], rel=1e-5)


@pytest.mark.parametrize("name", ["gamma", "gamma_v0.10", "pion_rntuple"])
def test_layouts_give_podios_values(name):
    check_against_podio(DATA / f"{name}.edm4hep.root")


def test_further_layouts_give_podios_values(reference_files):
    files = list(reference_files.glob("podio/*.edm4hep.root"))
    assert len(files) >= 6
    for path in files:
        check_against_podio(path)


def test_public_files_give_their_totals(reference_files):
    for name, expected in json.loads((reference_files / "public/expected.json").read_text()).items():
        summary = summarise(reference_files / "public" / name)
        assert summary["events"] == expected["events"]
        for collection, totals in expected["collections"].items():
            assert {key: summary["collections"][collection][key] for key in totals} == pytest.approx(totals, abs=2e-6)
    dummies = summarise(reference_files / "public/example_2026_rntuple.root")["collections"]
    assert [collection["encoding"] for collection in dummies.values()] == [None, None]
    with pytest.raises(UserError, match=r"pre-1\.0 RNTuple"):
        summarise(reference_files / "public/example_2024_rntuple_prerelease.root")


@pytest.mark.parametrize("name", ["odd_gamma10.root", "odd_pion10.root", "cld_sim.root"])
def test_public_files_merge_with_their_energy(reference_files, tmp_path, name):
    source = reference_files / "public" / name
    before = summarise(source)["collections"]
    names = [collection for collection in before if collection.startswith(("ECal", "HCal"))]
    merge_file(source, tmp_path / "out.root", Rule((Group("x", 3), Group("layer", 4, 1))), names)
    after = summarise(tmp_path / "out.root")["collections"]
    for collection in names:
        assert after[f"{collection}Merged"]["energy_gev"] == pytest.approx(before[collection]["energy_gev"], rel=1e-6)
    assert after["ECalBarrelCollectionMerged"]["hits"] < before["ECalBarrelCollection"]["hits"]


def test_the_2021_layout_needs_an_encoding(reference_files, tmp_path):
    command = [
        "merge",
        reference_files / "public/clic_gamma10_legacy.root",
        "-o",
        tmp_path / "out.root",
        "--group",
        "x=2",
    ]
    assert "has several" in refusal(*command)
    assert "--encoding" in refusal(*command, "--collection", "ECALBarrel")
    encoding = "system:5,side:2,module:8,stave:4,layer:9,submodule:4,x:32:-16,y:-16"
    calograin(*command, "--collection", "ECALBarrel", "--encoding", encoding, "--time-window", "1ms")
    assert read_hits(tmp_path / "out.root").energy.sum() == pytest.approx(9.7469316)


def test_a_study_refuses_several_primaries(reference_files, tmp_path):
    (tmp_path / "study.toml").write_text(f"""
        detector.collections = ["ECalBarrelCollection"]
        train.files = ["{reference_files}/public/cld_sim.root"]
        test = {{ files = ["{reference_files}/public/odd_gamma10.root"], energies = ["10 GeV"] }}
        designs.all = {{}}
    """)
    assert "exactly one particle" in refusal("run", tmp_path / "study.toml", "-o", tmp_path / "run")


def test_inspect_prints_json_and_loads_nothing_heavy():
    summary = json.loads(calograin("inspect", DATA / "gamma.edm4hep.root", "--json"))
    hits = summary["collections"]["CaloHits"]
    assert (summary["events"], hits["type"], hits["hits"], hits["fields"]["system"]) == (
        5,
        "SimCalorimeterHit",
        371,
        [1, 1],
    )
    imported = succeed(
        sys.executable, "-c", "import sys, calograin.cli.main, calograin.edm.summary; print(*sys.modules)"
    )
    assert not {"ROOT", "tensorflow", "numba"} & set(imported.split())


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[: len(data) // 2], "is truncated"),
        (lambda data: data[:300] + bytes(200_000) + data[200_300:], "damaged"),
        (lambda data: b"", "is empty"),
        (lambda data: b"event,energy\n" * 9, "not a ROOT file"),
        (lambda data: (DATA / "ddg4_native.root").read_bytes(), "DD4hep's native format"),
    ],
)
def test_unreadable_files_name_the_cause(tmp_path, damage, cause):
    (tmp_path / "bad.root").write_bytes(damage((DATA / "gamma.edm4hep.root").read_bytes()))
    assert cause in refusal("inspect", tmp_path / "bad.root")


def one_hit(energy):
    return Hits(
        np.array([0, 0, 1]), np.array([2**64 - 1], np.uint64), np.float32([energy]), np.zeros((1, 3), np.float32)
    )


def test_non_finite_energies_name_the_event(tmp_path):
    path = write_hits(tmp_path / "nan.root", one_hit(np.nan), "a:32,b:32")
    assert "non-finite energy in event 1" in refusal("merge", path, "-o", tmp_path / "out.root")


def test_joined_files_must_agree_on_the_encoding(tmp_path):
    hadd = shutil.which("hadd", path=Path(sys.prefix) / "bin")
    first, second = (write_hits(tmp_path / f"{n}.root", one_hit(1), f"a:{n},b:32") for n in (16, 32))
    succeed(hadd, "-fk", tmp_path / "same.root", first, first)
    assert summarise(tmp_path / "same.root")["collections"]["Hits"]["hits"] == 2
    succeed(hadd, "-fk", tmp_path / "mixed.root", first, second)
    assert "conflicting encodings" in refusal("merge", tmp_path / "mixed.root", "-o", tmp_path / "out.root")


def streamers(path):
    with uproot.open(path) as file:
        return {
            name: (info.member("fClassVersion"), info.member("fCheckSum"))
            for name, versions in file.file.streamers.items()
            for info in versions.values()
            if name.startswith(("edm4hep", "podio"))
        }


def test_our_structs_and_collection_ids_are_podios(pions):
    assert streamers(pions) == streamers(DATA / "gamma.edm4hep.root")
    with EventFile(pions) as ours, EventFile(DATA / "gamma.edm4hep.root") as theirs:
        shared = ours.collection_names.items() & theirs.collection_names.items()
    assert {name for _, name in shared} == {"EventHeader", "MCParticles"}


def test_show_draws_an_event(photons, tmp_path):
    calograin("show", photons, "--event", 59, "-o", tmp_path / "event.png")
    assert (tmp_path / "event.png").read_bytes().startswith(b"\x89PNG")
    assert "no event 60" in refusal("show", photons, "--event", 60, "-o", tmp_path / "none.png")
