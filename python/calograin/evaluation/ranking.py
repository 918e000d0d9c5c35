"""Comparing designs: by a paired bootstrap, with the spread between trainings, and against fewer training events."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from calograin.evaluation.measured import FAILED, Measured
from calograin.evaluation.moments import Sample
from calograin.evaluation.results import Result

Energies = list[int]
"""Places in the rising list of test energies."""


def judge(ratio: Measured) -> str:
    """A ratio of two figures, in words. Within two standard errors it is no difference.

    They are counted on its logarithm, so that the verdict on a against b mirrors that on b against a.

    >>> judge(Measured(4, 2)), judge(Measured(1 / 4, 1 / 8)), judge(Measured(1.01, 0.01))
    ('worse', 'better', 'indistinguishable')
    """
    if ratio.failed:
        return "not measured"
    if abs(np.log(ratio.value)) <= 2 * ratio.error / ratio.value:
        return "indistinguishable"
    return "better" if ratio.value < 1 else "worse"


def _known(logs: Sample, energies: Energies) -> Sample:
    chosen = logs[:, energies]
    return chosen[:, np.isfinite(chosen[0])]


def _geometric_mean(logs: Sample, energies: Energies, variance: float) -> Measured:
    """Of bootstrap replicas of logarithms, with a further variance in its error."""
    known = _known(logs, energies)
    if not known.size:
        return FAILED
    means = known.mean(axis=1)
    return Measured(float(np.exp(means[0])), float(np.exp(means[0]) * np.sqrt(means[1:].var() + variance)))


def _disagreement(result: Result, energies: Energies) -> float:
    return float(result.disagreement[energies].mean())


def _variance_per_disagreement(results: Iterable[Result], energies: Energies) -> float | None:
    """The variance of the mean ln(figure) between repeats, per unit of their disagreement on single events.

    Two repeats say little of one design's variance, but measure its disagreement well. So only this factor is pooled.
    """
    factors = set()  # Designs that are the same count once.
    for result in (each for each in results if each.repeats):
        logs = _known(np.array([repeat.logs[0] for repeat in result.repeats]), energies)
        logs = logs[:, np.isfinite(logs).all(axis=0)]
        if logs.size:
            disagreement = _disagreement(result, energies)
            factors.add(float(logs.mean(axis=1).var(ddof=1)) / disagreement if disagreement else 0.0)
    return float(np.mean(sorted(factors))) if factors else None


class Ranking:
    """The results of one task on one beam. Designs are ranked with one estimator, against one reference design."""

    def __init__(self, results: Sequence[Result], reference: str, estimator: str) -> None:
        self.results, self.reference, self.estimator = results, reference, estimator
        self._by_estimator: dict[str, dict[str, Result]] = {}
        for result in results:
            self._by_estimator.setdefault(result.estimator, {})[result.design] = result
        self._factors: dict[tuple[str, tuple[int, ...]], float | None] = {}
        measured = np.all([np.isfinite(result.scores.logs[0]) for result in self.by_design().values()], axis=0)
        self.averaged: Energies = np.flatnonzero(measured | ~measured.any()).tolist()
        """Means over different energies cannot be compared, so these are the ones that every design has, if any."""

    def by_design(self, estimator: str | None = None) -> dict[str, Result]:
        return self._by_estimator[estimator or self.estimator]

    def by_estimator(self, design: str) -> dict[str, Result]:
        return {each.estimator: each for each in self.results if each.design == design}

    def spread(self, result: Result, energies: Energies | None = None) -> float | None:
        """The relative spread of a design's mean figure between repeated trainings.

        It errs high: repeats have half the events, and the test events' own noise is in it too. A design that was not
        repeated takes the reference's.
        """
        energies, designs = energies or self.averaged, self.by_design(result.estimator)
        key = result.estimator, tuple(energies)
        if key not in self._factors:
            self._factors[key] = _variance_per_disagreement(designs.values(), energies)
        repeated = result if result.repeats else designs.get(self.reference, result)
        if (factor := self._factors[key]) is None or not repeated.repeats:
            return None
        return float(np.sqrt(factor * _disagreement(repeated, energies)))

    def spreads(self) -> list[float]:
        """Of the ranked designs that have one."""
        return [spread for spread in map(self.spread, self.by_design().values()) if spread is not None]

    def ratio(self, result: Result, other: Result, energies: Energies | None = None) -> Measured:
        """The geometric mean of result / other, over the energies at which both were measured."""
        spreads = [] if result is other else [self.spread(each, energies) or 0 for each in (result, other)]
        variance = sum(spread**2 for spread in spreads)
        return _geometric_mean(result.scores.logs - other.scores.logs, energies or self.averaged, variance)

    def ratios(self, result: Result, other: Result) -> list[Measured]:
        return [self.ratio(result, other, [index]) for index in range(len(result.energies))]

    def order(self) -> dict[str, Measured]:
        """Each design's ratio to the reference, from the best."""
        designs = self.by_design()
        ratios = {name: self.ratio(result, designs[self.reference]) for name, result in designs.items()}
        return dict(sorted(ratios.items(), key=lambda item: (item[1].failed, item[1].value)))

    def unranked(self, strength: Callable[[str], int]) -> dict[str, Result]:
        """The designs that lack the ranking estimator, each by its strongest, and by one of the reference's if any."""
        shared = self.by_estimator(self.reference)
        best_last = sorted(self.results, key=lambda each: (each.estimator in shared, strength(each.estimator)))
        return {each.design: each for each in best_last if each.design not in self.by_design()}

    def doubling(self, result: Result) -> Measured:
        """The figure from all the training events, over that from half of them."""
        if not result.repeats:
            return FAILED
        variance = (self.spread(result) or 0) ** 2 * (1 + 1 / len(result.repeats))
        from_half = np.mean([repeat.logs for repeat in result.repeats], axis=0)
        return _geometric_mean(result.scores.logs - from_half, self.averaged, variance)

    def projected(self, result: Result) -> Measured:
        """The ratio to the reference, if twice the training events gained each as much as the last doubling did."""
        reference = self.by_design(result.estimator)[self.reference]
        now = self.ratio(result, reference)
        return Measured(now.value * self.doubling(result).value / self.doubling(reference).value, now.error)

    def unsettled(self) -> list[str]:
        """The designs whose verdict that projection changes."""
        projections = {name: self.projected(result) for name, result in self.by_design().items()}
        return [
            n for n, now in self.order().items() if not projections[n].failed and judge(projections[n]) != judge(now)
        ]
