"""The commands. Each imports its stage only when it runs, so that --help is quick."""

import json
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from calograin import paths
from calograin.cli import options as opt
from calograin.errors import UserError

app = typer.Typer(
    help="How finely does this calorimeter need to be read out?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def run(
    study: Annotated[str, Argument(help="A shipped study's name, or a .toml file.")],
    output: Annotated[Path | None, Option("-o", "--output", help="The run folder. [default: runs/STUDY]")] = None,
    jobs: Annotated[int | None, Option(min=1, help="Jobs at once. [default: all cores]")] = None,
    executor: Annotated[str, Option(help="A Snakemake executor, such as slurm or htcondor.")] = "local",
    dry_run: Annotated[bool, Option("--dry-run", help="Check the study, and estimate its time and disk.")] = False,
) -> None:
    """Run a study, or whatever is still missing of it."""
    from calograin.cli.display import progress_bar, show_estimate, show_plan
    from calograin.workflow.executors import available_cores
    from calograin.workflow.pilot import estimate
    from calograin.workflow.plan import make_plan
    from calograin.workflow.run import run_plan

    path = paths.resolve(study, paths.STUDIES, "study")
    plan = make_plan(path, output or Path("runs") / path.stem)
    show_plan(plan)
    if dry_run:
        show_estimate(estimate(plan), jobs or available_cores(), plan.folder.path)
    else:
        with progress_bar(path.stem) as advance:
            run_plan(plan, jobs, executor, advance)
        print(f"The report is {plan.folder.path / 'report.html'}")


@app.command()
def init(
    name: Annotated[str, Argument(help=f"One of: {', '.join(paths.STUDIES)}.")],
    output: Annotated[Path | None, Option("-o", "--output", help="[default: NAME.toml]")] = None,
) -> None:
    """Copy a shipped study, to edit."""
    from calograin.files import write_text

    source = paths.resolve(name, paths.STUDIES, "study")
    output = output or Path(source.name)
    if output.exists():
        raise UserError(f"{output} exists. Choose another name with -o.")
    write_text(output, source.read_text(encoding="utf-8"))
    print(f"Wrote {output}")


@app.command()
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
    physics_list: opt.PhysicsList = "FTFP_BERT",
    time_edge: Annotated[list[str] | None, Option(help="An edge between time bins, like 10ns. Repeatable.")] = None,
) -> None:
    """Simulate single particles into an EDM4hep file."""
    import secrets

    from calograin import units
    from calograin.cli.display import progress_bar
    from calograin.simulation import run as simulation
    from calograin.simulation.job import Job

    job = Job(
        opt.checked_geometry(geometry, fast),
        opt.beam(particle, position, direction, position_spread, angle_spread),
        units.energy_range(energy),
        events,
        secrets.randbits(31) if seed is None else seed,
        spectrum.value,
        physics_list=physics_list,
        time_edges=tuple(sorted({units.parse(edge, units.TIME) for edge in time_edge or []})),
        fast=fast,
    )
    with progress_bar("simulating") as advance:
        simulation.simulate(job, output, jobs, lambda done: advance(done / events))
    print(f"Wrote {events} events to {output}, with seed {job.seed}")


@app.command()
def inspect(file: opt.File, as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False) -> None:
    """Show a file's collections, cell-ID fields and primaries."""
    from calograin.cli.display import show_summary
    from calograin.edm.summary import summarise

    summary = summarise(file)
    if as_json:
        print(json.dumps(summary, indent=2))
    else:
        show_summary(summary)


