"""podio's file layouts, from 2021 to RNTuple, behind one way to read a column."""

import re
import struct
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import awkward as ak
import uproot
from numpy.typing import NDArray

from calograin.edm.events import Offsets, offsets_from
from calograin.errors import UserError

_STRUCT = re.compile(r"(?:std::)?vector<([\w:]+?)(?:Data)?>")
_TABLE = "___CollectionTypeInfo"
TABLE_MEMBERS = ("collectionID", "dataType", "isSubset", "schemaVersion", "name", "storageType")
"""Those of a table of collections since podio 1.3. Before, it was a tuple of the first four."""


class StoredCollection(NamedTuple):
    """A row of podio's table of the collections in a category."""

    id: int
    type: str
    """Like "edm4hep::ClusterCollection"."""
    subset: bool
    schema: int
    name: str


class Tree:
    """A TTree or an RNTuple. A column is named like "Hits.position.x" in both."""

    def __init__(self, source: Any) -> None:
        self._source = source
        self.is_ttree = isinstance(source, uproot.TTree)
        if self.is_ttree:
            # A split member is named after its collection, or else needs the path to tell it from others.
            self._columns = {key: b for path, b in source.iteritems() for key in (b.name, path)}
            self.type_names = {branch.name: branch.typename for branch in source.branches}
        else:
            self._columns = dict.fromkeys(source.keys())
            records = enumerate(source.field_records)
            self.type_names = {r.field_name: r.type_name for index, r in records if r.parent_field_id == index}
        self.entries = int(source.num_entries)

    def __contains__(self, column: str) -> bool:
        return column in self._columns

    def members(self, name: str) -> list[str]:
        """Those of a vector of structs, like "energy" and "position.x"."""
        return [column.removeprefix(f"{name}.") for column in self._columns if column.startswith(f"{name}.")]

    def tuple_strings(self, column: str) -> list[str]:
        """The first entry of the string in a vector of tuples, whose layout uproot does not work out for podio's."""
        branch = self._columns[column]
        strings = uproot.containers.AsArray(True, False, uproot.containers.AsString(False), ())
        return branch.array(uproot.AsObjects(strings, branch), entry_stop=1)[0].tolist()

    def nested(self, column: str, start: int = 0, stop: int | None = None) -> ak.Array:
        if self.is_ttree:
            return self._columns[column].array(entry_start=start, entry_stop=stop, array_cache=None)
        array = self._source.arrays(filter_name=column, entry_start=start, entry_stop=stop, array_cache=None)
        return array[tuple(column.split("."))]

    def flat(self, column: str, start: int, stop: int) -> tuple[Offsets, NDArray[Any]]:
        lists = self.nested(column, start, stop)
        return offsets_from(ak.to_numpy(ak.num(lists))), ak.to_numpy(ak.flatten(lists))

    def structs(self) -> dict[str, str]:
        """The type of each vector's items, such as "edm4hep::SimCalorimeterHit"."""
        matches = {name: _STRUCT.fullmatch(type_name) for name, type_name in self.type_names.items()}
        return {name: match[1] for name, match in matches.items() if match}


class PodioFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        _check_root_header(path)
        # A file object keeps uproot from mapping the file into memory, and from reading a colon in its name as a URL.
        self._stream = path.open("rb")
        try:
            self._file = uproot.open(self._stream, object_cache=None, array_cache=None)
            self._classes = self._file.classnames(cycle=False)
            self._check_layout()
            self.events = Tree(self._file["events"])
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._stream.close()

    def _check_layout(self) -> None:
        if "Experimental" in self._classes.get("events", ""):
            raise UserError(
                f"{self.path} is in a pre-1.0 RNTuple format, which cannot be read. Write it again as a TTree, or "
                "with ROOT 6.34 or later."
            )
        if "events" in self._classes:
            return
        if "EVENT" in self._classes:
            raise UserError(
                f"{self.path} is in DD4hep's native format, not EDM4hep. A ddsim built without EDM4hep writes that "
                "whatever the file's name. Simulate with --steeringFile $(calograin path steering)."
            )
        if not self._classes:
            raise UserError(f"{self.path} is truncated: the job that wrote it never closed it. Run that job again.")
        raise UserError(f"{self.path} is not an EDM4hep file: it has no 'events', only {', '.join(self._classes)}.")

    def tree(self, name: str) -> Tree | None:
        return Tree(self._file[name]) if name in self._classes else None

    @cached_property
    def bookkeeping(self) -> Tree | None:
        """podio's own tree. It has one entry, or one for each file that hadd joined."""
        return self.tree("podio_metadata")

    def rewritten(self) -> bool:
        """Whether podio or hadd wrote this file. Both pass on the metadata of their inputs, calograin's included."""
        tree = self.bookkeeping
        if tree is None or tree.entries != 1:
            return True
        return "EDMDefinitions" in tree and "WrittenByCalograin" not in tree

    def string_parameters(self) -> list[dict[str, list[str]]]:
        """The parameters in the metadata. hadd leaves one set for each input file."""
        tree = self.tree("metadata")
        for keys, values in (("GPStringKeys", "GPStringValues"), ("_stringMap.first", "_stringMap.second")):
            if tree is not None and keys in tree:
                entries = zip(tree.nested(keys).tolist(), tree.nested(values).tolist(), strict=True)
                return [dict(zip(names, texts, strict=True)) for names, texts in entries]
        return []

    def collection_names(self, category: str = "events") -> list[dict[int, str]]:
        """The collection that each ID in a relation stands for. hadd leaves one such table for each input file."""
        layouts = [
            (self.bookkeeping, f"{category}{_TABLE}.collectionID", f"{category}{_TABLE}.name"),
            (self.bookkeeping, f"{category}___idTable/m_collectionIDs", f"{category}___idTable/m_names"),
            (self.bookkeeping, f"{category}___idTable", f"{category}_collectionNames"),
        ]
        if self.bookkeeping is None:
            layouts = [(self.tree("metadata"), "CollectionIDs/m_collectionIDs", "CollectionIDs/m_names")]
        for tree, ids, names in layouts:
            if tree is not None and ids in tree and names in tree:
                entries = zip(tree.nested(ids).tolist(), tree.nested(names).tolist(), strict=True)
                return [dict(zip(*entry, strict=True)) for entry in entries]
        return []

    def categories(self) -> list[str]:
        names = self.bookkeeping.type_names if self.bookkeeping else ()
        return [name.removesuffix(_TABLE) for name in names if name.endswith(_TABLE)]

    def table_members(self, category: str = "events") -> list[str]:
        return self.bookkeeping.members(category + _TABLE) if self.bookkeeping else []

    def stored_collections(self, category: str = "events") -> list[StoredCollection]:
        """Empty where the layout is too old to say."""
        tree, table = self.bookkeeping, category + _TABLE
        members = self.table_members(category)
        if tree is not None and "dataType" in members:
            columns = [tree.nested(f"{table}.{member}", 0, 1)[0].tolist() for member in TABLE_MEMBERS[:5]]
        elif tree is not None and tree.is_ttree and "_3" in members:
            ids, subsets, schemas = (tree.nested(f"{table}._{at}", 0, 1)[0].tolist() for at in (0, 2, 3))
            names = self.collection_names(category)[0]
            types = tree.tuple_strings(f"{table}._1") if ids else []
            columns = [ids, types, subsets, schemas, [names[each] for each in ids]]
        else:
            return []
        return [StoredCollection(*row) for row in zip(*columns, strict=True)]


def _check_root_header(path: Path) -> None:
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    with path.open("rb") as file:
        header = file.read(20)
    if len(header) < 20 or header[:4] != b"root":
        raise UserError(f"{path} is {'not a ROOT file' if header else 'empty'}. Give an EDM4hep file.")
    (version,) = struct.unpack(">i", header[4:8])
    (size,) = struct.unpack_from(">q" if version >= 1_000_000 else ">i", header, 12)
    if path.stat().st_size < size:
        raise UserError(
            f"{path} is truncated: it has {path.stat().st_size} of its {size} bytes. Copy or write it again."
        )
