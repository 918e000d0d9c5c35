"""A single particle's energy."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import ClassVar

from calograin.edm.truth import Truth
from calograin.estimators.catalogue import ENERGY_METHODS
from calograin.estimators.inputs import Targets
from calograin.evaluation.results import Quantity, Scores, Validation
from calograin.tasks.base import Answers, Task, Unseen
from calograin.tasks.energy.scores import EnergyScores, at_energy
from calograin.tasks.energy.validation import SpectrumValidation


class Energy(Task):
    kind = "energy"
    methods = ENERGY_METHODS
    usual_estimators = ("sum-e", "default")
    ranked_by = "resolution"
    meaning = (
        "The resolution is σ / (E dμ/dE), for estimates of mean μ and standard deviation σ at true energy E. α and c "
        "come from a fit of α/√E ⊕ c, with E in GeV."
    )
    has_validator = True
    quantities: ClassVar = {
        "bias": Quantity("Bias"),
        "resolution": Quantity("Resolution"),
        "resolution_gamma": Quantity("Resolution by the gamma fit"),
        "resolution_gauss": Quantity("Resolution by the Gaussian fit"),
        "resolution_rms": Quantity("RMS"),
        "rms90": Quantity("RMS90"),
        "tail_fraction": Quantity("Tail fraction"),
        "pull_width": Quantity("Pull width", "", ideal=1),
        "alpha": Quantity("α", overall=True),
        "constant": Quantity("c", overall=True),
        "alpha_gauss": Quantity("α of the Gaussian fits", overall=True),
        "constant_gauss": Quantity("c of the Gaussian fits", overall=True),
    }

    def targets(self, truth: Truth) -> Targets:
        return truth["energy"].copy()

    def scores(self, points: Mapping[float, Answers], beam: int) -> Scores:
        return EnergyScores({energy: at_energy(answers, energy) for energy, answers in points.items()})

    def validation(self, unseen: Unseen, beam: int, energies: Sequence[float]) -> Validation:
        return cache(SpectrumValidation(unseen, energies))