@app.command()
def merge(
    file: opt.File,
    output: opt.Output,
    collection: opt.Collections = None,
    group: opt.Groups = None,
    select: opt.Selections = None,
    edges: Annotated[list[str] | None, Option(metavar="FIELD=A,B,...", help="Sum from each edge to the next.")] = None,
    zone: Annotated[
        list[str] | None,
        Option(metavar="FIELD=START:STOP/FIELD=N/...", help="Group only at some depths, like layer=0:40/x=2/y=2."),
    ] = None,
    cell_size: Annotated[str | None, Option(help="Like 5mm, where the geometry is known.")] = None,
    max_depth: Annotated[str | None, Option(help="Read no layer beyond this, in mm, X0 or lambda.")] = None,
    threshold: opt.Threshold = None,
    time_window: Annotated[str | None, Option(help="Count only deposits before this time.")] = None,
    gain_spread: Annotated[float | None, Option(help="The relative width of the cells' gains.")] = None,
    noise: Annotated[str | None, Option(help="The width of Gaussian noise in each cell.")] = None,
    saturation: Annotated[str | None, Option(help="The most that a cell reads.")] = None,
    adc_bits: Annotated[int | None, Option(help="The bits of an ADC whose range is the saturation.")] = None,
    dead_fraction: Annotated[float | None, Option(help="The share of cells that are dead.")] = None,
    seed: Annotated[int, Option(help="For gains, noise and dead cells.")] = 0,
    mip: Annotated[str | None, Option(help="The energy of the unit MIP.")] = None,
    muons: Annotated[Path | None, Option(help="A sample of muons, to measure the unit MIP.")] = None,
    encoding: opt.EncodingText = None,
    geometry: Annotated[str | None, Option(help="The compact file, for a sample that calograin did not make.")] = None,
) -> None:
    """Merge cells into a coarser readout, and digitise it."""
    from calograin.cli.display import show_readout
    from calograin.readout.files import merge_file
    from calograin.simulation.describe import describe_geometry

    settings = opt.readout_settings(
        group,
        select,
        edges,
        zone,
        cell_size=cell_size,
        max_depth=max_depth,
        threshold=threshold,
        time_window=time_window,
        gain_spread=gain_spread,
        noise=noise,
        saturation=saturation,
        adc_bits=adc_bits,
        dead_fraction=dead_fraction,
        mip=mip,
    )
    description = describe_geometry(paths.resolve(geometry, paths.GEOMETRIES, "geometry")) if geometry else None
    for readout in merge_file(file, output, settings, collection or (), encoding, description, muons, seed):
        show_readout(readout)


@app.command()
def infer(
    model: Annotated[str, Argument(help="A shipped model's name, or a .onnx file.")],
    file: opt.File,
    output: opt.Output,
    collection: opt.Collections = None,
    encoding: opt.EncodingText = None,
) -> None:
    """Estimate each event's energy, and write it as a cluster."""
    from calograin.deploy.infer import infer_file

    outcome = infer_file(model, file, output, collection or (), encoding)
    print(f"Wrote {outcome.events} clusters to {output}")
    if outcome.flagged:
        print(f"{outcome.flagged} are outside the model's training range, and have bit 30 of their type set")


@app.command()
def show(
    file: opt.File,
    output: Annotated[Path, Option("-o", "--output", help="A picture: .png, .pdf or .svg.")],
    event: Annotated[int, Option(min=0, help="The event's place in the file, from 0.")] = 0,
    collection: opt.Collections = None,
) -> None:
    """Draw one event's hits."""
    from calograin.report.shower import draw_event

    draw_event(file, event, output, collection or ())


@app.command()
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
    collection: opt.Collections = None,
    position: opt.Position = None,
    direction: opt.Direction = None,
    position_spread: opt.PositionSpread = None,
    angle_spread: opt.AngleSpread = None,
    physics_list: opt.PhysicsList = "FTFP_BERT",
) -> None:
    """Simulate with our tracking and with Geant4's own, and compare the showers."""
    from calograin import units
    from calograin.cli.display import progress_bar, show_comparison
    from calograin.simulation.job import Job
    from calograin.workflow.validation import validate_simulation

    beam = opt.beam(particle, position, direction, position_spread, angle_spread)
    compact = opt.checked_geometry(geometry, fast)
    job = Job(compact, beam, units.energy_range(energy), events, seed, physics_list=physics_list, fast=fast)
    settings = opt.readout_settings(group, select, threshold=threshold)
    with progress_bar("simulating") as advance:
        comparison = validate_simulation(job, output, settings, collection or (), jobs, advance)
    show_comparison(comparison, output / "comparison.html")


@app.command()
def compare(
    reference: Annotated[Path, Argument(help="The sample that is trusted.")],
    candidate: Annotated[Path, Argument(help="A sample of the same beam and geometry, from another seed.")],
    output: Annotated[Path, Option("-o", "--output", help="An HTML page.")],
    group: opt.Groups = None,
    select: opt.Selections = None,
    threshold: opt.Threshold = None,
    collection: opt.Collections = None,
) -> None:
    """Compare the showers of two samples, in fine and in merged cells."""
    from calograin.cli.display import show_comparison
    from calograin.workflow.validation import compare_files

    settings = opt.readout_settings(group, select, threshold=threshold)
    show_comparison(compare_files(reference, candidate, output, settings, collection or ()), output)


@app.command()
def path(name: Annotated[str, Argument(help="steering, plugins, a geometry's name or a model's.")]) -> None:
    """Print the path of a file that ships with calograin."""
    print(paths.shipped_path(name))


def main() -> None:
    # Unwinding removes partial files and stops child processes.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app()
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
