"""The estimators of an axis, on toy showers whose axes are known. Each check runs in a process of its own."""

from typing import NamedTuple

import numpy as np
import pytest
from calograin.edm.events import offsets_from, owners
from calograin.edm.truth import TRUTH
from calograin.errors import UserError
from calograin.estimators.catalogue import train_estimator
from calograin.estimators.inputs import Inputs
from calograin.estimators.layout import survey
from calograin.tasks.axis import Axis
from helpers import succeed_in_python
from scipy.spatial.transform import Rotation

DEPOSITS_PER_GEV = 25
DEPTH = 240.0
SPREAD = 0.15


class Stack(NamedTuple):
    pitches: list[tuple[float, float]]
    """Of each layer's cells."""
    second_collection: int = 1000
    """The layer at which it starts. Its signals are ten times as large."""


def showers(stack, events, seed, slope=0.0):
    """Deposits lie about the true line, in a core that widens with depth, and a tenth of them in a wide halo."""
    generator = np.random.default_rng(seed)
    truth = np.zeros(events, TRUTH)
    truth["energy"] = np.exp(generator.uniform(np.log(2), np.log(12), events))
    truth["vertex"][:, :2] = generator.uniform(-30, 30, (events, 2))
    slopes = generator.uniform(-SPREAD, SPREAD, (events, 2)) + np.array([slope, 0])
    truth["direction"] = np.column_stack([slopes, np.ones(events)]) / np.sqrt(1 + (slopes**2).sum(axis=1))[:, None]

    event = np.repeat(np.arange(events), generator.poisson(DEPOSITS_PER_GEV * truth["energy"]))
    layer = (generator.beta(2, 3, len(event)) * len(stack.pitches)).astype(int)
    z = (layer + 0.5) * DEPTH / len(stack.pitches)
    width = np.where(generator.random(len(event)) < 0.1, 30, 0.5 + z / 30)
    place = truth["vertex"][event, :2] + slopes[event] * z[:, None] + generator.normal(0, width, (2, len(z))).T
    index = np.round(place / np.array(stack.pitches)[layer]).astype(int)
    cells, hit = np.unique(np.column_stack([event, layer, index]), axis=0, return_inverse=True)

    event, layer, index = cells[:, 0], cells[:, 1], cells[:, 2:]
    collection = layer >= stack.second_collection
    energy = np.bincount(hit, generator.lognormal(0, 0.5, len(hit))) * np.where(collection, 1e-3, 1e-4)
    position = np.column_stack([index * np.array(stack.pitches)[layer], (layer + 0.5) * DEPTH / len(stack.pitches)])
    cell = np.column_stack([collection, layer - collection * stack.second_collection, index])
    offsets = offsets_from(np.bincount(event, minlength=events))
    return Inputs(offsets, energy.astype(np.float32), position.astype(np.float32), cell.astype(np.int32)), truth


def moved(inputs, truth, shift, turns):
    """Each event is shifted, and then turned about the origin."""
    truth = truth.copy()
    truth["vertex"], truth["direction"] = turns.apply(truth["vertex"] + shift), turns.apply(truth["direction"])
    position = turns[owners(inputs.offsets)].apply(inputs.position + np.array(shift)).astype(np.float32)
    return Inputs(inputs.offsets, inputs.energy, position, inputs.cell), truth


def trained(name, events, collections=1):
    return train_estimator(name, [events], survey([events], collections), methods=Axis.methods)[0]


def misses(outputs, truth):
    """Shape (2, events): of position and angle, per transverse direction."""
    vectors = outputs["axis_point"] - truth["vertex"], outputs["axis_direction"]
    return np.linalg.norm(np.cross(vectors, truth["direction"]), axis=2) / np.sqrt(2)


def errors(outputs):
    return np.array([outputs["position_error"], outputs["angle_error"]])


def rms(values):
    return np.sqrt(np.mean(values**2, axis=-1))


def assert_honest(outputs, truth, tolerance):
    """At low and at high energy."""
    pulls = misses(outputs, truth) / errors(outputs)
    for half in np.array_split(np.argsort(truth["energy"]), 2):
        np.testing.assert_allclose(rms(pulls[:, half]), 1, atol=tolerance)
    assert (np.sum(outputs["axis_direction"] * truth["direction"], axis=1) > 0.5).all()


def assert_moves_with_the_shower(estimator, test, outputs):
    inputs, truth = test
    shift, turns = [2000, -700, 1200], Rotation.random(len(truth), np.random.default_rng(3))
    far = moved(inputs, truth, shift, turns)[0]
    # A mirror, and other cell indices, must change nothing either.
    far = Inputs(far.offsets, far.energy, -far.position, far.cell + np.int32([0, 0, 4000, -900]))
    found = estimator.predict([(far, truth)])
    point_change = -found["axis_point"] - turns.apply(outputs["axis_point"] + shift)
    direction_change = -found["axis_direction"] - turns.apply(outputs["axis_direction"])
    assert (np.linalg.norm([point_change, direction_change], axis=2) < 0.02 * errors(outputs)).all()
    np.testing.assert_allclose(errors(found), errors(outputs), rtol=0.01)


