"""Estimators by name."""

import importlib.util
import os
import pkgutil
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from calograin.errors import UserError, choices
from calograin.estimators.inputs import Sample
from calograin.estimators.layout import Layout

if TYPE_CHECKING:
    from calograin.estimators.base import Estimator, History


class Cost(NamedTuple):
    """Seconds, measured on the prototypes."""

    fixed: float
    epochs_per_event: float
    """Of the whole schedule."""
    epochs_per_hit: float
    pass_per_event: float
    """Of one pass over the training or the test events."""
    pass_per_hit: float


SIMPLE = Cost(1, 0, 0, 3e-5, 1e-7)
MLP = Cost(8, 1.2e-3, 0, 1e-4, 1e-7)


class Method(NamedTuple):
    """What planning knows of an estimator, without importing it or TensorFlow."""

    maker: "str | Callable[[Layout, float], Estimator]"
    """Its class, as "module:Class" below calograin.estimators, or else a function that returns the estimator."""
    strength: int = 0
    """Of a task's estimators, the strongest ranks the designs."""
    cost: Cost = SIMPLE

    @property
    def is_network(self) -> bool:
        return self.cost.epochs_per_event > 0


ENERGY_METHODS = {
    "sum-e": Method("sums:SumE", 1),
    "n-hits": Method("sums:NHits"),
    "n-hits-spline": Method("sums:NHitsSpline"),
    "software-compensation": Method("papers.compensation:SoftwareCompensation", 2),
    "mlp": Method("papers.mlp:Mlp", 4, MLP),
    "mlp-mse": Method("papers.mlp:MlpMse", 0, MLP),
    "mlp-relative-mse": Method("papers.mlp:MlpRelativeMse", 0, MLP),
    "dgcnn": Method("papers.dgcnn:Dgcnn", 5, Cost(30, 0.1, 6e-3, 1e-3, 4e-5)),
    "compensation-cnn": Method("papers.cnn:CompensationCnn", 3, Cost(30, 0.05, 0, 3e-4, 1e-6)),
    "default": Method("default:Default", 6, Cost(8, 2e-4, 0, 1.5e-4, 7e-7)),
}


def require_tensorflow() -> None:
    if not all(map(importlib.util.find_spec, ("tensorflow", "keras", "tf2onnx"))):
        raise UserError(
            "Training needs TensorFlow. Install calograin's train extra: pip install '.[train]' in a clone."
        )


def train_estimator(
    name: str,
    sample: Sample,
    layout: Layout,
    schedule: float = 1,
    seed: int = 0,
    methods: Mapping[str, Method] = ENERGY_METHODS,
) -> tuple["Estimator", "History"]:
    """Fit one of a task's `methods`. `survey` gives the layout, and `schedule` scales the number of epochs."""
    if name not in methods:
        raise UserError(f"There is no estimator '{name}'. {choices(name, methods)}")
    require_tensorflow()
    os.environ["KERAS_BACKEND"] = "tensorflow"
    import keras

    maker = methods[name].maker
    make = pkgutil.resolve_name(f"calograin.estimators.{maker}") if isinstance(maker, str) else maker
    estimator = make(layout, schedule)
    keras.utils.set_random_seed(seed)
    return estimator, estimator.fit(sample)
