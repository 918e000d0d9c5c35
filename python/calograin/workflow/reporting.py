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

from calograin.campaign.checks import EventFacts, by_test_energy, particle_names
from calograin.deploy.card import with_card
from calograin.deploy.model import Model
from calograin.evaluation.ranking import Ranking
from calograin.evaluation.results import Result
from calograin.evaluation.samples import Comparison, compare_samples
from calograin.evaluation.table import to_csv
from calograin.evaluation.validation import HeldOut
from calograin.files import checksum, code_digest, digest, replacing, write_text
from calograin.readout.channels import Size
from calograin.study.schema import Study
from calograin.workflow.designs import PlannedDesign, total_size
from calograin.workflow.fits import Fit
from calograin.workflow.folder import PUBLISHED, RunFolder, published
from calograin.workflow.rates import Rates
from calograin.workflow.samples import SampleFile
from calograin.workflow.task import Task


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
        return [Path(f"work/{digest(keys, self.design.key, code_digest())}.json")]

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
    """For each design and estimator, the fit that is exported and then its repeats and its validator."""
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
        """The files that users read have fixed names. This one, named after their content, holds their checksums."""
        stated = self.study.model_dump(exclude={"detector", "train", "test", "batch"})
        names = [str(path) for path in (*self.inputs, *self.models)]
        key = digest(repr(stated), self.facts, self.warnings, names, code_digest(without=("cli",)))
        return [Path(f"work/{key}.reported")]

    def made(self, path: Path, folder: RunFolder) -> bool:
        with suppress(OSError, ValueError):
            checksums = json.loads((folder.path / path).read_bytes())
            return all(checksum(folder.path / name) == expected for name, expected in checksums.items())
        return False

    def seconds(self, rates: Rates) -> float:
        return 10 + len(self.fits)

    def run(self) -> None:
        from calograin.report.pages import DesignFacts, study_page

        sizes, designs = {}, {}
        for name, fit in {fits[0].design.name: fits[0] for fits in self.fits}.items():
            readouts = fit.design.readouts()
            sizes[name] = total_size(readouts)
            rules = [f"{readout.collection.name}: {readout.rule}" for readout in readouts]
            designs[name] = DesignFacts(rules, fit.load("shower").astype(float), fit.training.test[0].key)
        results, models = zip(*(_result(fits, sizes[fits[0].design.name]) for fits in self.fits), strict=True)
        ranking = Ranking(results, self.study.reference, self.study.ranking_estimator)

        stored = self.library_check
        check = TypeAdapter(Comparison).validate_json(stored.read_bytes()) if stored else None
        reference = next(fits[0] for fits in self.fits if fits[0].design.name == self.study.reference)
        events = _event_facts(reference, [fits[0] for fits in self.fits])
        page, plots = study_page(self.study, ranking, designs, events, self.facts, self.warnings, check)
        files = {Path("results.csv"): to_csv(ranking, self.study.prices).encode(), Path("report.html"): page.encode()}
        files |= {Path("plots") / f"{name}.pdf": plot for name, plot in plots.items()}
        files |= dict(zip(self.models, models, strict=True))
        _publish(files)
        write_text(self.outputs[0], json.dumps({str(path): checksum(path) for path in files}))


def _event_facts(reference: Fit, fits: Sequence[Fit]) -> EventFacts:
    """The shares are the largest of any geometry."""
    one_of_each = {fit.training.test[0].key: fit for fit in fits}.values()
    truth = reference.load("truth")
    used = sum(map(len, by_test_energy(truth, reference.training.test_energies).values()))
    return EventFacts(
        tested_on=particle_names(reference.load("tested_on")),
        trained_on=particle_names(reference.load("trained_on")),
        unused=len(truth) - used,
        missed=max(float(fit.load("missed").mean()) for fit in one_of_each),
        faint=max(float(fit.load("faint").mean()) for fit in one_of_each),
    )


def _result(fits: Sequence[Fit], size: Size | None) -> tuple[Result, bytes]:
    """Then the model, with its figures in its card."""
    fit = fits[0]
    repeats = [each for each in fits if isinstance(each.repeat, int)]
    validation = np.hstack([np.zeros((2, 0)), *(repeat.load("validation") for repeat in repeats[:2])])
    held_out = None
    if fits[-1].repeat == "validator":
        numbers = np.concatenate([repeat.load("validation_events") for repeat in repeats[:2]])
        places = np.intersect1d(numbers, fits[-1].load("validation_events"), return_indices=True)[1]
        held_out = HeldOut(fits[-1].load("validation")[0], *validation[:, places])
    card = Model(fit.model_path).card
    result = Result(
        fit.design.name,
        fit.estimator,
        fit.estimates(),
        {key: np.array(losses, float).tolist() for key, losses in card.pop("history").items()},
        size,
        [repeat.estimates() for repeat in repeats],
        validation,
        held_out,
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
    for path in published(Path()):
        if path not in files and path.resolve().is_relative_to(Path.cwd()):
            path.unlink(missing_ok=True)
            with suppress(OSError):
                path.parent.rmdir()
    write_text(PUBLISHED, json.dumps([str(path) for path in files]))
    for path, content in files.items():
        with replacing(path) as temporary:
            temporary.write_bytes(content)
