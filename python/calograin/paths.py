"""Where the files that ship with calograin are."""

from pathlib import Path

from calograin.errors import UserError, choices

PACKAGE = Path(__file__).parent
NATIVE = PACKAGE / "native"
PLUGINS = NATIVE / "lib"
STEERING = NATIVE / "share/calograin/steering.py"
BUILD = NATIVE / "share/calograin/build.txt"
GEOMETRIES = {
    name: NATIVE / "share/calograin/compact" / file
    for name, file in {"siw": "siw_ecal.xml", "siw-thin-si": "siw_ecal_thin_si.xml", "pbwo4": "pbwo4_hcal.xml"}.items()
}
STUDIES = {path.stem: path for path in sorted(PACKAGE.glob("study/shipped/*.toml"))}
MODELS = {path.stem: path for path in sorted(PACKAGE.glob("deploy/shipped/*.onnx"))}


def resolve(name: str | Path, shipped: dict[str, Path], what: str, base: Path = Path()) -> Path:
    """A shipped file by its name, or else the user's file, relative to `base`."""
    path = shipped.get(str(name), base / Path(name).expanduser())
    if not path.is_file():
        raise UserError(f"The {what} '{name}' is neither a file nor a shipped name. {choices(str(name), shipped)}")
    return path.absolute()


def shipped_path(name: str) -> Path:
    """What `calograin path` prints."""
    known = {"steering": STEERING, "plugins": PLUGINS, **GEOMETRIES, **MODELS}
    if name not in known:
        raise UserError(f"Nothing is called '{name}'. {choices(name, known)}")
    return known[name]
