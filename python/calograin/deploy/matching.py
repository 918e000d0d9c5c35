"""Checking that a file's hits are those that a model takes, and finding what merging they still need."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from calograin.edm.reader import EventFile
from calograin.errors import UserError
from calograin.readout.readout import Collection, Readout, Rule
from calograin.readout.signature import design_record, merging_tables, signature
from calograin.readout.steps import condition


def prepare(
    file: EventFile, card: dict[str, Any], names: Sequence[str] = (), encoding: str | None = None
) -> list[Readout]:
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
        collection = replace(Collection.of(file, name, encoding), clusters=each["clusters"])
        _check_cells(collection, each)
        readouts.append(Readout(collection, _remaining_rule(collection, each)))
    return readouts


def _check_cells(collection: Collection, expected: dict[str, Any]) -> None:
    if expected["encoding"] and not (collection.encoding and set(collection.encoding.names) == set(expected["fields"])):
        raise UserError(
            f"The model takes cell IDs encoded as {expected['encoding']}, and {collection.name} has "
            f"{collection.encoding or 'no encoding: give it with --encoding'}. The fields must be the same."
        )
    if collection.outline and expected["calorimeter"] and collection.outline != expected["calorimeter"]:
        raise UserError(
            f"The model is for {expected['calorimeter']}, and {collection.name} is from {collection.outline}. Use a "
            "model trained for this calorimeter."
        )


def _remaining_rule(collection: Collection, expected: dict[str, Any]) -> Rule:
    """Beside the hits that the model was made from and those of its design, this takes any that are partway there.

    Partway means that each field is merged as the model needs or not at all, and that nothing is digitised yet.
    """
    rule = Rule.from_json(expected["rule"])
    source = replace(collection, history=tuple(map(Rule.from_json, expected["history"])))
    target = replace(source, history=(*source.history, rule))
    if signature(collection) == signature(source):
        return rule
    if signature(collection) == signature(target):
        return Rule()

    done, steps = merging_tables(collection), target.applied_steps
    rest = tuple(step for step in steps if step.field not in done)
    undigitised = all(r.digitisation.does_nothing for r in (*collection.history, *source.history))
    partway = all(merging_tables(target).get(field) == table for field, table in done.items())
    if undigitised and partway and not (rest and any(map(condition, steps))):
        return Rule(rest, rule.digitisation)
    raise UserError(
        f"The model takes hits after '{expected['description']}', and {collection.name} has had "
        f"'{design_record(collection)['description'] or 'no merging'}'. Give it fine hits, or hits of its own design."
    )
