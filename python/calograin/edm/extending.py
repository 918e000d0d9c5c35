"""Copying an EDM4hep file whole, with more collections."""

import re
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from numpy.typing import DTypeLike

from calograin.edm.links import LINK_PREFIX
from calograin.edm.podio import TABLE_MEMBERS, StoredCollection
from calograin.edm.reader import EventFile
from calograin.edm.writer import Chunk, write
from calograin.errors import UserError


def extend(
    source: EventFile,
    path: Path,
    types: Mapping[str, str],
    parameters: Mapping[str, list[str]],
    chunks: Iterable[Chunk],
    members: Mapping[str, DTypeLike] | None = None,
) -> None:
    """Like `write`, but the collections and the parameters are added to a copy of all that `source` holds."""
    with source.reading():
        if obstacle := _obstacle(source, types):
            raise UserError(f"{source.path} cannot be kept whole: {obstacle}.")
        categories = source.podio.categories()
        tables = {name: list(map(_table_row, source.podio.stored_collections(name))) for name in categories}
    shutil.copyfile(source.path, path)
    write(path, types, parameters, chunks, members=members, existing=tables)


def _obstacle(source: EventFile, new_names: Iterable[str]) -> str | None:
    podio = source.podio
    if not podio.events.is_ttree:
        return "it is an RNTuple, to which ROOT cannot add collections"
    if "events" not in podio.categories():
        return "it has no table of collections, or has podio's layout of 2021"
    if "GPStringKeys" not in podio.events:
        return "it is from a podio before 1.0, which stored parameters in another way"
    if unknown := {member for member in podio.table_members() if member[0] != "_"} - set(TABLE_MEMBERS):
        return f"it is from a later podio, whose table of collections also has {', '.join(sorted(unknown))}"
    if taken := set(new_names) & set(source.collection_names.values()):
        return f"it has {', '.join(sorted(taken))} already"
    return None


def _table_row(stored: StoredCollection) -> dict[str, Any]:
    """Adds the type in which the data is stored, which older tables lack."""
    if stored.type.startswith(LINK_PREFIX):
        item = "podio::LinkData"
    elif user_data := re.fullmatch(r"podio::UserDataCollection<(.*)>", stored.type):
        item = user_data[1]
    else:
        item = stored.type.removesuffix("Collection") + "Data"
    return stored._asdict() | {"storage": f"std::vector<{item}>"}
