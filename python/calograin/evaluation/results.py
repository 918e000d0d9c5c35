"""What one estimator gives on one design."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from calograin.evaluation.curve import Curve, fit_curve
from calograin.evaluation.measured import Measured
from calograin.evaluation.moments import Sample
from calograin.evaluation.performance import Estimates, Performance, evaluate, replicas
from calograin.evaluation.validation import HeldOut
from calograin.readout.channels import Size


@dataclass(frozen=True, eq=False)
class Result:
    design: str
    estimator: str
    estimates: Mapping[float, Estimates]
    history: Mapping[str, list[float]] = field(default_factory=dict)
    size: Size | None = None
    repeats: Sequence[Mapping[float, Estimates]] = ()
    """From further trainings, each with its own seed and half of the training events."""
    validation: Sample = field(default_factory=lambda: np.zeros((2, 0)))
    """Shape (2, events): the repeats' estimates for training events that they have not seen, and the true energies."""
    held_out: HeldOut | None = None

    @cached_property
    def points(self) -> list[Performance]:
        return evaluate(self.estimates)

    @cached_property
    def logs(self) -> Sample:
        return replicas(self.estimates)

    @cached_property
    def repeat_logs(self) -> list[Sample]:
        return [replicas(estimates) for estimates in self.repeats]

    @cached_property
    def disagreement(self) -> Sample:
        """At each energy: the variance of an event's estimates between the repeats, over that between events."""
        shares = []
        for energy in self.energies:
            values = np.array([repeat[energy].energy for repeat in self.repeats])
            values -= values.mean(axis=1, keepdims=True)
            shares.append(values.var(axis=0, ddof=1).mean() / (values.var() or 1))
        return np.array(shares)

    @property
    def energies(self) -> list[float]:
        return sorted(self.estimates)

    def column(self, name: str) -> list[Measured]:
        return [point.figures()[name] for point in self.points]

    def curve(self, name: str = "resolution", noise_term: bool = False) -> Curve:
        return fit_curve(self.energies, self.column(name), noise_term)
