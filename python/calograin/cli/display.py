"""What the commands print."""

import shutil
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from rich.filesize import decimal

if TYPE_CHECKING:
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


def show_plan(plan: "Plan") -> None:
    from calograin.campaign.beams import describe_beam

    for warning in plan.campaign.warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    for name, beam in plan.campaign.beams.items():
        if beam.simulated and beam.gun:
            print(f"Beam{f' {name}' if plan.study.beams else ''}: {describe_beam(beam.gun)}")
    pending = plan.pending()
    steps = ", ".join(f"{count} {kind}" for kind, count in Counter(step.kind for step in pending).items())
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
