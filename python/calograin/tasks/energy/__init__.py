"""A single particle's energy."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import ClassVar

from calograin.edm.truth import Truth
from calograin.estimators.catalogue import ENERGY_METHODS
from calograin.estimators.inputs import Targets
from calograin.evaluation import moments
from calograin.evaluation.measured import Measured
from calograin.evaluation.performance import relative_rms, rms90
from calograin.evaluation.results import Quantity, Scores, Validation
from calograin.tasks.base import AngleBin, Answers, Task, Unseen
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
    meaning_in_bins = "A bin's resolution takes the slope dμ/dE of all angles together."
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

    @property
    def angle_quantities(self) -> Mapping[str, Quantity]:
        """RMS90 shows the core, where a few conversions in a tracker set a bin's resolution."""
        return {name: self.quantities[name] for name in ("resolution", "rms90", "bias")}

    def measure_bin(self, events: AngleBin, beam: int) -> Mapping[str, Measured]:
        response = events.answers.outputs["estimate"] / events.answers.truth["energy"]
        # The slope's own error is small beside that of a bin's width.
        per_slope = events.whole["resolution"].value / events.whole["resolution_rms"].value
        rms = relative_rms(response)
        return {
            "resolution": Measured(per_slope * rms.value, per_slope * rms.error),
            "rms90": rms90(response),
            "bias": moments.mean(response - 1),
        }

    def scores(self, points: Mapping[float, Answers], beam: int) -> Scores:
        return EnergyScores({energy: at_energy(answers, energy) for energy, answers in points.items()})

    def validation(self, unseen: Unseen, beam: int, energies: Sequence[float]) -> Validation:
        return cache(SpectrumValidation(unseen, energies))
