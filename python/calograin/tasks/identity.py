"""Which of a task's beams an event is from. The first is the signal, and each other is a background."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from calograin.edm.truth import Truth
from calograin.errors import UserError
from calograin.estimators.catalogue import Cost, Method
from calograin.estimators.inputs import Sample
from calograin.evaluation.bootstrap import REPLICAS, Replicas, Resampling, mended, summarised
from calograin.evaluation.results import Quantity
from calograin.evaluation.roc import separation, summarised_share
from calograin.study.events import BeamEvents
from calograin.tasks.base import Answers, Point, Task

EFFICIENCIES = {"pass_90": 0.9, "pass_95": 0.95, "pass_99": 0.99}
SHARED_KEYS = ("position", "direction", "position_spread", "angle_spread", "theta", "phi")
TELLING_CHANCE = 1e-6
"""Two spectra differ if equal ones would differ so much with this chance, and by more than these:"""
NEGLIGIBLE = {"energy": 0.01, "position": 0.1, "direction": 1e-3}
"""In ln E, mm and rad."""
UNFAIR = "An estimator would tell the classes by that, and not by their showers."


def score(answers: Answers, background: int) -> NDArray[np.float64]:
    """ln(p of the signal / p of the background), which is the best cut between these two."""
    logs = np.log(np.maximum(answers.outputs["probability"].astype(float), np.finfo(np.float32).tiny))
    return logs[:, 0] - logs[:, background]


def _spectra(events: Truth) -> dict[str, NDArray[np.float64]]:
    """A line's position is its point nearest to the origin, so it does not matter where along it a particle starts."""
    vertex, direction = (events[name].astype(float) for name in ("vertex", "direction"))
    position = vertex - direction * np.sum(vertex * direction, axis=1, keepdims=True)
    return {"energy": np.log(events["energy"])[:, None], "position": position, "direction": direction}


def _differ(first: NDArray[np.float64], second: NDArray[np.float64], negligible: float) -> bool:
    from scipy.stats import ks_2samp  # It takes a second to import.

    deciles = np.linspace(0.1, 0.9, 9)
    shift = np.abs(np.quantile(first, deciles) - np.quantile(second, deciles)).max()
    return bool(shift > negligible and ks_2samp(first, second, method="asymp").pvalue < TELLING_CHANCE)


def _unseen_events(stream: int) -> Replicas:
    """What is added to a count before its logarithm is taken. It makes a count of zero uncertain, and not infinite.

    The replicas are the posterior of a Poisson mean after no events, and the sample has their geometric mean.
    """
    return np.concatenate([[np.exp(-np.euler_gamma)], np.random.default_rng(stream).exponential(size=REPLICAS)])


class Identity(Task):
    kind = "identity"
    methods: ClassVar = {"default": Method("identity.default:DefaultIdentity", 1, Cost(8, 3.5e-4, 0, 1.5e-4, 6.5e-7))}
    ranked_by = "pass_90"
    meaning = (
        "At each energy, a cut keeps the stated share of the signal, and the figure is the share of the background "
        "that passes it. Where none does, two errors are the upper limit at 97.5% confidence."
    )
    meaning_in_bins = "Each bin has its own cut."
    quantities: ClassVar = {
        **{name: Quantity(f"Pass rate at {share:.0%} efficiency") for name, share in EFFICIENCIES.items()},
        "auc": Quantity("AUC", "", ideal=1, highest=1),
    }

    def test_energies(self, beams: Sequence[BeamEvents]) -> list[list[float]]:
        shared = sorted(set.intersection(*(set(beam.test.energies) for beam in beams)))
        if not shared:
            raise UserError("Its beams have no test energy in common, and are compared at each. Give them one.")
        return [shared] * len(beams)

    def check_beams(self, beams: Sequence[BeamEvents], sensors: NDArray[np.float64] | None) -> None:
        if len(beams) < 2:
            raise UserError("Telling particles apart needs two beams or more. List the signal first.")
        simulated = {name: beam for name, beam in zip(self.beams, beams, strict=True) if beam.train.events}
        settings = {key: {name: getattr(beam.gun, key) for name, beam in simulated.items()} for key in SHARED_KEYS}
        settings["train.spectrum"] = {name: beam.train.spectrum for name, beam in simulated.items()}
        settings["train.fast"] = {name: beam.train.fast for name, beam in simulated.items()}
        for key, by_beam in settings.items():
            if len(set(by_beam.values())) > 1:
                raise UserError(f"The beams {' and '.join(by_beam)} differ in {key}. {UNFAIR} Give them the same.")

    def usable(self, train: Truth) -> NDArray[np.bool_]:
        """The range of energy that all classes have."""
        energies = [train["energy"][train["beam"] == number] for number in range(len(self.beams))]
        low, high = max(each.min() for each in energies), min(each.max() for each in energies)
        return (low <= train["energy"]) & (train["energy"] <= high)

    def check_events(self, train: Truth, test: Truth, hits: Sample) -> None:
        # Test events are compared at each energy, so their numbers there may differ.
        for role, events, names in (("training", train, NEGLIGIBLE), ("test", test, ("position", "direction"))):
            signal = _spectra(events[events["beam"] == 0])
            for number in self.judged:
                background = _spectra(events[events["beam"] == number])
                for name in names:
                    columns = zip(signal[name].T, background[name].T, strict=True)
                    if any(_differ(first, second, NEGLIGIBLE[name]) for first, second in columns):
                        raise UserError(
                            f"The {role} events of {self.beams[0]} and {self.beams[number]} have different spectra of "
                            f"{name}. {UNFAIR} Simulate them alike."
                        )

    @property
    def judged(self) -> Sequence[int]:
        return range(1, len(self.beams))

    def beams_behind(self, beam: int) -> Sequence[int]:
        return [0, beam]

    def measure(self, answers: Answers, beam: int, resampling: Resampling) -> Point:
        is_signal, scores = answers.truth["beam"] == 0, score(answers, beam)
        signal, background = int(is_signal.sum()), int((~is_signal).sum())
        passing, auc = separation(scores, is_signal, list(EFFICIENCIES.values()), resampling)
        figures = {
            name: summarised_share(replicas, background) for name, replicas in zip(EFFICIENCIES, passing.T, strict=True)
        }
        figures["auc"] = summarised(auc)
        if figures["auc"].value == 1:
            figures["auc"] = summarised_share(auc, min(signal, background))
        logs = np.log(mended(passing[:, 0]) + _unseen_events(resampling.stream) / max(background, 1))
        return Point(figures, logs, (1 + np.tanh(scores / 2)) / 2 - is_signal)
