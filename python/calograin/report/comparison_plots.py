"""The plot of a comparison of two samples."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from calograin.campaign.checks import particle_names
from calograin.evaluation.samples import PROFILES, Comparison, View
from calograin.report.figures import add_caption, add_legend, draw_points, new_figure, symbols

FEW_DECADES = 30
"""A logarithmic axis that spans less than this factor may hold only one power of ten, and gets more ticks."""


def profiles(comparison: Comparison, view: View) -> Figure:
    figure, axes = new_figure(2, len(PROFILES), (11, 4.6), sharex="col", height_ratios=[2, 1])
    for (name, profile), top, bottom in zip(view.profiles.items(), *axes, strict=True):
        edges = np.array(profile.edges)
        linear = name == "longitudinal profile"
        centres = ((edges[1:] + edges[:-1]) / 2 if linear else np.sqrt(edges[1:] * edges[:-1])).tolist()
        reference = top.stairs([point.value for point in profile.reference], edges, fill=True, color="0.8")
        candidate = draw_points(top, centres, profile.candidate, 0, linestyle="none")
        shifts = [b.relative_to(a) for a, b in zip(profile.reference, profile.candidate, strict=True)]
        draw_points(bottom, centres, shifts, 0, 100, linestyle="none")
        across, up = PROFILES[name]
        top.set_title(name.capitalize(), fontsize="medium")
        top.set(ylabel=up, xscale="linear" if linear else "log")
        if not linear and edges[-1] < FEW_DECADES * edges[0]:
            bottom.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}")
        bottom.xaxis.set_minor_formatter(NullFormatter())
        bottom.axhline(0, color="0.4", linewidth=1)
        bottom.set(xlabel=across, ylabel="Difference [%]")
    details = [symbols(particle_names(comparison.particles)), f"{view.name} cells"]
    if view.classifier:
        details.append("classifier's AUC {:.3f} ± {:.3f}".format(*view.classifier.auc))
    add_caption(figure, ", ".join(filter(None, details)))
    first, second = comparison.labels
    add_legend(figure, {f"Reference: {first}": reference, f"Candidate: {second}": candidate})
    return figure
