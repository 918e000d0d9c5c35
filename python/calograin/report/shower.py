"""Pictures of one event."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from calograin.edm.outputs import mark, new_output
from calograin.edm.reader import EventFile, Request
from calograin.errors import UserError
from calograin.evaluation.moments import Sample
from calograin.report.figures import TRUE_TYPE, add_caption, new_figure, new_panels, symbols, wrapped

_MARK = mark("show")
FORMATS: dict[str, dict[str, Any]] = {
    ".png": {"metadata": {"Comment": _MARK}},
    ".pdf": {"metadata": {"Subject": _MARK}},
    ".svg": {"metadata": {"Description": _MARK}},
    ".jpg": {"pil_kwargs": {"comment": _MARK}},
}
"""How each format is saved with the mark that lets `show` replace it."""
ROUNDING_MM = 0.005
CORE_SHARE = 0.8
FEWEST_IN_CORE = 3
STRAY_WIDTHS = 1.5
"""A hit has strayed if it is so many times the shower's size beyond the central 80% of its energy."""
SMALLEST_SHOWER_MM = 30


def draw_event(
    source: Path | str, event: int, output: Path | str, collections: Sequence[str] = (), force: bool = False
) -> None:
    """Three projections of an event's hits, coloured by energy. With no `collections`, each deposit is drawn once."""
    source, output = Path(source), Path(output)
    if output.suffix.lower() not in FORMATS:
        raise UserError(f"The picture's name must end in one of {', '.join(FORMATS)}.")
    with EventFile(source) as file:
        if not 0 <= event < file.events:
            raise UserError(f"{source} has {file.events} events, counted from 0, so there is no event {event}.")
        names = file.choose_collections(collections or file.distinct_collections)
        hits = next(file.chunks([Request(name) for name in names], start=event)).hits.values()
    energy = np.concatenate([each.energy[: each.offsets[1]] for each in hits]) * 1000
    position = np.concatenate([each.position[: each.offsets[1]] for each in hits if each.position is not None])
    order = np.argsort(energy)[np.count_nonzero(energy <= 0) :]

    figure, (panels,) = new_figure(1, 3, (12, 4))
    scale = LogNorm(np.quantile(energy[order], 0.02), energy.max()) if len(order) else LogNorm(1, 10)
    for panel, (across, up) in zip(panels, ((2, 0), (2, 1), (0, 1)), strict=True):
        points = panel.scatter(
            *position[order][:, [across, up]].T, 6, energy[order], norm=scale, linewidths=0, rasterized=True
        )
        panel.set(xlabel=f"{'xyz'[across]} [mm]", ylabel=f"{'xyz'[up]} [mm]")
    figure.colorbar(points, ax=panels, label="Hit energy [MeV]")
    figure.suptitle(f"Event {event} of {source.name}: {len(energy)} hits, {energy.sum():.4g} MeV", parse_math=False)
    with new_output(output, "show", [source], force) as temporary, mpl.rc_context(TRUE_TYPE):
        figure.savefig(temporary, dpi=120, **FORMATS[output.suffix.lower()])


def _snapped(values: Sample) -> Sample:
    """Places that differ only by rounding become one. In a tilted stave, no two are quite equal."""
    rising = np.sort(values)
    firsts = rising[np.diff(rising, prepend=-np.inf) > ROUNDING_MM]
    return firsts[np.searchsorted(firsts, values, side="right") - 1]


def _pitch(values: Sample, energy: Sample, span: float) -> float:
    """A cell's size, as the least distance between the centres of the core. A lone cell fills the picture.

    The centres of other staves lie anywhere between those of the core's own.
    """
    centres, centre = np.unique(values, return_inverse=True)
    if len(centres) < 2:
        return span
    sums = np.bincount(centre, energy)
    hottest = np.argsort(-sums)
    in_core = np.searchsorted(np.cumsum(sums[hottest]), CORE_SHARE * sums.sum()) + 1
    core = np.sort(centres[hottest[: max(in_core, FEWEST_IN_CORE)]])
    return max(np.diff(core).min(), span / 200)


def _limits(places: Sample, energy: Sample) -> Sample:
    """Shape (2, axes): the lower and upper limits of the picture. Stray hits far from the shower are left out."""
    low, high = (np.quantile(places, share, axis=1, weights=energy, method="inverted_cdf") for share in (0.1, 0.9))
    reach = STRAY_WIDTHS * max((high - low).max(), SMALLEST_SHOWER_MM)
    near = ((low[:, None] - reach <= places) & (places <= high[:, None] + reach)).all(axis=0)
    return np.quantile(places[:, near], [0.002, 0.998], axis=1) + np.array([[-5], [5]])


def _view(hits: Sample, frame: Sample | None) -> tuple[Sample, list[str]]:
    """The two directions of the picture, and their names. Those of x, y or z keep their sign."""
    if frame is None:
        along = int(np.abs(hits[:3] @ hits[3]).argmax())
        frame = np.eye(3)[[along, (along + 1) % 3]]
    directions, names = [], []
    for direction, name in zip(frame, ("Across the layers", "Along the layers"), strict=True):
        axis = int(np.abs(direction).argmax())
        is_global = np.isclose(abs(direction[axis]), 1)
        directions.append(np.eye(3)[axis] if is_global else direction)
        names.append("xyz"[axis] if is_global else name)
    return np.array(directions), names


def side_views(showers: Mapping[str, Sample], particle: str, true_energy: float, frame: Sample | None) -> Figure:
    """One panel for each array of shape (4, hits), which holds x, y, z and the energy. See DesignFacts.frame."""
    figure, panels = new_panels(len(showers), 3 if len(showers) in (3, 5, 6, 9) else 4, sharex=True, sharey=True)
    hits = np.hstack([np.zeros((4, 0)), *showers.values()])
    hits = hits[:, hits[3] > 0] if (hits[3] > 0).any() else np.ones((4, 1))
    view, names = _view(hits, frame)
    low, high = _limits(view @ hits[:3], hits[3])
    scale = LogNorm(1000 * np.quantile(hits[3], 0.1), 1001 * hits[3].max())
    for panel, (name, shower) in zip(panels, showers.items(), strict=True):
        centres, cell = np.unique([_snapped(row) for row in view @ shower[:3]], axis=1, return_inverse=True)
        energy = 1000 * np.bincount(cell.ravel(), shower[3]).astype(float)
        size = np.array([_pitch(row, energy, span) for row, span in zip(centres, high - low, strict=True)])
        lone = size == high - low
        centres[lone] = ((high + low) / 2)[lone, None]
        corners = centres.T[:, None] + size * np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])
        cells = PolyCollection(
            list(corners), array=energy, norm=scale, linewidths=0, antialiaseds=False, rasterized=True
        )
        panel.add_collection(cells)
        panel.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
        panel.set_title(wrapped(name, 2.2), fontsize="medium")
        panel.grid(False)
    figure.supxlabel(f"{names[0]} [mm]", fontsize="medium")
    figure.supylabel(f"{names[1]} [mm]", fontsize="medium")
    figure.colorbar(cells, ax=panels, label="Energy [MeV]", aspect=40)
    add_caption(figure, f"{symbols(particle)}, {true_energy:g} GeV")
    return figure
