"""The manual's examples, run as written."""

import os
import re
import sys
from pathlib import Path

import pytest
from helpers import CALOGRAIN, TESTS, documented, succeed


def shell(script, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return succeed("bash", "-euc", script, cwd=folder, env=os.environ | {"PATH": path})


def test_the_readme_s_commands(tmp_path):
    (steps,) = (block for block in documented("sh", "../README.md") if "calograin simulate" in block)
    assert "Wrote 100 clusters" in shell(steps, tmp_path)


def test_the_tutorial_up_to_its_dry_run(tmp_path):
    (tmp_path / "hcal.xml").write_text(*documented("xml", "tutorial.md"))
    (tmp_path / "hcal.toml").write_text(*documented("toml", "tutorial.md"))
    output = shell("".join(documented("sh", "tutorial.md")), tmp_path)
    assert "HcalHits: SimCalorimeterHit" in output
    assert "6 train, 1 report\nTime: about" in output
    assert (tmp_path / "shower.png").read_bytes().startswith(b"\x89PNG")


def test_the_python_page(tmp_path):
    output = succeed(sys.executable, "-c", "".join(documented("python", "python.md")), cwd=tmp_path)
    assert "48,000 channels" in output
    assert float(re.search(r"Width, %: (\S+)", output)[1]) == pytest.approx(19, abs=4)
    assert float(re.search(r"Mean, GeV: (\S+)", output)[1]) == pytest.approx(1, abs=0.04)


def test_links_lead_somewhere():
    for page in [TESTS.parent / "README.md", *(TESTS.parent / "docs").rglob("*.md")]:
        for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings], (page, anchor)


@pytest.mark.parametrize("arguments", [["--help"], ["inspect", TESTS / "data/gamma.edm4hep.root"]])
def test_quick_commands_load_nothing_heavy(arguments):
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); "
    loaded = set(succeed(sys.executable, "-c", report + CALOGRAIN[-1], *arguments).split())
    assert "typer" in loaded
    assert not loaded & {"tensorflow", "keras", "ROOT", "numba", "matplotlib", "onnxruntime", "snakemake"}
