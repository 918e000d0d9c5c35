"""Plots that only one kind of task has."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from matplotlib.figure import Figure

from calograin.campaign.contests import Contest
from calograin.evaluation.bootstrap import Resampling
from calograin.evaluation.moments import Sample
from calograin.evaluation.results import Result
from calograin.evaluation.roc import separation
from calograin.report.figures import (
    Handle,
    add_caption,
    add_legend,
    colour,
    draw_points,
    line_style,
    new_panels,
    new_stack,
    symbols,
    value_axis,
)
from calograin.report.plots import Series, series_caption
from calograin.tasks.base import PointScores
from calograin.tasks.energy.scores import EnergyScores
from calograin.tasks.identity import EFFICIENCIES, score

BINS_WITHOUT_A_FIT = 40
LEAST_EFFICIENCY = 0.7
CUTS = 150


class _SampleAlone(Resampling):
    """A curve is drawn without errors, and so needs no replicas."""

    def weights(self) -> Iterator[Sample]:
        return islice(super().weights(), 1)


def distributions(contest: Contest, result: Result) -> Figure:
    """An energy's estimates at each test energy, with their fits."""
    scores = result.scores
    assert isinstance(scores, EnergyScores)
    figure, panels = new_panels(len(scores.points))
    entries: dict[str, Handle] = {}
    for panel, point in zip(panels, scores.points, strict=True):
        bins = BINS_WITHOUT_A_FIT if point.gamma.edges is None else point.gamma.edges
        counts, edges = np.histogram(scores.estimates[point.energy].energy, bins)
        entries["Test events"] = panel.stairs(counts / np.diff(edges), edges, fill=True, color="0.8")
        title = [f"{point.energy:g} GeV"]
        for index, (name, fit) in enumerate({"Gamma fit": point.gamma, "Gaussian fit": point.gauss}.items()):
            if fit.edges is None or fit.expected is None:
                title.append(f"{name} failed")
            else:
                centres = (fit.edges[1:] + fit.edges[:-1]) / 2
                (entries[name],) = panel.plot(centres, fit.expected / np.diff(fit.edges), color=colour(index))
        panel.set_title("\n".join(title), fontsize="medium")
        panel.set(xlabel="Estimate [GeV]", ylabel="Events / GeV")
        panel.locator_params(axis="x", nbins=5)
    add_caption(figure, series_caption(contest, {"": result}))
    add_legend(figure, entries)
    return figure


def passing(contest: Contest, series: Series, energy: float) -> Figure:
    """The share of a background that passes against the signal's efficiency. The points are the quoted figures."""
    figure, (axes,) = new_stack([1])
    entries: dict[str, Handle] = {}
    for index, (label, result) in enumerate(series.items()):
        scores = result.scores
        assert isinstance(scores, PointScores)
        quoted = [scores.figure(name, energy) for name in EFFICIENCIES]
        entries[label] = draw_points(
            axes, [100 * each for each in EFFICIENCIES.values()], quoted, index, 100, linestyle="none"
        )
        answers = scores.events[energy]
        values, is_signal = score(answers, scores.beam), answers.truth["beam"] == 0
        if is_signal.any() and not is_signal.all():
            efficiencies = np.linspace(LEAST_EFFICIENCY, 1, CUTS)
            shares = separation(values, is_signal, efficiencies.tolist(), _SampleAlone(len(values), 0)).passing[0]
            # A logarithmic axis has no place for a share of zero, so the curve starts with the first event.
            shown = shares > 0 if all(each.value > 0 for each in quoted) else slice(None)
            axes.plot(100 * efficiencies[shown], 100 * shares[shown], **line_style(index))
    axes.set_xlabel(f"Efficiency for {symbols(contest.events.against or 'the signal')} [%]")
    value_axis(axes, f"{symbols(contest.events.tested_on)} that pass [%]")
    add_caption(figure, f"{series_caption(contest, series)}, {energy:g} GeV")
    add_legend(figure, entries)
    return figure
