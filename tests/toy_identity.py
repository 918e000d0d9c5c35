"""Checks of identity's default on toy showers. Import this only in a process of its own."""

from dataclasses import replace

import numpy as np
import pytest
from calograin.deploy.card import describe_input, make_card
from calograin.deploy.export import export
from calograin.edm.events import offsets_from
from calograin.edm.truth import TRUTH
from calograin.errors import UserError
from calograin.estimators.catalogue import train_estimator
from calograin.estimators.identity import default
from calograin.estimators.inputs import Inputs
from calograin.estimators.layout import survey
from calograin.readout.readout import Readout
from calograin.tasks.identity import Identity
from deployment import BASELINE_RULE, ROLES, SAMPLE, collection_of
from scipy.spatial.transform import Rotation

CELL_MM = 5
PITCH_MM = 10
LAYERS = 8
"""The first half are one collection, and the rest another."""
SPOTS = 150
SEPARATIONS_MM = (0, 0, 14)
"""Of each class's two showers. No estimator can tell the first two classes apart."""


def showers(beams, seed):
    """Clouds of spots about two parallel lines, at random places and angles."""
    generator, events = np.random.default_rng(seed), len(beams)
    truth = np.zeros(events, TRUTH)
    truth["beam"] = beams
    truth["vertex"][:, :2] = generator.uniform(-50, 50, (events, 2))
    slope = generator.uniform(-0.3, 0.3, (events, 2))
    truth["direction"] = np.column_stack([slope, np.ones(events)]) / np.sqrt(1 + (slope**2).sum(axis=1))[:, None]

    event = np.repeat(np.arange(events), SPOTS)
    layer = generator.binomial(LAYERS - 1, 0.45, len(event))
    azimuth = generator.uniform(0, 2 * np.pi, events)
    apart = np.take(SEPARATIONS_MM, beams)[:, None] * np.column_stack([np.cos(azimuth), np.sin(azimuth)])
    across = generator.normal(0, 4, (len(event), 2)) + apart[event] * generator.choice([-0.5, 0.5], (len(event), 1))
    spots = truth["vertex"][event, :2] + slope[event] * PITCH_MM * layer[:, None] + across
    keys = np.column_stack([event, layer >= LAYERS // 2, layer, np.floor(spots / CELL_MM)]).astype(np.int32)
    cells, counts = np.unique(keys, axis=0, return_counts=True)
    energy = generator.gamma(4 * counts) * np.where(cells[:, 1], 1e-3, 1e-4)
    position = np.column_stack([(cells[:, 3:] + 0.5) * CELL_MM, cells[:, 2] * PITCH_MM])
    offsets = offsets_from(np.bincount(cells[:, 0]))
    return Inputs(offsets, energy.astype(np.float32), position.astype(np.float32), cells[:, 1:]), truth


def fit(sample):
    return train_estimator("default", sample, survey(sample, 2), methods=Identity.methods)[0]


def check_default():
    # Every tenth event is of the first class, which is also the rarest.
    estimator = fit([showers(np.tile([1, 1, 1, 1, 1, 2, 2, 2, 1, 0], 60), seed=1)])
    inputs, truth = showers(np.arange(300) % 3, seed=2)

    def probabilities(events):
        return estimator.predict([(events, None)])["probability"]

    found = probabilities(inputs)
    is_pair = truth["beam"] == 2
    assert found.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert np.mean((found[:, 2] > 0.5) == is_pair) > 0.95
    # The counts alone would give 1/7.
    assert 0.3 < found[~is_pair, 0].sum() / found[~is_pair, :2].sum() < 0.7

    # Mirrored, turned and far away, with its cells numbered the other way.
    turn = -Rotation.from_rotvec([0.4, 1.1, -2]).as_matrix()
    position = (inputs.position @ turn.T + [1800, -900, 300]).astype(np.float32)
    cell = (inputs.cell[:, [0, 1, 3, 2]] * [1, 1, -1, 1] + [0, 0, 700, -90]).astype(np.int32)
    moved = probabilities(replace(inputs, position=position, cell=cell))
    assert np.quantile(np.abs(np.log(moved / found)), 0.95) < 0.01

    # No hit, one hit, and two of which one is negative and the other absurd.
    energy = np.array([1e-4, -1e-4, 1e4], np.float32)
    odd = Inputs(np.array([0, 0, 1, 3]), energy, inputs.position[:3], inputs.cell[:3])
    assert np.isfinite(np.log(probabilities(odd))).all()

    # Exporting refuses a graph that differs from Keras.
    readout = Readout(collection_of(SAMPLE), BASELINE_RULE)
    task = {"name": "pairs", "kind": "identity", "beams": ["one", "same", "two"]}
    card = make_card("default", "toy", [describe_input(readout, ROLES)], [22], (1, 2), {}, task=task)
    assert export(estimator, [readout], card, inputs)

    with pytest.raises(UserError, match=r"events are \[20, 0, 20\]"):
        fit([showers(np.tile([0, 2], 20), seed=3)])

    chunks = [showers(np.array([0] * 9 + [1]), seed=4)] * 30
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(default, "MOST_OF_A_CLASS", 45)
        used = np.concatenate([truth["beam"] for _, truth in default.limited(chunks)])
    assert np.bincount(used).tolist() == [45, 30]
