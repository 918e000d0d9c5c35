"""Reading a study file, and saying what is wrong with it."""

import tomllib
import typing
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from calograin.errors import UserError, blaming, choices
from calograin.study.design import Design
from calograin.study.quantities import FROM_TEXT
from calograin.study.schema import MAX_DESIGNS, Study
from calograin.study.shorthand import Scan, Shorthand, overlay

MAX_BYTES = 1_000_000
Model = TypeVar("Model", bound=BaseModel)


def load_study(path: Path) -> Study:
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is larger than {MAX_BYTES} bytes, the limit for a study file. Is it the right file?")
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(
            f'{path} is not valid TOML: {error}. Text and quantities need straight quotes, like "10 GeV".'
        ) from error
    with blaming(str(path)):
        return _expand(validate(Shorthand, table))


def _expand(short: Shorthand) -> Study:
    """Each part is checked before it is used in another, so that a mistake is named where it was written."""
    validate(Design, short.common, ("common",))
    designs = {name: overlay(short.common, table) for name, table in short.designs.items()}
    for name, table in designs.items():
        validate(Design, table, ("designs", name))
    scans: dict[str, dict[str, str]] = {name: {} for name in short.scans}
    for scan, names in scans.items():
        with blaming(f"scans.{scan}"):
            points = short.points(scan)
        for label, table in points.items():
            validate(Design, table, ("scans", scan))
            names[label] = name = f"{scan}-{label}"
            if designs.setdefault(name, table) is not table:
                raise UserError(f"scans.{scan}: There is already a design '{name}'. Rename one.")
        if len(designs) > MAX_DESIGNS:
            raise UserError(f"The study has more than {MAX_DESIGNS} designs, which is the limit. Split it.")
    expanded = {"designs": designs, "scans": scans}
    study = validate(Study, short.sized(short.size) | expanded)
    for size in short.sizes:
        with blaming(f"sizes.{size}"):
            validate(Study, short.sized(size) | expanded)
    return study


def validate(model: type[Model], table: Mapping[str, Any], where: tuple[str, ...] = ()) -> Model:
    """Build a model, or raise a UserError with one line per wrong key. `where` is the table's own key."""
    try:
        return model.model_validate(table, context=FROM_TEXT)
    except ValidationError as error:
        lines = dict.fromkeys(_explain(model, detail, where) for detail in error.errors()[:10])
        raise UserError("\n".join(lines)) from error


def _explain(model: type[BaseModel], detail: ErrorDetails, where: tuple[str, ...]) -> str:
    location = [part for part in detail["loc"] if part != "[key]"]
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in (*where, *location)).lstrip(".")
    if detail["type"] == "extra_forbidden":
        known = _keys_at(model, location[:-1])
        if model is Study and len(location) == 1:
            known = list(dict.fromkeys([*known, *Shorthand.model_fields]))
        elif where[:1] == ("scans",) and len(location) == 1:
            known = list(dict.fromkeys([*known, *Scan.model_fields]))
        message = f"This key is unknown. {choices(str(location[-1]), known)}"
    elif detail["type"] == "missing":
        message = "This is missing. Add it."
    elif detail["type"] == "value_error":
        message = str(detail["ctx"]["error"])
    else:
        value = "" if isinstance(detail["input"], dict | list) else f", not {detail['input']!r}"
        message = f"{detail['msg']}{value}."
    return f"{key}: {message}" if key else message


def _keys_at(model: type[BaseModel], location: Sequence[int | str]) -> list[str]:
    """The keys of the table at a location."""
    in_container = False
    for part in location:
        if in_container:
            in_container = False
            continue
        annotation = model.model_fields[str(part)].annotation
        in_container = typing.get_origin(annotation) in (dict, list)
        options = (annotation, *typing.get_args(annotation))
        model = next(o for o in options if isinstance(o, type) and issubclass(o, BaseModel))
    return list(model.model_fields)
