"""A task's figures against the angles of a collider's beam, with one column for each angle."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.container import Container
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from calograin.campaign.contests import Contest
from calograin.campaign.profiles import AngleProfile
from calograin.evaluation.results import Quantity
from calograin.report.figures import Handle, add_caption, add_legend, draw_points, new_figure, value_axis
from calograin.report.plots import axis_label, caption

MISSED = "missed_share"
MOST_ENERGIES = 4
ROW_INCHES = 1.7
STAGGER = 0.008
"""Of the axis. Series stand so far apart, so that their error bars do not hide one another."""


def _draw(axes: Axes, profile: AngleProfile, name: str, scale: float, index: int, shift: float) -> Container:
    """Each point has a bar as wide as its bin."""
    low, high = np.degrees([(each.low, each.high) for each in profile.bins]).T
    places = (low + high) / 2 + shift * STAGGER * (high[-1] - low[0])
    values = [(each.missed_share if name == MISSED else each.figures[name]).measured for each in profile.bins]
    widths = np.abs([places - low, high - places])
    return draw_points(axes, places, values, index, scale, xerr=widths, linestyle="none", capsize=0, elinewidth=0.8)


def _angle_axis(axes: Axes, profile: AngleProfile) -> None:
    low, high = np.degrees([profile.bins[0].low, profile.bins[-1].high])
    symbol = "θ" if profile.angle == "theta" else f"φ modulo {high:.4g}°" if profile.folded else "φ"
    axes.set(xlim=(low, high), xlabel=f"{symbol} [deg]")
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 1.5, 2, 3, 4.5, 5, 6, 9, 10]))


def _grid(series: Mapping[str, Sequence[AngleProfile]], quantities: Mapping[str, Quantity], title: str) -> Figure:
    """One row for each quantity. Each series has one profile for each angle."""
    first = next(iter(series.values()))
    size = 3.2 + 2.6 * len(first), max(3.6, 0.8 + ROW_INCHES * len(quantities))
    figure, rows = new_figure(len(quantities), len(first), size, sharex="col", sharey="row")
    entries: dict[str, Handle] = {}
    for row, (name, quantity) in zip(rows, quantities.items(), strict=True):
        for index, (label, profiles) in enumerate(series.items()):
            for axes, profile in zip(row, profiles, strict=True):
                entries[label] = _draw(axes, profile, name, quantity.scale, index, index - (len(series) - 1) / 2)
        if name.endswith("bias"):
            for axes in row:
                axes.axhline(0, color="0.4", linewidth=1, zorder=0)
        value_axis(row[0], axis_label(quantity))
    for axes, profile in zip(rows[-1], first, strict=True):
        _angle_axis(axes, profile)
    figure.align_ylabels()
    add_caption(figure, title)
    add_legend(figure, entries)
    return figure


def by_energy(contest: Contest, profiles: Sequence[AngleProfile]) -> Figure:
    """The reference design at a few energies, above the share of events that miss."""
    ranking = contest.ranking
    own = [each for each in profiles if each.design == ranking.reference]
    energies = sorted({each.energy_gev for each in own})
    shown = [energies[round(place)] for place in np.linspace(0, len(energies) - 1, MOST_ENERGIES)]
    series = {f"{energy:g} GeV": [each for each in own if each.energy_gev == energy] for energy in shown}
    quantities = {**contest.task.angle_quantities, MISSED: Quantity("Misses")}
    return _grid(series, quantities, caption(contest, f"design {ranking.reference}", f"{ranking.estimator} estimator"))


def by_design(contest: Contest, profiles: Sequence[AngleProfile], energy: float) -> Figure:
    own = [each for each in profiles if each.energy_gev == energy]
    series = {each.design: [other for other in own if other.design == each.design] for each in own}
    title = caption(contest, f"{energy:g} GeV", f"{contest.ranking.estimator} estimator")
    return _grid(series, contest.task.angle_quantities, title)
