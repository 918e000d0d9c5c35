"""Building a geometry without simulating it, to learn its readouts and to find its mistakes early."""

import json
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from calograin.errors import UserError
from calograin.processes import dd4hep_environment, native_program, require_libraries
from calograin.simulation.constants import with_constants
from calograin.simulation.log import first_error

_MISSING_PLUGIN = re.compile(r"No factory with name Create\((\S+?)\)")


def describe_geometry(
    compact: Path, constants: Mapping[str, str] | None = None, drivers: Sequence[Path] = ()
) -> dict[str, Any]:
    """The keys "collections" and "fingerprint".

    `drivers` are folders of the DD4hep plugins that build its detectors.
    """
    for driver_folder in drivers:
        if not any(driver_folder.glob("*.components")):
            raise UserError(
                f"{driver_folder} holds no DD4hep drivers. Name the folder with their .so and .components files."
            )
    with TemporaryDirectory() as folder, with_constants(compact, constants or {}) as changed:
        output = Path(folder) / "geometry.json"
        result = subprocess.run(
            [native_program("calograin-describe"), changed, output],
            env=dd4hep_environment(drivers),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        require_libraries(result.stdout)
        if missing := _MISSING_PLUGIN.search(result.stdout):
            raise UserError(
                f"The geometry {compact} needs the driver {missing[1]}, which was not found. Name the folder of its "
                "library with --drivers, or as detector.drivers in a study, or add it to LD_LIBRARY_PATH."
            )
        # After a syntax error DD4hep builds what it has read so far, and reports success.
        if (error := first_error(result.stdout)) or result.returncode != 0:
            cause = error or result.stdout.strip()[-500:]
            raise UserError(f"The geometry {compact} cannot be built: {cause}")
        description = json.loads(output.read_text())
    if not description["collections"]:
        raise UserError(f"The geometry {compact} has no sensitive calorimeter.")
    return description


def geometry_warnings(description: dict[str, Any]) -> list[str]:
    return [
        f"{name} is read from {material}, which has no Birks constant, so its response to hadrons is too high."
        for name, collection in description["collections"].items()
        for material in collection["unsaturated"]
    ]
