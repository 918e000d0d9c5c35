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

PREFIX = Path(sys.base_prefix)
"""The conda environment, also from a virtual environment made on top of it."""
INSTALL_ADVICE = (
    "calograin needs DD4hep, which conda-forge has, and plugins built against it. Run 'make env' in a clone, or "
    "install calograin with pip in an environment made from its environment.yml."
)


def native_program(name: str) -> Path:
    path = NATIVE / "libexec" / name
    if not path.is_file():
        raise UserError(f"{name} is not installed. {INSTALL_ADVICE}")
    return path


def require_libraries(output: str) -> None:
    """Explain the failure of a native program that could not even start."""
    if "error while loading shared libraries" in output:
        raise UserError(f"{output.partition('libraries: ')[2].partition(':')[0]} was not found. {INSTALL_ADVICE}")


def dd4hep_environment(drivers: Sequence[Path] = ()) -> dict[str, str]:
    """Where DD4hep finds its plugins, ours and the user's `drivers`, and ROOT its compiler, with nothing sourced."""
    search = {
        "LD_LIBRARY_PATH": [
            str(PLUGINS),
            *(str(folder.absolute()) for folder in drivers),
            os.environ.get("LD_LIBRARY_PATH"),
            str(PREFIX / "lib"),
        ],
        "PATH": [os.environ.get("PATH"), str(PREFIX / "bin")],
    }
    joined = {name: os.pathsep.join(filter(None, folders)) for name, folders in search.items()}
    return {"DD4hepINSTALL": str(PREFIX), **os.environ, **joined}


def end_with_parent(parent: int, how: signal.Signals) -> None:
    _prctl(_PR_SET_PDEATHSIG, how)
    if os.getppid() != parent:  # It ended while this process was starting.
        signal.raise_signal(how)


@contextmanager
def child(
    command: Sequence[str | Path], if_orphaned: signal.Signals = signal.SIGKILL, **options: Any
) -> Iterator["subprocess.Popen[bytes]"]:
    """Start a process that outlives neither the block nor this process, even if that is killed."""
    parent = os.getpid()

    def prepare() -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # A shell's background jobs inherit an ignored one.
        end_with_parent(parent, if_orphaned)

    options.setdefault("stdin", subprocess.DEVNULL)
    process = subprocess.Popen(command, preexec_fn=prepare, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()
