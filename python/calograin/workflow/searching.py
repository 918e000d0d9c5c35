"""The step that finds the best layers for a design."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from calograin.campaign.misses import containment
from calograin.errors import blaming
from calograin.estimators.inputs import Part
from calograin.estimators.placement import choose_layers
from calograin.files import write_text
from calograin.workflow.designs import LayerChoice
from calograin.workflow.fits import Training
from calograin.workflow.merging import cache_path, events_path
from calograin.workflow.rates import Rates
from calograin.workflow.task import Task


@dataclass(frozen=True)
class Search(Task):
    kind = "search"
    training: Training
    choice: LayerChoice

    @property
    def inputs(self) -> Sequence[Path]:
        candidates = self.choice.candidates
        paths = [path(sample, candidates) for sample in self.training.train for path in (cache_path, events_path)]
        return [*paths, *candidates.inputs]

    @property
    def outputs(self) -> Sequence[Path]:
        return [self.choice.path]

    def seconds(self, rates: Rates) -> float:
        return 20

    def run(self) -> None:
        choice = self.choice
        train, _ = self.training.hits(choice.candidates)
        reached = Part(train, ~containment(self.training.training_events(choice.candidates)).missed)
        with blaming(f"designs.{choice.candidates.name}"):
            layers = choose_layers(reached, choice.layers, choice.count, self.training.test_energies)
        write_text(choice.path, json.dumps(layers))
