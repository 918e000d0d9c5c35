"""Starting the programs that calograin relies on."""

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from calograin.errors import UserError
from calograin.paths import NATIVE, PLUGINS

_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl

INSTALL_ADVICE = (
    "calograin needs DD4hep, and plugins built against it. Run 'make env' in a clone, or install calograin with pip "
    "in an environment made from environment.yml."
)


def native_program(name: str) -> Path:
    path = NATIVE / "libexec" / name
    if not path.is_file():
        raise UserError(f"{name} is not installed. {INSTALL_ADVICE}")
    return path


def dd4hep_environment() -> dict[str, str]:
    """Where DD4hep finds its plugins and ours, and ROOT its compiler, whether or not anything was sourced."""
    search = {
        "LD_LIBRARY_PATH": [str(PLUGINS), os.environ.get("LD_LIBRARY_PATH"), str(Path(sys.prefix) / "lib")],
        "PATH": [os.environ.get("PATH"), str(Path(sys.prefix) / "bin")],
    }
    joined = {name: os.pathsep.join(filter(None, folders)) for name, folders in search.items()}
    return {"DD4hepINSTALL": sys.prefix, **os.environ, **joined}


def end_with_parent(how: signal.Signals) -> None:
    _prctl(_PR_SET_PDEATHSIG, how)


@contextmanager
def child(
    command: Sequence[str | Path], if_orphaned: signal.Signals = signal.SIGKILL, **options: Any
) -> Iterator["subprocess.Popen[bytes]"]:
    """Start a process that outlives neither the block nor this process, even if that is killed."""

    def prepare() -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # A shell's background jobs inherit an ignored one.
        end_with_parent(if_orphaned)

    options.setdefault("stdin", subprocess.DEVNULL)
    process = subprocess.Popen(command, preexec_fn=prepare, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()
