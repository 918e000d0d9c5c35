"""The classical shower shapes, as an analysis would feed them to boosted trees. For layers across the z axis."""

import numpy as np
from calograin.edm.events import owners
from calograin.estimators.inputs import Inputs
from numpy.typing import NDArray

Floats = NDArray[np.float64]

DEPTH_EDGES = (0.03, 0.15, 0.35, 0.65)
"""The share of the shower's own energy before each boundary between ranges of depth."""
RADII_MM = (3, 6, 12, 22, 32, 45, 65)
WINDOWS_MM = (12, 30, 1000)
FAR_MM = (10, 25, 45)
SECTORS = 12
TINY = 1e-12


class Groups:
    """Sums and choices over the hits of each group."""

    def __init__(self, group: NDArray[np.int64], count: int) -> None:
        self.group, self.count = group, count

    def sum(self, values: Floats) -> Floats:
        return np.bincount(self.group, values, self.count)

    def mean(self, values: Floats, weights: Floats) -> Floats:
        return self.sum(values * weights) / (self.sum(weights) + TINY)

    def largest(self, values: Floats) -> Floats:
        found = np.zeros(self.count)
        np.maximum.at(found, self.group, values)
        return found

    def at_largest(self, values: Floats, key: Floats) -> Floats:
        return self.mean(values, (key == self.largest(key)[self.group]) * (key > 0.0))


def from_axis(events: Groups, energy: Floats, position: Floats) -> tuple[Floats, Floats]:
    """Each hit's x and y from a line that is fitted three times, with less and less weight for the halo."""
    x, y, z = position.T
    weights = energy
    for _ in range(3):
        depth = z - events.mean(z, weights)[events.group]
        lever = events.mean(depth**2, weights) + 1
        u, v = (
            each
            - events.mean(each, weights)[events.group]
            - depth * (events.mean(each * depth, weights) / lever)[events.group]
            for each in (x, y)
        )
        weights = energy / (1 + (u**2 + v**2) / 10**2)
    return u, v


def transverse_shapes(groups: Groups, energy: Floats, u: Floats, v: Floats) -> list[Floats]:
    total = groups.sum(energy) + TINY
    radius = np.hypot(u, v)
    shapes = [total, groups.sum(np.ones_like(energy))]
    for window in WINDOWS_MM:
        weights = energy * (radius < window)
        du, dv = (each - groups.mean(each, weights)[groups.group] for each in (u, v))
        uu, vv, uv = (groups.mean(each, weights) for each in (du * du, dv * dv, du * dv))
        split = np.hypot(uu - vv, 2 * uv)
        skew = np.hypot(*(groups.mean(each * (du**2 + dv**2), weights) for each in (du, dv)))
        centre = np.hypot(groups.mean(u, weights), groups.mean(v, weights))
        shapes += [uu + vv + split, uu + vv - split, split / (uu + vv + TINY), skew, centre]

    hot_u, hot_v = (groups.at_largest(each, energy) for each in (u, v))
    from_hottest = np.hypot(u - hot_u[groups.group], v - hot_v[groups.group])
    shapes += [groups.largest(energy) / total, np.hypot(hot_u, hot_v)]
    shapes += [groups.sum(energy * (from_hottest < limit)) / total for limit in RADII_MM]
    shapes += [groups.sum(energy * (radius > limit)) / total for limit in RADII_MM[2:]]

    # A second shower: the hottest cell and the fullest sector beyond a distance.
    sector = ((np.arctan2(v, u) / (2 * np.pi) + 0.5) * SECTORS).astype(int) % SECTORS
    for limit in FAR_MM:
        outer = energy * (from_hottest > limit)
        sectors = np.bincount(groups.group * SECTORS + sector, energy * (radius > limit), groups.count * SECTORS)
        sectors = sectors.reshape(-1, SECTORS)
        fullest = (sectors + np.roll(sectors, 1, axis=1)).max(axis=1)
        shapes += [groups.largest(outer) / total, groups.at_largest(from_hottest, outer)]
        shapes += [fullest, fullest / (sectors.sum(axis=1) + TINY)]
    return shapes


def shower_shapes(inputs: Inputs) -> NDArray[np.float32]:
    """Shape (events, shapes): the profile in depth, and transverse shapes of the whole and of five ranges of depth."""
    event, count = owners(inputs.offsets), len(inputs)
    events = Groups(event, count)
    energy, position = inputs.energy.astype(float), inputs.position.astype(float)
    u, v = from_axis(events, energy, position)
    z = position[:, 2]

    depths, layer = np.unique(inputs.cell[:, 1], return_inverse=True)
    profile = np.bincount(event * len(depths) + layer, energy, count * len(depths)).reshape(count, -1)
    total = profile.sum(axis=1, keepdims=True) + TINY
    reached = np.cumsum(profile, axis=1) / total
    offset = z - events.mean(z, energy)[event]
    shapes = [events.mean(z, energy), events.mean(offset**2, energy), events.mean(offset**3, energy)]
    shapes += [depths[np.argmax(reached > share, axis=1)] for share in (0, 0.002, 0.01, 0.05, 0.2, 0.5, 0.9, 0.99)]
    shapes += [depths[profile.argmax(axis=1)], profile.max(axis=1) / total[:, 0], (profile > 0).sum(axis=1)]

    ranges = len(DEPTH_EDGES) + 1
    before = reached - profile / total
    in_range = Groups(event * ranges + np.searchsorted(DEPTH_EDGES, before[event, layer]), count * ranges)
    shapes += transverse_shapes(events, energy, u, v)
    shapes += [each.reshape(count, ranges) for each in transverse_shapes(in_range, energy, u, v)]
    return np.column_stack(shapes).astype(np.float32)
