import shutil
from importlib.util import find_spec

import pytest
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
