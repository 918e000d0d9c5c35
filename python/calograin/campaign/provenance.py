"""Where a study's events come from, in words, for its report and its models."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from calograin import paths
from calograin.campaign.samples import SampleFile
from calograin.campaign.training import BeamSamples
from calograin.study.schema import Study


def _describe(samples: Sequence[SampleFile]) -> str:
    jobs = [sample.job for sample in samples if sample.job]
    if not jobs:
        return ", ".join(sample.path.name for sample in samples)
    kind = "with the sub-shower library where it applies" if jobs[0].fast else "in full Geant4"
    low, high = jobs[0].energy
    spectrum = f", {jobs[0].spectrum} from {low:.4g} to {high:.4g} GeV" if low < high else ""
    return f"{sum(job.events for job in jobs)} events {kind}{spectrum}"


def provenance(
    study: Study, beams: Sequence[BeamSamples], geometry: dict[str, Any] | None, with_tests: bool
) -> dict[str, Any]:
    """A model's does not name the test events, since new ones need no new fit."""
    facts: dict[str, Any] = {}
    for beam in beams:
        of_beam = f" of {beam.name}" if study.beams else ""
        facts[f"Training events{of_beam}"] = _describe(beam.train)
        if with_tests:
            facts[f"Test events{of_beam}"] = _describe(beam.test)
        if beam.stated.simulated and beam.stated.gun:
            settings = beam.stated.gun.model_dump(exclude_defaults=True)
            facts[f"Beam{of_beam} (mm, rad)"] = ", ".join(f"{key} {value}" for key, value in settings.items())
    facts["Seed"] = study.seed
    detector = study.detector
    if geometry and detector.geometry:
        constants = "".join(f", {name} = {value}" for name, value in detector.constants.items())
        facts["Geometry"] = f"{Path(detector.geometry).name}{constants}, fingerprint {geometry['fingerprint']}"
    if any(beam.stated.simulated for beam in beams):
        steering = [Path(detector.steering).name] if detector.steering else []
        facts["Physics"] = ", ".join([detector.physics_list, *steering, *paths.BUILD.read_text().splitlines()])
    return facts | {"calograin": version("calograin")}
