"""The commands that look at hits and merge them."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from calograin import paths
from calograin.cli import options as opt

if TYPE_CHECKING:
    from calograin.readout.readout import Readout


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
    seed: Annotated[int, Option(help="For gains, noise and dead cells.")] = 0,
    mip: Annotated[str | None, Option(help="The energy of the unit MIP.")] = None,
    muons: Annotated[Path | None, Option(help="A sample of muons, to measure the unit MIP.")] = None,
    encoding: opt.EncodingText = None,
    geometry: Annotated[str | None, Option(help="The compact file, for a sample that calograin did not make.")] = None,
    force: opt.Force = False,
) -> None:
    """Merge cells into a coarser readout, and digitise it."""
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
    for readout in merge_file(
        file, output, settings, collection or (), encoding, description, muons, seed, force=force
    ):
        show_readout(readout)


def show(
    file: opt.File,
    output: Annotated[Path, Option("-o", "--output", help="A picture: .png, .pdf or .svg.")],
    event: Annotated[int, Option(min=0, help="The event's place in the file, from 0.")] = 0,
    collection: opt.Collections = None,
) -> None:
    """Draw one event's hits."""
    from calograin.report.shower import draw_event

    draw_event(file, event, output, collection or ())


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
    for name, clusters in summary["clusters"].items():
        print(f"{name}: {clusters['clusters']} clusters, {clusters['energy_gev']:.6g} GeV")
    if (made := summary["provenance"]) and "seed" in made:
        kind = "with a sub-shower library" if made["kind"] == "library" else "in full Geant4"
        print(f"Simulated {kind}: {', '.join(made['geometry'])}, {made['physics_list']}, seed {made['seed']}")


def show_readout(readout: "Readout") -> None:
    print(f"{readout.merged.name}: {readout.rule}")
    if readout.channels:
        print(f"  {readout.channels.size()}")
