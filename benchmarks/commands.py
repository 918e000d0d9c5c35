"""Every command on files, and the function behind it, on a small file, a usual one and one ten times that."""

import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from calograin.deploy.infer import infer_file
from calograin.edm.summary import summarise
from calograin.paths import GEOMETRIES, STUDIES
from calograin.readout.files import merge_file
from calograin.report.shower import draw_event
from calograin.simulation.job import Job
from calograin.simulation.run import simulate
from calograin.study.design import ReadoutSettings
from calograin.study.schema import Beam
from calograin.workflow.plan import make_plan
from calograin.workflow.validation import compare_files
from measure import header, measure, row

CALOGRAIN = Path(sys.executable).with_name("calograin")
EVENTS = (20, 1000, 10_000)
DESIGNS = (5, 50, 500)
FLAGS = ["--select=layer=3:120:4", "--group=x=5", "--group=y=5", "--threshold=22.8keV"]
SETTINGS = ReadoutSettings.model_validate(
    {"select": {"layer": "3:120:4"}, "cell_size": "5 mm", "threshold": "22.8 keV"}
)
BASELINE = """
import sys, uproot
columns = ["EcalHits.cellID", "EcalHits.energy", *(f"EcalHits.position.{axis}" for axis in "xyz")]
for name in sys.argv[1:]:
    for _ in uproot.iterate({name: "events"}, filter_name=columns, step_size=500):
        pass
"""


def make_file(folder: Path, events: int, seed: int) -> Path:
    """Photons of 10 GeV, from the library."""
    path = folder / f"{events}-{seed}.root"
    simulate(Job(GEOMETRIES["siw"], Beam(particle="gamma"), (10, 10), events, seed, fast=True), path)
    return path


def in_process(function: Callable[[], object]) -> float:
    """CPU seconds, with those of the writer's process."""
    before = sum(os.times()[:4])
    function()
    return sum(os.times()[:4]) - before


def time_files(folder: Path) -> None:
    log, merged, out, picture, page = (folder / name for name in ("log", "m.root", "c.root", "out.png", "out.html"))
    header("Command", "Events", "Command, s", "Its function, s", "uproot's read, s", "Ratio")
    for events in EVENTS:
        file, other = (make_file(folder, events, seed) for seed in (1, 2))
        baselines = {n: measure([sys.executable, "-c", BASELINE, *[file] * n], log).cpu_seconds for n in (1, 2)}
        cases = {
            "inspect": ([file], partial(summarise, file)),
            "merge": ([file, "-o", merged, *FLAGS], partial(merge_file, file, merged, SETTINGS)),
            "infer": (["siw-baseline", file, "-o", out], partial(infer_file, "siw-baseline", file, out)),
            "show": ([file, f"--event={events - 1}", "-o", picture], partial(draw_event, file, events - 1, picture)),
            "compare": ([file, other, "-o", page, *FLAGS], partial(compare_files, file, other, page, SETTINGS)),
        }
        for name, (arguments, function) in cases.items():
            usage = measure([CALOGRAIN, name, *arguments], log)
            if events == EVENTS[0]:
                function()  # The first call compiles and imports.
            reading = baselines[2 if other in arguments else 1]
            seconds = usage.cpu_seconds, in_process(function), reading, usage.cpu_seconds / reading
            row(f"`{name}`", events, *(f"{each:.2f}" for each in seconds))


def time_start_up(folder: Path) -> None:
    baseline = measure([sys.executable, "-c", "import typer"], folder / "log").cpu_seconds
    header("Command", "s", "Importing typer, s", "Ratio")
    for arguments in (["--help"], ["path", "siw"], ["init", "siw-quick", "-o", folder / "init.toml"]):
        seconds = measure([CALOGRAIN, *arguments], folder / "log").cpu_seconds
        row(f"`{arguments[0]}`", *(f"{each:.2f}" for each in (seconds, baseline, seconds / baseline)))


def time_planning(folder: Path) -> None:
    header("Designs", "Planning, s", "Ratio to the row above")
    study, last = STUDIES["siw-quick"].read_text().partition("[designs.")[0], 0.0
    for count in DESIGNS:
        thresholds = [f"{kev + 1} keV" for kev in range(count)]
        (folder / "study.toml").write_text(f'{study}[scans.cut]\ncell_size = "5 mm"\nthreshold = {thresholds}')
        seconds = in_process(lambda: make_plan(folder / "study.toml", folder / "run").pending())
        row(count, f"{seconds:.2f}", f"{seconds / last:.1f}" if last else "")
        last = seconds


def main() -> None:
    with TemporaryDirectory() as folder:
        for table in (time_start_up, time_files, time_planning):
            table(Path(folder))
            print()


if __name__ == "__main__":
    main()
