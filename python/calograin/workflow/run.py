"""Running a plan through Snakemake."""

import json
import pickle
import re
import shutil
import signal
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from calograin.errors import UserError
from calograin.files import replacing, write_text
from calograin.processes import child
from calograin.study.schema import Batch
from calograin.workflow.executors import resources, snakemake_command
from calograin.workflow.plan import Plan
from calograin.workflow.rates import Rates
from calograin.workflow.step import STEPS_FILE, Step

POLL_SECONDS = 0.5
CANCEL_SECONDS = 15
"""Snakemake cancels its jobs at once, but may then sleep for minutes before it exits."""
LAST_LINES = 3
FULL_DISK_BYTES = 20_000_000


def _priorities(steps: Sequence[Step]) -> list[int]:
    """The seconds from each step's start to the report's end. Long chains go first, so no core idles at the end."""
    makers = {path: index for index, step in enumerate(steps) for path in step.outputs}
    users: list[set[int]] = [set() for _ in steps]
    for index, step in enumerate(steps):
        for path in set(step.inputs) & makers.keys():
            users[makers[path]].add(index)

    @cache
    def chain(index: int) -> float:
        return steps[index].seconds(Rates()) + max(map(chain, users[index]), default=0)

    return [round(chain(index)) for index in range(len(steps))]


def _write_steps(folder: Path, steps: Sequence[Step], executor: str, batch: Batch) -> None:
    outputs = [step.outputs for step in steps]
    awaited = {path for paths in outputs for path in paths}
    rules = [
        {
            "kind": step.kind,
            "inputs": [str(path) for path in step.inputs if path in awaited],
            "outputs": [str(path) for path in paths],
            "log": str(step.log),
            "priority": priority,
            **resources(step, executor, batch),
        }
        for step, paths, priority in zip(steps, outputs, _priorities(steps), strict=True)
    ]
    write_text(folder / "work/steps.json", json.dumps(rules))
    with replacing(folder / STEPS_FILE) as temporary:
        temporary.write_bytes(pickle.dumps([pickle.dumps(step) for step in steps]))
    for stale in (*awaited, *(path for step in steps for path in (step.log, step.progress))):
        (folder / stale).unlink(missing_ok=True)


def _fraction_done(folder: Path, step: Step) -> float:
    if all((folder / path).exists() for path in step.outputs):
        return 1
    with suppress(OSError, ValueError):
        return min(float((folder / step.progress).read_text()), 0.99)
    return 0


def _failure(folder: Path, steps: Sequence[Step], snakemake_log: Path, status: int) -> UserError:
    resume = "The same command goes on from here, with finished steps kept."
    full = "the disk is full. Free some space." if shutil.disk_usage(folder).free < FULL_DISK_BYTES else None
    killed = f"it was killed, perhaps for lack of memory or time, or did not start. See also {snakemake_log}."
    for step in steps:
        log = folder / step.log
        if log.exists() and _fraction_done(folder, step) < 1:
            _, found, cause = f"\n{log.read_text(errors='replace').strip()}".rpartition("\nError: ")
            if not found:
                crashed = "\nTraceback" in cause
                cause = cause.rpartition("\n")[2] if crashed else killed
            return UserError(f"The {step.kind} step failed: {full or cause}\nIts log is {log}. {resume}")
    cause = full or _snakemake_cause(snakemake_log.read_text(errors="replace"), status)
    return UserError(f"Snakemake failed: {cause}\nIts log is {snakemake_log}. {resume}")


def _snakemake_cause(log: str, status: int) -> str:
    """The last error that it reports, or else how it ended and its last words."""
    if causes := re.findall(
        r"(?:WorkflowError.*:\n|: error: |^[\w.]+(?:Error|Exception)\b.*:\s)(.+)", log, re.MULTILINE
    ):
        return causes[-1]
    ending = f"it was ended by the signal {-status}" if status < 0 else f"it exited with status {status}"
    last_words = " ".join(log.strip().splitlines()[-LAST_LINES:])
    return f"{ending}, after: {last_words}" if last_words else f"{ending}."


def run_plan(
    plan: Plan,
    jobs: int | None = None,
    executor: str = "local",
    progress: Callable[[float], None] = lambda fraction: None,
) -> None:
    """Do what is missing. `progress` is called with the estimated fraction of that work which is done."""
    command = snakemake_command(jobs, executor, plan.study.batch, plan.folder.path)
    if not plan.pending():
        return
    folder, log = plan.folder.path, plan.folder.path / "logs/snakemake.log"
    with plan.folder.locked():
        if not (steps := plan.pending()):
            return
        _write_steps(folder, steps, executor, plan.study.batch)
        # A killed run may have finished files that it did not record.
        plan.folder.record(
            (path for step in plan.steps for path in (*step.inputs, *step.outputs) if not path.is_absolute()),
            forget=[path for step in steps for path in step.outputs],
        )
        log.parent.mkdir(exist_ok=True)
        costs, done = [step.seconds(Rates()) for step in steps], [0.0] * len(steps)

        def watch() -> None:
            changed = [index for index, fraction in enumerate(done) if fraction < 1]
            for index in changed:
                done[index] = _fraction_done(folder, steps[index])
            if finished := [path for index in changed if done[index] == 1 for path in steps[index].outputs]:
                with suppress(OSError):  # On a full disk, the steps' own failure says so.
                    plan.folder.record(finished)
            progress(sum(fraction * cost for fraction, cost in zip(done, costs, strict=True)) / sum(costs))

        # An interrupt lets Snakemake cancel the jobs that it has submitted, also when this process is killed.
        ending = signal.SIGKILL if executor == "local" else signal.SIGINT
        with log.open("wb") as output, child(command, ending, cwd=folder, stdout=output, stderr=output) as process:
            try:
                while process.poll() is None:
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(POLL_SECONDS)
                    watch()
            finally:
                process.send_signal(ending)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(CANCEL_SECONDS)
        if process.returncode != 0:
            raise _failure(folder, steps, log, process.returncode)
