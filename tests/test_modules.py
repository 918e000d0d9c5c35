"""Estimators in a toy barrel of staves with endcaps. The checks that need TensorFlow run in a process of their own."""

from dataclasses import replace

import numpy as np
import pytest
from calograin.edm.events import owners
from calograin.estimators.catalogue import ENERGY_METHODS, train_estimator
from calograin.estimators.inputs import Inputs
from calograin.estimators.layout import survey
from calograin.tasks.axis import Axis
from calograin.tasks.identity import Identity
from helpers import succeed_in_python
from test_axis_estimators import Stack, assert_exports, errors, misses, rms, showers
from toy_barrel import CORNER_THETA, EDGE_PHI, FRONTS, LAYERS, NORMALS, PITCH, RADIUS, SIDES, SPACING, Barrel

HARDEST = Barrel(pinwheel=True, modules=True)
BARRELS = [Barrel(), HARDEST]
MID_STAVE = {"theta": (1.2, 1.9), "phi": (-0.2, 0.2)}
EDGE = {"theta": (1.2, 1.9), "phi": (EDGE_PHI - 0.01, EDGE_PHI + 0.01)}
CORNER = {"theta": (CORNER_THETA - 0.01, CORNER_THETA + 0.01), "phi": (-0.05, 0.05)}
ENDCAP = {"theta": (0.4, 0.55)}
REGIONS = (MID_STAVE, EDGE, CORNER, ENDCAP)


@pytest.mark.parametrize("barrel", BARRELS)
def test_faces_are_found_from_the_hits(barrel):
    faces = survey([barrel.showers(300, 1)], 2).faces
    true_face = (faces.normals @ NORMALS.T).argmax(axis=1)
    assert sorted(true_face) == list(range(SIDES + 2))
    np.testing.assert_allclose(faces.normals, NORMALS[true_face], atol=1e-4)
    np.testing.assert_allclose(faces.fronts, FRONTS[true_face] + SPACING / 2, atol=0.02)
    np.testing.assert_allclose(faces.depths, np.tile(np.arange(LAYERS) * SPACING, 2), atol=0.02)
    np.testing.assert_allclose(faces.pitches, PITCH, atol=1e-3)
    assert faces.indexed.tolist() == [not barrel.modules] * 2
    assert faces.tiers.tolist() == [0, 0]


def test_collections_behind_others_are_in_later_tiers():
    inputs, truth = Barrel().showers(300, 1)
    is_deep_barrel = (inputs.cell[:, 0] == 0) & (inputs.cell[:, 1] >= 6)
    cell = inputs.cell.copy()
    cell[is_deep_barrel, 0] = 2
    # Too few hits of a fourth collection to show any face must not cost the others theirs.
    cell[::2000, 0] = 3
    faces = survey([(replace(inputs, cell=cell), truth)], 4).faces
    assert faces.tiers[:3].tolist() == [0, 0, 1]
    assert not faces.normals[faces.collection == 3].any()


def test_flat_stacks_and_cylinders_have_no_faces():
    inputs, truth = showers(Stack([(5, 5)] * 12, second_collection=6), 300, 1)
    assert survey([(inputs, truth)], 2).faces is None

    x, y, z = inputs.position.T
    turns = np.random.default_rng(1).integers(1250, size=300)[owners(inputs.offsets)]
    phi, radius = (x + 5 * turns) / 1000, 1000 + z
    position = np.column_stack([radius * np.cos(phi), radius * np.sin(phi), y]).astype(np.float32)
    cell = (inputs.cell + turns[:, None] * [0, 0, 1, 0]).astype(np.int32)
    assert survey([(replace(inputs, position=position, cell=cell), truth)], 2).faces is None


