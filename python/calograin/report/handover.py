"""All that a finished study hands over: its page, tables, conclusions, plots, estimates and models."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from calograin import runs
from calograin.campaign.campaign import Campaign
from calograin.campaign.conclusions import conclude
from calograin.campaign.contests import Contest, design_facts, hold_contests
from calograin.campaign.fits import Fit
from calograin.campaign.tables import estimates_npz, figures_csv
from calograin.deploy.fitted import FittedModel
from calograin.evaluation.samples import Comparison
from calograin.report.pages import study_page
from calograin.tasks.energy import Energy
from calograin.tasks.energy.table import results_csv


def _model_paths(fit: Fit, is_first_energy: bool, campaign: Campaign) -> Iterator[Path]:
    """A model lies in its task's folder, and that of the first energy task in its design's."""
    folder, name = Path("models") / fit.design.name, f"{fit.estimator}.onnx"
    if is_first_energy:
        yield folder / name
    if campaign.study.tasks or len(campaign.tasks) > 1:
        yield folder / fit.training.task.name / name


def _fit_files(fit: Fit, model: FittedModel, contests: Sequence[Contest], paths: Iterator[Path]) -> dict[Path, bytes]:
    results = {each.beam: each.ranking.by_design(fit.estimator)[fit.design.name] for each in contests}
    estimates = runs.estimates_path(fit.training.task.name, fit.design.name, fit.estimator)
    return {estimates: estimates_npz(fit), **dict.fromkeys(paths, model.published(results))}


def handed_over(campaign: Campaign, library_checks: Mapping[str, Comparison]) -> dict[Path, bytes]:
    """The content of each file, by its path in the run folder. `library_checks` has one for some of the beams."""
    study = campaign.study
    first_fits = {each.exported.design.name: each.exported for each in campaign.fits[campaign.tasks[0].task.name]}
    designs = {name: design_facts(fit) for name, fit in first_fits.items()}
    first_energy = next((each for each in campaign.tasks if isinstance(each.task, Energy)), None)

    files: dict[Path, bytes] = {}
    contests: list[Contest] = []
    for planned in campaign.tasks:
        fits = campaign.fits[planned.task.name]
        models = [FittedModel(each.exported) for each in fits]
        own = hold_contests(planned, fits, designs, [model.history for model in models])
        for (fit, _, _), model in zip(fits, models, strict=True):
            files |= _fit_files(fit, model, own, _model_paths(fit, planned is first_energy, campaign))
        if planned is first_energy:
            files[runs.RESULTS] = results_csv({each.beam: each.ranking for each in own}, study.prices).encode()
        contests += own

    conclusions = conclude(study, contests, designs, campaign.limits)
    files[runs.CONCLUSIONS] = f"{conclusions.model_dump_json(indent=2)}\n".encode()
    files[runs.FIGURES] = figures_csv(contests).encode()
    facts = campaign.setups[0].provenance
    page, plots = study_page(study, conclusions, contests, designs, facts, campaign.warnings, library_checks)
    files[Path("report.html")] = page.encode()
    return files | {Path("plots") / f"{name}.pdf": plot for name, plot in plots.items()}
