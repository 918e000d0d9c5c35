"""Checking a quicker simulation against a trusted one."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from calograin.edm.outputs import check_replaceable, mark, new_output
from calograin.edm.reader import EventFile
from calograin.edm.writer import join
from calograin.errors import UserError
from calograin.evaluation.comparable import known_differences, require_same_beam, require_same_cells
from calograin.evaluation.samples import Comparison, compare_samples
from calograin.files import replacing
from calograin.readout.files import prepare_readouts
from calograin.readout.readout import Collection, Readout
from calograin.report.pages import comparison_page
from calograin.simulation.describe import describe_geometry
from calograin.simulation.job import Job
from calograin.simulation.run import library_notes, simulate, used_library
from calograin.study.design import ReadoutSettings


def _label(file: EventFile) -> str:
    if file.provenance.get("kind") == "library":
        return "the sub-shower library"
    return {"stack": "full Geant4", "geant4": "unmodified Geant4"}.get(
        file.provenance.get("tracking", ""), file.path.name
    )


def compare_files(
    reference: Path,
    candidate: Path,
    page: Path,
    settings: ReadoutSettings,
    names: Sequence[str] = (),
    force: bool = False,
) -> Comparison:
    """Compare two samples in their own cells and in those of `settings`, and write the page of plots."""
    return _write_comparison(reference, candidate, page, settings, names, "compare", force)


def _write_comparison(
    reference: Path,
    candidate: Path,
    page: Path,
    settings: ReadoutSettings,
    names: Sequence[str],
    command: str,
    force: bool,
) -> Comparison:
    with EventFile(reference) as first, EventFile(candidate) as second:
        names = second.choose_collections(first.choose_collections(names or first.distinct_collections))
        for name in names:
            require_same_cells(first, second, name)
        require_same_beam(first, second)
        readouts = prepare_readouts([Collection.of(first, name) for name in names], [settings] * len(names))
        pairs = [_for_both(readout, Collection.of(second, readout.collection.name)) for readout in readouts]
        labels, differences = (_label(first), _label(second)), known_differences(first, second)
    of_reference, of_candidate = zip(*pairs, strict=True)
    with new_output(page, command, [reference, candidate], force) as temporary:
        comparison = compare_samples([reference], [candidate], of_reference, labels, of_candidate)
        comparison = replace(comparison, differences=differences)
        temporary.write_text(f"{comparison_page(comparison)}\n<!-- {mark(command)} -->\n", encoding="utf-8")
    return comparison


def _for_both(readout: Readout, other: Collection) -> tuple[Readout, Readout]:
    """One rule for each sample's own cells. Unless both geometries are known, both take positions from their hits."""
    if readout.collection.calorimeter and other.calorimeter:
        return readout, Readout(other, readout.rule)
    first, second = (Readout(replace(each, geometry=None), readout.rule) for each in (readout.collection, other))
    return first, second


def validate_simulation(
    job: Job,
    folder: Path,
    settings: ReadoutSettings,
    names: Sequence[str] = (),
    jobs: int = 1,
    progress: Callable[[float], None] = lambda fraction: None,
    force: bool = False,
) -> Comparison:
    """Compare a library job with full Geant4, or a full job with Geant4's own tracking. Both stay in `folder`."""
    reference, candidate = folder / "reference.edm4hep.root", folder / "candidate.edm4hep.root"
    page = folder / "comparison.html"
    for path in (reference, candidate, page):
        check_replaceable(path, "validate", force)
    geometry = describe_geometry(job.geometry, job.constants, job.drivers)
    collections = Collection.described(geometry, names or list(geometry["collections"]))
    prepare_readouts(collections, [settings] * len(collections))  # Refuses a wrong design before simulating.

    tracking = () if job.fast else ("--calograin.tracking=geant4",)
    trusted = replace(job, fast=False, seed=job.seed + 1, ddsim_options=(*job.ddsim_options, *tracking))
    share = 0.95 if job.fast else 0.7
    page.unlink(missing_ok=True)  # It is about the samples that are now replaced.
    _simulate_as_own(job, candidate, jobs, lambda done: progress((1 - share) * done / job.events))
    if job.fast and not used_library(candidate):
        raise UserError(f"There is no library to check. {' '.join(library_notes(candidate))}")
    _simulate_as_own(trusted, reference, jobs, lambda done: progress(1 - share + share * done / job.events))
    return _write_comparison(reference, candidate, page, settings, names, "validate", force)


def _simulate_as_own(job: Job, path: Path, jobs: int, progress: Callable[[int], None]) -> None:
    """The provenance names the command, so that it never takes a sample of the user's for its own."""
    simulate(job, path, jobs, progress, force=True)
    with replacing(path) as temporary:
        join([path], temporary, command="validate")
