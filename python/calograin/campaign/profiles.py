"""A contest's figures against the angles of a collider's beam. They are part of the conclusions."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal

import numpy as np
from pydantic import BaseModel

from calograin.campaign.contests import Contest
from calograin.campaign.figure import Figure
from calograin.evaluation.angles import AngleRange
from calograin.evaluation.measured import FAILED, Measured
from calograin.evaluation.roc import counted_share
from calograin.tasks.base import AngleBin

MOST_DESIGNS = 4
FEWEST_EVENTS = 20
"""Of each beam in a bin. With fewer, the errors of a width are far too small."""


class Bin(BaseModel):
    low: float
    high: float
    """In rad."""
    events: int
    """With those that miss."""
    missed_share: Figure
    figures: dict[str, Figure]


class AngleProfile(BaseModel):
    angle: Literal["theta", "phi"]
    folded: bool
    """φ is taken modulo the last bin's upper edge, which is the period of the calorimeter."""
    design: str
    energy_gev: float
    bins: list[Bin]


def _bins(contest: Contest, angle: AngleRange, design: str, place: int) -> Iterator[Bin]:
    """Of the test energy at this place."""
    task, scores = contest.task, contest.ranking.by_design()[design].scores
    answers, missed = contest.tested[design][scores.energies[place]]
    beam = task.beams.index(contest.beam)
    beams = task.beams_behind(beam)
    directions = answers.truth["direction"].astype(float)
    values, rising = angle.values(directions), angle.rising(directions)

    for low, high in pairwise(angle.edges(len(answers) // len(beams))):
        inside = (low <= values) & (values < high)
        used = inside & ~missed
        figures: dict[str, Measured] = dict.fromkeys(task.angle_quantities, FAILED)
        if min(np.sum(answers.truth["beam"][used] == each) for each in beams) >= FEWEST_EVENTS:
            found = task.measure_bin(AngleBin(answers[used], rising[used], scores.figures[place]), beam)
            figures = {name: found[name] for name in figures}
        yield Bin(
            low=low,
            high=high,
            events=inside.sum(),
            missed_share=Figure.of(counted_share(missed[inside])),
            figures={name: Figure.of(figure) for name, figure in figures.items()},
        )


def angle_profiles(contest: Contest, designs: Sequence[str]) -> list[AngleProfile]:
    """At each test energy, for the first few of these designs that are ranked."""
    ranked = contest.ranking.by_design()
    chosen = [name for name in dict.fromkeys(designs) if name in ranked][:MOST_DESIGNS]
    return [
        AngleProfile(
            angle=angle.name,
            folded=angle.folded,
            design=design,
            energy_gev=energy,
            bins=list(_bins(contest, angle, design, place)),
        )
        for angle in contest.angles
        for place, energy in enumerate(ranked[contest.ranking.reference].energies)
        for design in chosen
    ]
