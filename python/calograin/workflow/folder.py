"""The run folder: whose it is, who is using it, and which of its files are whole."""

import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from calograin.errors import UserError
from calograin.files import checksum, write_text

RUN_FORMAT = 2
MARKER = "calograin-run.json"
NAMES_SINCE_FORMAT_2 = ("estimates", "figures.csv", "conclusions.json")
OUR_NAMES = ("samples", "work", "logs", "models", "plots", "report.html", "results.csv", *NAMES_SINCE_FORMAT_2)


PUBLISHED = Path("work/published.json")
"""The list of the files that the last report wrote."""


def published(folder: Path) -> list[Path]:
    with suppress(FileNotFoundError, ValueError):
        return [Path(name) for name in json.loads((folder / PUBLISHED).read_bytes())]
    return []


@cache
def _checksum(path: Path, changed_ns: int, size: int) -> str:
    """A file is read once, unless it changes."""
    return checksum(path)


class RunFolder:
    """Its marker file records each finished file's size and checksum, so that one damaged later is made again."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._read_marker()

    def _read_marker(self) -> None:
        self._sizes: dict[str, int] = {}
        self._checksums: dict[str, str] = {}
        marker = self.path / MARKER
        if self.path.exists() and not self.path.is_dir():
            raise UserError(f"{self.path} is a file. Name a folder with -o.")
        if not marker.is_file():
            for name in OUR_NAMES:
                if (self.path / name).exists():
                    raise UserError(
                        f"{self.path} is not a run folder, and a study would overwrite its {name}. "
                        "Choose another with -o."
                    )
            return
        try:
            stored = json.loads(marker.read_bytes())
            later = stored["format"] > RUN_FORMAT
        except (ValueError, KeyError, TypeError):
            raise UserError(f'{marker} is damaged. Replace its text with {{"format": {RUN_FORMAT}}}.') from None
        if later:
            raise UserError(f"{self.path} was written by a later calograin. Upgrade, or choose another folder with -o.")
        for name in NAMES_SINCE_FORMAT_2 if stored["format"] < 2 else ():
            if (self.path / name).exists():
                raise UserError(f"A study now writes its own {name}, and {self.path} has one of yours. Move it away.")
        self._sizes, self._checksums = stored.get("sizes", {}), stored.get("checksums", {})

    def _checksum(self, name: Path) -> str:
        status = (self.path / name).stat()
        return _checksum((self.path / name).absolute(), status.st_ctime_ns, status.st_size)

    def has(self, name: Path) -> bool:
        """Whether a file is there, as it was when its step finished. This reads it, so ask only for what is needed."""
        path, key = self.path / name, str(name)
        if not path.is_file() or self._sizes.get(key) not in (None, path.stat().st_size):
            return False
        return key not in self._checksums or self._checksums[key] == self._checksum(name)

    def record(self, names: Iterable[Path], forget: Iterable[Path] = ()) -> None:
        """Take the files as whole, where they exist and have no record. Those to `forget` lose theirs first."""
        for key in map(str, forget):
            self._sizes.pop(key, None)
            self._checksums.pop(key, None)
        for name in names:
            if str(name) not in self._sizes and (self.path / name).is_file():
                self._sizes[str(name)] = (self.path / name).stat().st_size
                self._checksums[str(name)] = self._checksum(name)
        marker = {"format": RUN_FORMAT, "sizes": self._sizes, "checksums": self._checksums}
        write_text(self.path / MARKER, json.dumps(marker))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Take the folder, and clear away what a killed step was writing."""
        if not (self.path / MARKER).exists():
            self.record([])
        try:
            lock = FileLock(self.path / "work/lock").acquire(timeout=0)
        except Timeout:
            raise UserError(
                f"Another calograin is running in {self.path}. Wait for it, or choose another folder with -o."
            ) from None
        with lock:
            self._read_marker()
            ours = [path for name in OUR_NAMES for path in (self.path / name).rglob(".calograin-*")]
            for partial in (*self.path.glob(".calograin-*"), *ours):
                shutil.rmtree(partial, ignore_errors=True)
            yield
