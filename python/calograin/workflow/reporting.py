"""The steps that write what users read: report.html, results.csv, plots/ and models/."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from calograin.deploy.card import with_card
from calograin.deploy.model import Model
from calograin.evaluation.ranking import Ranking
from calograin.evaluation.results import Result
from calograin.evaluation.samples import Comparison, compare_samples
from calograin.evaluation.table import to_csv
from calograin.files import digest, replacing, source_digest, write_text
from calograin.readout.channels import Size
from calograin.study.schema import Study
from calograin.workflow.designs import PlannedDesign, total_size
from calograin.workflow.fits import Fit
from calograin.workflow.rates import Rates
from calograin.workflow.samples import SampleFile
from calograin.workflow.task import Task

PUBLISHED = Path("work/published.json")


@dataclass(frozen=True)
class CheckLibrary(Task):
    kind = "compare"
    full: Sequence[SampleFile]
    library: Sequence[SampleFile]
    design: PlannedDesign
    energy: float

    @property
    def inputs(self) -> Sequence[Path]:
        return [*(sample.path for sample in (*self.full, *self.library)), *self.design.inputs]

    @property
    def outputs(self) -> Sequence[Path]:
        keys = [sample.key for sample in (*self.full, *self.library)]
        return [Path(f"work/{digest(keys, self.design.key, source_digest('evaluation'))}.json")]

    def seconds(self, rates: Rates) -> float:
        return 6 + sum(sample.total_gev for sample in (*self.full, *self.library)) * rates.hits_per_gev * 2e-7

    def run(self) -> None:
        labels = f"full Geant4 at {self.energy:g} GeV", "the library"
        full, library = [[sample.path for sample in samples] for samples in (self.full, self.library)]
        comparison = compare_samples(full, library, self.design.readouts(), labels)
        write_text(self.outputs[0], json.dumps(asdict(comparison)))


@dataclass(frozen=True)
class Report(Task):
    kind = "report"
    study: Study
    fits: Sequence[Sequence[Fit]]
    """For each design and estimator, the fit that is exported and then its repeats."""
    facts: Mapping[str, Any]
    warnings: Sequence[str]
    library_check: Path | None

    @cached_property
    def inputs(self) -> Sequence[Path]:
        paths = [path for fits in self.fits for fit in fits for path in (*fit.paths, *fit.design.inputs)]
        return [*paths, *([self.library_check] if self.library_check else [])]

    @property
    def models(self) -> list[Path]:
        return [Path("models") / fits[0].design.name / f"{fits[0].estimator}.onnx" for fits in self.fits]

    @cached_property
    def outputs(self) -> Sequence[Path]:
        """The others have fixed names, so the first, which is empty, tells whether they are current."""
        shown = self.study.model_dump(include={"title", "scans", "prices", "requirements"})
        names = [str(path) for path in (*self.inputs, *self.models)]
        key = digest(repr(shown), self.facts, self.warnings, names, source_digest("evaluation", "report"))
        return [Path(f"work/{key}.reported"), Path("report.html"), Path("results.csv"), *self.models]

    def seconds(self, rates: Rates) -> float:
        return 10 + len(self.fits)

    def run(self) -> None:
        from calograin.report.pages import DesignFacts, study_page

        sizes, designs = {}, {}
        for name, fit in {fits[0].design.name: fits[0] for fits in self.fits}.items():
            readouts = fit.design.readouts()
            sizes[name] = total_size(readouts)
            rules = [f"{readout.collection.name}: {readout.rule}" for readout in readouts]
            designs[name] = DesignFacts(rules, fit.load("shower"), fit.training.test[0].key)
        results, models = zip(*(_result(fits, sizes[fits[0].design.name]) for fits in self.fits), strict=True)
        ranking = Ranking(results, self.study.reference, self.study.ranking_estimator)

        stored = self.library_check
        check = TypeAdapter(Comparison).validate_json(stored.read_bytes()) if stored else None
        warnings = list(self.warnings)
        if unused := len(self.fits[0][0].load("truth")) - sum(point.events for point in results[0].points):
            warnings.append(f"{unused} test events are near none of the test energies, and are not used.")
        page, plots = study_page(self.study, ranking, designs, self.facts, warnings, check)
        files = {Path("results.csv"): to_csv(ranking, self.study.prices).encode(), Path("report.html"): page.encode()}
        files |= {Path("plots") / f"{name}.pdf": plot for name, plot in plots.items()}
        _publish(files | dict(zip(self.models, models, strict=True)))
        write_text(self.outputs[0], "")


def _result(fits: Sequence[Fit], size: Size | None) -> tuple[Result, bytes]:
    """Then the model, with its figures in its card."""
    fit, *repeats = fits
    card = Model(fit.model_path).card
    result = Result(
        fit.design.name,
        fit.estimator,
        fit.estimates(),
        {key: np.array(losses, float).tolist() for key, losses in card.pop("history").items()},
        size,
        [repeat.estimates() for repeat in repeats],
        np.hstack([np.zeros((2, 0)), *(repeat.load("validation") for repeat in repeats[:2])]),
    )
    card["design"] = fit.design.name
    card["performance"] = [
        {"energy_gev": point.energy, "events": point.events}
        | {name: None if figure.failed else figure for name, figure in point.figures().items()}
        for point in result.points
    ]
    return result, with_card(fit.model_path.read_bytes(), card)


def _publish(files: Mapping[Path, bytes]) -> None:
    """A model or a plot that the study no longer has must not pass for a current one. Its fit stays in work/."""
    for stamp in Path("work").glob("*.reported"):
        stamp.unlink()
    for name in json.loads(PUBLISHED.read_text()) if PUBLISHED.exists() else []:
        if (path := Path(name)) not in files and path.resolve().is_relative_to(Path.cwd()):
            path.unlink(missing_ok=True)
            with suppress(OSError):
                path.parent.rmdir()
    write_text(PUBLISHED, json.dumps([str(path) for path in files]))
    for path, content in files.items():
        with replacing(path) as temporary:
            temporary.write_bytes(content)
