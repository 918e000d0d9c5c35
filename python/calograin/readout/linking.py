"""The collections that lead from each merged hit back to its fine hits."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from calograin.edm.events import CLUSTER, LINK, OBJECT_ID, Hits, Offsets, offsets_from, owners
from calograin.edm.links import collection_id, find_links, link_type, object_ids
from calograin.edm.reader import EventFile
from calograin.edm.writer import Column
from calograin.errors import UserError
from calograin.readout.digitise import energy_before
from calograin.readout.merge import Merger
from calograin.readout.readout import Readout

Indices = NDArray[np.int64]


class Parts(NamedTuple):
    """The fine hits that merged hits hold, in the order of the merged hits. Indices count through a whole chunk."""

    merged: Indices
    fine: Indices
    share: NDArray[np.float64]
    """Of the energy of all that merged hit's fine hits, or equal if they have none."""


def find_parts(readout: Readout, fine: Hits, merged: Hits) -> Parts:
    """A fine hit is part of nothing if it is not selected, comes too late, or lies in a cell that is not read."""
    # Merging each hit as an event of its own gives its merged cell, or no hit if it is not selected.
    alone = Merger(readout.cell_map)(Hits(np.arange(len(fine.energy) + 1), fine.cell_id, fine.energy))
    selected = owners(alone.offsets)

    # One number stands for a cell in an event.
    cells, codes = np.unique(np.concatenate([merged.cell_id, alone.cell_id]), return_inverse=True)
    events = np.concatenate([owners(merged.offsets), owners(fine.offsets)[selected]])
    merged_keys, fine_keys = np.split(events * len(cells) + codes, [len(merged.cell_id)])
    target, member = _matches(merged_keys, fine_keys)
    source = selected[member]

    energy = fine.energy
    if window := readout.rule.digitisation.time_window:
        energy, arrived = energy_before(fine, window, readout.collection.name)
        target, source = target[arrived[source]], source[arrived[source]]
    totals = np.bincount(target, energy[source])[target]
    equal = 1 / np.bincount(target)[target]
    return Parts(target, source, np.divide(energy[source], totals, out=equal, where=totals != 0))


def _matches(keys: Indices, others: Indices) -> tuple[Indices, Indices]:
    """All pairs (i, j) with keys[i] == others[j], in the order of i and then of j."""
    order = np.argsort(others, kind="stable")
    first, last = (np.searchsorted(others[order], keys, side) for side in ("left", "right"))
    ranges = offsets_from(last - first)
    key = owners(ranges)
    return key, order[first[key] + np.arange(len(key)) - ranges[key]]


class Linker:
    """Makes the collections that tie one readout's hits to those of the file.

    EDM4hep links a calorimeter hit only to a simulated one. So digitised fine hits are gathered in a cluster for each
    merged hit instead, and where the file links them to simulated hits, the merged hits are linked to those.
    """

    def __init__(self, file: EventFile, readout: Readout) -> None:
        self._file, self._readout = file, readout
        name, merged = readout.collection.name, readout.merged.name
        self._links, self._clusters = f"{merged}Links", f"{merged}Parts"
        self._merged_id = collection_id(merged)
        self._fine_id = next((key for key, known in file.collection_names.items() if known == name), 0)
        struct = file.podio.events.structs()[name]
        if not struct.startswith("edm4hep::"):
            raise UserError(f"EDM4hep has no relation that can point at {name}, whose type is {struct}. Omit --keep.")
        self._simulated = file.types[name] == "SimCalorimeterHit"
        self._truth = [] if self._simulated else find_links(file, "CalorimeterHit", "SimCalorimeterHit")

        self.types: dict[str, str] = {}
        self.members: dict[str, np.dtype[np.void]] = {}
        if not self._simulated:
            self.types[self._clusters] = "Cluster"
            self.members[f"_{self._clusters}_hits"] = OBJECT_ID
        if self._simulated or self._truth:
            self.types[self._links] = link_type("CalorimeterHit", "SimCalorimeterHit")
            self.members |= {f"_{self._links}_{end}": OBJECT_ID for end in ("from", "to")}

    def __call__(self, fine: Hits, merged: Hits, start: int) -> dict[str, Column]:
        """The columns for a chunk whose first event is the file's event `start`."""
        parts = find_parts(self._readout, fine, merged)
        fine_ids = object_ids(_within_event(parts.fine, fine.offsets), self._fine_id)
        if self._simulated:
            return self._link_columns(merged, parts.merged, fine_ids, parts.share)
        columns = self._cluster_columns(merged, parts, fine_ids)
        return columns | self._truth_columns(fine, merged, parts, start) if self._truth else columns

    def _link_columns(
        self, merged: Hits, source: Indices, targets: NDArray[np.void], weights: NDArray[np.float64]
    ) -> dict[str, Column]:
        offsets = np.searchsorted(source, merged.offsets)
        links = np.empty(len(source), LINK)
        links["weight"] = weights
        return {
            self._links: (offsets, links),
            f"_{self._links}_from": (offsets, object_ids(_within_event(source, merged.offsets), self._merged_id)),
            f"_{self._links}_to": (offsets, targets),
        }

    def _cluster_columns(self, merged: Hits, parts: Parts, fine_ids: NDArray[np.void]) -> dict[str, Column]:
        part_offsets = np.searchsorted(parts.merged, np.arange(len(merged.energy) + 1))
        event_offsets = part_offsets[merged.offsets]
        event_start = event_offsets[owners(merged.offsets)]
        clusters = np.zeros(len(merged.energy), CLUSTER)
        clusters["energy"], clusters["position"] = merged.energy, merged.position
        # The hits are a cluster's last relation.
        clusters["ranges"][:, -2] = part_offsets[:-1] - event_start
        clusters["ranges"][:, -1] = part_offsets[1:] - event_start
        return {self._clusters: (merged.offsets, clusters), f"_{self._clusters}_hits": (event_offsets, fine_ids)}

    def _truth_columns(self, fine: Hits, merged: Hits, parts: Parts, start: int) -> dict[str, Column]:
        """Follow the file's own links from the fine hits. Weights multiply."""
        stop = start + fine.events
        sources, targets, weights = [], [], []
        for branches in self._truth:
            offsets, source = self._file.relation(branches.source, start, stop)
            ours = (source["collectionID"] == self._fine_id) & (source["index"] >= 0)
            sources.append((fine.offsets[owners(offsets)] + source["index"])[ours])
            targets.append(self._file.relation(branches.target, start, stop)[1][ours])
            weights.append(self._file.column(f"{branches.name}.weight", start, stop)[1][ours])
        linked, simulated, weight = map(np.concatenate, (sources, targets, weights))

        # A file may have a link twice: in its detector's collection, and in one for all detectors.
        _, distinct = np.unique(np.column_stack([linked, simulated.view(np.int64)]), axis=0, return_index=True)
        part, at = _matches(parts.fine, linked[distinct])
        link = distinct[at]
        return self._link_columns(merged, parts.merged[part], simulated[link], parts.share[part] * weight[link])


def _within_event(indices: Indices, offsets: Offsets) -> Indices:
    return indices - offsets[owners(offsets)[indices]]
