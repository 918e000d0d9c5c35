"""Studies with several beams and tasks."""

import json
import os
import re
import shutil

import calograin as package
import numpy as np
import pytest
from calograin.deploy.model import Model
from calograin.errors import UserError
from calograin.workflow.plan import make_plan
from conftest import TINY_STUDY
from helpers import DATA, calograin, documented, results

STUDY = """
detector.geometry = "siw"
train = { events = 400, energy = "0.7 GeV:3 GeV", schedule = 0.1 }
test = { energies = ["1 GeV", "2 GeV"], events = 100 }
common = { select.layer = "3:120:4", threshold = "22.8 keV" }
designs = { baseline.cell_size = "5 mm", 100.cell_size = "100 mm" }

[beams.photons]
particle = "gamma"
position_spread = "20 mm"
angle_spread = "5 deg"

[beams.NA]
particle = "pi0"
distance = "200 mm"
position_spread = "20 mm"
angle_spread = "5 deg"
test.energies = ["2 GeV"]

[tasks.pointing]
kind = "axis"
beams = ["photons"]
estimators = ["log-weighted"]

[tasks.energy]
kind = "energy"
estimators = ["sum-e"]

[tasks.pi0]
kind = "identity"
repeats = 0

[[requirements]]
task = "energy"
beam = "photons"
energy = "2 GeV"
resolution = "30%"

[[requirements]]
energy = "2 GeV"
position_core = "3.3 mm"
"""


def plan(folder, text, *changes):
    for old, new in changes:
        assert old in text
        text = text.replace(old, new, 1)
    (folder / "study.toml").write_text(text)
    return make_plan(folder / "study.toml", folder)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tasks")
    (folder / "study.toml").write_text(STUDY)
    calograin("run", folder / "study.toml", "-o", folder)
    return package.load(folder)


def test_every_task_has_its_figures_for_each_beam(run):
    header = "task,design,estimator,beam,energy_gev,distance_mm,figure,value,error"
    assert (run.folder / "figures.csv").read_text().splitlines()[0] == header
    figures = run.figures.set_index(["task", "beam", "figure", "design", "energy_gev"]).sort_index()["value"]
    position, passing = figures["pointing", "photons", "position_core"], figures["pi0", "NA", "pass_90"]
    # The RMS of log-weighted cannot tell these designs apart: single far events set it in fine cells.
    assert 1 < position["baseline", 2] < 3.3 < position["100", 2] < 30
    assert 0.01 < figures["pointing", "photons", "angle", "baseline", 2] < 0.08
    assert list(passing.index) == [("100", 2), ("baseline", 2)]
    assert passing["baseline", 2] < 0.5
    assert figures["energy", "photons", "alpha", "baseline"].item() == pytest.approx(0.19, abs=0.05)
    assert {row["beam"] for row in results(run.folder)} == {"photons", "NA"}


def test_one_answer_names_the_requirement_that_binds(run):
    advice = run.conclusions["recommendation"]
    assert (advice["design"], advice["binding"]) == ("baseline", ["pointing: position_core for photons at 2 GeV"])
    assert run.conclusions["notes"] == []
    verdicts = run.rankings.set_index(["task", "design"]).verdict
    # In cells of 100 mm, the measured angle does not follow the true one, so it has no resolution.
    assert (verdicts["pointing", "baseline"], verdicts["pointing", "100"]) == ("reference", "not measured")
    page = re.sub(r"\s+", " ", (run.folder / "report.html").read_text())
    assert "<b>baseline</b> is the cheapest design" in page
    assert "The requirement that binds is the <b>core position resolution for photons at 2 GeV</b>" in page
    opening = page[page.index("</h1>") : page.index("</table>")]
    assert all(words in opening for words in ("pointing: gamma", "energy: pi0", "pi0: pi0 against gamma"))


