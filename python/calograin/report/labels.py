"""Names beside points, where they hide nothing."""

from collections.abc import Iterator, Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.path import Path
from matplotlib.transforms import Bbox
from numpy.typing import NDArray

from calograin.report.figures import lay_out, plain

Place = NDArray[np.float64]

# Lengths are in points.
DISTANCES = (7, 11, 18, 27, 38, 52, 70)
"""From a point to its name. The nearest that has room is taken."""
NEEDS_LEADER = 15
CLEARANCE = 1.5
ANGLES = np.radians([45, 0, 90, 135, -45, 180, -90, -135, 20, 70, 110, 160, -20, -70, -110, -160])
"""From the best liked."""


class _Ink:
    """What is drawn in a plot, in pixels."""

    def __init__(self, axes: Axes) -> None:
        self.pixels_per_point = axes.figure.dpi / 72
        self.frame = axes.get_window_extent()
        self.markers: list[Bbox] = []
        self.names: list[Bbox] = [text.get_window_extent() for text in axes.texts]
        self.strokes: list[Path] = []
        for line in axes.lines:
            self._add_line(line)
        for bars in (each for each in axes.collections if isinstance(each, LineCollection)):
            self.strokes += [bars.get_transform().transform_path(path) for path in bars.get_paths()]

    def _add_line(self, line: Line2D) -> None:
        if line.get_linestyle() != "None":
            self.strokes.append(line.get_transform().transform_path(line.get_path()))
        if line.get_marker() != "None":
            radius = self.pixels_per_point * line.get_markersize() / 2
            centres = line.get_transform().transform(line.get_xydata())
            self.markers += [Bbox([at - radius, at + radius]) for at in centres if np.isfinite(at).all()]

    def has_room(self, box: Bbox, leader: Path | None) -> bool:
        box = box.padded(CLEARANCE * self.pixels_per_point)
        inside = self.frame.contains(*box.min) and self.frame.contains(*box.max)
        if not inside or box.count_overlaps([*self.markers, *self.names]):
            return False
        if leader is not None and any(leader.intersects_bbox(name, filled=False) for name in self.names):
            return False
        return not any(stroke.intersects_bbox(box, filled=False) for stroke in self.strokes)


def _places(point: Place, size: Place, pixels_per_point: float) -> Iterator[tuple[Bbox, Path | None]]:
    """Boxes of this size around a point, from the nearest. A far one has a line that leads to it."""
    for distance in DISTANCES:
        for angle in ANGLES:
            direction = np.array([np.cos(angle), np.sin(angle)])
            anchor = point + distance * pixels_per_point * direction
            # The box touches its anchor with the corner or the side that faces the point.
            corner = anchor + size * (np.sign(direction.round(6)) - 1) / 2
            yield Bbox([corner, corner + size]), Path([point, anchor]) if distance > NEEDS_LEADER else None


def _is_ambiguous(box: Bbox, point: Place, points: Place) -> bool:
    """A name with no leader must be clearly nearer to its own point than to any other."""
    distances = np.linalg.norm(points - points.clip(box.min, box.max), axis=1)
    own = np.linalg.norm(point - point.clip(box.min, box.max))
    elsewhere = np.linalg.norm(points - point, axis=1) > 1
    return bool((distances[elsewhere] < 1.5 * own).any())


def label_points(axes: Axes, points: Mapping[str, tuple[float, float]], most: int) -> None:
    """Name the first `most` points, as far as there is room. This comes last, since it fixes the figure's layout."""
    lay_out(axes.figure)
    axes.set_autoscale_on(False)
    ink = _Ink(axes)
    pixels = axes.transData.transform(np.reshape(list(points.values()), (-1, 2)))
    to_data = axes.transData.inverted()
    for name, point in zip(points, pixels[:most], strict=False):
        if not np.isfinite(point).all():
            continue
        text = axes.text(0, 0, plain(name), fontsize="small", ha="center", va="center")
        for box, leader in _places(point, np.array(text.get_window_extent().size), ink.pixels_per_point):
            if (leader is not None or not _is_ambiguous(box, point, pixels)) and ink.has_room(box, leader):
                break
        else:
            text.remove()
            continue
        text.set_position(tuple(to_data.transform(box.get_points().mean(axis=0))))
        ink.names.append(box)
        if leader is not None:
            axes.plot(*to_data.transform(leader.vertices).T, color="0.5", linewidth=0.5, zorder=1)
            ink.strokes.append(leader)
