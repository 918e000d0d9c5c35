"""Options that several commands share, and their translation into the terms of a study file."""

import sys
from collections.abc import Sequence
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from calograin import paths
from calograin.errors import UserError

if TYPE_CHECKING:
    from calograin.study.design import ReadoutSettings
    from calograin.study.schema import Beam


class Spectrum(Enum):
    flat = "flat"
    log_flat = "log-flat"


File = Annotated[Path, Argument(help="An EDM4hep file.")]
Output = Annotated[Path, Option("-o", "--output", help="The EDM4hep file to write.")]
Force = Annotated[bool, Option("--force", help="Replace the output even if this command did not make it.")]
Jobs = Annotated[int, Option(min=1, help="Cores to use. The events do not depend on it.")]

Geometry = Annotated[str, Argument(help=f"{', '.join(paths.GEOMETRIES)}, or a compact file.")]
Particle = Annotated[str, Option(help="Geant4's name, like gamma, e- or pi+.")]
Energy = Annotated[str, Option(help="The total energy, mass included, like 10GeV. Or a range, like 1GeV:70GeV.")]
Events = Annotated[int, Option(min=1, help="The number of events.")]
Position = Annotated[
    str | None, Option(metavar="X,Y,Z", help="Like 0mm,0mm,0mm. [default: the geometry's beam_x, beam_y]")
]
Direction = Annotated[str | None, Option(metavar="X,Y,Z", help="[default: 0,0,1]")]
PositionSpread = Annotated[str | None, Option(help="Half the side of a square across the beam, like 5mm.")]
AngleSpread = Annotated[str | None, Option(help="The half-angle of a cone about the direction, like 20deg.")]
Theta = Annotated[
    str | None, Option(metavar="A:B", help="Angles to the z axis in place of a direction, like 45deg:135deg.")
]
Phi = Annotated[str | None, Option(metavar="A:B", help="Azimuths in place of a direction, like 0deg:90deg.")]
Distance = Annotated[
    str | None, Option(metavar="LENGTH", help="Start this far before the position, and fly there through vacuum.")
]
PhysicsList = Annotated[str, Option(help="One of Geant4's reference lists.")]

Steering = Annotated[
    Path | None, Option(help="The detector's ddsim steering file, for its actions, filters, field and physics.")
]
Drivers = Annotated[list[Path] | None, Option(help="A folder of detector drivers. Repeatable.")]

Collections = Annotated[list[str] | None, Option(help="Repeatable. [default: the file's only one]")]
AllCollections = Annotated[
    list[str] | None, Option(help="Repeatable. [default: all simulated hits, or else all digitised ones]")
]
Groups = Annotated[
    list[str] | None, Option(metavar="FIELD=N[@ORIGIN]", help="Index i becomes floor((i - ORIGIN) / N).")
]
Selections = Annotated[
    list[str] | None,
    Option(metavar="FIELD=START:STOP[:STEP]", help="Read only these values, or a list like FIELD=0,2,7."),
]
Threshold = Annotated[str | None, Option(help="Read only merged cells above this, like 22.8keV or 0.1MIP.")]
Mip = Annotated[str | None, Option(help="The energy of the unit MIP.")]
EncodingText = Annotated[str | None, Option("--encoding", help="The cell-ID encoding, for a file that has none.")]


def checked_geometry(name: str, drivers: Sequence[Path] = ()) -> Path:
    """A geometry's compact file. It is built once here, so that a mistake in it is found at once."""
    from calograin.simulation.describe import describe_geometry, geometry_warnings

    compact = paths.resolve(name, paths.GEOMETRIES, "geometry")
    description = describe_geometry(compact, drivers=drivers)
    for warning in geometry_warnings(description):
        print(f"Warning: {warning}", file=sys.stderr)
    return compact


def beam(
    particle: str,
    position: str | None,
    direction: str | None,
    width: str | None,
    angle: str | None,
    **others: str | None,
) -> "Beam":
    """`others` are further keys of a study's beam."""
    from calograin.study.load import validate
    from calograin.study.schema import Beam

    table = {
        "particle": particle,
        "position": position and position.split(","),
        "direction": direction and direction.split(","),
        "position_spread": width,
        "angle_spread": angle,
        **others,
    }
    return validate(Beam, {key: value for key, value in table.items() if value is not None})


def _by_field(flag: str, texts: list[str] | None) -> dict[str, str]:
    table: dict[str, str] = {}
    for text in texts or []:
        field, equals, value = (part.strip() for part in text.partition("="))
        if not (field and equals and value):
            raise UserError(f"{flag} {text}: write FIELD=VALUE, like --group x=5 or --select layer=3:120:4.")
        if field in table:
            raise UserError(f"{flag} names the field '{field}' twice. Give it once.")
        table[field] = value
    return table


def _integers(flag: str, text: str) -> list[int]:
    try:
        return [int(item) for item in text.split(",")]
    except ValueError:
        raise UserError(f"{flag}: '{text}' is not a list of whole numbers, like 0,2,7.") from None


def readout_settings(
    group: list[str] | None,
    select: list[str] | None,
    edges: list[str] | None = None,
    zones: list[str] | None = None,
    **others: Any,
) -> "ReadoutSettings":
    from calograin.study.design import ReadoutSettings
    from calograin.study.load import validate

    selections = _by_field("--select", select)
    table = {
        "group": _by_field("--group", group),
        "select": {field: text if ":" in text else _integers("--select", text) for field, text in selections.items()},
        "edges": {field: _integers("--edges", text) for field, text in _by_field("--edges", edges).items()},
        "zones": [
            {"where": _by_field("--zone", parts[:1]), "group": _by_field("--zone", parts[1:])}
            for parts in (zone.split("/") for zone in zones or [])
        ],
        **{key: value for key, value in others.items() if value is not None},
    }
    return validate(ReadoutSettings, table)
