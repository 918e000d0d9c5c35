import json
import shutil
from importlib.util import find_spec

import pytest
from calograin.errors import UserError
from calograin.study.schema import Batch
from calograin.workflow.executors import resources, snakemake_command, submission_policy
from calograin.workflow.step import Step
from conftest import TINY_STUDY
from helpers import calograin, execute, refusal, results

SYSTEMS = {
    "slurm": ("sinfo", "--slurm-init-seconds-before-status-checks=3", "a run"),
    "htcondor": ("condor_q", "--verbose", "run"),
}


@pytest.mark.parametrize("executor", SYSTEMS)
def test_a_batch_system_gives_the_results_of_a_local_run(executor, request, tmp_path):
    probe, option, name = SYSTEMS[executor]
    if not (find_spec(f"snakemake_executor_plugin_{executor}") and shutil.which(probe)) or execute(probe).returncode:
        pytest.skip(f"needs the extra '{executor}', and a pool that shares the temporary folder")
    batch = f'batch = {{ resources.train.mem_mb = 3000, options = ["{option}"] }}'
    command = "run", tmp_path / "study.toml", "-o", tmp_path / name, "--executor", executor
    (tmp_path / "study.toml").write_text(TINY_STUDY + batch.replace(option, "--misspelt"))
    assert "Snakemake failed: unrecognized arguments: --misspelt" in refusal(*command)
    (tmp_path / "study.toml").write_text(TINY_STUDY + batch)
    calograin(*command)
    assert results(tmp_path / name) == results(request.getfixturevalue("tiny_run"))
    assert "mem_mb=3000" in (tmp_path / name / "logs/snakemake.log").read_text()


def test_a_path_that_htcondor_would_break_up_is_refused(tiny_run, tmp_path):
    assert "no spaces" in refusal("run", tiny_run / "study.toml", "-o", tmp_path / "a run", "--executor", "htcondor")


def test_a_missing_executor_says_what_to_install(tmp_path):
    assert "pip install snakemake-executor-plugin-lsf" in refusal("run", "siw-quick", "--executor", "lsf", cwd=tmp_path)
    assert not list(tmp_path.iterdir())


class TenMinutes(Step):
    kind, outputs, run = "simulate", (), None

    def seconds(self, rates):
        return 600


def test_htcondor_is_asked_for_time_and_does_not_wait_for_held_jobs():
    limits = resources(TenMinutes(), "htcondor", Batch())["limits"]
    assert limits["classad_MaxRuntime"] == limits["classad_RequestRuntime"] == (30 + 10 * 10) * 60
    stated = resources(TenMinutes(), "htcondor", Batch(resources={"simulate": {"runtime": 5}}))["limits"]
    assert stated["allowed_execute_duration"] == 300
    with pytest.raises(UserError, match="whole number"):
        resources(TenMinutes(), "htcondor", Batch(resources={"all": {"runtime": "2h"}}))
    assert "--htcondor-held-timeout 0" in " ".join(submission_policy("htcondor", Batch()))


def test_only_a_local_run_lifts_the_limit_on_submissions(tmp_path):
    """The steps have no tasks, and so fail at once."""
    step = {"kind": "merge", "inputs": [], "log": "log", "priority": 0, "limits": {}, "others": {}}
    steps = [step | {"outputs": [name]} for name in "ab"] + [step | {"inputs": ["a", "b"], "outputs": ["c"]}]
    (tmp_path / "work").mkdir()
    (tmp_path / "work/steps.json").write_text(json.dumps(steps))
    local = [*snakemake_command(2, "local", Batch(), tmp_path), "--keep-going", "--max-jobs-per-timespan", "1/2s"]
    as_on_a_pool = [word for word in local if word not in ("--config", "local=True")]

    limited = execute(*as_on_a_pool, cwd=tmp_path, timeout=300).stderr
    assert "Execute 2 jobs" not in limited
    assert limited.count("Execute 1 jobs") == 2
    assert "Execute 2 jobs" in execute(*local, cwd=tmp_path).stderr
    assert "--max-jobs-per-timespan" in submission_policy("slurm", Batch())
