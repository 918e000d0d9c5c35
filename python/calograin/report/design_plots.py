"""Plots with one point for each design."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullFormatter

from calograin.evaluation.ranking import Ranking
from calograin.evaluation.recommendation import Recommendation
from calograin.evaluation.results import Result
from calograin.report.figures import COLOURS, draw_points, new_figure

TERMS = {"stochastic": "α [%]", "constant": "c [%]"}
MOST_NAMES = 10


def terms_in_scan(ranking: Ranking, name: str, scan: Mapping[str, str]) -> Figure:
    """α and c of each estimator against a scan's labels."""
    figure, panels = new_figure(2, size=(6.4, 5.6), sharex=True)
    estimators = dict.fromkeys([ranking.estimator, *ranking.by_estimator(next(iter(scan.values())))])
    for (axes,), (term, label) in zip(panels, TERMS.items(), strict=True):
        for index, estimator in enumerate(estimators):
            results = ranking.by_design(estimator)
            if all(design in results for design in scan.values()):
                figures = [getattr(results[design].curve(), term) for design in scan.values()]
                draw_points(axes, range(len(scan)), figures, index, estimator, 100)
        axes.set_ylabel(label)
    step = 1 + len(scan) // 30
    axes.set_xticks(range(0, len(scan), step), list(scan)[::step], rotation=90 * (len("".join(scan)) > 50))
    axes.set_xlabel(name)
    panels[0, 0].legend(fontsize="small")
    return figure


def terms_by_channels(results: Sequence[Result]) -> Figure:
    figure, panels = new_figure(2, size=(6.4, 4.8), sharex=True)
    channels = [result.size.channels if result.size else np.nan for result in results]
    for (axes,), (term, label) in zip(panels, TERMS.items(), strict=True):
        draw_points(axes, channels, [getattr(result.curve(), term) for result in results], 0, "", 100, linestyle="none")
        axes.set_ylabel(label)
    axes.set(xlabel="Channels", xscale="log")
    return figure


def pareto(ranking: Ranking, advice: Recommendation) -> Figure:
    figure, ((axes,),) = new_figure(size=(6.4, 4.8))
    ratios = ranking.order()
    rest = [option for option in advice.options if option not in advice.front]
    for index, (label, options) in enumerate({"Pareto front": advice.front, "Beaten at no more cost": rest}.items()):
        if options:
            points = [option.cost for option in options], [ratios[option.result.design] for option in options]
            draw_points(axes, *points, index, label, 100, linestyle="none" if index else "-", drawstyle="steps-post")
    chosen = advice.qualified[:1] if advice.requirements else []
    for option in [*(o for o in advice.front[:: 1 + len(advice.front) // MOST_NAMES] if o not in chosen), *chosen]:
        place = option.cost, 100 * ratios[option.result.design].value
        axes.annotate(option.result.design, place, (4, 4), textcoords="offset points", fontsize="x-small", rotation=20)
    if chosen:
        axes.plot(*place, "o", markersize=13, fillstyle="none", color=COLOURS[2], label="Cheapest that qualifies")
    if advice.options[-1].cost > 20 * advice.options[0].cost > 0:
        axes.set_xscale("log")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_xlabel(f"Cost [{advice.unit}]", parse_math=False)
    axes.set_ylabel(f"Resolution [% of {ranking.reference}]")
    axes.legend(fontsize="small")
    return figure
