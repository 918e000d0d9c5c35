"""What Snakemake is told, to run the steps here or on a batch system."""

import os
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from calograin.errors import UserError
from calograin.paths import PACKAGE
from calograin.study.schema import Batch
from calograin.workflow.rates import Rates
from calograin.workflow.step import Step

SUBMIT_PROGRAMS = {"slurm": "sbatch", "htcondor": "condor_submit"}
SLOWEST_NODE = 10
"""A step's time limit is its estimate times this, plus half an hour."""
SUBMISSION_RATE = "10/1s"
"""A scheduler is shared, and a burst of submissions slows it for everyone."""
HTCONDOR_TIME_LIMITS = ("allowed_execute_duration", "classad_MaxRuntime", "classad_RequestRuntime")
"""In seconds: HTCondor's own limit, and the requests that CERN's and DESY's pools go by."""


def available_cores() -> int:
    return len(os.sched_getaffinity(0))


def submission_policy(executor: str, batch: Batch) -> list[str]:
    """How fast jobs are submitted, and when they are retried."""
    options = ["--retries", str(batch.retries), "--latency-wait", "60", "--keep-going"]
    options += ["--max-jobs-per-timespan", SUBMISSION_RATE]
    if executor == "htcondor":
        # A job that exceeds its memory or time is held, not ended. The plugin would wait four hours before a retry.
        options += ["--htcondor-held-timeout", "0"]
    return options


def _batch_options(executor: str, batch: Batch, folder: Path) -> list[str]:
    for path in (folder.resolve(), PACKAGE, Path(sys.executable)):
        if executor == "htcondor" and shlex.quote(str(path)) != str(path):
            raise UserError(
                f"Snakemake's HTCondor plugin breaks up paths that need quoting, and {path} does. Use a folder with no "
                "spaces, accents or brackets in its path."
            )
    plugin = executor.replace("-", "_")
    if not (plugin.isidentifier() and find_spec(f"snakemake_executor_plugin_{plugin}")):
        raise UserError(
            f"The executor '{executor}' is not installed. Run: pip install snakemake-executor-plugin-{executor}"
        )
    if (program := SUBMIT_PROGRAMS.get(executor)) and not shutil.which(program):
        raise UserError(f"{program} was not found. Run this on a machine that can submit {executor} jobs.")
    options = ["--executor", executor, *submission_policy(executor, batch)]
    # On a cluster without accounting, the plugin would wait for sacct for ever.
    if executor == "slurm" and shutil.which("sacct") and subprocess.run(["sacct"], capture_output=True).returncode:
        options += ["--slurm-status-command", "squeue"]
    return [*options, *batch.options]


def snakemake_command(jobs: int | None, executor: str, batch: Batch, folder: Path) -> list[str]:
    if executor == "local":
        placement = ["--config", "local=True", "--cores", str(jobs or available_cores())]
    else:
        placement = ["--jobs", str(jobs or 100), *_batch_options(executor, batch, folder)]
    # Outputs are named by content and appear whole, so Snakemake need not track, lock or clean them.
    trust = ["--rerun-triggers", "mtime", "--nolock", "--ignore-incomplete", "--keep-incomplete", "--drop-metadata"]
    snakefile = str(Path(__file__).with_name("Snakefile"))
    return [sys.executable, "-m", "snakemake", "--snakefile", snakefile, "--scheduler", "greedy", *trust, *placement]


def resources(step: Step, executor: str, batch: Batch) -> dict[str, dict[str, Any]]:
    """A step's limits, which double with each retry, and its other resources."""
    stated = {**batch.resources.get("all", {}), **batch.resources.get(step.kind, {})}
    limits = {"mem_mb": step.memory_mb, "runtime": round(30 + SLOWEST_NODE * step.seconds(Rates()) / 60)}
    limits |= {name: value for name, value in stated.items() if name in limits and isinstance(value, int)}
    others = {name: value for name, value in stated.items() if limits.get(name) != value}
    if executor == "htcondor":
        # That plugin ignores mem_mb and runtime, and passes no environment unless asked.
        for name in sorted(limits.keys() & others.keys()):
            raise UserError(f"For HTCondor, {name} in batch.resources must be a whole number, not '{others[name]}'.")
        seconds = dict.fromkeys(HTCONDOR_TIME_LIMITS, 60 * limits["runtime"])
        limits = {"htcondor_request_mem_mb": limits["mem_mb"], **seconds}
        others = {"getenv": "True", **others}
    return {"limits": limits, "others": others}
