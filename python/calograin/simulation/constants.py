"""A compact file with other values for some of its constants.

DD4hep evaluates each constant as it reads it, so a value cannot be overridden afterwards. The files are copied instead.
"""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree import ElementTree

from calograin.errors import UserError, choices

_NUMBER = r"\s*[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?\s*"
_UNIT = re.compile(r"\b([nucmk]?m|deg|degree|m?rad|[kMGT]?eV|[npum]?s|tesla|g)\b")
_REFERRING_TAGS = {"include", "gdmlFile", "file", "xml"}
MAX_NESTING = 20


def _expression(name: str, value: str, constant: ElementTree.Element) -> str:
    if constant.get("type") == "string":
        return value
    if re.fullmatch(_NUMBER, value) and _UNIT.search(was := constant.get("value", "")):
        raise UserError(f"The constant {name} is '{was}' in the compact file, so '{value}' needs a unit too.")
    quantity = re.fullmatch(rf"({_NUMBER})\*?\s*([A-DF-Za-df-z]\w*|eV)\s*", value)
    return f"{quantity[1].strip()}*{quantity[2]}" if quantity else value


def _copy(source: Path, values: Mapping[str, str], folder: Path, known: set[str], depth: int = 0) -> Path:
    """The copy of a file, or the file itself where neither it nor any that it includes has one of the constants."""
    try:
        tree = ElementTree.parse(source)
    except ElementTree.ParseError as error:
        raise UserError(f"{source} is not valid XML: {error}") from error
    changed = False
    for element in tree.iter():
        if element.tag == "constant":
            known.add(name := element.get("name", ""))
            if name in values:
                element.set("value", _expression(name, values[name], element))
                changed = True
        elif element.tag in _REFERRING_TAGS and "ref" in element.attrib:
            original = source.parent / os.path.expandvars(element.attrib["ref"])
            if original.is_file() and depth < MAX_NESTING:
                included = _copy(original, values, folder, known, depth + 1) if element.tag == "include" else original
                element.set("ref", str(included))
                changed |= included != original
    if not changed:
        return source
    copy = folder / str(len(list(folder.iterdir()))) / source.name
    copy.parent.mkdir()
    tree.write(copy, "utf-8", xml_declaration=True)
    return copy


@contextmanager
def with_constants(compact: Path, values: Mapping[str, str]) -> Iterator[Path]:
    """Yield a compact file in which the named constants have these values, such as "1.4 mm" or "2*width"."""
    if not values:
        yield compact
        return
    with TemporaryDirectory() as folder:
        known: set[str] = set()
        copy = _copy(compact.absolute(), values, Path(folder), known)
        for name in sorted(values.keys() - known):
            raise UserError(f"{compact.name} has no constant '{name}'. {choices(name, sorted(known))}")
        yield copy
