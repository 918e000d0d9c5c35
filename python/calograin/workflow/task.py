"""A step of a study. Snakemake runs one as `python -m calograin.workflow.task INDEX`, in the run folder."""

import os
import pickle
import signal
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from calograin.errors import UserError
from calograin.processes import end_with_parent

TASKS_FILE = Path("work/tasks.pickle")


class Task(ABC):
    """Its paths are relative to the run folder. Outputs are named after what they contain, and appear whole, so a
    step is done exactly when they exist."""

    kind: ClassVar[str]

    @property
    def inputs(self) -> Sequence[Path]:
        return []

    @property
    @abstractmethod
    def outputs(self) -> Sequence[Path]: ...

    @property
    @abstractmethod
    def seconds(self) -> float:
        """A rough cost, for the progress bar and the order of work."""

    @abstractmethod
    def run(self) -> None: ...

    @property
    def log(self) -> Path:
        return Path("logs") / f"{self.kind}-{self.outputs[0].name.partition('.')[0]}.log"

    def report_progress(self, fraction: float) -> None:
        self.log.with_suffix(".progress").write_text(f"{fraction:.3f}")


def main() -> None:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    end_with_parent(signal.SIGTERM)
    # Snakemake gives each step one core.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"):
        os.environ[variable] = "1"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    task = pickle.loads(pickle.loads(TASKS_FILE.read_bytes())[int(sys.argv[1])])
    try:
        task.run()
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
