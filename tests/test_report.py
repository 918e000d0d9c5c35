"""The page of a study, from toy results."""

import re

import numpy as np
import pytest
from calograin.campaign.checks import EventFacts
from calograin.evaluation.ranking import Ranking
from calograin.evaluation.results import Result
from calograin.evaluation.table import to_csv
from calograin.readout.channels import Size
from calograin.report.pages import DesignFacts, study_page
from calograin.study.load import load_study
from test_evaluation import estimates
from test_ranking import spectrum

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

    def trained():
        return {energy: estimates(generator.normal(energy, 0.1, events)) for energy in energies}

    results = [
        Result(
            name,
            each,
            trained(),
            {},
            Size(10 + n, 1, True, layers=7),
            [trained(), trained()],
            spectrum(generator, validation),
        )
        for n, name in enumerate(study.designs)
        for each in study.estimators_of(name)
    ]
    ranking = Ranking(results, study.reference, study.ranking_estimator)
    assert len(to_csv(ranking).splitlines()) == 1 + len(results) * len(energies)
    designs = {name: DesignFacts([name], np.ones((4, 1)), "") for name in study.designs}
    page, _ = study_page(study, ranking, designs, EventFacts("pi+", "gamma and pi+", 0, 0, 0.05), {})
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
