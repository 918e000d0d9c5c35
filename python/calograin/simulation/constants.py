"""A compact file with other values for some of its constants.

DD4hep evaluates each constant as it reads it, so a value cannot be overridden afterwards. The files are copied instead.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory
from xml.etree import ElementTree

from calograin.errors import UserError, choices
from calograin.processes import dd4hep_environment
from calograin.simulation.dimensions import conflict, describe, dimension

_NUMBER = r"\s*[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?\s*"
_REFERRING_TAGS = {"include", "gdmlFile", "file", "xml"}
MAX_NESTING = 20

_Constants = dict[str, dict[str, str]]
"""Each constant's attributes, as the files have them."""


def _expression(value: str, constant: Mapping[str, str]) -> str:
    if constant.get("type") == "string":
        return value
    quantity = re.fullmatch(rf"({_NUMBER})\*?\s*([A-DF-Za-df-z]\w*|eV)\s*", value)
    return f"{quantity[1].strip()}*{quantity[2]}" if quantity else value


def _check_units(values: Mapping[str, str], known: _Constants) -> None:
    """A new value must be the same kind of quantity as the old, also where that has its unit from other constants."""
    old = {name: each.get("value", "") for name, each in known.items() if each.get("type") != "string"}
    new = old | {name: _expression(value, known[name]) for name, value in values.items()}
    for name in values.keys() & old.keys():
        expected, found = dimension(old[name], old), dimension(new[name], new)
        # A bare number in the file may stand for a quantity in DD4hep's own units.
        if expected.any() and conflict(expected, found):
            problem = f"cannot be {describe(found)}" if found.any() else "needs a unit too"
            raise UserError(
                f"The constant {name} is '{old[name]}' in the compact file, which is {describe(expected)}, so "
                f"'{values[name]}' {problem}."
            )


def _copy(source: Path, values: Mapping[str, str], folder: Path, known: _Constants, depth: int = 0) -> Path:
    """The copy of a file, or the file itself where neither it nor any that it includes has one of the constants."""
    try:
        tree = ElementTree.parse(source)
    except ElementTree.ParseError as error:
        raise UserError(f"{source} is not valid XML: {error}") from error
    changed = False
    for element in tree.iter():
        if element.tag == "constant":
            known[name := element.get("name", "")] = dict(element.attrib)
            if name in values:
                element.set("value", _expression(values[name], element.attrib))
                changed = True
        elif element.tag in _REFERRING_TAGS and "ref" in element.attrib:
            original = source.parent / Template(element.attrib["ref"]).safe_substitute(dd4hep_environment())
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
        known: _Constants = {}
        copy = _copy(compact.absolute(), values, Path(folder), known)
        for name in sorted(values.keys() - known.keys()):
            raise UserError(f"{compact.name} has no constant '{name}'. {choices(name, sorted(known))}")
        _check_units(values, known)
        yield copy
