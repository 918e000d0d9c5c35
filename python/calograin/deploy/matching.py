"""Checking that a file's hits are those that a model takes, and finding what merging they still need."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from calograin.edm.encoding import Encoding
from calograin.edm.reader import EventFile
from calograin.errors import UserError
from calograin.readout.cellmap import CellMap
from calograin.readout.channels import Channels
from calograin.readout.digitise import Digitisation
from calograin.readout.readout import Collection, Readout, Rule
from calograin.readout.steps import Keep, Select, Values, condition


def prepare(file: EventFile, card: dict[str, Any], names: Sequence[str] = (), encoding: str | None = None) -> list[Readout]:
    """For each collection of a model, the readout that takes the file's hits to its design."""
    expected = card["collections"]
    if not names:
        known = file.hit_collections
        found = [next((n for n in (each["name"], f"{each['name']}Merged") if n in known), None) for each in expected]
        names = [name for name in found if name] if all(found) else known if len(known) == 1 else []
    if len(names) != len(expected):
        raise UserError(
            f"The model takes {', '.join(each['name'] for each in expected)}, and {file.path} has "
            f"{', '.join(file.hit_collections) or 'no hits'}. Name {len(expected)} with --collection, in that order."
        )
    file.choose_collections(names)
    readouts = []
    for name, each in zip(names, expected, strict=True):
        collection = Collection.of(file, name, encoding or (None if file.stored_encoding(name) else each["encoding"]))
        _check_cells(collection, each)
        readouts.append(Readout(collection, _remaining_rule(collection, each)))
    return readouts


def _check_cells(collection: Collection, expected: dict[str, Any]) -> None:
    def fields(encoding: Encoding | None) -> list[str]:
        return sorted(encoding.names) if encoding else []

    if expected["encoding"] and fields(collection.encoding) != fields(Encoding.parse(expected["encoding"])):
        raise UserError(
            f"The model takes cell IDs with the fields {expected['encoding']}, and {collection.name} has "
            f"{collection.encoding}. Use a model trained for this readout."
        )
    outline = collection.calorimeter and collection.calorimeter.outline()
    if outline and expected["calorimeter"] and outline != expected["calorimeter"]:
        raise UserError(
            f"The model is for {expected['calorimeter']}, and {collection.name} is from {outline}. Use a model trained "
            "for this calorimeter."
        )


def _remaining_rule(collection: Collection, expected: dict[str, Any]) -> Rule:
    """Each field must be merged as the model needs or not at all, and digitising must come after all merging."""
    wanted = [Rule.from_json(rule) for rule in (*expected["history"], expected["rule"])]
    done = collection.history
    if list(done) == wanted[: len(done)] and len(wanted) - len(done) <= 1:
        return wanted[-1] if len(done) < len(wanted) else Rule()

    mismatch = UserError(
        f"The model takes hits after '{'; '.join(map(str, wanted))}', and {collection.name} has had "
        f"'{'; '.join(map(str, done)) or 'no merging'}'. Give it the hits that it was trained from."
    )
    if any(rule.digitisation != Digitisation(seed=rule.digitisation.seed) for rule in (*wanted[:-1], *done[:-1])):
        raise mismatch
    steps = tuple(step for rule in wanted for step in rule.steps)
    fine = Encoding.parse(expected["encoding"]) if expected["encoding"] else Encoding(())
    have, need = CellMap(fine, collection.applied_steps), CellMap(fine, steps)
    for table in have.tables:
        target = need.table(table.field.name)
        values = _values_in_use(collection, table.field.name)
        cells = slice(None) if values is None else values - table.first
        if target is None or not np.array_equal(table.values[:, cells], target.values[:, cells]):
            raise mismatch
    rest = tuple(step for step in steps if have.table(step.field) is None)
    if rest and have.tables and any(map(condition, steps)):
        raise mismatch

    applied, digitisation = done[-1].digitisation if done else Digitisation(), wanted[-1].digitisation
    sums_more = not all(isinstance(step, Select | Keep) for step in rest)
    if applied.only_threshold and applied.threshold is None:
        return Rule(rest, digitisation)
    if sums_more:
        raise mismatch
    if replace(applied, seed=0) == replace(digitisation, seed=0):
        return Rule(rest)
    if applied.only_threshold and digitisation.only_threshold and (applied.threshold or 0) <= (digitisation.threshold or 0):
        return Rule(rest, digitisation)
    raise mismatch


def _values_in_use(collection: Collection, field: str) -> Values | None:
    """The fine values that the geometry has. Rules that agree on them are the same rule, like 3:120:4 and 3::4."""
    calorimeter = collection.calorimeter
    return calorimeter and Channels(calorimeter, CellMap(calorimeter.encoding, ())).values(field)
