"""Running ddsim jobs."""

import itertools
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from calograin.edm.outputs import new_output
from calograin.edm.reader import EventFile
from calograin.edm.writer import join
from calograin.errors import UserError
from calograin.processes import child, dd4hep_environment
from calograin.simulation.check import find_fault
from calograin.simulation.constants import with_constants
from calograin.simulation.job import Job
from calograin.simulation.log import events_done, first_error

POLL_SECONDS = 0.1


def simulate(
    job: Job,
    output: Path | str,
    jobs: int = 1,
    progress: Callable[[int], None] = lambda events: None,
    beginning: Path | None = None,
    force: bool = False,
) -> None:
    """Simulate a sample on `jobs` cores. The file appears only once checked, and is the same for any `jobs`.

    `progress` is called with the number of events done. `beginning` is a file of the same job with fewer events, which
    are copied. The log of a failed job is kept beside the output. An existing output is replaced only if it is a
    simulated sample, or with `force`.
    """
    output, done = Path(output), 0
    if beginning:
        with EventFile(beginning) as file:
            done = file.events
    count = min(jobs, job.events - done)
    edges = [done + (job.events - done) * index // count for index in range(count + 1)]
    parts = [replace(job, first_event=job.first_event + a, events=b - a) for a, b in itertools.pairwise(edges)]
    inputs = [job.geometry, *([job.steering] if job.steering else [])]
    with new_output(output, "simulate", inputs, force) as temporary, ExitStack() as stack:
        compact = stack.enter_context(with_constants(job.geometry, job.constants))
        files = [temporary.with_name(f"{index}.part.root") for index in range(count)]
        logs = [file.with_suffix(".log") for file in files]
        running = {
            index: stack.enter_context(
                child(
                    part.command(compact, path),
                    stdout=stack.enter_context(log.open("wb")),
                    stderr=subprocess.STDOUT,
                    env=dd4hep_environment(job.drivers),
                )
            )
            for index, (part, path, log) in enumerate(zip(parts, files, logs, strict=True))
        }
        while running:
            time.sleep(POLL_SECONDS)
            progress(done + sum(events_done(_tail(log)) for log in logs))
            for index in [index for index, process in running.items() if process.poll() is not None]:
                status = running.pop(index).returncode
                fault = (
                    first_error(logs[index].read_text(errors="replace"))
                    or (f"it exited with status {status}" if status else None)
                    or find_fault(parts[index], files[index])
                )
                if fault:
                    kept = _keep_log(logs[index], output)
                    raise UserError(f"ddsim failed: {fault}\nIts log is {kept}")
        if count == 1 and not beginning:
            files[0].rename(temporary)
        else:
            pieces = [*([beginning] if beginning else []), *files]
            skipped = sum(map(skipped_gev, pieces))
            join(pieces, temporary, events_requested=job.events, **({"skipped_gev": skipped} if skipped else {}))
    progress(job.events)


def _keep_log(log: Path, output: Path) -> Path:
    """Move a log beside the output, under a name that no file has."""
    numbered = (f"{output.name}.{number}.log" for number in itertools.count(2))
    names = itertools.chain([f"{output.name}.log"], numbered)
    return log.rename(next(path for path in map(output.with_name, names) if not path.exists()))


def skipped_gev(sample: Path) -> float:
    """The energy of the steps for which a segmentation had no cell."""
    with EventFile(sample) as file:
        return file.provenance.get("skipped_gev", 0)


def used_library(sample: Path) -> bool:
    with EventFile(sample) as file:
        return file.provenance["kind"] == "library"


def library_notes(sample: Path) -> list[str]:
    """Where a sample that was to use the sub-shower library does not, and why."""
    with EventFile(sample) as file:
        reasons = file.provenance.get("without_library", [])
    return [f"Full Geant4 is used in place of the library, because {reason}." for reason in reasons]


def _tail(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 20_000))
        return file.read().decode(errors="replace")
