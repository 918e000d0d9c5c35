"""What all fits of one task on one geometry share: the events of its beams."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from calograin.campaign import checks
from calograin.campaign.cache import CachedSample, cache_path, events_path
from calograin.campaign.designs import PlannedDesign
from calograin.campaign.misses import containment
from calograin.campaign.samples import SampleFile
from calograin.campaign.summary import Summary, truth_of
from calograin.edm.truth import Truth
from calograin.errors import UserError, blaming
from calograin.estimators.inputs import Inputs, Part, Sample
from calograin.estimators.mixing import Interleaved
from calograin.readout.readout import Readout
from calograin.study.events import BeamEvents
from calograin.tasks.base import Task


class BeamSamples(NamedTuple):
    name: str
    stated: BeamEvents
    train: Sequence[SampleFile]
    test: Sequence[SampleFile]
    test_energies: Sequence[float]


class DesignEvents:
    """The training or the test events of a task, as one design reads them. The beams follow one another."""

    def __init__(
        self, files: Sequence[Sequence[SampleFile]], design: PlannedDesign, readouts: Sequence[Readout]
    ) -> None:
        self.readouts, self.roles = readouts, design.roles
        self.summaries: list[Summary] = [
            np.concatenate([np.load(events_path(sample, design)) for sample in samples]) for samples in files
        ]
        self.beams = [
            CachedSample(
                [cache_path(each, design) for each in samples], readouts, design.roles, truth_of(summary, beam)
            )
            for beam, (samples, summary) in enumerate(zip(files, self.summaries, strict=True))
        ]
        self.truth: Truth = np.concatenate([beam.truth for beam in self.beams])
        self.missed, self.faint = np.hstack([containment(summary) for summary in self.summaries])

    def __iter__(self) -> Iterator[tuple[Inputs, Truth]]:
        return chain.from_iterable(self.beams)

    def mixed(self, chosen: NDArray[np.bool_]) -> Sample:
        """Some of the events, with all beams in every chunk."""
        masks = [chosen[self.truth["beam"] == number] for number in range(len(self.beams))]
        parts = [
            (Part(beam, mask), int(mask.sum())) for beam, mask in zip(self.beams, masks, strict=True) if mask.any()
        ]
        return Interleaved([part for part, _ in parts], [count for _, count in parts])


@dataclass(frozen=True)
class Training:
    task: Task
    beams: Sequence[BeamSamples]
    seed: int
    provenance: dict[str, Any]
    simulated_with: dict[str, Any]

    @property
    def train(self) -> list[SampleFile]:
        return [sample for beam in self.beams for sample in beam.train]

    @property
    def test(self) -> list[SampleFile]:
        return [sample for beam in self.beams for sample in beam.test]

    @property
    def test_energies(self) -> list[float]:
        """Of all beams."""
        return sorted({energy for beam in self.beams for energy in beam.test_energies})

    def training_events(self, design: PlannedDesign) -> DesignEvents:
        return DesignEvents([beam.train for beam in self.beams], design, design.readouts())

    def checked_events(self, design: PlannedDesign) -> tuple[DesignEvents, DesignEvents]:
        """The training and the test events, once they are known to be fit for use together."""
        train = self.training_events(design)
        test = DesignEvents([beam.test for beam in self.beams], design, train.readouts)
        samples = [*self.train, *self.test]
        if not all(sample.job for sample in samples):  # Each job has a seed of its own.
            counts, names = [sample.events for sample in samples], [str(sample.path) for sample in samples]
            checks.check_independent(np.concatenate(train.summaries + test.summaries), counts, names, len(train.truth))
        usable = self.task.usable(train.truth) & ~train.missed
        for number, beam in enumerate(self.beams):
            try:
                checks.check_particles(*(np.unique(each.summaries[number]["pdg"]).tolist() for each in (train, test)))
                checks.check_spectrum(train.truth[usable & (train.truth["beam"] == number)], beam.test_energies)
                checks.check_test_events(test.summaries[number], beam.test_energies)
            except UserError as error:
                raise UserError(f"{self.task.name} on {beam.name}: {error}") if beam.stated.table else error from None
        with blaming(f"tasks.{self.task.name}"):
            self.task.check_events(train.truth[usable], test.truth[~test.missed], train.mixed(usable))
        return train, test


def cached_files(samples: Sequence[SampleFile], design: PlannedDesign) -> list[Path]:
    """What DesignEvents reads."""
    return [*(path(sample, design) for sample in samples for path in (cache_path, events_path)), *design.inputs]
