"""The run folder: whose it is, who is using it, and which of its files are whole."""

import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from calograin.errors import UserError
from calograin.files import write_text

RUN_FORMAT = 1
MARKER = "calograin-run.json"
INTERNAL = ("samples", "work")
OUR_NAMES = (*INTERNAL, "logs", "models", "plots", "report.html", "results.csv")


class RunFolder:
    """Its marker file records the size of each finished internal file, so that one cut short later is made again."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._sizes = self._read_marker()

    def _read_marker(self) -> dict[str, int]:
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
            return {}
        try:
            stored = json.loads(marker.read_bytes())
        except ValueError:
            raise UserError(f'{marker} is damaged. Replace its text with {{"format": {RUN_FORMAT}}}.') from None
        if stored["format"] > RUN_FORMAT:
            raise UserError(f"{self.path} was written by a later calograin. Upgrade, or choose another folder with -o.")
        return stored.get("sizes", {})

    def has(self, name: Path) -> bool:
        path = self.path / name
        return path.is_file() and self._sizes.get(str(name)) in (None, path.stat().st_size)

    def record(self, names: Iterable[Path]) -> None:
        for name in names:
            if name.parts[0] in INTERNAL and self.has(name):
                self._sizes[str(name)] = (self.path / name).stat().st_size
        write_text(self.path / MARKER, json.dumps({"format": RUN_FORMAT, "sizes": self._sizes}))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Take the folder, and clear away what is damaged and what a killed step was writing."""
        if not (self.path / MARKER).exists():
            self.record([])
        try:
            lock = FileLock(self.path / "work/lock").acquire(timeout=0)
        except Timeout:
            raise UserError(
                f"Another calograin is running in {self.path}. Wait for it, or choose another folder with -o."
            ) from None
        with lock:
            self._sizes = self._read_marker()
            for name in [name for name in self._sizes if not self.has(Path(name))]:
                del self._sizes[name]
                if (path := self.path / name).resolve().is_relative_to(self.path.resolve()):
                    path.unlink(missing_ok=True)
            ours = [path for name in OUR_NAMES for path in (self.path / name).rglob(".calograin-*")]
            for partial in (*self.path.glob(".calograin-*"), *ours):
                shutil.rmtree(partial, ignore_errors=True)
            yield
