"""How a file was made, also where hadd joined it from several."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from calograin.errors import UserError

Provenance = dict[str, Any]

MUST_AGREE = {
    "readouts": "designs",
    "geometry_fingerprint": "geometries",
    "physics_list": "physics lists",
    "range_cut_mm": "range cuts",
    "model": "models",
}
"""The keys in which the parts of one sample cannot differ, and the words for them."""

OF_ONE_JOB = ("seed", "first_event", "events_requested")


def joint_provenance(parts: Sequence[Provenance], path: Path) -> Provenance:
    """What holds for all of a file's parts. The rest, like the seeds, is listed for each under "parts"."""
    if len(parts) <= 1:
        return parts[0] if parts else {}
    if not any(parts):
        return {}
    _check_agreement(parts, path)
    jobs = [job for part in parts for job in jobs_of(part)]
    shared = {
        key: value
        for key, value in jobs[0].items()
        if key not in OF_ONE_JOB and all(job.get(key) == value for job in jobs)
    }
    own = [{key: value for key, value in job.items() if key not in shared} for job in jobs]
    joint = shared | {"format": max(part.get("format", 1) for part in parts)}
    if any(own):
        joint["parts"] = own
    # A joined file is not full Geant4 unless all its parts are.
    if any(job.get("kind") == "library" for job in jobs):
        joint["kind"] = "library"
    if any(part.get("time_edges_ns") for part in parts):
        joint["time_edges_ns"] = _common_edges(parts, path)
    return joint


def jobs_of(provenance: Provenance) -> list[Provenance]:
    """The provenance of each simulation in a file, which may have been made from a joined one."""
    shared = {key: value for key, value in provenance.items() if key != "parts"}
    return [shared | own for own in provenance.get("parts", [{}])]


def _check_agreement(parts: Sequence[Provenance], path: Path) -> None:
    if not all(parts):
        raise UserError(f"{path} was joined from files of calograin's and from others. Use those files separately.")
    for key, words in MUST_AGREE.items():
        if any(part.get(key) != parts[0].get(key) for part in parts):
            raise UserError(f"{path} was joined from files of different {words}. Use those files separately.")


def _common_edges(parts: Sequence[Provenance], path: Path) -> list[float]:
    """A time window is exact only at an edge that all the binned parts have."""
    common = set.intersection(*(set(part["time_edges_ns"]) for part in parts if part.get("time_edges_ns")))
    if not common:
        raise UserError(f"{path} was joined from files that share no time edge. Use those files separately.")
    return sorted(common)


def repeated_events(provenance: Provenance) -> int:
    """How many events of a joined file are copies of others, since their jobs had the same seed and gun."""
    spans: dict[str, list[tuple[int, int]]] = {}
    for job in jobs_of(provenance):
        if job.get("gun") and all(key in job for key in OF_ONE_JOB):
            stream = repr([job.get(key) for key in ("seed", "gun", "kind", "tracking")])
            spans.setdefault(stream, []).append((job["first_event"], job["first_event"] + job["events_requested"]))
    repeated = 0
    for stream_spans in spans.values():
        seen_up_to = 0
        for start, stop in sorted(stream_spans):
            repeated += max(min(stop, seen_up_to) - start, 0)
            seen_up_to = max(seen_up_to, stop)
    return repeated
