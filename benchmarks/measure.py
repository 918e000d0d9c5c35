"""What the benchmarks share: measuring a child process, and printing a table."""

import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Usage:
    cpu_seconds: float
    peak_megabytes: float


def measure(command: Sequence[str | Path], log: Path, env: dict[str, str] | None = None) -> Usage:
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT, env=env)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise SystemExit(log.read_text(errors="replace")[-2000:])
    return Usage(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def header(*titles: str) -> None:
    row(*titles)
    row(*["---"] * len(titles))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