def test_estimates_come_with_their_truth(run):
    energy = run.events("energy", "baseline").query("beam == 'photons' and true_energy > 1.5")
    (bias,) = run.figures.query(
        "design == 'baseline' and beam == 'photons' and energy_gev == 2 and figure == 'bias'"
    ).value
    assert energy.estimate.mean() / 2 - 1 == pytest.approx(bias, abs=1e-5)
    classes = run.estimates.query("task == 'pi0' and design == 'baseline'")
    assert np.allclose(classes.probability_photons + classes.probability_NA, 1)
    assert classes.groupby("true_pdg").size().to_dict() == {22: 100, 111: 100}
    with pytest.raises(UserError, match="Did you mean 'pointing'"):
        run.events("pionting")


def test_the_manual_s_example_reads_a_run_folder(run, capsys):
    (example,) = documented("py", "python.md")
    exec(example.replace("runs/siw-quick", str(run.folder)).replace('estimator="default"', 'estimator="sum-e"'))
    assert capsys.readouterr().out.startswith("baseline\n")


def test_models_and_samples_are_named_for_what_they_are(run):
    models = {str(path.relative_to(run.folder / "models/100")) for path in run.folder.glob("models/100/**/*.onnx")}
    assert models == {"sum-e.onnx", "energy/sum-e.onnx", "pointing/log-weighted.onnx", "pi0/default.onnx"}
    card = Model(run.folder / "models/100/pi0/default.onnx").card
    assert (card["task"]["beams"], card["design"], card["performance"][0]["beam"]) == (["photons", "NA"], "100", "NA")
    samples = {path.name.partition("GeV")[0] for path in run.folder.glob("samples/*")}
    assert samples == {"train-photons-0.7-3", "train-NA-0.7-3", "test-photons-1", "test-photons-2", "test-NA-2"}


def test_a_task_in_one_file_needs_no_new_events(run, tmp_path):
    folder = shutil.copytree(run.folder, tmp_path / "run")
    (tmp_path / "calograin_task_impact.py").write_text(*documented("python", "architecture.md"))
    task = '[tasks.where]\nkind = "impact"\nbeams = "photons"\nrepeats = 0\n'
    (folder / "study.toml").write_text(re.sub(r"\[tasks.pi0]\n.*\n.*\n", task, STUDY))
    path = os.pathsep.join([str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])])
    output = calograin("run", folder / "study.toml", "-o", folder, env=os.environ | {"PYTHONPATH": path})
    assert "Steps to do: 2 train, 1 report" in output

    widths = package.load(folder).figures.query("task == 'where' and figure == 'width' and energy_gev == 2")
    fine, coarse = widths.value
    assert 4 < fine < coarse < 40
    assert (folder / "models/baseline/where/default.onnx").is_file()
    assert not list(folder.glob("*/baseline/pi0"))


def test_a_new_beam_simulates_only_its_own_events(run, tmp_path):
    folder = shutil.copytree(run.folder, tmp_path / "run")
    twin = '[beams.twin]\nparticle = "gamma"\nposition_spread = "20 mm"\nangle_spread = "5 deg"\n[beams.photons]'
    steps = plan(folder, STUDY, ("[beams.photons]", twin)).pending()
    simulated = [step for step in steps if step.kind == "simulate"]
    assert {step.sample.path.name.split("-")[1] for step in simulated} == {"twin"}
    seeds = [step.job.seed for step in make_plan(folder / "study.toml", folder).steps if step.kind == "simulate"]
    assert len(set(seeds)) == len(seeds) == 8
    assert len({step.log for step in steps}) == len(steps)


def test_a_beam_that_is_renamed_as_advised_keeps_its_events(tmp_path):
    def samples(*changes):
        return [step.outputs for step in plan(tmp_path, TINY_STUDY, *changes).steps if step.kind == "simulate"]

    assert samples(("beam.particle", "beams.beam.particle")) == samples()


