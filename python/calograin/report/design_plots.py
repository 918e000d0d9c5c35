"""Plots with one point for each design."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from calograin.campaign.conclusions import Conclusions, RankingConclusion, RequirementConclusion
from calograin.campaign.contests import Contest
from calograin.evaluation.measured import Measured
from calograin.report.figures import (
    Handle,
    add_caption,
    add_legend,
    colour,
    draw_points,
    new_stack,
    plain,
    value_axis,
)
from calograin.report.labels import label_points
from calograin.report.plots import axis_label, caption

MOST_NAMES = 16
MOST_TICKS = 30
MOST_LEVEL_LETTERS = 55
"""Tick labels that would need more, at the length of the longest, are turned upright."""
LOGARITHMIC_COSTS = 20
"""Costs that span more than this factor get a logarithmic axis."""


def along_scan(contest: Contest, name: str, scan: Mapping[str, str], figures: Sequence[str], energy: float) -> Figure:
    """One panel for each figure, with each estimator that all the scan's designs have."""
    figure, panels = new_stack([1] * len(figures))
    ranking, quantities = contest.ranking, contest.task.quantities
    estimators = dict.fromkeys([ranking.estimator, *ranking.by_estimator(next(iter(scan.values())))])
    entries: dict[str, Handle] = {}
    for axes, shown in zip(panels, figures, strict=True):
        quantity = quantities[shown]
        at = None if quantity.overall else energy
        for index, estimator in enumerate(estimators):
            results = ranking.by_design(estimator)
            if all(design in results for design in scan.values()):
                values = [results[design].scores.figure(shown, at) for design in scan.values()]
                entries[estimator] = draw_points(axes, range(len(scan)), values, index, quantity.scale)
        value_axis(axes, axis_label(quantity), from_zero=not (quantity.overall or quantity.ideal))

    stride = math.ceil(len(scan) / MOST_TICKS)
    ticks = list(scan)[::stride]
    upright = len(ticks) * (1 + max(map(len, ticks))) > MOST_LEVEL_LETTERS
    axes.set_xticks(range(0, len(scan), stride), list(map(plain, ticks)), rotation=90 * upright)
    axes.set_xlabel(plain(name))
    if upright:
        figure.set_figheight(figure.get_figheight() + max(map(len, ticks)) / 12)
    of_all_energies = all(quantities[shown].overall for shown in figures)
    add_caption(figure, caption(contest) if of_all_energies else caption(contest, f"{energy:g} GeV"))
    add_legend(figure, entries)
    return figure


def _cost_axis(axes: Axes, costs: Sequence[float], label: str) -> None:
    if max(costs) > LOGARITHMIC_COSTS * min(costs) > 0:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if max(costs) < 1000 * min(costs) else (1,)))
    axes.margins(x=0.1)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_xlabel(plain(label))


def _name_designs(
    axes: Axes, x: Mapping[str, float], y: Mapping[str, Measured], scale: float, first: Sequence[str]
) -> None:
    """Where there are too many to name, those in `first` go before an even choice of the others."""
    stride = math.ceil(len(x) / max(MOST_NAMES - len(first), 1))
    names = list(dict.fromkeys(name for name in (*first, *list(x)[::stride], *x) if name in x))
    places = {name: (x[name], scale * y[name].value) for name in names}
    label_points(axes, places, MOST_NAMES)


def _notable(conclusions: Conclusions, front: Sequence[str]) -> list[str]:
    """The designs that most deserve a name, in that order."""
    advice = conclusions.recommendation
    stride = 1 + len(front) // MOST_NAMES
    return [*([advice.nearest] if advice else []), conclusions.reference, *front[::stride]]


def _ring_recommended(
    axes: Axes, conclusions: Conclusions, values: Mapping[str, Measured], scale: float
) -> dict[str, Handle]:
    if not (conclusions.recommendation and (name := conclusions.recommendation.design)):
        return {}
    place = conclusions.costs[name], scale * values[name].value
    (ring,) = axes.plot(*place, "o", markersize=12, fillstyle="none", color=colour(2))
    return {"Cheapest that meets all requirements": ring}


