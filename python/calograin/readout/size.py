"""What a design takes to build."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter

import numpy as np

from calograin.edm.geometry import Absorber


@dataclass(frozen=True)
class Size:
    """Of one collection, or of several together."""

    channels: int
    sensor_area_m2: float
    exact: bool
    """False where the description is too old to say which cells exist, so that the figures are upper limits."""
    depth_mm: float | None = None
    depth_x0: float | None = None
    depth_lambda: float | None = None
    absorbers: tuple[Absorber, ...] | None = None
    """Those of the layers down to the last that is read."""
    layers: int | None = None
    """How many layers are left after selecting and summing. Those of several detectors add up."""
    in_front: Mapping[str, Sequence[float]] | None = field(default=None, compare=False)
    """As in Calorimeter."""
    shares: Mapping[str, "Size"] = field(default_factory=dict, compare=False)
    """What each collection adds to the channels, the sensors and the absorbers."""

    @classmethod
    def of_collections(cls, sizes: Mapping[str, "Size"]) -> "Size":
        """The total, with its shares. A plate that several collections list belongs to the one that ends first."""
        shares = dict(sizes)
        taken: set[Absorber] = set()
        for name, size in sorted(sizes.items(), key=lambda item: item[1].depth_mm or 0):
            if size.absorbers:
                shares[name] = replace(size, absorbers=tuple(each for each in size.absorbers if each not in taken))
                taken.update(each for each in size.absorbers if each.stack)
        return replace(cls.total(list(sizes.values())), shares=shares)

    @classmethod
    def total(cls, parts: Sequence["Size"]) -> "Size":
        """Of several collections. The depths of those in a row add up, and of those side by side the largest counts."""
        sums = cls(
            sum(part.channels for part in parts),
            sum(part.sensor_area_m2 for part in parts),
            all(part.exact for part in parts),
            layers=sum(part.layers or 0 for part in parts) if all(part.layers for part in parts) else None,
        )
        if len(parts) == 1 or not all(part.absorbers for part in parts):
            return parts[0] if len(parts) == 1 else sums
        # Collections that split a stack between them list the same plates, which count once.
        listed = [each for part in parts for each in part.absorbers or ()]
        absorbers = (
            *dict.fromkeys(each for each in listed if each.stack),
            *(each for each in listed if not each.stack),
        )
        # Older descriptions do not tell how detectors lie to each other.
        one_stack = any(absorbers == part.absorbers for part in parts)
        ends = _ends(parts) if one_stack or all(part.in_front is not None for part in parts) else []
        mm, x0, interactions = max(ends, default=(None, None, None))
        return replace(sums, absorbers=absorbers, depth_mm=mm, depth_x0=x0, depth_lambda=interactions)

    @property
    def absorber_kg(self) -> float | None:
        return sum(each.kg for each in self.absorbers) if self.absorbers else None

    def __str__(self) -> str:
        text = f"{'' if self.exact else 'at most '}{self.channels:,} channels, {self.sensor_area_m2:.4g} m² of sensors"
        if self.depth_mm is not None:
            text += f", {self.depth_mm:.4g} mm deep ({self.depth_x0:.3g} X0, {self.depth_lambda:.3g} λ)"
        if self.layers is not None:
            text += f", {self.layers} layer{'' if self.layers == 1 else 's'}"
        return text


def _ends(parts: Sequence[Size]) -> list[list[float]]:
    """Each part's mm, X0 and λ, with the whole of the others that lie in front. Interleaved parts have none."""
    owners = {each.stack: number for number, part in enumerate(parts) for each in part.absorbers or ()}
    ahead = {
        number: [(owners[name], depth) for name, depth in (part.in_front or {}).items() if name in owners]
        for number, part in enumerate(parts)
    }
    try:
        order = list(TopologicalSorter({n: [other for other, _ in ahead[n]] for n in ahead}).static_order())
    except CycleError:
        return []
    starts = np.zeros((len(parts), 3))
    for number in order:
        starts[number] = max(((starts[other] + depth).tolist() for other, depth in ahead[number]), default=0)
    return (starts + np.array([(part.depth_mm, part.depth_x0, part.depth_lambda) for part in parts])).tolist()
