"""The commands that look at hits and merge them."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from calograin import paths
from calograin.cli import options as opt
from calograin.cli.inferring import Allow
from calograin.errors import UserError

if TYPE_CHECKING:
    from calograin.readout.files import Merged


def inspect(file: opt.File, as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False) -> None:
    """Show a file's collections, cell-ID fields and primaries."""
    from calograin.edm.summary import summarise

    summary = summarise(file)
    if as_json:
        print(json.dumps(summary, indent=2))
    else:
        show_summary(summary)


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
    seed: Annotated[
        int | None, Option(min=0, help="For gains, noise and dead cells. [default: 1, as in a study]")
    ] = None,
    mip: opt.Mip = None,
    muons: Annotated[Path | None, Option(help="A sample of muons, to measure the unit MIP.")] = None,
    encoding: opt.EncodingText = None,
    geometry: Annotated[str | None, Option(help="The compact file, for a sample that calograin did not make.")] = None,
    drivers: opt.Drivers = None,
    model: Annotated[
        str | None,
        Option(help="Apply this model's own design, with its gains and dead cells."),
    ] = None,
    allow: Allow = None,
    design_file: Annotated[
        Path | None, Option(help="Also write the design as an ONNX file, for the Gaudi algorithm CalograinMerge.")
    ] = None,
    keep: Annotated[
        bool, Option("--keep", help="Keep all that the file holds, and link each merged hit to its fine hits.")
    ] = False,
    force: opt.Force = False,
) -> None:
    """Merge cells into a coarser readout, and digitise it."""
    from calograin.edm.outputs import check_replaceable
    from calograin.edm.reader import EventFile
    from calograin.readout.files import file_readouts, write_merged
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
    compact = paths.resolve(geometry, paths.GEOMETRIES, "geometry") if geometry else None
    description = describe_geometry(compact, drivers=drivers or ()) if compact else None
    if model and (settings != type(settings)() or seed is not None or muons):
        raise UserError("--model sets the whole design. Leave out the options that state one.")
    if allow and not model:
        raise UserError("--allow overrides a check of a model. Give it only with --model.")
    if design_file and design_file.resolve() == output.resolve():
        raise UserError("The design file and the output have the same name. Choose another for one.")
    model_path = paths.resolve(model, paths.MODELS, "model") if model else None
    inputs = [path for path in (file, muons, model_path, compact) if path]
    with EventFile(file) as source:
        if model_path:
            from calograin.deploy.merging import model_readouts

            readouts = model_readouts(source, model_path, collection or (), encoding, allow or (), description)
        else:
            readouts = file_readouts(source, settings, collection or (), encoding, description, muons, seed)
        if design_file:
            from calograin.deploy.design_file import write_design

            check_replaceable(output, "merge", force)
            write_design(readouts, design_file, inputs, force)
        outcomes = write_merged(source, readouts, output, inputs, force, keep)
    for outcome in outcomes:
        show_merged(outcome)


def show(
    file: opt.File,
    output: Annotated[Path, Option("-o", "--output", help="A picture: .png, .pdf or .svg.")],
    event: Annotated[int, Option(min=0, help="The event's place in the file, from 0.")] = 0,
    collection: opt.AllCollections = None,
    force: opt.Force = False,
) -> None:
    """Draw one event's hits."""
    from calograin.report.shower import draw_event

    draw_event(file, event, output, collection or (), force)


def _span(limits: list[Any] | None, form: str = "") -> str:
    return "none" if limits is None else " to ".join(dict.fromkeys(format(limit, form) for limit in limits))


def show_summary(summary: dict[str, Any]) -> None:
    primaries = summary["primaries"]
    print(f"{summary['events']} events")
    print(f"Primaries per event: {_span(primaries['per_event'])}. Total GeV: {_span(primaries['energy_gev'], '.4g')}")
    if primaries["pdg"]:
        print("  PDG codes: " + ", ".join(f"{code} ({count})" for code, count in list(primaries["pdg"].items())[:8]))
    for name, collection in summary["collections"].items():
        print(f"{name}: {collection['type']}, {collection['hits']} hits, {collection['energy_gev']:.6g} GeV")
        print(f"  encoding: {collection['encoding'] or 'unknown'}")
        if collection["hits"] and collection["fields"]:
            print(
                "  fields: " + "; ".join(f"{field} {_span(limits)}" for field, limits in collection["fields"].items())
            )
    for name, reason in summary["unreadable"].items():
        print(f"{name} cannot be read: {reason}")
    if not summary["collections"] and not summary["unreadable"]:
        print("No collection has calorimeter hits")
    for name, clusters in summary["clusters"].items():
        print(f"{name}: {clusters['clusters']} clusters, {clusters['energy_gev']:.6g} GeV")
    if summary["provenance"]:
        _show_provenance(summary["provenance"])


def _show_provenance(made: dict[str, Any]) -> None:
    from calograin.edm.provenance import jobs_of, repeated_events

    jobs = jobs_of(made)
    if all("seed" in job for job in jobs):
        kind = "with a sub-shower library" if made["kind"] == "library" else "in full Geant4"
        files = ", ".join(dict.fromkeys(name for job in jobs for name in job["geometry"]))
        seeds = list(dict.fromkeys(str(job["seed"]) for job in jobs))
        print(f"Simulated {kind}: {files}, {made['physics_list']}, seed{'s' * (len(seeds) > 1)} {', '.join(seeds)}")
    if repeated := repeated_events(made):
        print(f"{repeated} events are copies of others: the file was joined from jobs with the same seed")
    for name, design in made.get("designs", {}).items():
        print(f"{name} has had: {design['description']}")


def show_merged(outcome: "Merged") -> None:
    readout = outcome.readout
    print(f"{readout.merged.name}: {readout.rule}")
    if readout.channels:
        print(f"  {readout.channels.size()}")
    elif readout.encoding and readout.encoding.depth_field:
        layers = len(outcome.layers_hit)
        print(f"  {layers} layer{'s' * (layers != 1)} with hits")
    else:
        print("  The number of layers is unknown, since no cell-ID field is known to count them")
    print(f"  {outcome.hits:,} hits")
