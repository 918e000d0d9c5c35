"""Comparing designs: by a paired bootstrap, with the spread between trainings, and against fewer training events."""

from collections.abc import Iterable, Sequence

import numpy as np

from calograin.evaluation.measured import FAILED, Measured
from calograin.evaluation.moments import Sample
from calograin.evaluation.results import Result
from calograin.study.schema import MAX_TEST_ENERGIES

Energies = list[int]
"""Places in the rising list of test energies."""


def judge(ratio: Measured) -> str:
    """A ratio of resolutions, in words. Within two standard errors it is no difference."""
    if ratio.failed:
        return "not measured"
    if abs(ratio.value - 1) <= 2 * ratio.error:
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


def _repeated(results: Iterable[Result]) -> Sample:
    """Shape (designs, repeats, energies): the logarithms of the resolutions, once for designs that are the same."""
    logs = np.array([[each[0] for each in result.repeat_logs] for result in results if result.repeats])
    return np.unique(logs, axis=0) if logs.size else np.zeros((0, 2, MAX_TEST_ENERGIES))


class Ranking:
    """A study's results. Designs are ranked with one estimator, against one reference design."""

    def __init__(self, results: Sequence[Result], reference: str, estimator: str) -> None:
        self.results, self.reference, self.estimator = results, reference, estimator
        self._by_estimator: dict[str, dict[str, Result]] = {}
        for result in results:
            self._by_estimator.setdefault(result.estimator, {})[result.design] = result
        self._repeats = {name: _repeated(designs.values()) for name, designs in self._by_estimator.items()}
        measured = np.all([np.isfinite(result.logs[0]) for result in self.by_design().values()], axis=0)
        self.averaged: Energies = np.flatnonzero(measured | ~measured.any()).tolist()
        """Means over different energies cannot be compared, so these are the ones that every design has, if any."""

    def by_design(self, estimator: str | None = None) -> dict[str, Result]:
        return self._by_estimator[estimator or self.estimator]

    def by_estimator(self, design: str) -> dict[str, Result]:
        return {each.estimator: each for each in self.results if each.design == design}

    def spread(self, estimator: str, energies: Energies | None = None) -> float | None:
        """The relative spread of the mean resolution between repeated trainings, pooled over the designs.

        It errs high: repeats have half the events, and the test events' own noise is in it too.
        """
        logs = self._repeats[estimator][:, :, energies or self.averaged]
        known = np.isfinite(logs.sum(axis=1, keepdims=True))
        usable = known.sum(axis=(1, 2)) > 0
        if not usable.any():
            return None
        return float(np.sqrt(logs[usable].mean(axis=2, where=known[usable]).var(axis=1, ddof=1).mean()))

    def ratio(self, result: Result, other: Result, energies: Energies | None = None) -> Measured:
        """The geometric mean of result / other, over the energies at which both were measured."""
        spreads = [] if result is other else [self.spread(each.estimator, energies) or 0 for each in (result, other)]
        return _geometric_mean(
            result.logs - other.logs, energies or self.averaged, sum(spread**2 for spread in spreads)
        )

    def ratios(self, result: Result, other: Result) -> list[Measured]:
        return [self.ratio(result, other, [index]) for index in range(len(result.energies))]

    def order(self) -> dict[str, Measured]:
        """Each design's ratio to the reference, from the best."""
        designs = self.by_design()
        ratios = {name: self.ratio(result, designs[self.reference]) for name, result in designs.items()}
        return dict(sorted(ratios.items(), key=lambda item: (item[1].failed, item[1].value)))

    def doubling(self, result: Result) -> Measured:
        """The resolution from all the training events, over that from half of them."""
        if not result.repeats:
            return FAILED
        variance = (self.spread(result.estimator) or 0) ** 2 * (1 + 1 / len(result.repeats))
        return _geometric_mean(result.logs - np.mean(result.repeat_logs, axis=0), self.averaged, variance)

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
