"""The step that fits estimators to one design, exports them, and runs the exported files on the test events."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from calograin.campaign.fits import Fit
from calograin.campaign.fitting import EventRecord, run_repeat
from calograin.campaign.training import cached_files
from calograin.deploy.fitted import export_fit, run_exported
from calograin.errors import blaming
from calograin.files import replacing
from calograin.workflow.rates import Rates
from calograin.workflow.step import Step

START_SECONDS = 6


def fit_seconds(fit: Fit, rates: Rates) -> float:
    cost = fit.method.cost
    (train, train_hits), (test, test_hits) = (
        (sum(s.events for s in samples), rates.merged_hits(fit.design.key, sum(s.total_gev for s in samples)))
        for samples in (fit.training.train, fit.training.test)
    )
    share = min(1, (fit.most_events or train) / train) * (0.5 if isinstance(fit.repeat, int) else 1)
    epochs = fit.schedule * share * (train * cost.epochs_per_event + train_hits * cost.epochs_per_hit)
    passes = (share * train + test) * cost.pass_per_event + (share * train_hits + test_hits) * cost.pass_per_hit
    return cost.fixed + epochs + passes


@dataclass(frozen=True)
class Train(Step):
    kind = "train"
    memory_mb = 4000
    fits: Sequence[Fit]
    """All of one design and one task."""
    missing: Sequence[Path]
    awaited: Sequence[Path]
    """Models that another step makes."""

    @property
    def inputs(self) -> Sequence[Path]:
        training = self.fits[0].training
        return [*cached_files([*training.train, *training.test], self.fits[0].design), *self.awaited]

    @property
    def outputs(self) -> Sequence[Path]:
        return self.missing

    def seconds(self, rates: Rates) -> float:
        return START_SECONDS + sum(fit_seconds(fit, rates) for fit in self.fits)

    def run(self) -> None:
        training, design = self.fits[0].training, self.fits[0].design
        train, test = training.checked_events(design)
        record = EventRecord.of(training, train, test)
        for done, fit in enumerate(self.fits, 1):
            with blaming(f"{fit.estimator} for {training.task.name} on the design {design.name}"):
                # New test events need no new model.
                if fit.repeat is None and not fit.model_path.exists():
                    with replacing(fit.model_path) as temporary:
                        temporary.write_bytes(export_fit(fit, train))
                outcome = (
                    run_exported(fit, test, record) if fit.repeat is None else run_repeat(fit, train, test, record)
                )
            outcome.save(fit.estimates_path)
            self.report_progress(done / len(self.fits))
