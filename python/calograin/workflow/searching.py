"""The step that finds the best layers for a design."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from calograin.campaign.designs import LayerChoice
from calograin.campaign.fitting import best_layers
from calograin.campaign.training import Training, cached_files
from calograin.errors import blaming
from calograin.files import write_text
from calograin.workflow.rates import Rates
from calograin.workflow.step import Step


@dataclass(frozen=True)
class Search(Step):
    kind = "search"
    training: Training
    choice: LayerChoice

    @property
    def inputs(self) -> Sequence[Path]:
        return cached_files(self.training.train, self.choice.candidates)

    @property
    def outputs(self) -> Sequence[Path]:
        return [self.choice.path]

    def seconds(self, rates: Rates) -> float:
        return 20

    def run(self) -> None:
        with blaming(f"designs.{self.choice.candidates.name}"):
            write_text(self.choice.path, json.dumps(best_layers(self.training, self.choice)))
