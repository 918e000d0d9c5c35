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

from calograin.edm.events import total_energy
from calograin.edm.reader import EventFile
from calograin.paths import GEOMETRIES
from calograin.processes import dd4hep_environment
from calograin.simulation.job import Job, ddsim
from calograin.study.beam import Beam
from measure import header, measure, row


@dataclass(frozen=True)
class Case:
    geometry: Path
    beam: Beam
    energy: tuple[float, float]
    stock_events: int
    events: int
    fast: bool = False


SIW, PBWO4, SID = (GEOMETRIES[name] for name in ("siw", "pbwo4", "sid"))
TWO_STACKS = Path(__file__).with_name("ecal_hcal.xml").absolute()
PHOTONS, PIONS = (Beam(particle=name, position=("2.5 mm", "2.5 mm", "0 mm")) for name in ("gamma", "pi+"))
BARREL_PHOTONS, BARREL_PIONS = (
    Beam(particle=name, theta="45 deg:135 deg", phi="0 deg:360 deg") for name in ("gamma", "pi+")
)
CASES = {
    "siw-1": Case(SIW, PHOTONS, (1, 1), 1000, 3000),
    "siw-10": Case(SIW, PHOTONS, (10, 10), 100, 300),
    "siw-60": Case(SIW, PHOTONS, (60, 60), 20, 60),
    "siw-fast": Case(SIW, PHOTONS, (0, 70), 50, 3000, fast=True),
    "pbwo4-10": Case(PBWO4, PIONS, (10, 10), 500, 1000),
    "pbwo4-50": Case(PBWO4, PIONS, (50, 50), 100, 200),
    "pbwo4-100": Case(PBWO4, PIONS, (100, 100), 60, 120),
    "pbwo4-fast": Case(PBWO4, PIONS, (1, 110), 100, 1500, fast=True),
    "two-stacks-10": Case(TWO_STACKS, PIONS, (10, 10), 100, 200),
    "two-stacks-fast": Case(TWO_STACKS, PIONS, (1, 110), 25, 200, fast=True),
    "sid-1": Case(SID, BARREL_PHOTONS, (1, 1), 800, 2000),
    "sid-10": Case(SID, BARREL_PHOTONS, (10, 10), 100, 250),
    "sid-60": Case(SID, BARREL_PHOTONS, (60, 60), 20, 50),
    "sid-fast": Case(SID, BARREL_PHOTONS, (10, 100), 20, 600, fast=True),
    "sid-pions-10": Case(SID, BARREL_PIONS, (10, 10), 100, 200),
    "sid-pions-50": Case(SID, BARREL_PIONS, (50, 50), 25, 50),
    "sid-pions-fast": Case(SID, BARREL_PIONS, (10, 100), 25, 120, fast=True),
}


def has_edm4hep_plugin() -> bool:
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
    return any((Path(folder) / "libDDG4EDM4HEP.components").is_file() for folder in folders)


def stock_aim(beam: Beam) -> list[str]:
    if beam.theta is None:
        return ["--gun.position", ",".join(f"{coordinate}*mm" for coordinate in beam.position)]
    low, high = beam.theta
    return ["--gun.distribution", "cos(theta)", "--gun.thetaMin", str(low), "--gun.thetaMax", str(high)]


def stock_command(job: Job, output: Path) -> list[str]:
    steering = ["--steeringFile", str(Path(__file__).with_name("stock_steering.py"))] if has_edm4hep_plugin() else []
    return [
        *ddsim(),
        *steering,
        *["--compactFile", str(job.geometry), "--outputFile", str(output), "-N", str(job.events), "--enableGun"],
        *["--gun.particle", job.beam.particle, *stock_aim(job.beam), "--random.seed", str(job.seed)],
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
    if job.energy[0] < job.energy[1]:
        with EventFile(output) as file:
            energies = [energy for chunk in file.chunks() for energy in total_energy(chunk.primaries)]
        events = sum(energies[short.events :]) / (sum(job.energy) / 2)
    return (
        (whole.cpu_seconds - first.cpu_seconds) / events,
        output.stat().st_size / job.events / 1e3,
        whole.peak_megabytes,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=f"Of: {', '.join(CASES)}")
    parser.add_argument("--sid", type=Path, help="Another detector's compact file, to take SiD's place.")
    parser.add_argument("--libraries", help="A folder of libraries to keep. By default each is built anew.")
    arguments = parser.parse_args()
    print(f"Baseline: stock ddsim with its {'EDM4hep' if has_edm4hep_plugin() else 'NATIVE'} output\n")
    header("Case", "Stock, ms", "Ours, ms", "Speed-up", "Stock, kB", "Ours, kB", "Ours, peak MB", "Library build")
    for name in arguments.cases:
        case = CASES[name]
        with TemporaryDirectory() as temporary:
            folder = Path(temporary)
            options = ("--calograin.libraryCache", arguments.libraries or temporary)
            geometry = arguments.sid if arguments.sid and case.geometry == SID else case.geometry
            job = Job(geometry, case.beam, case.energy, case.events, seed=1)
            job = replace(job, fast=case.fast, ddsim_options=options)
            build = ""
            if case.fast:
                first = our_command(replace(job, events=1), folder / "first.root")
                usage = measure(first, folder / "log", dd4hep_environment())
                build = f"{usage.cpu_seconds:.0f} s"
            mean = sum(case.energy) / 2  # The baseline's few events would sample a spectrum poorly.
            stock_job = replace(job, energy=(mean, mean), events=case.stock_events)
            stock, stock_size, _ = cost(stock_command, stock_job, folder)
            ours, size, peak = cost(our_command, job, folder)
        times = f"{1e3 * stock:.1f}", f"{1e3 * ours:.1f}", f"{stock / ours:.2f}"
        row(name, *times, f"{stock_size:.0f}", f"{size:.1f}", f"{peak:.0f}", build)


if __name__ == "__main__":
    main()
