"""The steps that write what users read: report.html, results.csv and models/."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from calograin.deploy.card import with_card
from calograin.deploy.model import Model
from calograin.evaluation.results import Result, to_csv
from calograin.evaluation.samples import compare_samples
from calograin.files import digest, replacing, source_digest, write_text
from calograin.readout.channels import Size
from calograin.workflow.designs import PlannedDesign
from calograin.workflow.samples import SampleFile
from calograin.workflow.task import Task
from calograin.workflow.training import Training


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
        return [Path(f"work/{digest(keys, self.design.key, source_digest('evaluation', 'report'))}.html")]

    @property
    def seconds(self) -> float:
        return 5

    def run(self) -> None:
        from calograin.report.pages import comparison_section

        labels = f"full Geant4 at {self.energy:g} GeV", "the library"
        full, library = [[sample.path for sample in samples] for samples in (self.full, self.library)]
        write_text(self.outputs[0], comparison_section(compare_samples(full, library, self.design.readouts(), labels)))


@dataclass(frozen=True)
class Report(Task):
    kind = "report"
    title: str
    training: Training
    fits: Sequence[tuple[PlannedDesign, str]]
    facts: Mapping[str, Any]
    warnings: Sequence[str]
    library_check: Path | None

    @property
    def inputs(self) -> Sequence[Path]:
        estimates = [self.training.estimates_path(*fit) for fit in self.fits]
        return [*estimates, *([self.library_check] if self.library_check else [])]

    @property
    def models(self) -> list[Path]:
        return [Path("models") / design.name / f"{estimator}.onnx" for design, estimator in self.fits]

    @property
    def outputs(self) -> Sequence[Path]:
        """The others have fixed names, so the first, which lists the models, tells whether they are current."""
        content = [self.title, self.facts, self.warnings, self.training.test_energies]
        key = digest(
            content, [str(path) for path in (*self.inputs, *self.models)], source_digest("evaluation", "report")
        )
        return [Path(f"work/{key}.reported"), Path("report.html"), Path("results.csv"), *self.models]

    @property
    def seconds(self) -> float:
        return 5 + len(self.fits) / 2

    def run(self) -> None:
        from calograin.report.pages import study_page

        designs = {design.name: design for design, _ in self.fits}
        readouts = {name: design.readouts() for name, design in designs.items()}
        results, models = [], []
        for design, estimator in self.fits:
            path = self.training.model_path(design, estimator)
            card = Model(path).card
            history = {key: np.array(losses, float).tolist() for key, losses in card.pop("history").items()}
            channels = [readout.channels for readout in readouts[design.name]]
            size = Size.total([each.size() for each in channels if each]) if all(channels) else None
            results.append(Result(design.name, estimator, self.training.estimates(design, estimator), history, size))
            card["design"] = design.name
            card["performance"] = [
                {"energy_gev": point.energy, "events": point.events}
                | {name: None if figure.failed else figure for name, figure in point.figures().items()}
                for point in results[-1].points
            ]
            models.append(with_card(path.read_bytes(), card))

        rules = {name: [f"{r.collection.name}: {r.rule}" for r in each] for name, each in readouts.items()}
        check = self.library_check.read_text(encoding="utf-8") if self.library_check else None
        warnings = list(self.warnings)
        if unused := len(self.training.events(self.training.test, self.fits[0][0])) - sum(
            p.events for p in results[0].points
        ):
            warnings.append(f"{unused} test events are near none of the test energies, and are not used.")
        page = study_page(self.title, results, rules, self.facts, warnings, check)

        self._remove_earlier_report()
        write_text(Path("results.csv"), to_csv(results))
        write_text(Path("report.html"), page)
        for published, model in zip(self.models, models, strict=True):
            with replacing(published) as temporary:
                temporary.write_bytes(model)
        write_text(self.outputs[0], json.dumps([str(path) for path in self.models]))

    def _remove_earlier_report(self) -> None:
        """A model that the study no longer has must not pass for a current one. Its fit stays in work/."""
        for stamp in Path("work").glob("*.reported"):
            models = json.loads(stamp.read_text())
            stamp.unlink()
            for model in map(Path, models):
                model.unlink(missing_ok=True)
                with suppress(OSError):
                    model.parent.rmdir()
