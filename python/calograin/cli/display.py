"""What the commands print."""

import shutil
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.filesize import decimal

if TYPE_CHECKING:
    from calograin.evaluation.samples import Comparison
    from calograin.readout.readout import Readout
    from calograin.workflow.pilot import Estimate
    from calograin.workflow.plan import Plan

LOG_SECONDS = 15


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the fraction done. Away from a terminal, it prints a line now and then."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TextColumn("{task.fields[status]}")
    start = logged = time.monotonic()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(label, total=1, status="")

        def advance(fraction: float) -> None:
            nonlocal logged
            now = time.monotonic()
            status = f"{fraction:4.0%}, {timedelta(seconds=round(now - start))} elapsed"
            if fraction > 0.02:
                status += f", about {timedelta(seconds=round((now - start) * (1 - fraction) / fraction))} remaining"
            bar.update(task, completed=fraction, status=status)
            if not console.is_terminal and now > logged + LOG_SECONDS:
                print(f"{label}: {status}", file=sys.stderr, flush=True)
                logged = now

        yield advance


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


def show_plan(plan: "Plan") -> None:
    for warning in plan.warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    pending = plan.pending()
    steps = ", ".join(f"{count} {kind}" for kind, count in Counter(task.kind for task in pending).items())
    print(f"Steps to do: {steps or 'none'}", flush=True)


def _duration(seconds: float) -> str:
    if seconds > 5400:
        return f"{seconds / 3600:.1f} h"
    return f"{seconds / 60:.0f} min" if seconds > 90 else f"{seconds:.0f} s"


def show_estimate(estimate: "Estimate", cores: int, folder: Path) -> None:
    if not (total := sum(estimate.core_seconds.values())):
        return
    parts = ", ".join(f"{kind} {_duration(seconds)}" for kind, seconds in estimate.core_seconds.items())
    print(f"Time: about {_duration(total / cores)} on {cores} core{'s' * (cores > 1)}. On one: {parts}")
    free = shutil.disk_usage(
        next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    ).free
    print(f"Disk: about {decimal(int(estimate.disk_bytes))}, with {decimal(free)} free")


def show_comparison(comparison: "Comparison", page: Path) -> None:
    print("Candidate against reference, in percent:")
    for view in comparison.views:
        for name, shift in view.shifts.items():
            print(f"  {view.name:6} {name:22} {100 * shift.value:+7.2f} ± {100 * shift.error:.2f}")
    print(comparison.verdict())
    print(f"The plots are in {page}")
