"""How finely does this calorimeter need to be read out?

Each stage is a subpackage, and imports only from those before it: study, edm, simulation, readout, estimators,
evaluation, tasks, campaign, deploy, report, workflow, cli.
"""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from calograin.runs import Run

# onnxruntime reports to its maker, and stores a device ID, unless this is set before anything imports it.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def load(folder: os.PathLike[str] | str) -> "Run":
    """A finished study: its `figures`, `rankings` and per-event `estimates` as data frames, and its `conclusions`."""
    from calograin.runs import Run  # It imports pandas, which quick commands do without.

    return Run(os.fspath(folder))