def test_beams_without_tasks_each_get_an_energy_task_and_tasks_may_share_a_model(tmp_path):
    tasks = plan(tmp_path, STUDY.partition("[tasks")[0]).campaign.tasks
    assert [(each.task.name, each.task.beams) for each in tasks] == [("photons", ("photons",)), ("NA", ("NA",))]
    again = '[tasks.again]\nkind = "energy"\nestimators = ["sum-e"]\n[tasks.energy]'
    outputs = [path for step in plan(tmp_path, STUDY, ("[tasks.energy]", again)).steps for path in step.outputs]
    assert len(set(outputs)) == len(outputs)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"axis"', '"axes"', "tasks.pointing.kind: .* Did you mean 'axis'"),
        ('["photons"]', '["photon"]', "tasks.pointing.beams: .* Did you mean 'photons'"),
        ('["photons"]', '["photons", "photons"]', "listed twice"),
        ('["log-weighted"]', '["mlp"]', r"tasks.pointing.estimators\[0\]: There is no axis estimator 'mlp'"),
        ("[tasks.pi0]", '[tasks."../up"]', "also a folder's"),
        ('angle_spread = "5 deg"', "", "tasks.pointing: The directions of the beam 'photons' spread by 0 mrad"),
        ('position_spread = "20 mm"', 'position_spread = "0 mm"', "tasks.pointing: .* where it enters"),
        ('"5 deg"\ntest', '"6 deg"\ntest', "tasks.pi0: The beams photons and NA differ in angle_spread"),
        ('test.energies = ["2 GeV"]', 'train.spectrum = "flat"', "differ in train.spectrum"),
        ('test.energies = ["2 GeV"]', 'test.energies = ["3 GeV"]', "no test energy in common"),
        ('test.energies = ["2 GeV"]', 'test.energies = ["9 GeV"]', "beams.NA.train.energy must be a range"),
        ('test.energies = ["2 GeV"]', "train.repeats = 4", "beams.NA.train.repeats: This key is unknown"),
        ("repeats = 0", 'beams = ["NA"]', "two beams or more"),
        ("[beams.NA]", '[beam]\nparticle = "e-"\n[beams.NA]', "not both"),
        ("position_core", "postion", r"requirements\[1\]: .* Did you mean 'position'"),
        ('position_core = "3.3 mm"', 'position = "4 mrad"', "wrong kind of unit"),
        ('position_core = "3.3 mm"', "", "limits no figure"),
        ('position_core = "3.3 mm"', 'pass_90 = "4%"', "pi0 has none"),
        ('position_core = "3.3 mm"', 'alpha = "20%"', "Leave 'energy' out"),
        ('task = "energy"', 'task = "energie"', "Did you mean 'energy'"),
        ('beam = "photons"\nenergy = "2 GeV"', 'energy = "1 GeV"', "for energy on NA are 2 GeV"),
    ],
)
def test_mistakes_in_tasks_are_named_before_anything_is_simulated(tmp_path, old, new, message):
    with pytest.raises(UserError, match=message):
        plan(tmp_path, STUDY, (old, new))


def test_the_files_of_each_beam_are_its_own_and_of_its_particle(tmp_path, photons, soft_photons):
    study = f"""
        test.energies = ["10 GeV"]
        beams.a = {{ particle = "gamma", train.files = ["{soft_photons}"], test.files = ["{photons}"] }}
        designs.baseline = {{}}
    """
    assert plan(tmp_path, study).pending()
    with pytest.raises(UserError, match=r"beams\.a\.particle: It is pi0, and the test files have gamma"):
        plan(tmp_path, study, ('"gamma"', '"pi0"'))
    with pytest.raises(UserError, match=r"beams\.b\.train\.files: .* is also in beams\.a\.train\.files"):
        plan(tmp_path, study + study.splitlines()[2].replace("beams.a", "beams.b"))


def test_a_run_folder_of_format_1_keeps_its_results_and_the_user_s_own_files(tmp_path):
    shutil.copy(DATA / "format-1/calograin-run.json", tmp_path)
    shutil.copy(DATA / "pinned-results.csv", tmp_path / "results.csv")
    assert len(package.load(tmp_path).results) == 10
    with pytest.raises(UserError, match="Run its study again"):
        _ = package.load(tmp_path).figures
    (tmp_path / "figures.csv").write_text("mine")
    with pytest.raises(UserError, match="has one of yours"):
        plan(tmp_path, TINY_STUDY)
    (tmp_path / "conclusions.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(UserError, match="later calograin"):
        _ = package.load(tmp_path).figures
