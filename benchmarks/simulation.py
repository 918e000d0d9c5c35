"""CPU time per event beside stock ddsim, with writing included and start-up excluded.

The baseline writes EDM4hep where DD4hep's plugin for it, libDDG4EDM4HEP, is on LD_LIBRARY_PATH. Otherwise its native
output stands in, which is slower and so flatters us.
"""

import argparse
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from calograin.edm.reader import EventFile
from calograin.paths import GEOMETRIES
from calograin.processes import dd4hep_environment
from calograin.simulation.job import Job, ddsim
from calograin.study.schema import Beam
from measure import header, measure, row


@dataclass(frozen=True)
class Case:
    geometry: str
    particle: str
    energy: tuple[float, float]
    stock_events: int
    events: int
    fast: bool = False


CASES = {
    "siw-1": Case("siw", "gamma", (1, 1), 1000, 3000),
    "siw-10": Case("siw", "gamma", (10, 10), 100, 300),
    "siw-60": Case("siw", "gamma", (60, 60), 20, 60),
    "siw-fast": Case("siw", "gamma", (0, 70), 50, 3000, fast=True),
    "pbwo4-10": Case("pbwo4", "pi+", (10, 10), 500, 1000),
    "pbwo4-50": Case("pbwo4", "pi+", (50, 50), 100, 200),
    "pbwo4-100": Case("pbwo4", "pi+", (100, 100), 60, 120),
    "pbwo4-fast": Case("pbwo4", "pi+", (1, 110), 100, 1500, fast=True),
}


def has_edm4hep_plugin() -> bool:
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
    return any((Path(folder) / "libDDG4EDM4HEP.components").is_file() for folder in folders)


def stock_command(job: Job, output: Path) -> list[str]:
    steering = ["--steeringFile", str(Path(__file__).with_name("stock_steering.py"))] if has_edm4hep_plugin() else []
    return [
        *ddsim(),
        *steering,
        *["--compactFile", str(job.geometry), "--outputFile", str(output), "-N", str(job.events), "--enableGun"],
        *["--gun.particle", job.beam.particle, "--gun.position", "2.5*mm,2.5*mm,0", "--random.seed", str(job.seed)],
        *["--gun.momentumMin", f"{job.energy[0]}*GeV", "--gun.momentumMax", f"{job.energy[1]}*GeV"],
    ]


def our_command(job: Job, output: Path) -> list[str]:
    return job.command(job.geometry, output)


def cost(command: Callable[[Job, Path], list[str]], job: Job, folder: Path) -> tuple[float, float, float]:
    """Seconds per event, kB per event, and peak MB.

    A run of the first fifth of the events is subtracted, which also removes the tables that Geant4 fills on first
    use. With a spectrum, the time is scaled to its mean energy, since a few events sample it poorly.
    """
    output = folder / "sample.root"
    short = replace(job, events=job.events // 5)
    first, whole = (measure(command(each, output), folder / "log", dd4hep_environment()) for each in (short, job))
    events = float(job.events - short.events)
    if job.energy[0] < job.energy[1] and (command is not stock_command or has_edm4hep_plugin()):
        with EventFile(output) as file:
            momenta = [p for chunk in file.chunks() for p in chunk.primaries["momentum"][:, 2]]
        events = sum(momenta[short.events :]) / (sum(job.energy) / 2)
    return (
        (whole.cpu_seconds - first.cpu_seconds) / events,
        output.stat().st_size / job.events / 1e3,
        whole.peak_megabytes,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=f"Of: {', '.join(CASES)}")
    print(f"Baseline: stock ddsim with its {'EDM4hep' if has_edm4hep_plugin() else 'NATIVE'} output\n")
    header("Case", "Stock, ms", "Ours, ms", "Speed-up", "Stock, kB", "Ours, kB", "Ours, peak MB", "Library build")
    for name in parser.parse_args().cases:
        case = CASES[name]
        with TemporaryDirectory() as temporary:
            folder = Path(temporary)
            options = ("--calograin.libraryCache", temporary)
            job = Job(GEOMETRIES[case.geometry], Beam(particle=case.particle), case.energy, case.events, seed=1)
            job = replace(job, fast=case.fast, ddsim_options=options)
            build = ""
            if case.fast:
                first = our_command(replace(job, events=1), folder / "first.root")
                usage = measure(first, folder / "log", dd4hep_environment())
                build = f"{usage.cpu_seconds:.0f} s"
            stock, stock_size, _ = cost(stock_command, replace(job, events=case.stock_events), folder)
            ours, size, peak = cost(our_command, job, folder)
        times = f"{1e3 * stock:.1f}", f"{1e3 * ours:.1f}", f"{stock / ours:.2f}"
        row(name, *times, f"{stock_size:.0f}", f"{size:.1f}", f"{peak:.0f}", build)


if __name__ == "__main__":
    main()
