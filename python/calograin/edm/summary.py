"""What a file holds: everything needed to write a study of it."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from calograin.edm.events import total_energy
from calograin.edm.reader import EventFile, Request


def _widen(limits: list[Any] | None, values: np.ndarray) -> list[Any] | None:
    both = [*(limits or []), *([values.min().item(), values.max().item()] if len(values) else [])]
    return [min(both), max(both)] if both else None


def summarise(path: Path | str) -> dict[str, Any]:
    """Totals over a file, as `calograin inspect --json` prints them. A range is [lowest, highest], or None."""
    with EventFile(path) as file:
        encodings = {name: file.encoding(name) for name in file.hit_collections}
        collections: dict[str, dict[str, Any]] = {
            name: {
                "type": file.types[name],
                "encoding": file.stored_encoding(name),
                "hits": 0,
                "energy_gev": 0.0,
                "fields": dict.fromkeys(encoding.names if encoding else []),
            }
            for name, encoding in encodings.items()
        }
        clusters = {name: {"clusters": 0, "energy_gev": 0.0} for name, kind in file.types.items() if kind == "Cluster"}
        done = 0
        particles: Counter[int] = Counter()
        per_event = energies = None
        for events in file.chunks([Request(name, positions=False) for name in collections]):
            particles.update(events.primaries["PDG"].tolist())
            per_event = _widen(per_event, np.diff(events.primary_offsets))
            energies = _widen(energies, total_energy(events.primaries))
            for name, hits in events.hits.items():
                totals, encoding = collections[name], encodings[name]
                totals["hits"] += len(hits.energy)
                totals["energy_gev"] += float(hits.energy.sum(dtype=np.float64))
                for field, limits in totals["fields"].items():
                    assert encoding is not None
                    totals["fields"][field] = _widen(limits, encoding[field].decode(hits.cell_id))
            for name, sums in clusters.items():
                _, energy = file.column(f"{name}.energy", done, done + len(events))
                sums["clusters"] += len(energy)
                sums["energy_gev"] += float(energy.sum(dtype=np.float64))
            done += len(events)
        return {
            "events": file.events,
            "collections": collections,
            "unreadable": file.unreadable,
            "clusters": clusters,
            "primaries": {"per_event": per_event, "energy_gev": energies, "pdg": dict(particles.most_common())},
            "provenance": file.provenance or None,
        }
