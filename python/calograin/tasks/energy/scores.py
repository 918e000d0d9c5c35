"""The figures of an energy estimator."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from calograin.evaluation.bootstrap import Replicas
from calograin.evaluation.curve import Curve, fit_curve
from calograin.evaluation.measured import Measured
from calograin.evaluation.moments import Sample
from calograin.evaluation.performance import Estimates, Performance, evaluate, replicas
from calograin.evaluation.results import Scores
from calograin.tasks.base import Answers

TERMS = {
    "alpha": ("resolution", "stochastic"),
    "constant": ("resolution", "constant"),
    "alpha_gauss": ("resolution_gauss", "stochastic"),
    "constant_gauss": ("resolution_gauss", "constant"),
}
"""For each overall figure: the figure to which α/√E ⊕ c is fitted, and the term."""


def at_energy(answers: Answers, energy: float) -> Estimates:
    """Events from a user's files lie near a test energy, and are scaled to it."""
    scale = energy / answers.truth["energy"]
    outputs = answers.outputs
    return Estimates(outputs["estimate"] * scale, outputs["uncertainty"] * scale, outputs["hits"] == 0)


def named_figures(point: Performance) -> dict[str, Measured]:
    """By their names in figures.csv, which are those of results.csv but for one."""
    return {"rms90" if name == "resolution_rms90" else name: figure for name, figure in point.figures().items()}


def term(name: str, energies: Sequence[float], figure: Callable[[str, float], Measured]) -> Measured:
    fitted, attribute = TERMS[name]
    return getattr(fit_curve(energies, [figure(fitted, energy) for energy in energies]), attribute)


@dataclass(frozen=True, eq=False)
class EnergyScores(Scores):
    estimates: Mapping[float, Estimates]

    @cached_property
    def points(self) -> list[Performance]:
        return evaluate(self.estimates)

    @property
    def energies(self) -> list[float]:
        return sorted(self.estimates)

    @property
    def counts(self) -> list[int]:
        return [len(answers) for answers in self.answers]

    @cached_property
    def figures(self) -> list[dict[str, Measured]]:
        return [named_figures(point) for point in self.points]

    @cached_property
    def logs(self) -> Replicas:
        return replicas(self.estimates)

    @property
    def answers(self) -> list[Sample]:
        return [self.estimates[energy].energy for energy in self.energies]

    @cached_property
    def overall(self) -> dict[str, Measured]:
        return {name: term(name, self.energies, self.figure) for name in TERMS}

    def curve(self, name: str = "resolution", noise_term: bool = False) -> Curve:
        return fit_curve(self.energies, self.column(name), noise_term)
