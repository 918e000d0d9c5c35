"""The step that reads one sample file once, for all designs."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from calograin.campaign.cache import cache_path, write_chunk
from calograin.campaign.designs import PlannedDesign
from calograin.campaign.samples import SampleFile, users_file_key
from calograin.campaign.summary import EVENT, require_single_primaries, summarise_events
from calograin.edm.reader import EventFile
from calograin.errors import UserError
from calograin.files import replacing
from calograin.readout.readout import Collection, Readout, Rule, read_for
from calograin.workflow.rates import Rates
from calograin.workflow.step import Step

SECONDS_PER_HIT = 3e-8, 8e-9
"""For reading a fine hit, and for merging it in each design."""
BYTES_PER_HIT = 12


@dataclass(frozen=True)
class Merge(Step):
    kind = "merge"
    sample: SampleFile
    collections: Sequence[Collection]
    designs: Sequence[PlannedDesign]
    summaries: Sequence[Path]
    """The sample's events_path, unless that is made already."""

    @property
    def inputs(self) -> Sequence[Path]:
        return [
            *([self.sample.path] if self.sample.job else []),
            *(p for design in self.designs for p in design.inputs),
        ]

    @property
    def outputs(self) -> Sequence[Path]:
        return [*(cache_path(self.sample, design) for design in self.designs), *self.summaries]

    def seconds(self, rates: Rates) -> float:
        read, merge = SECONDS_PER_HIT
        return 2 + self.sample.total_gev * rates.hits_per_gev * (read + merge * len(self.designs))

    def disk_bytes(self, rates: Rates) -> float:
        return BYTES_PER_HIT * sum(rates.merged_hits(design.key, self.sample.total_gev) for design in self.designs)

    def run(self) -> None:
        designs = [design.readouts() for design in self.designs]
        readouts = [readout for each in designs for readout in each] or [Readout(c, Rule()) for c in self.collections]
        summaries = [np.zeros(0, EVENT)]
        with ExitStack() as stack:
            file = stack.enter_context(EventFile(self.sample.path))
            outputs = [stack.enter_context(stack.enter_context(replacing(path)).open("wb")) for path in self.outputs]
            for events in read_for(file, readouts):
                require_single_primaries(events, file.path)
                summaries.append(summarise_events(events))
                for cache, design in zip(outputs, designs, strict=False):
                    write_chunk(cache, design, [readout(events) for readout in design])
            if self.summaries:
                np.save(outputs[-1], np.concatenate(summaries))
            if not self.sample.job and users_file_key(self.sample.path) != self.sample.key:
                raise UserError(f"{self.sample.path} changed while the study ran.")
