"""A step of a study. Snakemake runs one as `python -m calograin.workflow.step INDEX PARENT`, in the run folder."""

import os
import pickle
import re
import signal
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from calograin.errors import UserError
from calograin.processes import end_with_parent
from calograin.study.schema import StepKind
from calograin.workflow.folder import RunFolder
from calograin.workflow.rates import Rates

STEPS_FILE = Path("work/steps.pickle")


class Step(ABC):
    """Its paths are relative to the run folder. Outputs are named after what they contain, and appear whole, so a
    step is done exactly when they exist."""

    kind: ClassVar[StepKind]
    memory_mb: ClassVar[int] = 2000

    @property
    def inputs(self) -> Sequence[Path]:
        return []

    @property
    @abstractmethod
    def outputs(self) -> Sequence[Path]: ...

    def made(self, path: Path, folder: RunFolder) -> bool:
        """Whether one of its outputs is there, and whole."""
        return folder.has(path)

    @abstractmethod
    def seconds(self, rates: Rates) -> float:
        """A rough cost, for estimates, the progress bar and the order of work."""

    def disk_bytes(self, rates: Rates) -> float:
        return 1e6

    @abstractmethod
    def run(self) -> None: ...

    @property
    def log(self) -> Path:
        without_suffixes = re.sub(r"(\.[a-z]\w*)+$", "", self.outputs[0].name)
        return Path("logs") / f"{self.kind}-{without_suffixes}.log"

    @property
    def progress(self) -> Path:
        return self.log.with_suffix(".progress")

    def report_progress(self, fraction: float) -> None:
        self.progress.write_text(f"{fraction:.3f}")


def main() -> None:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    index, parent = map(int, sys.argv[1:])
    end_with_parent(parent, signal.SIGTERM)
    # Snakemake gives each step one core.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"):
        os.environ[variable] = "1"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    step = pickle.loads(pickle.loads(STEPS_FILE.read_bytes())[index])
    start = sum(os.times()[:4])
    try:
        step.run()
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
    step.progress.unlink(missing_ok=True)
    print(f"Done in {sum(os.times()[:4]) - start:.1f} CPU seconds")


if __name__ == "__main__":
    main()
