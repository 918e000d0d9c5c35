"""Where the files that ship with calograin are."""

import os
import sys
from pathlib import Path

from calograin.errors import UserError, choices

PACKAGE = Path(__file__).parent
NATIVE = PACKAGE / "native"
PLUGINS = NATIVE / "lib"
STEERING = NATIVE / "share/calograin/steering.py"
BUILD = NATIVE / "share/calograin/build.txt"
COMPACT = NATIVE / "share/calograin/compact"
DD4HEP = Path(os.environ.get("DD4hepINSTALL") or sys.base_prefix)  # noqa: SIM112 - DD4hep spells it so.
SID = DD4HEP / "DDDetectors/compact/SiD.xml"
GEOMETRIES = {
    "siw": COMPACT / "siw_ecal.xml",
    "siw-thin-si": COMPACT / "siw_ecal_thin_si.xml",
    "pbwo4": COMPACT / "pbwo4_hcal.xml",
    "sid": SID,
}
STUDIES = {path.stem: path for path in sorted(PACKAGE.glob("study/shipped/*.toml"))}
MODELS = {path.stem: path for path in sorted(PACKAGE.glob("deploy/shipped/*.onnx"))}


def resolve(name: str | Path, shipped: dict[str, Path], what: str, base: Path = Path()) -> Path:
    """A shipped file by its name, or else the user's file, relative to `base`."""
    path = shipped.get(str(name), base / Path(name).expanduser())
    if path is SID and not path.is_file():
        raise UserError(
            f"The geometry 'sid' comes with DD4hep, and there is no {SID}. Set DD4hepINSTALL to an installation that "
            "has DDDetectors, as conda-forge's does, or name a compact file."
        )
    if not path.is_file():
        raise UserError(f"The {what} '{name}' is neither a file nor a shipped name. {choices(str(name), shipped)}")
    return path.absolute()


def shipped_path(name: str) -> Path:
    """What `calograin path` prints."""
    known = {"steering": STEERING, "plugins": PLUGINS, **GEOMETRIES, **MODELS}
    if name not in known:
        raise UserError(f"Nothing is called '{name}'. {choices(name, known)}")
    return resolve(name, GEOMETRIES, "geometry") if known[name] is SID else known[name]
