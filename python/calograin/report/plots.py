"""Plots that any task has: its figures against the energy, and its training."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from calograin.campaign.contests import Contest
from calograin.evaluation.ranking import Ranking
from calograin.evaluation.results import Quantity, Result
from calograin.report.figures import (
    Handle,
    add_caption,
    add_legend,
    colour,
    draw_points,
    energy_axis,
    line_style,
    new_panels,
    new_stack,
    symbols,
    value_axis,
    wrapped,
)
from calograin.tasks.energy.scores import EnergyScores

MOST_IN_A_SCAN = 10
CURVE_POINTS = 60
TOLERATED_BIAS = 0.01

Series = Mapping[str, Result]
"""Results by their label in a legend."""


def caption(contest: Contest, *details: str) -> str:
    """The particle, and then what all the series of a plot share."""
    events = contest.events
    particle = f"{events.tested_on} that pass for {events.against}" if events.against else f"Single {events.tested_on}"
    return ", ".join([symbols(particle), *details])


def series_caption(contest: Contest, series: Series) -> str:
    designs = {result.design for result in series.values()}
    estimators = {result.estimator for result in series.values()}
    shared = [f"design {name}" for name in designs if len(designs) == 1]
    shared += [f"{name} estimator" for name in estimators if len(estimators) == 1]
    return caption(contest, *shared)


def axis_label(quantity: Quantity) -> str:
    return f"{quantity.label} [{quantity.shown_unit}]" if quantity.unit else quantity.label


def scan_series(ranking: Ranking, scan: Mapping[str, str]) -> dict[str, Result]:
    """Some of a scan's designs by label, with the ranking's estimator if they have it."""
    stride = 1 + len(scan) // (MOST_IN_A_SCAN + 1)
    results = {label: ranking.by_estimator(scan[label]) for label in list(scan)[::stride]}
    return {label: each.get(ranking.estimator) or next(iter(each.values())) for label, each in results.items()}


def _draw_series(axes: Axes, label: str, result: Result, index: int, name: str, scale: float) -> dict[str, Handle]:
    """One figure of one result, and its entry in the legend. A resolution has its fit, and the others are joined."""
    scores, energies = result.scores, result.energies
    curve = scores.curve() if isinstance(scores, EnergyScores) and name == "resolution" else None
    if curve is None or curve.stochastic.failed:
        return {label: draw_points(axes, energies, scores.column(name), index, scale)}
    points = draw_points(axes, energies, scores.column(name), index, scale, linestyle="none")
    grid = np.geomspace(energies[0], energies[-1], CURVE_POINTS)
    (line,) = axes.plot(grid, scale * curve(grid), **line_style(index))
    return {f"{label}: ({curve.stochastic.percent()})%/√E ⊕ ({curve.constant.percent()})%": (line, points)}


def ranked_figure(contest: Contest, series: Series, reference: str) -> Figure:
    """The figure that ranks the designs, above its paired ratios to one of the series."""
    figure, (top, bottom) = new_stack([2, 1])
    quantity = contest.quantity
    entries: dict[str, Handle] = {}
    for index, (label, result) in enumerate(series.items()):
        entries |= _draw_series(top, label, result, index, contest.task.ranked_by, quantity.scale)
        if label == reference:
            bottom.axhline(1, color=colour(index), linewidth=1)
        else:
            draw_points(bottom, result.energies, contest.ranking.ratios(result, series[reference]), index)
    value_axis(top, axis_label(quantity))
    value_axis(bottom, f"Ratio to {reference}", from_zero=False)
    energy_axis(bottom, series[reference].energies)
    add_caption(figure, series_caption(contest, series))
    add_legend(figure, entries)
    return figure


def further_figures(contest: Contest, series: Series, names: Sequence[str]) -> Figure:
    """One panel for each of these figures. A line marks an ideal other than zero, and a band a small bias."""
    figure, panels = new_stack([1] * len(names))
    entries: dict[str, Handle] = {}
    for axes, name in zip(panels, names, strict=True):
        quantity = contest.task.quantities[name]
        for index, (label, result) in enumerate(series.items()):
            entries |= _draw_series(axes, label, result, index, name, quantity.scale)
        if quantity.ideal:
            axes.axhline(quantity.scale * quantity.ideal, color="0.4", linewidth=1)
        is_bias = name == "bias" and quantity.unit == "%"
        if is_bias:
            band = quantity.scale * TOLERATED_BIAS
            entries[f"±{TOLERATED_BIAS:.0%}"] = axes.axhspan(-band, band, color="0.92", zorder=0)
        value_axis(axes, axis_label(quantity), from_zero=not (quantity.ideal or is_bias))
    energy_axis(panels[-1], next(iter(series.values())).energies)
    add_caption(figure, series_caption(contest, series))
    add_legend(figure, entries)
    return figure


def training_curves(contest: Contest, results: Sequence[Result]) -> Figure:
    figure, panels = new_panels(len(results))
    losses = list(dict.fromkeys(name for result in results for name in result.history))
    entries: dict[str, Handle] = {}
    for panel, result in zip(panels, results, strict=True):
        for name, values in result.history.items():
            epochs = 1 + np.arange(len(values))
            (entries[name],) = panel.plot(epochs, values, ".-", color=colour(losses.index(name)), markersize=3)
        panel.set_title(wrapped(result.estimator, 2.5), fontsize="medium")
        panel.set(xlabel="Epoch", ylabel="Loss")
        panel.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    add_caption(figure, f"Training on {symbols(contest.events.trained_on)}, design {results[0].design}")
    add_legend(figure, entries)
    return figure
