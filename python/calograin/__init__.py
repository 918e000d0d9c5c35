"""How finely does this calorimeter need to be read out?

Each stage is a subpackage, and imports only from those before it: study, edm, simulation, readout, campaign,
estimators, evaluation, deploy, report, workflow, cli.
"""

import os

# onnxruntime reports to its maker, and stores a device ID, unless this is set before anything imports it.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