def assert_knows_when_it_is_blind(estimator, inputs):
    """On no hit, one hit, and a hit with no energy."""
    few = Inputs(np.array([0, 0, 1, 2]), np.float32([1e-4, 0]), inputs.position[:2], inputs.cell[:2])
    outputs = estimator.predict([(few, None)])
    assert all(np.isfinite(values).all() for values in outputs.values())
    np.testing.assert_allclose(np.linalg.norm(outputs["axis_direction"], axis=1), 1, rtol=1e-5)
    np.testing.assert_allclose(outputs["axis_point"][1], inputs.position[0], atol=1e-2)
    np.testing.assert_allclose(outputs["angle_error"], SPREAD / np.sqrt(3), rtol=0.1)
    assert (outputs["position_error"][[0, 2]] > 15).all()


def assert_exports(estimator, example, output=b"axis_direction"):
    """Exporting refuses a graph that differs from Keras."""
    from calograin.deploy.card import describe_input, make_card
    from calograin.deploy.export import export
    from calograin.readout.readout import Readout
    from deployment import BASELINE_RULE, ROLES, SAMPLE, collection_of

    readouts = [Readout(collection_of(SAMPLE), BASELINE_RULE)] * estimator.layout.collections
    task = {"name": "pointing", "kind": "axis", "beams": ["toys"]}
    card = make_card("toy", "toy", [describe_input(each, ROLES) for each in readouts], [22], (2, 12), {}, task=task)
    assert output in export(estimator, readouts, card, example)


def check_flat_stack():
    stack = Stack([(10, 10)] * 12)
    train, test = showers(stack, 2000, 1), showers(stack, 1000, 2)
    # Like photons that convert in a tracker, these shower far from their lines. They must spoil neither fit nor errors.
    train[1]["vertex"][::40, 0] += 300
    inputs, truth = test
    event = owners(inputs.offsets)
    centroids = np.column_stack([np.bincount(event, inputs.energy * each) for each in inputs.position.T])
    centroids /= np.bincount(event, inputs.energy)[:, None]
    resolutions = {}
    for name in Axis.methods:
        estimator = trained(name, train)
        outputs = estimator.predict([test])
        resolutions[name] = rms(misses(outputs, truth))
        assert_honest(outputs, truth, 0.1)
        depths = np.sum((outputs["axis_point"] - centroids) * outputs["axis_direction"], axis=1)
        np.testing.assert_allclose(depths, 0, atol=1e-3)
        assert_moves_with_the_shower(estimator, test, outputs)
        assert_knows_when_it_is_blind(estimator, inputs)
    plain = rms(misses({"axis_point": centroids, "axis_direction": truth["direction"]}, truth))[0]
    assert resolutions["log-weighted"][0] < 0.8 * plain
    # Untrained, the default is about 1.5 times worse than the classical method.
    assert (resolutions["default"] < 0.95 * resolutions["log-weighted"]).all()

    # Plain least squares gives a response of 0.988.
    many = showers(stack, 8000, 2)
    directions = many[1]["direction"], estimator.predict([many])["axis_direction"]
    assert np.polyfit(*(each[:, :2].ravel() for each in directions), 1)[0] == pytest.approx(1, abs=0.008)


def check_barrel_of_strips():
    stack = Stack([(4, 60), (60, 4)] * 20, second_collection=20)

    def barrel(events, seed):
        staves = Rotation.from_euler("y", np.random.default_rng(seed).integers(12, size=(events, 1)) * np.pi / 6)
        return moved(*showers(stack, events, seed, slope=0.6), [0, 0, 2000], staves)

    train, test = barrel(200, 1), barrel(600, 2)
    resolutions = {}
    for name in Axis.methods:
        estimator = trained(name, train, collections=2)
        outputs = estimator.predict([test])
        resolutions[name] = rms(misses(outputs, test[1]))
        assert_honest(outputs, test[1], 0.25)
        assert_exports(estimator, test[0])
    # Square cells of 4 mm in half as many layers would give about 1.2 mm and 11 mrad.
    assert (resolutions["default"] < [1.7, 0.016]).all()
    assert (resolutions["default"] < 0.5 * resolutions["log-weighted"]).all()


def check_designs_that_see_little():
    from calograin.estimators.axis.base import drawn_events

    one_layer, one_tower = Stack([(5, 5)]), Stack([(1000, 1000)] * 4)
    for name, stack in (("log-weighted", one_layer), ("default", one_layer), ("default", one_tower)):
        test = showers(stack, 500, 2)
        outputs = trained(name, showers(stack, 500, 1)).predict([test])
        assert_honest(outputs, test[1], 0.15)
        position, angle = rms(misses(outputs, test[1]))
        assert angle == pytest.approx(SPREAD / np.sqrt(3), rel=0.1)
        assert (position < 1) == (stack is one_layer)
    with pytest.raises(UserError, match="Only 5 training events have hits"):
        trained("default", showers(one_layer, 5, 1))

    # The events that set the scales come from all of a sample, also if that is in order of energy.
    inputs, truth = showers(one_layer, 2000, 1)
    chunks = [(inputs.take(part), truth[part]) for part in np.array_split(np.argsort(truth["energy"]), 10)]
    drawn, events = drawn_events(chunks, 10_000)
    assert events == 2000
    assert 9000 < len(drawn.inputs.energy) <= 10_000
    assert drawn.truth["energy"].mean() == pytest.approx(truth["energy"].mean(), rel=0.1)


@pytest.mark.parametrize("check", [check_flat_stack, check_barrel_of_strips, check_designs_that_see_little])
def test_axes_of_toy_showers(check):
    succeed_in_python(f"from test_axis_estimators import {check.__name__}; {check.__name__}()")
