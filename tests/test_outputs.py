"""A command replaces only what the same command made, unless it is forced to."""

import os
import shutil

import pytest
from calograin import paths
from calograin.deploy.infer import infer_file
from calograin.edm.outputs import made_by
from calograin.errors import UserError
from calograin.readout.files import merge_file
from calograin.readout.readout import Rule
from calograin.report.shower import FORMATS, draw_event
from calograin.simulation.job import Job
from calograin.simulation.run import simulate
from calograin.study.design import ReadoutSettings
from calograin.study.schema import Beam
from calograin.workflow.validation import compare_files, validate_simulation
from helpers import DATA
from in_process import printed_by

SAMPLE = DATA / "format-1/sample.edm4hep.root"
MODEL = DATA / "format-1/model.onnx"
JOB = Job(paths.GEOMETRIES["siw"], Beam(particle="gamma"), (0.1, 0.1), 4, 1)


@pytest.fixture(scope="module")
def validated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("validated")
    validate_simulation(JOB, folder, ReadoutSettings())
    return folder


@pytest.fixture(scope="module")
def commands(validated):
    pair = validated / "reference.edm4hep.root", validated / "candidate.edm4hep.root"
    return {
        "simulate": lambda path, **force: simulate(JOB, path, **force),
        "merge": lambda path, **force: merge_file(SAMPLE, path, Rule(), **force),
        "infer": lambda path, **force: infer_file(MODEL, SAMPLE, path, **force),
        "show": lambda path, **force: draw_event(SAMPLE, 0, path, **force),
        "compare": lambda path, **force: compare_files(*pair, path, ReadoutSettings(), **force),
    }


@pytest.fixture(scope="module")
def existing(commands, validated, tmp_path_factory):
    """The bytes of a file from each maker. The sample is from the first release."""
    folder = tmp_path_factory.mktemp("existing")
    files = {
        "simulate": SAMPLE,
        "podio": DATA / "gamma.edm4hep.root",
        "the user": DATA / "gamma.json",
        "validate": validated / "reference.edm4hep.root",
    }
    for name in ("merge", "infer", "show", "compare"):
        files[name] = folder / f"{name}.png"
        commands[name](files[name])
    return {maker: path.read_bytes() for maker, path in files.items()}


@pytest.mark.parametrize("command", ["simulate", "merge", "infer", "show", "compare"])
def test_a_command_replaces_only_its_own_files(commands, existing, tmp_path, command):
    path = tmp_path / "out.png"
    for maker, content in existing.items():
        path.write_bytes(content)
        if maker == command:
            assert made_by(path) == command
            continue
        with pytest.raises(UserError, match="--force"):
            commands[command](path)
        assert path.read_bytes() == content
    path.write_bytes(existing["podio"])
    commands[command](path, force=True)
    assert made_by(path) == command


@pytest.mark.parametrize("suffix", FORMATS)
def test_pictures_name_their_maker(tmp_path, suffix):
    draw_event(SAMPLE, 0, tmp_path / f"event{suffix}")
    assert made_by(tmp_path / f"event{suffix}") == "show"


def test_validate_keeps_a_sample_of_the_users(validated, tmp_path):
    assert {made_by(path) for path in validated.iterdir()} == {"validate"}
    shutil.copy(SAMPLE, tmp_path / "candidate.edm4hep.root")
    with pytest.raises(UserError, match="was made by 'calograin simulate'"):
        validate_simulation(JOB, tmp_path, ReadoutSettings())
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [SAMPLE.read_bytes()]


def test_merge_replaces_its_own_with_or_without_keep(tmp_path):
    for keep in (True, False, True):
        merge_file(DATA / "gamma.edm4hep.root", tmp_path / "out.root", Rule(), keep=keep)
        assert made_by(tmp_path / "out.root") == "merge"


def test_force_replaces_neither_an_input_nor_a_pipe(tmp_path):
    source = shutil.copy(SAMPLE, tmp_path / "sample.root")
    os.mkfifo(tmp_path / "pipe")
    for output, cause in ((source, "also an input"), (tmp_path / "pipe", "not a plain file")):
        with pytest.raises(UserError, match=cause):
            merge_file(source, output, Rule(), force=True)


def test_the_flag(tmp_path):
    output = shutil.copy(SAMPLE, tmp_path / "sample.root")
    with pytest.raises(UserError, match="was made by 'calograin simulate'"):
        printed_by("merge", SAMPLE, "-o", output)
    printed_by("merge", SAMPLE, "-o", output, "--force")
    assert made_by(output) == "merge"


def test_a_design_file_replaces_only_a_design_file(tmp_path):
    flags = ["merge", SAMPLE, "-o", tmp_path / "out.root", "--group", "x=2", "--design-file"]
    printed_by(*flags, tmp_path / "design.onnx")
    assert made_by(tmp_path / "design.onnx") == "merge"
    for path, cause in ((shutil.copy(MODEL, tmp_path / "model.onnx"), "--force"), (tmp_path / "out.root", "same name")):
        with pytest.raises(UserError, match=cause):
            printed_by(*flags, path)
