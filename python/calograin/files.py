"""Output files appear whole or not at all."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from calograin.errors import UserError
from calograin.paths import PACKAGE


@contextmanager
def replacing(path: Path, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a temporary path in a folder of its own, and move it to `path` if the block succeeds."""
    if path.is_dir():
        raise UserError(f"The output {path} is a folder. Name a file.")
    if path.exists() and any(path.samefile(source) for source in inputs):
        raise UserError(f"The output {path} is also an input. Choose another name.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent, prefix=".calograin-") as folder:
        temporary = Path(folder).absolute() / path.name
        yield temporary
        temporary.replace(path)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def digest(*parts: object) -> str:
    """Sixteen hexadecimal digits that depend on the content of JSON values, and on nothing else."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


@cache
def code_digest(without: tuple[str, ...] = ("cli", "report")) -> str:
    """A digest of calograin's code. In the key of a result, it keeps other code's results from being reused.

    All code counts, but for the subpackages that are known to shape no such result.
    """
    sources = sorted(path for kind in ("py", "j2") for path in PACKAGE.rglob(f"*.{kind}"))
    left_out = (*without, "native")
    return digest([checksum(path) for path in sources if path.relative_to(PACKAGE).parts[0] not in left_out])
