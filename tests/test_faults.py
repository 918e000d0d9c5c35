"""After each fault, the same command must finish with the results of an undisturbed run."""

import os
import shlex
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest
from calograin.errors import UserError
from calograin.workflow.plan import make_plan
from calograin.workflow.run import run_plan
from conftest import TINY_STUDY
from helpers import CALOGRAIN, calograin, edited_geometry, execute, refusal, results


def processes_in(folder):
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cwd").readlink() == folder:
                found[int(process.name)] = (process / "cmdline").read_bytes()
    return found


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def finished(folder):
    """When each sample, cache and model was written."""
    files = [*folder.glob("samples/*.root"), *folder.glob("work/[hme]*/[!.]*")]
    return {path.relative_to(folder): path.stat().st_mtime_ns for path in files}


def ctrl_c(process, folder):
    os.killpg(process.pid, signal.SIGINT)


def kill_calograin(process, folder):
    process.kill()


def kill_the_step(process, folder):
    for pid, command in processes_in(folder).items():
        if b"workflow.step" in command:
            os.kill(pid, signal.SIGKILL)


def test_interruptions_at_every_stage(tiny_run, tmp_path):
    folder, kept = tmp_path / "run", {}
    command = ["run", tiny_run / "study.toml", "-o", folder, "--jobs", "1"]
    under_way = {
        "simulate": "samples/*/0.part.root",
        "merge": "work/hits/.*/*",
        "train": "logs/train-*",
        "report": "logs/report-*",
    }
    for stage, sign in under_way.items():
        for fault in (ctrl_c, kill_calograin, kill_the_step):
            start = time.time()

            def has_begun():
                with suppress(OSError):
                    return any(path.stat().st_mtime > start for path in folder.glob(sign))  # noqa: B023

            # A shell's background jobs inherit an ignored SIGINT.
            arguments = ["env", "--default-signal=INT", *CALOGRAIN, *command]
            with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
                wait_for(lambda: has_begun() and any(b"workflow.step" in c for c in processes_in(folder).values()))
                fault(process, folder)
                message = process.communicate(timeout=60)[1]
            wait_for(lambda: not processes_in(folder), 10)
            assert process.returncode != 0
            assert "Traceback" not in message
            assert fault is not kill_the_step or f"The {stage} step failed: it was killed" in message
            assert kept.items() <= (kept := finished(folder)).items()
    calograin(*command)
    assert results(folder) == results(tiny_run)
    assert kept.items() <= finished(folder).items()
    assert not list(folder.rglob(".calograin-*"))


def test_a_second_run_in_one_folder_is_refused(tiny_run, tmp_path):
    with make_plan(tiny_run / "study.toml", tmp_path).folder.locked():
        assert "Another calograin is running" in refusal("run", tiny_run / "study.toml", "-o", tmp_path)


def test_truncated_files_are_made_again_in_a_moved_folder(tiny_run, tmp_path):
    folder = shutil.copytree(tiny_run, tmp_path / "déplacé ici")
    assert not make_plan(folder / "study.toml", folder).pending()
    (sample,) = folder.glob("samples/train-*")
    for path in (sample, *folder.glob("work/[hme]*/*")):
        os.truncate(path, path.stat().st_size // 2)
    (folder / "results.csv").unlink()
    assert "Steps to do: 1 simulate, 3 merge, 1 train" in calograin("run", folder / "study.toml", "-o", folder)
    assert results(folder) == results(tiny_run)
    assert sample.stat().st_size == pytest.approx((tiny_run / "samples" / sample.name).stat().st_size, rel=0.01)


def test_an_edited_geometry_is_never_mixed_with_the_old(tiny_run, tmp_path):
    folder = shutil.copytree(tiny_run, tmp_path / "run")
    (study := tmp_path / "study.toml").write_text(TINY_STUDY.replace('"siw"', '"edited.xml"'))
    edited_geometry("siw", tmp_path, ("<define>", "<define><!-- Only a comment. -->"))
    assert [step.kind for step in make_plan(study, folder).pending()] == ["report"]

    edited_geometry("siw", tmp_path, ('"0.7*mm"', '"0.8*mm"'))
    plan = make_plan(study, folder)
    assert [step.kind for step in plan.pending()] == [*["simulate"] * 3, *["merge"] * 3, "train", "report"]
    edited_geometry("siw", tmp_path, ('"0.7*mm"', '"0.9*mm"'))
    with pytest.raises(UserError, match=r"simulate step failed: .*edited.xml was edited while the study ran"):
        run_plan(plan)
    assert finished(folder) == finished(tiny_run)


def test_a_full_disk(tiny_run, tmp_path):
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    (disk := tmp_path / "disk").mkdir()
    if execute(*private, "mount -t tmpfs none disk", cwd=tmp_path).returncode:
        pytest.skip("needs a private tmpfs, which this system does not allow")
    run = shlex.join(map(str, [*CALOGRAIN, "run", tiny_run / "study.toml", "-o", disk]))
    script = f"mount -t tmpfs -o size=400k none disk && ! {run} && mount -o remount,size=50m none disk && {run}"
    outcome = execute(*private, f"{script} && cp disk/results.csv .", cwd=tmp_path)
    assert outcome.returncode == 0, outcome.stderr
    assert "the disk is full" in outcome.stderr
    assert "Traceback" not in outcome.stderr
    assert results(tmp_path) == results(tiny_run)
