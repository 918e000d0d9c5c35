"""A picture of one event."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.colors import LogNorm

from calograin.edm.reader import EventFile, Request
from calograin.errors import UserError
from calograin.files import replacing
from calograin.report.figures import new_figure

FORMATS = (".png", ".pdf", ".svg", ".jpg")


def draw_event(source: Path, event: int, output: Path, collections: Sequence[str] = ()) -> None:
    """Three projections of an event's hits, coloured by energy. With no `collections`, all are drawn."""
    if output.suffix.lower() not in FORMATS:
        raise UserError(f"The picture's name must end in one of {', '.join(FORMATS)}.")
    with EventFile(source) as file:
        if not 0 <= event < file.events:
            raise UserError(f"{source} has {file.events} events, counted from 0, so there is no event {event}.")
        names = file.choose_collections(collections or file.hit_collections)
        hits = next(file.chunks([Request(name) for name in names], start=event)).hits.values()
    energy = np.concatenate([each.energy[: each.offsets[1]] for each in hits]) * 1000
    position = np.concatenate([each.position[: each.offsets[1]] for each in hits if each.position is not None])
    order = np.argsort(energy)[np.count_nonzero(energy <= 0) :]

    figure, (panels,) = new_figure(1, 3, (12, 4))
    scale = LogNorm(np.quantile(energy[order], 0.02), energy.max()) if len(order) else LogNorm(1, 10)
    for panel, (across, up) in zip(panels, ((2, 0), (2, 1), (0, 1)), strict=True):
        points = panel.scatter(
            *position[order][:, [across, up]].T, 6, energy[order], norm=scale, linewidths=0, rasterized=True
        )
        panel.set(xlabel=f"{'xyz'[across]} [mm]", ylabel=f"{'xyz'[up]} [mm]")
    figure.colorbar(points, ax=panels, label="Hit energy [MeV]")
    figure.suptitle(f"Event {event} of {source.name}: {len(energy)} hits, {energy.sum():.4g} MeV", parse_math=False)
    with replacing(output, [source]) as temporary:
        figure.savefig(temporary, dpi=120)
