"""Nothing stale or damaged is used again."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from calograin import paths
from calograin.errors import UserError
from calograin.simulation.constants import with_constants
from calograin.simulation.describe import describe_geometry
from calograin.simulation.inputs import inputs_digest
from calograin.workflow.plan import make_plan
from calograin.workflow.run import run_plan
from conftest import TINY_STUDY
from helpers import edited_geometry, succeed

EXTRAS = """
<regions><region name="Calo" cut="0.1" lunit="mm" eunit="MeV" threshold="1"/></regions>
<limits><limitset name="Steps"><limit name="step_length_max" particles="*" value="5" unit="mm"/></limitset></limits>
<fields>
  <field name="Coil" type="solenoid" inner_field="2*tesla" outer_field="0" zmax="1*m" outer_radius="50*mm"/>
</fields>
<display><vis name="Metal" r="1" g="0" b="0"/></display>
<readouts>"""


def sample_names(folder, *changes):
    edited_geometry("siw", folder, ("<readouts>", EXTRAS), *changes)
    (folder / "study.toml").write_text(TINY_STUDY.replace('"siw"', '"edited.xml"'))
    return {
        step.outputs[0] for step in make_plan(folder / "study.toml", folder / "run").steps if step.kind == "simulate"
    }


def test_any_edit_that_could_change_the_events_simulates_anew(tmp_path):
    before = sample_names(tmp_path)
    for change in (('cut="0.1"', 'cut="50"'), ('"5" unit', '"1" unit'), ('"50*mm"', '"55*mm"'), ('id="1"', 'id="2"')):
        assert not sample_names(tmp_path, change) & before, change
    idle = ("<define>", "<define>\r\n <!-- A remark. -->"), ('r="1"', 'r="0.5"'), ("The beam hits", "It hits")
    assert sample_names(tmp_path, *idle) == before


def test_the_key_follows_every_file_and_plugin_that_is_named(tmp_path, monkeypatch):
    files = {
        "main.xml": """<!DOCTYPE a [<!ENTITY more SYSTEM "entity.xml">]><a>&more;
            <constant name="MAPS" value="${HERE}/maps" type="string"/><include ref="maps/part.xml"/></a>""",
        "entity.xml": "<b/>",
        "maps/part.xml": '<a><field filename="${MAPS}/field.dat"/><detector type="Plates"/><b ref="../main.xml"/></a>',
        "maps/field.dat": "0 1 2",
        "lib/libPlates.so": "one",
        "steer.py": 'import shared\nmacro = "run.mac"',
        "shared.py": "cut = 1",
        "run.mac": "/run/setCut 1 mm",
    }
    for name, text in (files | {"lib/libPlates.components": "v2::libPlates.so:Plates\n"}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setenv("HERE", str(tmp_path))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "lib"))

    def key():
        return inputs_digest(tmp_path / "main.xml", tmp_path / "steer.py")

    keys = [key()]
    (tmp_path / "shared.py").write_text("# A remark.\ncut  =  1")
    assert key() == keys[0]
    edits = {
        ".xml": lambda text: text.replace("<b", "<c").replace("</a>", "<c/></a>"),
        ".py": lambda text: f"{text}\nx = 2",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(edits.get(Path(name).suffix, lambda text: f"{text} 3")(text))
        keys.append(key())
    monkeypatch.setenv("G4NEUTRONHP_SKIP_MISSING_ISOTOPES", "1")
    assert len({*keys, key()}) == len(files) + 2


def test_a_change_to_the_workflow_s_code_makes_its_results_anew(tiny_run, tmp_path):
    package = shutil.copytree(paths.PACKAGE, tmp_path / "calograin", ignore=shutil.ignore_patterns("native"))
    (package / "native").symlink_to(paths.NATIVE)
    with (package / "campaign/cache.py").open("a") as file:
        file.write("FORMAT = 2\n")
    code = "import sys; from calograin.workflow.plan import make_plan; "
    code += "print(*(step.kind for step in make_plan(*sys.argv[1:]).pending()))"
    kinds = succeed(sys.executable, "-c", code, tiny_run / "study.toml", tiny_run, cwd=tmp_path)
    assert set(kinds.split()) == {"merge", "train", "report"}


def zero_the_middle(path):
    """The size and the date stay."""
    status = path.stat()
    with path.open("r+b") as file:
        file.seek(status.st_size // 2)
        file.write(bytes(status.st_size // 10))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_damaged_files_are_made_again(tiny_run, tmp_path):
    folder = shutil.copytree(tiny_run, tmp_path / "run")
    plan = make_plan(folder / "study.toml", folder)
    published = ("report.html", "results.csv", "models/baseline/sum-e.onnx", "plots/resolution.pdf")
    for name in published:
        for damage in (zero_the_middle, lambda path: os.truncate(path, 100)):
            damage(folder / name)
            assert [step.kind for step in plan.pending()] == ["report"]
            shutil.copy(tiny_run / name, folder / name)
    assert not plan.pending()

    for path in (*folder.glob("samples/train-*"), *folder.glob("work/[hme]*/*"), *(folder / n for n in published)):
        zero_the_middle(path)
    plan = make_plan(folder / "study.toml", folder)
    assert [step.kind for step in plan.pending()] == ["simulate", *["merge"] * 3, "train", "report"]
    run_plan(plan)
    assert (folder / "results.csv").read_bytes() == (tiny_run / "results.csv").read_bytes()
    assert not make_plan(folder / "study.toml", folder).pending()


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ("raise KeyError('rule')", "'rule'"),
        ("import os; os.kill(os.getpid(), 9)", "signal 9"),
        ("exit('Odd')", "after: Odd"),
    ],
)
def test_a_failure_of_snakemake_itself_has_a_cause(tiny_run, tmp_path, monkeypatch, program, cause):
    monkeypatch.setattr("calograin.workflow.run.snakemake_command", lambda *_: [sys.executable, "-c", program])
    with pytest.raises(UserError, match=f"Snakemake failed: .*{cause}"):
        run_plan(make_plan(tiny_run / "study.toml", tmp_path))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("cell_size", "50", "needs a unit too"),
        ("cell_size", "2*25", "needs a unit too"),
        ("cell_size", "width/(2*cm)", "needs a unit too"),
        ("cell_size", "50 MeV", "cannot be an energy"),
        ("cell_size", "50 mm", None),
        ("cell_size", "depth/layers", None),
        ("beam_x", "0", None),
        ("layers", "30", None),
    ],
)
def test_a_constant_keeps_its_kind_of_unit(name, value, message):
    try:
        with with_constants(paths.GEOMETRIES["pbwo4"], {name: value}):
            assert message is None
    except UserError as error:
        assert message in str(error)  # noqa: PT017


def test_a_missing_driver_is_named(tmp_path):
    compact = edited_geometry("siw", tmp_path, ("calograin_LayeredStack", "Our_Barrel"))
    with pytest.raises(UserError, match=r"needs the driver Our_Barrel, .* detector\.drivers"):
        describe_geometry(compact)
    with pytest.raises(UserError, match="holds no DD4hep drivers"):
        describe_geometry(compact, drivers=[tmp_path])
