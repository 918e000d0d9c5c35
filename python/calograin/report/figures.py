"""The look of all plots, and their place in a page."""

import base64
import io
import math
import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.container import Container
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from calograin.evaluation.measured import Measured

# Okabe and Ito's colours, which stay apart for colour-blind readers. Markers tell further series apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "osD^vP*X<>"
SYMBOLS = {
    **{"gamma": "γ", "e-": "e⁻", "e+": "e⁺", "mu-": "μ⁻", "mu+": "μ⁺", "pi+": "π⁺", "pi-": "π⁻", "pi0": "π⁰"},
    **{"kaon+": "K⁺", "kaon-": "K⁻", "kaon0L": "K⁰L", "kaon0S": "K⁰S", "lambda": "Λ"},
}
LOGARITHMIC_RANGE = 8
"""Values that span more than this factor get a logarithmic axis."""
MOST_LEGEND_COLUMNS = 5
MOST_ENERGY_TICKS = 16
CHARACTERS_PER_INCH = 10
"""Of wide letters, in a caption or a legend. Longer text is wrapped."""
TRUE_TYPE: Any = {"pdf.fonttype": 42}
"""Journals refuse the Type 3 fonts that matplotlib embeds otherwise."""

Handle = Artist | Container | tuple[Artist | Container, ...]


def plain(text: str) -> str:
    """A user's text, which matplotlib would take for a formula if it had two dollar signs."""
    return text.replace("$", r"\$")


def wrapped(text: str, inches: float) -> str:
    """Plain, and in lines of at most that width."""
    return plain(textwrap.fill(text, int(CHARACTERS_PER_INCH * inches)))


def symbols(particles: str) -> str:
    """
    >>> symbols("gamma and pi+")
    'γ and π⁺'
    """
    return re.sub(r"[^\s,]+", lambda word: SYMBOLS.get(word[0], word[0]), particles)


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def line_style(index: int) -> dict[str, Any]:
    """Lines are dashed once the colours repeat."""
    return {"color": colour(index), "linewidth": 1, "linestyle": "-" if index < len(COLOURS) else "--"}


def new_figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (6.4, 4.2), **options: Any
) -> tuple[Figure, Any]:
    figure = Figure(size, layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, **options)
    for each in axes.flat:
        each.grid(alpha=0.25)
        each.spines[["top", "right"]].set_visible(False)
    return figure, axes


def new_stack(heights: Sequence[float]) -> tuple[Figure, list[Axes]]:
    """Plots above one another, with one horizontal axis."""
    inches = max(4.8, 1.9 * len(heights) + 1.2)
    figure, axes = new_figure(len(heights), size=(6.4, inches), sharex=True, height_ratios=heights)
    figure.align_ylabels()
    return figure, list(axes.flat)


def new_panels(count: int, columns: int = 3, **options: Any) -> tuple[Figure, list[Axes]]:
    """Small plots, in rows."""
    rows = math.ceil(count / columns)
    panel_width, used_columns = 10.8 / columns, min(count, columns)
    size = max(panel_width * used_columns, 5), 0.3 + 0.75 * panel_width * rows
    figure, axes = new_figure(rows, used_columns, size, **options)
    for spare in axes.flat[count:]:
        spare.set_visible(False)
    return figure, list(axes.flat[:count])


def draw_points(
    axes: Axes, x: Sequence[float], y: Sequence[Measured], index: int, scale: float = 1, **style: Any
) -> Container:
    """Points with error bars, in the style of a series' index. A failed figure is a gap."""
    values, errors = scale * np.array(y).T
    style = {**line_style(index), "marker": MARKERS[index % len(MARKERS)], "markersize": 4, "capsize": 2, **style}
    return axes.errorbar(x, values, errors, **style)


def add_caption(figure: Figure, text: str) -> None:
    """What the plot is about, above it."""
    figure.suptitle(wrapped(text, figure.get_figwidth()), fontsize="medium")


def add_legend(figure: Figure, entries: Mapping[str, Handle]) -> None:
    """Below the plots, where it can hide nothing, in as many columns as fit. The figure grows to make room."""
    labels = [wrapped(label, 1.2 * figure.get_figwidth()) for label in entries]
    handles: list[Any] = list(entries.values())  # A legend takes more than matplotlib's types admit.
    for columns in range(min(len(entries), MOST_LEGEND_COLUMNS), 0, -1):
        legend = figure.legend(
            handles, labels, loc="outside lower center", ncols=columns, fontsize="small", frameon=False
        )
        width, height = np.array(legend.get_window_extent().size) / figure.dpi
        if width < 0.97 * figure.get_figwidth() or columns == 1:
            figure.set_figheight(figure.get_figheight() + height)
            return
        legend.remove()


def value_axis(axes: Axes, label: str, from_zero: bool = True) -> None:
    """The vertical axis, once all is drawn. It is logarithmic if the values are positive and span a wide range."""
    inches = axes.get_position().height * axes.get_figure(root=True).get_figheight()  # type: ignore[union-attr]
    axes.set_ylabel(wrapped(label, 1.2 * inches))
    axes.margins(y=0.1)
    # The caps of error bars are left out, since one may reach below zero.
    lines = [line for each in axes.get_shared_y_axes().get_siblings(axes) for line in each.lines]
    values = np.concatenate([[], *(line.get_ydata() for line in lines if line.get_marker() != "_")])
    values = values[np.isfinite(values)]
    if not len(values):
        return
    if values.max() > LOGARITHMIC_RANGE * values.min() > 0:
        axes.set_yscale("log")
        axes.set_ylim(bottom=values.min() / 2)
        decades = np.log10(values.max() / values.min())
        ticks = LogLocator(subs=(1, 2, 5) if decades < inches else (1,))
        axes.yaxis.set(major_locator=ticks, major_formatter="{x:g}", minor_formatter=NullFormatter())
        return
    axes.ticklabel_format(axis="y", useOffset=False)
    if from_zero and values.min() >= 0:
        axes.set_ylim(bottom=0)


def energy_axis(axes: Axes, energies: Sequence[float]) -> None:
    margin = max(energies[-1] / energies[0], 4) ** 0.05
    # The limits are stated, since there may be no point to take them from.
    axes.set_xlim(energies[0] / margin, energies[-1] * margin)
    axes.set_xscale("log")
    least_ratio = (energies[-1] / energies[0]) ** (1 / MOST_ENERGY_TICKS)
    ticks = [energies[-1]]
    for energy in reversed(energies[:-1]):
        if energy * least_ratio <= ticks[-1]:
            ticks.append(energy)
    axes.set_xticks(ticks)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_xlabel("True energy [GeV]")


def lay_out(figure: Figure | SubFigure) -> None:
    """Fix the places of a figure's parts. Saving it, in any format, then leaves them as they are."""
    if isinstance(figure, Figure) and (engine := figure.get_layout_engine()):
        engine.execute(figure)
        figure.set_layout_engine("none")


def as_pdf(figure: Figure) -> bytes:
    picture = io.BytesIO()
    with mpl.rc_context(TRUE_TYPE):
        figure.savefig(picture, format="pdf", dpi=300, metadata={"CreationDate": None})
    return picture.getvalue()


def as_data_url(figure: Figure) -> str:
    picture = io.BytesIO()
    with mpl.rc_context({"svg.hashsalt": "calograin"}):
        figure.savefig(picture, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(picture.getvalue()).decode()
