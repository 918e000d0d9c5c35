"""The look of all plots, and their place in a page."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from calograin.evaluation.measured import Measured

# Okabe and Ito's colours, which stay apart for colour-blind readers. Markers tell further series apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "osD^vP*X<>"


def new_figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (6.4, 4.2), **options: Any
) -> tuple[Figure, Any]:
    figure = Figure(size, layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, **options)
    for each in axes.flat:
        each.grid(alpha=0.25)
        each.spines[["top", "right"]].set_visible(False)
    return figure, axes


def new_panels(count: int, columns: int = 3, **options: Any) -> tuple[Figure, list[Axes]]:
    """Small plots, in rows."""
    rows = -(-count // columns)
    figure, axes = new_figure(rows, columns, (10.8, 8.1 / columns * rows), **options)
    for spare in axes.flat[count:]:
        spare.set_visible(False)
    return figure, list(axes.flat[:count])


def draw_points(
    axes: Axes, x: Sequence[float], y: Sequence[Measured], index: int, label: str, scale: float = 1, **style: Any
) -> None:
    """Points with error bars, in the style of a series' index. A failed figure is a gap."""
    values, errors = scale * np.array(y).T
    style |= {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}
    axes.errorbar(x, values, errors, label=label, markersize=4, linewidth=1, capsize=2, **style)


def energy_axis(axes: Axes, energies: Sequence[float]) -> None:
    margin = max(energies[-1] / energies[0], 4) ** 0.05
    # The limits are stated, since there may be no point to take them from.
    axes.set_xlim(energies[0] / margin, energies[-1] * margin)
    axes.set_xscale("log")
    ticks, room = [energies[-1]], (energies[-1] / energies[0]) ** (1 / 16)
    for energy in energies[-2::-1]:
        ticks += [energy] if energy * room <= ticks[-1] else []
    axes.set_xticks(ticks)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_xlabel("True energy [GeV]")


def as_pdf(figure: Figure) -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format="pdf", metadata={"CreationDate": None})
    return picture.getvalue()


def as_data_url(figure: Figure) -> str:
    picture = io.BytesIO()
    with mpl.rc_context({"svg.hashsalt": "calograin"}):
        figure.savefig(picture, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(picture.getvalue()).decode()
