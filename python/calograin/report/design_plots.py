"""Plots with one point for each design."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from calograin.campaign.conclusions import Conclusions, RankingConclusion
from calograin.evaluation.ranking import Ranking
from calograin.evaluation.results import Result
from calograin.report.figures import draw_points, new_figure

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
                figures = [getattr(results[design].scores.curve(), term) for design in scan.values()]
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
        draw_points(
            axes, channels, [getattr(result.scores.curve(), term) for result in results], 0, "", 100, linestyle="none"
        )
        axes.set_ylabel(label)
    axes.set(xlabel="Channels", xscale="log")
    return figure


def pareto(found: RankingConclusion, conclusions: Conclusions) -> Figure:
    figure, ((axes,),) = new_figure(size=(6.4, 4.8))
    ratios, costs = {each.design: each.ratio.measured for each in found.standings}, conclusions.costs
    rest = [name for name in costs if name not in found.front]
    for index, (label, names) in enumerate({"Pareto front": found.front, "Beaten at no more cost": rest}.items()):
        if names:
            points = [costs[name] for name in names], [ratios[name] for name in names]
            draw_points(axes, *points, index, label, 100, linestyle="none" if index else "-", drawstyle="steps-post")
    axes.set_xlabel(f"Cost [{conclusions.cost_unit}]", parse_math=False)
    axes.set_ylabel(f"Resolution [% of {conclusions.reference}]")
    axes.legend(fontsize="small")
    return figure
