"""Whether two samples can be compared: they need the same beam and the same cells, and events of their own."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from calograin.edm.events import Events, total_energy
from calograin.edm.reader import EventFile
from calograin.errors import UserError
from calograin.readout.randomness import Keys, fingerprints, salted
from calograin.readout.readout import Collection

SAME_BEAM_P_VALUE = 1e-7
"""Samples of one beam fail so rarely that no seed a user will try is refused."""
ENERGY_TOLERANCE = 1e-3
"""Relative. It covers a gun that sets the momentum in place of the energy, and is well below what is compared."""
POSITION_TOLERANCE_MM = 1e-2
DIRECTION_TOLERANCE = 1e-4
FEWEST_REPEATS = 3
REPEATED_FRACTION = 0.01
"""Fewer repeated events than either of these may be chance, and hardly change the errors."""


def require_same_cells(first: EventFile, second: EventFile, name: str) -> None:
    one, other = Collection.of(first, name), Collection.of(second, name)
    grids = [each.geometry["grid"] for each in (one, other) if each.geometry]
    if one.encoding != other.encoding:
        cause = "different encodings"
    elif first.types[name] != second.types[name]:
        cause = "simulated hits in one and digitised hits in the other"
    elif one.history != other.history:
        cause = "different designs"
    elif any(grid != grids[0] for grid in grids):
        cause = "different cell grids"
    else:
        return
    raise UserError(f"The two samples have {cause} for {name}, so they cannot be compared.")


def known_differences(first: EventFile, second: EventFile) -> list[str]:
    """What the files record that makes their showers differ, besides how they were tracked."""
    keys = {"physics_list": "physics lists", "range_cut_mm": "range cuts"}
    # Another build may give one geometry another fingerprint.
    if first.provenance.get("versions") == second.provenance.get("versions"):
        keys["geometry_fingerprint"] = "geometries"
    recorded = first.provenance.keys() & second.provenance.keys()
    found = [
        words for key, words in keys.items() if key in recorded and first.provenance[key] != second.provenance[key]
    ]
    described = first.geometry.keys() & second.geometry.keys()
    if any(first.geometry[name].get("outline") != second.geometry[name].get("outline") for name in described):
        found.append("geometries")
    return list(dict.fromkeys(found))


def require_same_beam(first: EventFile, second: EventFile) -> None:
    one, other = _primaries(first), _primaries(second)
    particles = [", ".join(map(str, np.unique(each["PDG"]))) for each in (one, other)]
    if particles[0] != particles[1]:
        raise UserError(
            f"{first.path} has primaries with the PDG code {particles[0]}, and {second.path} with {particles[1]}. "
            "Compare samples of the same beam."
        )
    beams = _beam(one, _distance(first)), _beam(other, _distance(second))
    for (what, values, tolerance), (_, others, _) in zip(*beams, strict=True):
        if _differ(values, others, tolerance):
            raise UserError(
                f"The primaries differ in {what}: {_extent(values)} in {first.path}, and {_extent(others)} in "
                f"{second.path}. Compare samples of the same beam."
            )


def _primaries(file: EventFile) -> NDArray[np.void]:
    if not file.events:
        raise UserError(f"{file.path} has no events.")
    chunks = []
    for events in file.chunks():
        if (np.diff(events.primary_offsets) != 1).any():
            raise UserError(f"Comparing showers needs exactly one primary in each event, which {file.path} lacks.")
        chunks.append(events.primaries)
    return np.concatenate(chunks)


def _distance(file: EventFile) -> float:
    """How far its primaries flew to the gun's position, in mm."""
    return (file.provenance.get("gun") or {}).get("distance_mm", 0)


def _beam(primaries: NDArray[np.void], distance: float) -> Iterator[tuple[str, NDArray[np.float64], float]]:
    """Each quantity of the beam: its name, its values, and a difference that does not matter."""
    energy = total_energy(primaries)
    yield "energy [GeV]", energy, ENERGY_TOLERANCE * energy.min()
    direction = primaries["momentum"] / np.linalg.norm(primaries["momentum"], axis=1, keepdims=True)
    # Far upstream, the spread in angle hides that in position.
    arrival = primaries["vertex"] + distance * direction
    for at, axis in enumerate("xyz"):
        yield f"their starting {axis} [mm]", primaries["vertex"][:, at], POSITION_TOLERANCE_MM
        yield f"their direction's {axis}", direction[:, at], DIRECTION_TOLERANCE
        yield f"their {axis} at the gun's position [mm]", arrival[:, at], POSITION_TOLERANCE_MM


def _differ(one: NDArray[np.float64], other: NDArray[np.float64], tolerance: float) -> bool:
    """Kolmogorov and Smirnov's test, blind to shifts within the tolerance."""
    fixed = [len(values) > 1 and np.ptp(values) <= tolerance for values in (one, other)]
    if all(fixed):
        return bool(abs(one.mean() - other.mean()) > tolerance)
    one, other = np.sort(one), np.sort(other)
    distance = max(
        (np.arange(1, len(low) + 1) / len(low) - np.searchsorted(high, low + tolerance, "right") / len(high)).max()
        for low, high in ((one, other), (other, one))
    )
    effective_events = len(one) * len(other) / (len(one) + len(other))
    return bool(np.exp(-2 * effective_events * max(distance, 0) ** 2) < SAME_BEAM_P_VALUE)


def _extent(values: NDArray[np.float64]) -> str:
    low, high = f"{values.min():.4g}", f"{values.max():.4g}"
    return low if low == high else f"{low} to {high} with a mean of {values.mean():.4g}"


def event_identities(events: Events) -> Keys:
    """Shape (events, 2): a hash of each event's hits, which is zero if it has none, and its number."""
    hashes = [
        np.where(np.diff(hits.offsets), salted(fingerprints(hits), name), 0) for name, hits in events.hits.items()
    ]
    return np.column_stack([np.sum(hashes, axis=0, dtype=np.uint64), events.header["eventNumber"]])


def require_independent(reference: Keys, candidate: Keys) -> None:
    """Refuse samples that repeat events, as jobs with one seed do. The arguments are their event_identities.

    Coarse or nearly empty events can be alike by chance. Such a pattern turns up under several event numbers, while a
    copy has the number of its original.
    """
    patterns, numbers = np.unique(np.unique(np.concatenate([reference, candidate]), axis=0)[:, 0], return_counts=True)
    telling = patterns[(numbers == 1) & (patterns != 0)]
    first, second = (sample[np.isin(sample[:, 0], telling), 0] for sample in (reference, candidate))
    repeats = {
        "The two samples share {} events": np.isin(second, first).sum(),
        "The reference repeats {} of its events": len(first) - len(np.unique(first)),
        "The candidate repeats {} of its events": len(second) - len(np.unique(second)),
    }
    events = min(len(reference), len(candidate))
    for words, count in repeats.items():
        if count >= max(min(FEWEST_REPEATS, events), REPEATED_FRACTION * events):
            raise UserError(f"{words.format(count)}, so the errors would be wrong. Give every job a seed of its own.")
