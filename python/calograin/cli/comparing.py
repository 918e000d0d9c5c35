"""The commands that compare samples."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from calograin.cli import options as opt

if TYPE_CHECKING:
    from calograin.evaluation.samples import Comparison


def validate(
    geometry: opt.Geometry,
    energy: opt.Energy,
    events: opt.Events,
    output: Annotated[Path, Option("-o", "--output", help="A folder for both samples and the comparison.")],
    particle: opt.Particle = "gamma",
    fast: Annotated[bool, Option("--fast", help="Check the library against full Geant4 instead.")] = False,
    seed: int = 1,
    jobs: opt.Jobs = 1,
    group: opt.Groups = None,
    select: opt.Selections = None,
    threshold: opt.Threshold = None,
    mip: opt.Mip = None,
    collection: opt.AllCollections = None,
    position: opt.Position = None,
    direction: opt.Direction = None,
    position_spread: opt.PositionSpread = None,
    angle_spread: opt.AngleSpread = None,
    theta: opt.Theta = None,
    phi: opt.Phi = None,
    distance: opt.Distance = None,
    physics_list: opt.PhysicsList = "FTFP_BERT",
    steering: opt.Steering = None,
    drivers: opt.Drivers = None,
    force: opt.Force = False,
) -> None:
    """Simulate with our tracking and with Geant4's own, and compare the showers."""
    from calograin import units
    from calograin.cli.display import progress_bar
    from calograin.simulation.job import Job
    from calograin.workflow.validation import validate_simulation

    beam = opt.beam(
        particle, position, direction, position_spread, angle_spread, theta=theta, phi=phi, distance=distance
    )
    compact = opt.checked_geometry(geometry, drivers or ())
    job = Job(
        compact,
        beam,
        units.energy_range(energy),
        events,
        seed,
        physics_list=physics_list,
        fast=fast,
        steering=steering,
        drivers=tuple(drivers or ()),
    )
    settings = opt.readout_settings(group, select, threshold=threshold, mip=mip)
    with progress_bar("simulating") as advance:
        comparison = validate_simulation(job, output, settings, collection or (), jobs, advance, force)
    show_comparison(comparison, output / "comparison.html")


def compare(
    reference: Annotated[Path, Argument(help="The sample that is trusted.")],
    candidate: Annotated[Path, Argument(help="A sample of the same beam and cells, from another seed.")],
    output: Annotated[Path, Option("-o", "--output", help="An HTML page.")],
    group: opt.Groups = None,
    select: opt.Selections = None,
    threshold: opt.Threshold = None,
    mip: opt.Mip = None,
    collection: opt.AllCollections = None,
    force: opt.Force = False,
) -> None:
    """Compare the showers of two samples, in fine and in merged cells."""
    from calograin.workflow.validation import compare_files

    settings = opt.readout_settings(group, select, threshold=threshold, mip=mip)
    show_comparison(compare_files(reference, candidate, output, settings, collection or (), force), output)


def show_comparison(comparison: "Comparison", page: Path) -> None:
    print("Candidate against reference, in percent:")
    for view in comparison.views:
        for name, shift in view.shifts.items():
            print(f"  {view.name:6} {name:22} {100 * shift.value:+7.2f} ± {100 * shift.error:.2f}")
    if classifiers := comparison.classifiers():
        print("AUC of a classifier that tries to tell them apart (0.5 if it cannot, 1 if it always can):")
    for name, classifier in classifiers.items():
        print(f"  {name:29} {classifier.auc.value:7.3f} ± {classifier.auc.error:.3f}")
    print(comparison.verdict())
    print(f"The plots are in {page}")
