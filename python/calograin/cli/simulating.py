"""The command that simulates a sample."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from calograin.cli import options as opt


def simulate(
    geometry: opt.Geometry,
    energy: opt.Energy,
    events: opt.Events,
    output: opt.Output,
    particle: opt.Particle = "gamma",
    seed: Annotated[int | None, Option(help="[default: a random one, which the file records]")] = None,
    fast: Annotated[bool, Option("--fast", help="Replay low-energy particles from a sub-shower library.")] = False,
    jobs: opt.Jobs = 1,
    spectrum: Annotated[opt.Spectrum, Option(help="The shape of an energy range.")] = opt.Spectrum.flat,
    position: opt.Position = None,
    direction: opt.Direction = None,
    position_spread: opt.PositionSpread = None,
    angle_spread: opt.AngleSpread = None,
    theta: opt.Theta = None,
    phi: opt.Phi = None,
    distance: opt.Distance = None,
    physics_list: opt.PhysicsList = "FTFP_BERT",
    time_edge: Annotated[list[str] | None, Option(help="An edge between time bins, like 10ns. Repeatable.")] = None,
    steering: Annotated[
        Path | None, Option(help="The detector's ddsim steering file, for its actions, filters, field and physics.")
    ] = None,
    drivers: Annotated[list[Path] | None, Option(help="A folder of detector drivers. Repeatable.")] = None,
    force: opt.Force = False,
) -> None:
    """Simulate single particles into an EDM4hep file."""
    import secrets

    from calograin import units
    from calograin.cli.display import progress_bar
    from calograin.simulation import run as simulation
    from calograin.simulation.job import Job

    job = Job(
        opt.checked_geometry(geometry, drivers or ()),
        opt.beam(particle, position, direction, position_spread, angle_spread, theta=theta, phi=phi, distance=distance),
        units.energy_range(energy),
        events,
        secrets.randbits(31) if seed is None else seed,
        spectrum.value,
        physics_list=physics_list,
        time_edges=tuple(sorted({units.parse(edge, units.TIME) for edge in time_edge or []})),
        fast=fast,
        steering=steering,
        drivers=tuple(drivers or ()),
    )
    with progress_bar("simulating") as advance:
        simulation.simulate(job, output, jobs, lambda done: advance(done / events), force=force)
    if skipped := simulation.skipped_gev(output):
        print(
            f"Warning: {skipped:.3g} GeV were left out, in steps for which a segmentation has no cell.", file=sys.stderr
        )
    for note in simulation.library_notes(output):
        print(note, file=sys.stderr)
    print(f"Wrote {events} events to {output}, with seed {job.seed}")
