"""A digest of every file that a simulation reads from its user.

A list of a geometry's properties would always miss one. So this takes the files' whole content, less what is known to
change nothing: comments, layout, colours, and where the files lie.
"""

import ast
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from string import Template
from xml.parsers import expat

from calograin.files import checksum, digest
from calograin.paths import PLUGINS
from calograin.processes import PREFIX, dd4hep_environment

IDLE_ELEMENTS = {"comment", "info", "display"}


class _Reader:
    """Follows every name of a file from one file to the next."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.words: set[str] = set()
        """Every text that was seen. Among them are the names of plugins."""
        self._variables = dict(environment)
        self._digests: dict[Path, str] = {}

    def file(self, path: Path) -> str:
        real = path.resolve()
        if real not in self._digests:
            self._digests[real] = "a file that names itself"
            try:
                content = self._python(path) if path.suffix == ".py" else self._xml(path)
            except (expat.ExpatError, SyntaxError, ValueError):  # A field map, a mesh or the like.
                content = [checksum(path)]
            self._digests[real] = digest(content)
        return self._digests[real]

    def _text(self, text: str, folder: Path) -> str:
        """The text with its variables filled in, or the digest of the file that it names."""
        self.words.add(text)
        expanded = Template(text).safe_substitute(self._variables)
        named = folder / expanded.removeprefix("file:")
        return self.file(named) if os.path.isfile(named) else expanded  # noqa: PTH113  It takes text of any length.

    def _xml(self, path: Path) -> list[object]:
        content: list[object] = []
        idle_depth = 0

        def start(tag: str, attributes: dict[str, str]) -> None:
            nonlocal idle_depth
            if idle_depth or tag in IDLE_ELEMENTS:
                idle_depth += 1
                return
            content.append((tag, {name: self._text(value, path.parent) for name, value in attributes.items()}))
            if tag == "constant" and attributes.get("type") == "string":
                value = Template(attributes.get("value", "")).safe_substitute(self._variables)
                self._variables[attributes.get("name", "")] = value

        def end(tag: str) -> None:
            nonlocal idle_depth
            if idle_depth:
                idle_depth -= 1
            else:
                content.append(None)

        def characters(text: str) -> None:
            content.extend(() if idle_depth else text.split())

        def entity(context: str, base: str | None, name: str | None, public_name: str | None) -> int:
            content.append(self._text(name or "", path.parent))
            return 1

        parser = expat.ParserCreate()
        parser.StartElementHandler, parser.EndElementHandler = start, end
        parser.CharacterDataHandler, parser.ExternalEntityRefHandler = characters, entity
        with path.open("rb") as file:
            parser.ParseFile(file)
        return content

    def _python(self, path: Path) -> list[object]:
        """The code, the files that it names, the modules beside it that it imports, and the variables that it names."""
        tree = ast.parse(path.read_bytes())
        content: list[object] = [ast.dump(tree)]
        for node in ast.walk(tree):
            match node:
                case ast.Constant(value=str(text)):
                    content += [self._text(text, path.parent), os.environ.get(text) if text.isidentifier() else None]
                case ast.alias(name=module) | ast.ImportFrom(module=str(module)):
                    content.append(self._text(f"{module.replace('.', '/')}.py", path.parent))
        return content


def _plugin_libraries(names: set[str], folders: Iterable[Path]) -> list[Path]:
    """The libraries that hold plugins of these names. DD4hep lists them in lines of the form v2::LIBRARY:PLUGIN."""
    found: dict[str, Path] = {}
    for listing in (path for folder in folders for path in sorted(folder.glob("*.components"))):
        for line in listing.read_text(errors="replace").splitlines():
            library, _, plugin = line.removeprefix("v2::").partition(":")
            # A segmentation's plugin is called segmentation_constructor__NAME.
            if plugin.rpartition("__")[2] in names and (listing.parent / library).is_file():
                found.setdefault(library, listing.parent / library)
    # Ours are known by their source, which a rebuild leaves as it is.
    return [path for _, path in sorted(found.items()) if path.parent != PLUGINS]


def inputs_digest(compact: Path, steering: Path | None = None, drivers: Sequence[Path] = ()) -> str:
    """Of a compact file and a steering file, all files and plugins that they name, and Geant4's variables."""
    environment = dd4hep_environment(drivers)
    reader = _Reader(environment)
    files = [reader.file(path) for path in (compact, steering) if path]
    search_path = map(Path, environment["LD_LIBRARY_PATH"].split(os.pathsep))
    libraries = _plugin_libraries(reader.words, search_path)
    libraries += [path for folder in drivers for path in sorted(folder.glob("*.so")) if path.is_file()]
    # The environment's own data sets go with its Geant4, whether or not it was activated.
    geant4 = {n: value for n, value in os.environ.items() if n.startswith("G4") and not value.startswith(str(PREFIX))}
    return digest(files, [checksum(library) for library in libraries], geant4)