def check_neighbours():
    from calograin.estimators.modules.neighbours import FaceNeighbours
    from calograin.estimators.modules.places import Locator
    from calograin.estimators.tensors import HitBatch

    generator = np.random.default_rng(2)
    for barrel in BARRELS:
        layout = survey([barrel.showers(300, 1)], 2)
        locator = Locator(layout)

        def around(inputs, layout=layout, locator=locator):
            """The energy in the 26 cells about each hit."""
            hits = HitBatch.of(inputs)
            return sum(FaceNeighbours(layout, locator)(hits, locator(hits))[:3]).numpy()

        # Two staves and both endcaps have clumps with the same indices. Each lies across the edge of a module.
        clump = generator.normal(0, 8, (150, 3))
        middles = NORMALS[[0, 3, SIDES, SIDES + 1]] * (FRONTS[[0, 3, SIDES, SIDES + 1], None] + 40)
        inputs, _ = barrel.hits(np.zeros(600, int), (middles[:, None] + clump).reshape(-1, 3), 1)
        offsets = inputs.position[:, None] - inputs.position
        touching = np.linalg.norm(offsets, axis=2) < 1.9 * PITCH
        np.testing.assert_allclose(around(inputs), touching @ inputs.energy - inputs.energy, atol=1e-7)

        # One clump across the edge between two staves. The grids meet at an angle, so they agree only on the whole.
        edge_phi = EDGE_PHI - 0.09 * barrel.pinwheel
        middle = np.array([1, np.tan(edge_phi), 0]) * (RADIUS + 40)
        inputs, face = barrel.hits(np.zeros(600, int), middle + generator.normal(0, 8, (600, 3)), 1)
        distances = np.linalg.norm(inputs.position[:, None] - inputs.position, axis=2)
        own = ((distances < 1.9 * PITCH) & (face[:, None] == face)) @ inputs.energy - inputs.energy
        beyond = around(inputs) - own
        foreign = face[:, None] != face
        assert (beyond > ((distances < 1.4 * PITCH) & foreign) @ inputs.energy - 1e-7).all()
        assert (beyond < ((distances < 2.7 * PITCH) & foreign) @ inputs.energy + 1e-7).all()
        assert beyond.sum() > 0.1 * own.sum()


def trained(methods, inputs, targets):
    sample = [(inputs, targets)]
    return train_estimator("default", sample, survey(sample, 2), methods=methods)[0]


def answers(estimator, samples):
    """For each of several samples of one size, the outputs and the truth."""
    outputs = {name: np.split(values, len(samples)) for name, values in estimator.predict(samples).items()}
    return [({name: parts[n] for name, parts in outputs.items()}, truth) for n, (_, truth) in enumerate(samples)]


def check_energy():
    inputs, truth = HARDEST.showers(500, 1)
    estimator = trained(ENERGY_METHODS, inputs, truth["energy"])
    samples = [HARDEST.showers(200, 2, **region) for region in REGIONS]
    for found, true in answers(estimator, samples):
        ratios = found["estimate"] / true["energy"]
        assert ratios.mean() == pytest.approx(1, abs=0.04)
        # The number of deposits alone varies by 0.095.
        assert ratios.std() < 0.13
    # This graph has all that places hits on faces. test_axis_estimators exports the axes of a barrel.
    assert_exports(estimator, Inputs.join([inputs.between(0, 5) for inputs, _ in samples]), b"estimate")


def check_axis():
    inputs, truth = HARDEST.showers(800, 1)
    # As after a conversion in a tracker, a few events are two showers that lie far from their line.
    split, split_truth = HARDEST.showers(460, 3, apart=400, **MID_STAVE)
    learnt, tested = np.split(np.flatnonzero(split_truth["beam"]), [30])
    estimator = trained(Axis.methods, Inputs.join([inputs, split.take(learnt)]), np.append(truth, split_truth[learnt]))

    # Had it learnt that all showers point to the origin, it would be off by 0.17 rad for the last of these.
    samples = [*(HARDEST.showers(200, 2, **each) for each in REGIONS), HARDEST.showers(200, 4, miss=150, **MID_STAVE)]
    *whole, (found, true) = answers(estimator, [*samples, (split.take(tested), split_truth[tested])])
    assert np.median(misses(found, true)[0] / errors(found)[0]) == pytest.approx(1, abs=0.3)
    for found, true in whole:
        assert (rms(misses(found, true)) < [0.6, 0.04]).all()
        np.testing.assert_allclose(rms(misses(found, true) / errors(found)), 1, atol=0.25)


def check_identity():
    estimator = trained(Identity.methods, *HARDEST.showers(300, 1, apart=16))
    for found, true in answers(estimator, [HARDEST.showers(100, 2, apart=16, **region) for region in REGIONS]):
        assert np.mean(found["probability"].argmax(axis=1) == true["beam"]) > 0.93


def test_neighbours_and_every_default_in_a_barrel():
    succeed_in_python(
        "import test_modules as t; t.check_neighbours(); t.check_energy(); t.check_axis(); t.check_identity()"
    )
