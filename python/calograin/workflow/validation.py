"""Checking a quicker simulation against a trusted one."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from calograin.edm.reader import EventFile
from calograin.errors import UserError
from calograin.evaluation.samples import Comparison, compare_samples
from calograin.files import replacing
from calograin.readout.files import prepare_readouts
from calograin.readout.readout import Collection
from calograin.report.pages import comparison_page
from calograin.simulation.describe import describe_geometry
from calograin.simulation.job import Job
from calograin.simulation.run import simulate
from calograin.study.design import ReadoutSettings


def _label(file: EventFile) -> str:
    if file.provenance.get("kind") == "library":
        return "the sub-shower library"
    return {"stack": "full Geant4", "geant4": "unmodified Geant4"}.get(
        file.provenance.get("tracking", ""), file.path.name
    )


def compare_files(
    reference: Path, candidate: Path, page: Path, settings: ReadoutSettings, names: Sequence[str] = ()
) -> Comparison:
    """Compare two samples in their own cells and in those of `settings`, and write the page of plots."""
    with EventFile(reference) as first, EventFile(candidate) as second:
        collections = [Collection.of(first, name) for name in first.choose_collections(names or first.hit_collections)]
        for each in collections:
            if second.choose_collections([each.name]) and second.encoding(each.name) != each.encoding:
                raise UserError(
                    f"The two samples have different encodings for {each.name}, so they cannot be compared."
                )
        labels = _label(first), _label(second)
    readouts = prepare_readouts(collections, [settings] * len(collections))
    with replacing(page, [reference, candidate]) as temporary:
        comparison = compare_samples([reference], [candidate], readouts, labels)
        temporary.write_text(comparison_page(comparison), encoding="utf-8")
    return comparison


def validate_simulation(
    job: Job,
    folder: Path,
    settings: ReadoutSettings,
    names: Sequence[str] = (),
    jobs: int = 1,
    progress: Callable[[float], None] = lambda fraction: None,
) -> Comparison:
    """Compare a library job with full Geant4, or a full job with Geant4's own tracking. Both stay in `folder`."""
    geometry = describe_geometry(job.geometry)
    collections = Collection.described(geometry, names or list(geometry["collections"]))
    prepare_readouts(collections, [settings] * len(collections))  # Refuses a wrong design before simulating.
    tracking = () if job.fast else ("--calograin.tracking=geant4",)
    trusted = replace(job, fast=False, seed=job.seed + 1, ddsim_options=(*job.ddsim_options, *tracking))
    reference, candidate = folder / "reference.edm4hep.root", folder / "candidate.edm4hep.root"
    share = 0.95 if job.fast else 0.7
    simulate(trusted, reference, jobs, lambda done: progress(share * done / job.events))
    simulate(job, candidate, jobs, lambda done: progress(share + (1 - share) * done / job.events))
    return compare_files(reference, candidate, folder / "comparison.html", settings, names)
