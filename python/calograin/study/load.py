"""Reading a study file, and saying what is wrong with it."""

import tomllib
import typing
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from calograin.errors import UserError, choices
from calograin.study.schema import Study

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
    return validate(Study, table, f"{path}: ")


def validate(model: type[Model], table: Mapping[str, Any], prefix: str = "") -> Model:
    """Build a model, or raise a UserError with one line per wrong key."""
    try:
        return model.model_validate(table)
    except ValidationError as error:
        lines = dict.fromkeys(prefix + _explain(model, detail) for detail in error.errors()[:10])
        raise UserError("\n".join(lines)) from error


def _explain(model: type[BaseModel], detail: ErrorDetails) -> str:
    location = [part for part in detail["loc"] if part != "[key]"]
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")
    if detail["type"] == "extra_forbidden":
        message = f"This key is unknown. {choices(str(location[-1]), _keys_at(model, location[:-1]))}"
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
