"""podio's file layouts, from 2021 to RNTuple, behind one way to read a column."""

import re
import struct
from pathlib import Path
from typing import Any

import awkward as ak
import uproot
from numpy.typing import NDArray

from calograin.edm.events import Offsets, offsets_from
from calograin.errors import UserError

_DATA_TYPE = re.compile(r"(?:std::)?vector<edm4hep::(\w+)Data>")


class Tree:
    """A TTree or an RNTuple. A column is named like "Hits.position.x" in both."""

    def __init__(self, source: Any) -> None:
        self._source = source
        self._is_tree = isinstance(source, uproot.TTree)
        if self._is_tree:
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

    def nested(self, column: str, start: int = 0, stop: int | None = None) -> ak.Array:
        if self._is_tree:
            return self._columns[column].array(entry_start=start, entry_stop=stop, array_cache=None)
        array = self._source.arrays(filter_name=column, entry_start=start, entry_stop=stop, array_cache=None)
        return array[tuple(column.split("."))]

    def flat(self, column: str, start: int, stop: int) -> tuple[Offsets, NDArray[Any]]:
        lists = self.nested(column, start, stop)
        return offsets_from(ak.to_numpy(ak.num(lists))), ak.to_numpy(ak.flatten(lists))

    def collections(self) -> dict[str, str]:
        """Each collection's EDM4hep type, such as "SimCalorimeterHit"."""
        matches = {name: _DATA_TYPE.fullmatch(type_name) for name, type_name in self.type_names.items()}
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

    def _tree(self, name: str) -> Tree | None:
        return Tree(self._file[name]) if name in self._classes else None

    def rewritten(self) -> bool:
        """Whether podio or hadd wrote this file. Both pass on the metadata of their inputs, calograin's included."""
        tree = self._tree("podio_metadata")
        if tree is None or tree.entries != 1:
            return True
        return "EDMDefinitions" in tree

    def string_parameters(self) -> dict[str, list[str]]:
        """The distinct values of each parameter in the metadata. hadd leaves one entry per input file."""
        tree = self._tree("metadata")
        parameters: dict[str, dict[str, None]] = {}
        for keys, values in (("GPStringKeys", "GPStringValues"), ("_stringMap.first", "_stringMap.second")):
            if tree is not None and keys in tree:
                for names, lists in zip(tree.nested(keys).tolist(), tree.nested(values).tolist(), strict=True):
                    for name, texts in zip(names, lists, strict=True):
                        parameters.setdefault(name, {}).update(dict.fromkeys(texts))
        return {name: list(texts) for name, texts in parameters.items()}

    def collection_names(self) -> dict[int, str]:
        """The collection that each ID in a relation stands for."""
        layouts = [
            ("podio_metadata", "events___CollectionTypeInfo.collectionID", "events___CollectionTypeInfo.name"),
            ("podio_metadata", "events___idTable/m_collectionIDs", "events___idTable/m_names"),
            ("podio_metadata", "events___idTable", "events_collectionNames"),
            ("metadata", "CollectionIDs/m_collectionIDs", "CollectionIDs/m_names"),
        ]
        for name, ids, names in layouts:
            tree = self._tree(name)
            if tree is not None and ids in tree and names in tree:
                return dict(zip(tree.nested(ids)[0].tolist(), tree.nested(names)[0].tolist(), strict=True))
        return {}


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
