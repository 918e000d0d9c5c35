import csv
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from calograin import paths
from calograin.edm.events import EVENT_HEADER, MC_PARTICLE, Events, Hits, offsets_from, owners
from calograin.edm.reader import EventFile, Request
from calograin.edm.writer import TRUTH, hit_column, metadata, truth_columns, write
from calograin.processes import PREFIX
from calograin.simulation.job import ddsim

TESTS = Path(__file__).parent
DATA = TESTS / "data"
BASELINE = ["--group", "x=5", "--group", "y=5", "--select", "layer=3:120:4", "--threshold", "22.8keV"]

needs_key4hep = pytest.mark.skipif(
    not shutil.which("k4run"), reason="needs podio, EDM4hep, Gaudi and k4FWCore, as in a Key4hep stack"
)


def execute(*command, **options):
    return subprocess.run([str(part) for part in command], capture_output=True, text=True, **options)


def succeed(*command, **options):
    result = execute(*command, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


def succeed_in_python(code):
    """In a process of its own, which keeps TensorFlow out of this one. It can import the tests."""
    return succeed(sys.executable, "-c", f"import sys; sys.path.insert(0, {str(TESTS)!r}); {code}")


CALOGRAIN = [sys.executable, "-c", "from calograin.cli.main import main; main()"]


def calograin(*arguments, **options):
    return succeed(*CALOGRAIN, *arguments, **options)


def refusal(*arguments, **options):
    """The message of a command that must fail as a user's mistake does."""
    result = execute(*CALOGRAIN, *arguments, **options)
    assert result.returncode != 0
    assert "Traceback" not in result.stderr, result.stderr
    return result.stderr


def results(folder):
    with (folder / "results.csv").open() as file:
        return list(csv.DictReader(file))


def steered(compact, output, *flags, run=succeed, **environment):
    """Plain ddsim with our steering file, and nothing sourced."""
    clean = {name: os.environ[name] for name in ("HOME", "PATH", "CALOGRAIN_CACHE") if name in os.environ}
    if not (PREFIX / "bin/ddsim").is_file():  # A Key4hep stack does not work unless it is sourced.
        clean = dict(os.environ)
        if "LD_LIBRARY_PATH" in environment:
            environment["LD_LIBRARY_PATH"] += os.pathsep + os.environ.get("LD_LIBRARY_PATH", "")
    files = "--steeringFile", paths.STEERING, "--compactFile", compact, "-O", output
    return run(*ddsim(), *files, *flags, env=clean | environment)


def cmake_build(project, build):
    tools = Path(sys.prefix) / "bin"
    options = [f"-DCMAKE_PREFIX_PATH={paths.NATIVE};{sys.prefix}", "-DCMAKE_BUILD_TYPE=Release"]
    options += [f"-DCMAKE_C_COMPILER={tools}/cc", f"-DCMAKE_CXX_COMPILER={tools}/c++"]
    succeed(tools / "cmake", "-S", TESTS / project, "-B", build, *options)
    succeed(tools / "cmake", "--build", build)
    return build


def edited_geometry(name, folder, *replacements):
    text = paths.GEOMETRIES[name].read_text().replace('ref="', f'ref="{paths.GEOMETRIES[name].parent}/')
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    path = folder / "edited.xml"
    path.write_text(text)
    return path


def read_hits(path, name=None):
    with EventFile(path) as file:
        (name,) = file.choose_collections([name] if name else [])
        chunks = [events.hits[name] for events in file.chunks([Request(name)])]
    columns = (np.concatenate([getattr(c, key) for c in chunks]) for key in ("cell_id", "energy", "position"))
    return Hits(offsets_from(np.concatenate([np.diff(c.offsets) for c in chunks])), *columns)


def read_primaries(path):
    with EventFile(path) as file:
        return np.concatenate([events.primaries for events in file.chunks()])


def read_column(path, name):
    with EventFile(path) as file:
        return file.column(name)[1]


def as_table(hits):
    """{(event, cell ID): energy}, which does not depend on the hits' order."""
    return dict(
        zip(zip(owners(hits.offsets).tolist(), hits.cell_id.tolist(), strict=True), hits.energy.tolist(), strict=True)
    )


def make_events(hits, energies=None, name="Hits", first=0):
    header = np.zeros(hits.events, EVENT_HEADER)
    header["eventNumber"] = first + np.arange(hits.events)
    primaries = np.zeros(hits.events, MC_PARTICLE)
    primaries["PDG"], primaries["generatorStatus"] = 22, 1
    primaries["momentum"][:, 2] = 1 if energies is None else energies
    return Events(header, np.arange(hits.events + 1), primaries, {name: hits})


def write_hits(path, hits, encoding, energies=None):
    chunk = truth_columns(make_events(hits, energies)) | {"Hits": hit_column(hits)}
    write(path, TRUTH | {"Hits": "CalorimeterHit"}, metadata({}, {"Hits": encoding}, {}), [chunk])
    return path


def documented(language, page):
    """The code blocks of a page of the manual."""
    return re.findall(f"```{language}\n(.*?)```", (TESTS.parent / "docs" / page).read_text(), re.DOTALL)
