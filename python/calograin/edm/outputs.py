"""A command replaces only what the same command made, unless it is forced to."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from calograin.edm.reader import EventFile
from calograin.errors import UserError
from calograin.files import replacing

COMMANDS_THAT_MARK = ("merge", "show", "compare", "validate")
MARK_REACH_BYTES = 8192
"""A mark lies this near to either end of its file. A document that only embeds a marked picture has it further in."""


def mark(command: str) -> str:
    """The words by which a picture, a page or a design file names the command that made it."""
    return f"Made by calograin {command}."


@contextmanager
def new_output(path: Path, command: str, inputs: Iterable[Path] = (), force: bool = False) -> Iterator[Path]:
    """Yield a temporary path, and move it to `path` if the block succeeds.

    `command` is the name of the calling command, such as "merge". Not even `force` replaces one of the `inputs`.
    """
    with replacing(path, inputs) as temporary:
        check_replaceable(path, command, force)
        yield temporary
        # A long job may find that another has taken its name meanwhile.
        check_replaceable(path, command, force)


def check_replaceable(path: Path, command: str, force: bool = False) -> None:
    if not path.exists():
        return
    if not path.is_file():
        raise UserError(f"The output {path} is not a plain file. Name one.")
    if force or path.stat().st_size == 0:
        return
    maker = made_by(path)
    if maker != command:
        origin = f"was made by 'calograin {maker}'" if maker else f"is not a whole file of 'calograin {command}'"
        raise UserError(f"{path} exists, and {origin}. Choose another name, or give --force to replace it.")


def made_by(path: Path) -> str | None:
    """The command that wrote a file, if one did."""
    with path.open("rb") as file:
        head = file.read(MARK_REACH_BYTES)
        file.seek(max(file.seek(0, os.SEEK_END) - MARK_REACH_BYTES, 0))
        tail = file.read()
    if head.startswith(b"root"):
        return _writer_of_events(path)
    return next((command for command in COMMANDS_THAT_MARK if mark(command).encode() in head + tail), None)


def _writer_of_events(path: Path) -> str | None:
    """Each command adds its own key to the provenance of its input, so the last stage's key tells."""
    with suppress(UserError), EventFile(path) as file:
        if not file.provenance or file.rewritten:
            return None
        if "model" in file.provenance:
            return "infer"
        if "readouts" in file.provenance:
            return "merge"
        return str(file.provenance.get("command", "simulate"))
    return None
