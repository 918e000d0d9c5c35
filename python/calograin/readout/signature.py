"""The signature by which a model knows hits of its design. Files and models store it, so it must never change."""

from dataclasses import asdict, replace
from typing import Any

from calograin.files import digest
from calograin.readout.cellmap import CellMap
from calograin.readout.digitise import Digitisation
from calograin.readout.readout import WHOLE_ID, Collection, Rule

# Signatures hold these fields of Digitisation whether they are set or not. Any other counts only where it is set.
_ALWAYS_HASHED = ("time_window", "gain_spread", "noise", "saturation", "adc_bits", "threshold", "dead_fraction", "seed")


def design_record(collection: Collection) -> dict[str, str]:
    """What a file's provenance says of a collection under "designs". Both texts are empty for fine hits."""
    return {"signature": signature(collection), "description": "; ".join(map(str, collection.history))}


def signature(collection: Collection) -> str:
    """A digest of the cells and the digitisation, without the seed. It is empty for fine hits."""
    *earlier, last = [rule.digitisation for rule in collection.history] or [Digitisation()]
    if any(map(digitises, earlier)):
        # Cells that were summed after digitising depend on each stage.
        return digest([_stage(rule) for rule in collection.history])
    if not collection.applied_steps and not digitises(last):
        return ""
    effects = _hashed_fields(replace(last, seed=0))
    numbers = [float(effects.pop(name) or 0) for name in _ALWAYS_HASHED]
    return digest(merging_tables(collection), numbers, *sorted(effects.items()))


def digitises(digitisation: Digitisation) -> bool:
    return replace(digitisation, seed=0) != Digitisation()


def merging_tables(collection: Collection) -> dict[str, list[list[int]]]:
    """What the history has done to each field that it names, however its steps were written."""
    encoding = collection.calorimeter.encoding if collection.calorimeter else collection.encoding
    tables = {}
    for table in CellMap(encoding or WHOLE_ID, collection.applied_steps).tables:
        values = collection.values_in_use(table.field.name)
        columns = slice(None) if values is None else values - table.first
        tables[table.field.name] = table.values[:, columns].tolist()
    return tables


def _hashed_fields(digitisation: Digitisation) -> dict[str, Any]:
    return {name: value for name, value in asdict(digitisation).items() if value or name in _ALWAYS_HASHED}


def _stage(rule: Rule) -> dict[str, Any]:
    return rule.to_json() | {"digitisation": _hashed_fields(rule.digitisation)}
