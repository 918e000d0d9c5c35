"""Running ddsim jobs."""

import shutil
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from calograin.edm.reader import EventFile
from calograin.edm.writer import metadata, new_event_file, write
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
) -> None:
    """Simulate a sample on `jobs` cores. The file appears only once checked, and is the same for any `jobs`.

    `progress` is called with the number of events done. `beginning` is a file of the same job with fewer events, which
    are copied. The log of a failed job is kept beside the output.
    """
    output, done = Path(output), 0
    if beginning:
        with EventFile(beginning) as file:
            done = file.events
    count = min(jobs, job.events - done)
    edges = [done + (job.events - done) * index // count for index in range(count + 1)]
    parts = [replace(job, first_event=job.first_event + a, events=b - a) for a, b in pairwise(edges)]
    with new_event_file(output, [job.geometry]) as temporary, ExitStack() as stack:
        compact = stack.enter_context(with_constants(job.geometry, job.constants))
        files = [temporary.with_name(f"{index}.part.root") for index in range(count)]
        logs = [file.with_suffix(".log") for file in files]
        running = {
            index: stack.enter_context(
                child(
                    part.command(compact, path),
                    stdout=stack.enter_context(log.open("wb")),
                    stderr=subprocess.STDOUT,
                    env=dd4hep_environment(),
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
                    kept = shutil.copy(logs[index], output.with_name(f"{output.name}.log"))
                    raise UserError(f"ddsim failed: {fault}\nIts log is {kept}")
        if count == 1 and not beginning:
            files[0].rename(temporary)
        else:
            _join([*([beginning] if beginning else []), *files], temporary, job.events)
    progress(job.events)


def _tail(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 20_000))
        return file.read().decode(errors="replace")


def _join(parts: list[Path], output: Path, events: int) -> None:
    with EventFile(parts[0]) as first:
        encodings = {name: first.stored_encoding(name) for name in first.hit_collections}
        parameters = metadata({**first.provenance, "events_requested": events}, encodings, first.geometry)
        write(output, first.types, parameters, append=parts)
