"""Running a plan through Snakemake."""

import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock, Timeout

from calograin.errors import UserError
from calograin.files import write_text
from calograin.processes import child
from calograin.workflow.plan import Plan
from calograin.workflow.task import TASKS_FILE, Task

RUN_FORMAT = 1
MARKER = "calograin-run.json"
POLL_SECONDS = 0.5


def _claim(folder: Path) -> None:
    marker = folder / MARKER
    if marker.is_file():
        if json.loads(marker.read_text())["format"] > RUN_FORMAT:
            raise UserError(f"{folder} was written by a later calograin. Upgrade, or choose another folder with -o.")
        return
    for name in ("report.html", "results.csv", "models", "samples", "work", "logs"):
        if (folder / name).exists():
            raise UserError(
                f"{folder} is not a run folder, and a study would overwrite its {name}. Choose another with -o."
            )
    write_text(marker, json.dumps({"format": RUN_FORMAT}))


def _write_steps(folder: Path, tasks: Sequence[Task]) -> None:
    steps = [
        {
            "kind": task.kind,
            "inputs": [str(path) for path in task.inputs if not (folder / path).exists()],
            # Snakemake deletes a step's outputs before it runs. The report's others stay until it has new ones.
            "outputs": [str(path) for path in (task.outputs[:1] if task.kind == "report" else task.outputs)],
            "log": str(task.log),
            "seconds": task.seconds,
            # Long steps go first, so that no core idles at the end.
            "priority": 10**6 if task.kind == "library" else int(task.seconds),
        }
        for task in tasks
    ]
    write_text(folder / "work/steps.json", json.dumps(steps))
    (folder / TASKS_FILE).write_bytes(pickle.dumps([pickle.dumps(task) for task in tasks]))
    # What a killed step was writing.
    for partial in (*folder.glob("*/.calograin-*"), *folder.glob("*/*/.calograin-*")):
        shutil.rmtree(partial)
    for task in tasks:
        for stale in (task.log, task.log.with_suffix(".progress"), *task.outputs[: task.kind == "report"]):
            (folder / stale).unlink(missing_ok=True)


def _command(jobs: int | None, executor: str) -> list[str]:
    if executor == "local":
        placement = ["--cores", str(jobs or len(os.sched_getaffinity(0)))]
    elif executor.replace("-", "_").isidentifier() and find_spec(
        f"snakemake_executor_plugin_{executor.replace('-', '_')}"
    ):
        placement = ["--executor", executor, "--jobs", str(jobs or 100), "--retries", "2", "--latency-wait", "60"]
    else:
        raise UserError(
            f"The executor '{executor}' is not installed. Run: pip install snakemake-executor-plugin-{executor}"
        )
    # Outputs are named by content and appear whole, so Snakemake need not track, lock or clean them.
    trust = ["--rerun-triggers", "mtime", "--nolock", "--ignore-incomplete", "--keep-incomplete", "--drop-metadata"]
    snakefile = str(Path(__file__).with_name("Snakefile"))
    return [sys.executable, "-m", "snakemake", "--snakefile", snakefile, "--scheduler", "greedy", *trust, *placement]


def _fraction_done(folder: Path, task: Task) -> float:
    if (folder / task.outputs[0]).exists():
        return 1
    with suppress(OSError, ValueError):
        return float((folder / task.log.with_suffix(".progress")).read_text())
    return 0


def _failure(folder: Path, tasks: Sequence[Task], snakemake_log: Path) -> UserError:
    for task in tasks:
        log = folder / task.log
        if log.exists() and not all((folder / path).exists() for path in task.outputs):
            text = log.read_text(errors="replace").strip()
            cause = text[text.rfind("\nError: ") + 1 :] if "\nError: " in f"\n{text}" else text.rpartition("\n")[2]
            cause = cause.removeprefix("Error: ") or "it was killed, perhaps for lack of memory."
            return UserError(
                f"The {task.kind} step failed: {cause}\n"
                f"Its log is {log}. The same command goes on from here, with finished steps kept."
            )
    return UserError(f"Snakemake failed. Its log is {snakemake_log}")


def run_plan(
    plan: Plan,
    jobs: int | None = None,
    executor: str = "local",
    progress: Callable[[float], None] = lambda fraction: None,
) -> None:
    """Do what is missing. `progress` is called with the estimated fraction of that work which is done."""
    folder, command = plan.folder, _command(jobs, executor)
    _claim(folder)
    try:
        lock = FileLock(folder / "work/lock").acquire(timeout=0)
    except Timeout:
        raise UserError(
            f"Another calograin is running in {folder}. Wait for it, or choose another folder with -o."
        ) from None
    with lock:
        if not (tasks := plan.pending()):
            return
        _write_steps(folder, tasks)
        log = folder / "logs/snakemake.log"
        log.parent.mkdir(exist_ok=True)
        costs = [task.seconds for task in tasks]
        done = [0.0] * len(tasks)
        with log.open("wb") as output, child(command, cwd=folder, stdout=output, stderr=subprocess.STDOUT) as process:
            try:
                while process.poll() is None:
                    done = [d if d == 1 else _fraction_done(folder, task) for d, task in zip(done, tasks, strict=True)]
                    progress(sum(d * cost for d, cost in zip(done, costs, strict=True)) / sum(costs))
                    time.sleep(POLL_SECONDS)
            finally:
                # An interrupt lets Snakemake cancel the jobs that it has submitted.
                process.send_signal(signal.SIGINT)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(1 if executor == "local" else 60)
        if process.returncode != 0:
            raise _failure(folder, tasks, log)
