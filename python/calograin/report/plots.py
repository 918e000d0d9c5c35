"""The plots of a study's results, and of a comparison of samples."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from calograin.evaluation.ranking import Ranking
from calograin.evaluation.results import Result
from calograin.evaluation.samples import PROFILES, View
from calograin.report.figures import COLOURS, draw_points, energy_axis, new_figure, new_panels


def scan_series(ranking: Ranking, scan: Mapping[str, str]) -> dict[str, Result]:
    """Some of a scan's designs by label, with the ranking's estimator if they have it."""
    results = {label: ranking.by_estimator(scan[label]) for label in list(scan)[:: 1 + len(scan) // 11]}
    return {label: each.get(ranking.estimator) or next(iter(each.values())) for label, each in results.items()}


def resolutions(ranking: Ranking, series: Mapping[str, Result], reference: str) -> Figure:
    figure, ((top,), (bottom,)) = new_figure(2, size=(6.4, 5.6), sharex=True, height_ratios=[2, 1])
    for index, (label, result) in enumerate(series.items()):
        draw_points(top, result.energies, result.scores.column("resolution"), index, label, 100)
        draw_points(bottom, result.energies, ranking.ratios(result, series[reference]), index, label)
    top.set_ylabel("Resolution [%]")
    if top.dataLim.ymax > 8 * top.dataLim.ymin > 0:
        top.set_yscale("log")
        top.yaxis.set(
            major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter=NullFormatter()
        )
    else:
        top.set_ylim(bottom=0)
    top.legend(ncols=1 + len(series) // 9, fontsize="small")
    bottom.set_ylabel(f"Ratio to {reference}")
    energy_axis(bottom, series[reference].energies)
    return figure


def biases(series: Mapping[str, Result]) -> Figure:
    figure, ((axes,),) = new_figure(size=(6.4, 5.6))
    axes.axhspan(-1, 1, color="0.92", label="±1%")
    for index, (label, result) in enumerate(series.items()):
        draw_points(axes, result.energies, result.scores.column("bias"), index, label, 100)
        energy_axis(axes, result.energies)
    axes.set_ylabel("Bias [%]")
    axes.legend(ncols=1 + len(series) // 9, fontsize="small")
    return figure


def distributions(result: Result) -> Figure:
    figure, panels = new_panels(len(result.scores.points))
    for panel, point in zip(panels, result.scores.points, strict=True):
        values = result.scores.estimates[point.energy].energy
        counts, edges = np.histogram(values, 40 if point.gamma.edges is None else point.gamma.edges)
        panel.stairs(counts / np.diff(edges), edges, fill=True, color="0.8")
        for colour, name, fit in zip(COLOURS, ("gamma", "Gaussian"), (point.gamma, point.gauss), strict=False):
            if fit.edges is None or fit.expected is None:
                panel.plot([], [], color=colour, label=f"{name} fit failed")
            else:
                panel.plot((fit.edges[1:] + fit.edges[:-1]) / 2, fit.expected / np.diff(fit.edges), colour, label=name)
        panel.set(title=f"{point.energy:g} GeV", xlabel="Estimate [GeV]", ylabel="Events / GeV")
        panel.legend(fontsize="x-small")
    return figure


def training_curves(results: Sequence[Result]) -> Figure:
    figure, panels = new_panels(len(results))
    for panel, result in zip(panels, results, strict=True):
        for colour, (name, losses) in zip(COLOURS, result.history.items(), strict=False):
            panel.plot(np.arange(len(losses)) + 1, losses, ".-", color=colour, label=name, markersize=3)
        panel.set(title=result.estimator, xlabel="Epoch", ylabel="Loss")
        panel.legend(fontsize="x-small")
    return figure


def profiles(view: View, labels: tuple[str, str]) -> Figure:
    figure, axes = new_figure(2, len(PROFILES), (11, 4.4), sharex="col", height_ratios=[2, 1])
    for index, ((name, profile), top, bottom) in enumerate(zip(view.profiles.items(), *axes, strict=True)):
        edges = np.array(profile.edges)
        centres = (np.sqrt(edges[1:] * edges[:-1]) if index else (edges[1:] + edges[:-1]) / 2).tolist()
        top.stairs([point.value for point in profile.reference], edges, fill=True, color="0.8", label=labels[0])
        draw_points(top, centres, profile.candidate, 0, labels[1])
        shifts = [b.relative_to(a) for a, b in zip(profile.reference, profile.candidate, strict=True)]
        draw_points(bottom, centres, shifts, 0, labels[1], 100)
        top.set(title=name.capitalize(), ylabel=PROFILES[name][1], xscale="log" if index else "linear")
        bottom.axhline(0, color="0.4", linewidth=1)
        bottom.set(xlabel=PROFILES[name][0], ylabel="Difference [%]")
    axes[0, 0].legend(fontsize="small")
    return figure
