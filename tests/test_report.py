"""The page of a study, from toy results."""

import re

import numpy as np
import pytest
from calograin.campaign.conclusions import conclude
from calograin.campaign.contests import Contest, DesignFacts, EventFacts
from calograin.campaign.requirements import plan_limits
from calograin.campaign.tables import figures_csv
from calograin.campaign.tasks import plan_tasks
from calograin.evaluation.ranking import Ranking
from calograin.evaluation.results import Result
from calograin.readout.size import Size
from calograin.report.pages import study_page
from calograin.study.load import load_study
from calograin.tasks.energy.scores import EnergyScores
from calograin.tasks.energy.table import results_csv
from test_evaluation import estimates
from test_ranking import spectrum, validated

STUDY = """
train.files = ["a.root"]
test = { files = ["b.root"], energies = ["1 GeV"] }
requirements = [{ energy = "1 GeV", resolution = "12%" }]
designs = { baseline = {}, coarse = {}, plain = { estimators = ["sum-e"] } }
"""


def page_of(tmp_path, energies, events, validation=0.1):
    generator = np.random.default_rng(1)
    (tmp_path / "study.toml").write_text(STUDY)
    study = load_study(tmp_path / "study.toml")
    (planned,) = plan_tasks(study)

    def trained():
        return EnergyScores({energy: estimates(generator.normal(energy, 0.1, events)) for energy in energies})

    designs = {
        name: DesignFacts([name], np.ones((4, 1)), "", Size(10 + n, 1, True, layers=7), cells=name)
        for n, name in enumerate(study.designs)
    }
    results = [
        Result(
            name, each, trained(), {}, facts.size, [trained(), trained()], validated(spectrum(generator, validation))
        )
        for name, facts in designs.items()
        for each in planned.estimators_of(name)
    ]
    ranking = Ranking(results, study.reference, planned.ranking_estimator)
    contests = [Contest(planned.task, "beam", ranking, EventFacts("pi+", "gamma and pi+", faint=0.05))]
    assert len(results_csv({"beam": ranking}).splitlines()) == 1 + len(results) * len(energies)
    conclusions = conclude(study, contests, designs, plan_limits(study.requirements, [planned]))
    assert "nan" not in re.findall(r"\w+", (conclusions.model_dump_json() + figures_csv(contests)).lower())
    page, _ = study_page(study, conclusions, contests, designs, {}, [], {})
    return re.sub(r"\s+", " ", re.sub(r'src="[^"]*"', "", page))


@pytest.mark.parametrize(("energies", "events"), [([1.0], 1), ([1.0, 2.0], 2), ([1.0], 3)])
def test_a_few_test_events_give_a_report_and_no_figure(tmp_path, energies, events):
    page = page_of(tmp_path, energies, events)
    assert "No resolution could be measured" in page
    assert "nan" not in re.findall(r"\w+", page)


def test_the_conclusion_agrees_with_its_table_and_names_what_it_leaves_out(tmp_path):
    page = page_of(tmp_path, [1.0], 2000, validation=0.14)
    assert "No design meets" not in page
    assert re.search(r"cannot tell whether a design meets .* The nearest is \w+\. .* <b>met</b>", page)
    assert "neither ranked nor recommended: plain." in page
    assert "All figures are for <b>pi+</b>, with estimators trained on gamma and pi+. <b>5% lose most" in page
    assert "<td>7</td>" in page
    assert "energy is nearly blind to the cell size" in page
