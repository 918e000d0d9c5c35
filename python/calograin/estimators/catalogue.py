"""Estimators by name."""

import importlib
import importlib.util
import os
from typing import TYPE_CHECKING

from calograin.errors import UserError, choices
from calograin.estimators.inputs import Sample
from calograin.estimators.layout import Layout

if TYPE_CHECKING:
    from calograin.estimators.base import Estimator, History

CLASSES = {
    "sum-e": "sums.SumE",
    "n-hits": "sums.NHits",
    "n-hits-spline": "sums.NHitsSpline",
    "software-compensation": "papers.compensation.SoftwareCompensation",
    "mlp": "papers.mlp.Mlp",
    "mlp-mse": "papers.mlp.MlpMse",
    "mlp-relative-mse": "papers.mlp.MlpRelativeMse",
    "dgcnn": "papers.dgcnn.Dgcnn",
    "compensation-cnn": "papers.cnn.CompensationCnn",
    "default": "default.Default",
}


def require_tensorflow() -> None:
    if not all(map(importlib.util.find_spec, ("tensorflow", "keras", "tf2onnx"))):
        raise UserError(
            "Training needs TensorFlow. Install calograin's train extra: pip install '.[train]' in a clone."
        )


def train_estimator(
    name: str, sample: Sample, layout: Layout, schedule: float = 1, seed: int = 0
) -> tuple["Estimator", "History"]:
    """Fit an estimator. `survey` gives the layout, and `schedule` scales the number of epochs."""
    if name not in CLASSES:
        raise UserError(f"There is no estimator '{name}'. {choices(name, CLASSES)}")
    require_tensorflow()
    os.environ["KERAS_BACKEND"] = "tensorflow"
    module, _, attribute = CLASSES[name].rpartition(".")
    estimator = getattr(importlib.import_module(f"calograin.estimators.{module}"), attribute)(layout, schedule)
    importlib.import_module("keras").utils.set_random_seed(seed)
    return estimator, estimator.fit(sample)