def pareto(contest: Contest, found: RankingConclusion, conclusions: Conclusions) -> Figure:
    figure, (axes,) = new_stack([1])
    costs = conclusions.costs
    ratios = {each.design: each.ratio.measured for each in found.standings}
    rest = [name for name in costs if name not in found.front]
    groups = {"Pareto front, on validation events": found.front, "Beaten there at no more cost": rest}
    entries: dict[str, Handle] = {}
    for index, (label, names) in enumerate(groups.items()):
        if names:
            points = [costs[name] for name in names], [ratios[name] for name in names]
            style: dict[str, Any] = {"linestyle": "none"} if index else {"drawstyle": "steps-post"}
            entries[label] = draw_points(axes, *points, index, 100, **style)
    entries |= _ring_recommended(axes, conclusions, ratios, 100)
    _cost_axis(axes, list(costs.values()), f"Cost [{conclusions.cost_unit}]")
    value_axis(axes, f"{contest.quantity.label} [% of {conclusions.reference}]", from_zero=False)
    add_caption(figure, caption(contest, f"{found.estimator} estimator", "mean over energies"))
    add_legend(figure, entries)
    _name_designs(axes, costs, ratios, 100, _notable(conclusions, found.front))
    return figure


def against_limit(contest: Contest, requirement: RequirementConclusion, conclusions: Conclusions) -> Figure:
    """The figure that a requirement limits, against the cost."""
    figure, (axes,) = new_stack([1])
    quantity = contest.task.quantities[requirement.figure]
    costs = {name: conclusions.costs[name] for name in requirement.designs}
    tested = {name: check.test.measured for name, check in requirement.designs.items()}
    entries: dict[str, Handle] = {}
    for verdict, index in {"met": 0, "too close to tell": 4, "missed": 1}.items():
        if names := [name for name, check in requirement.designs.items() if check.verdict == verdict]:
            points = [costs[name] for name in names], [tested[name] for name in names]
            entries[verdict.capitalize()] = draw_points(axes, *points, index, quantity.scale, linestyle="none")
    limit = quantity.scale * requirement.limit
    limit_label = f"Limit: {limit:g} {quantity.shown_unit}".replace(" %", "%").strip()
    entries[limit_label] = axes.axhline(limit, color="0.3", linewidth=1, linestyle="--")
    entries |= _ring_recommended(axes, conclusions, tested, quantity.scale)
    _cost_axis(axes, list(costs.values()), f"Cost [{conclusions.cost_unit}]")
    value_axis(axes, axis_label(quantity), from_zero=False)
    at_energy = [f"{requirement.energy_gev:g} GeV"] if requirement.energy_gev else []
    add_caption(figure, caption(contest, f"{contest.ranking.estimator} estimator", *at_energy))
    add_legend(figure, entries)
    _name_designs(axes, costs, tested, quantity.scale, _notable(conclusions, conclusions.front))
    return figure


def by_channels(contest: Contest, figures: Sequence[str], energy: float, conclusions: Conclusions) -> Figure:
    """One panel for each figure."""
    figure, panels = new_stack([1] * len(figures))
    ranked, quantities = contest.ranking.by_design(), contest.task.quantities
    channels = {name: size.channels for name in conclusions.costs if (size := ranked[name].size)}
    columns = []
    for axes, shown in zip(panels, figures, strict=True):
        quantity = quantities[shown]
        values = {name: ranked[name].scores.figure(shown, None if quantity.overall else energy) for name in channels}
        draw_points(axes, list(channels.values()), list(values.values()), 0, quantity.scale, linestyle="none")
        value_axis(axes, axis_label(quantity), from_zero=False)
        columns.append(values)
    _cost_axis(axes, list(channels.values()), "Channels")
    at_energy = [] if all(quantities[shown].overall for shown in figures) else [f"{energy:g} GeV"]
    add_caption(figure, caption(contest, f"{contest.ranking.estimator} estimator", *at_energy))
    for axes, shown, values in zip(panels, figures, columns, strict=True):
        _name_designs(axes, channels, values, quantities[shown].scale, _notable(conclusions, conclusions.front))
    return figure
