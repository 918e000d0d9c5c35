"""What showers cost to simulate and to store. The steps estimate their time and disk from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from calograin.simulation.job import Job

ELECTROMAGNETIC = ("gamma", "e-", "e+", "pi0")


@dataclass(frozen=True)
class Rates:
    """The defaults are the SiW prototype's. A pilot measures a study's own."""

    start_seconds: float = 4
    seconds_per_gev: float = 6e-3
    """In full Geant4."""
    bytes_per_gev: float = 2400
    hits_per_gev: float = 290
    merged_share: Mapping[str, float] = field(default_factory=dict)
    """For each design's key, its merged hits per fine hit."""

    def speed_up(self, job: Job) -> float:
        """Of the library, which a short pilot cannot build."""
        return 1 if not job.fast else 15 if job.beam.particle in ELECTROMAGNETIC else 6

    def merged_hits(self, design_key: str, gev: float) -> float:
        return gev * self.hits_per_gev * self.merged_share.get(design_key, 0.08)
