"""The signature by which a model knows hits of its design. Files and models store it, so it must never change."""

from dataclasses import replace

from calograin.files import digest
from calograin.readout.cellmap import CellMap
from calograin.readout.digitise import Digitisation
from calograin.readout.readout import WHOLE_ID, Collection


def design_record(collection: Collection) -> dict[str, str]:
    """What a file's provenance says of a collection under "designs". Both texts are empty for fine hits."""
    return {"signature": signature(collection), "description": "; ".join(map(str, collection.history))}


def signature(collection: Collection) -> str:
    """A digest of the cells and the digitisation, without the seed. It is empty for fine hits."""
    *earlier, last = [rule.digitisation for rule in collection.history] or [Digitisation()]
    if not all(digitisation.does_nothing for digitisation in earlier):
        # Cells that were summed after digitising depend on each stage.
        return digest(
            [rule.to_json() | {"digitisation": rule.digitisation.signed_json()} for rule in collection.history]
        )
    if not collection.applied_steps and last.does_nothing:
        return ""
    return digest(merging_tables(collection), last.signature_terms())


def possible_signatures(collection: Collection) -> tuple[str, str]:
    """A file that lacks the geometry signs the same design differently, since it cannot tell which cells exist."""
    return signature(collection), signature(replace(collection, geometry=None))


def merging_tables(collection: Collection) -> dict[str, list[list[int]]]:
    """What the history has done to each field that it names, however its steps were written."""
    encoding = collection.calorimeter.encoding if collection.calorimeter else collection.encoding
    tables = {}
    for table in CellMap(encoding or WHOLE_ID, collection.applied_steps).tables:
        values = collection.values_in_use(table.field.name)
        columns = slice(None) if values is None else values - table.first
        tables[table.field.name] = table.values[:, columns].tolist()
    return tables
