"""Building a geometry without simulating it, to learn its readouts and to find its mistakes early."""

import json
import subprocess
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from calograin.errors import UserError
from calograin.processes import dd4hep_environment, native_program, require_libraries
from calograin.simulation.constants import with_constants
from calograin.simulation.log import first_error


def describe_geometry(compact: Path, constants: Mapping[str, str] | None = None) -> dict[str, Any]:
    """The keys "collections", "fingerprint" and "stack_obstacle", which says why the library cannot be used."""
    with TemporaryDirectory() as folder, with_constants(compact, constants or {}) as changed:
        output = Path(folder) / "geometry.json"
        result = subprocess.run(
            [native_program("calograin-describe"), changed, output],
            env=dd4hep_environment(),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        require_libraries(result.stdout)
        # After a syntax error DD4hep builds what it has read so far, and reports success.
        if (error := first_error(result.stdout)) or result.returncode != 0:
            cause = error or result.stdout.strip()[-500:]
            raise UserError(f"The geometry {compact} cannot be built: {cause}")
        description = json.loads(output.read_text())
    if not description["collections"]:
        raise UserError(f"The geometry {compact} has no sensitive calorimeter.")
    return description


def require_library(description: dict[str, Any]) -> None:
    if obstacle := description["stack_obstacle"]:
        raise UserError(f"The sub-shower library cannot be used, because {obstacle}. Simulate without it.")


def geometry_warnings(description: dict[str, Any]) -> list[str]:
    return [
        f"{name} is read from {material}, which has no Birks constant, so its response to hadrons is too high."
        for name, collection in description["collections"].items()
        for material in collection["unsaturated"]
    ]
