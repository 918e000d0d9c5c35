import numpy as np
from calograin.estimators.inputs import Inputs
from calograin.estimators.layout import survey
from helpers import succeed_in_python


def counted_directly(inputs, event):
    """The energies beside, straight along and diagonal, and the number of cells hit."""
    steps = np.abs(inputs.cell[:, None] - inputs.cell)
    near = (event[:, None] == event) & (steps[..., 0] == 0) & (steps.max(axis=2) <= 1)
    along, across = steps[..., 1] > 0, steps[..., 2:].any(axis=2)
    groups = (~along & across, along & ~across, along & across)
    return [*((near & group) @ inputs.energy for group in groups), near.sum(axis=1)]


def check_neighbours():
    from calograin.estimators.neighbours import Neighbours
    from calograin.estimators.tensors import HitBatch

    generator = np.random.default_rng(1)
    for width in (1, 3, 40, 200, 3000):
        # Clumps along a diagonal cross wherever a table might end. Each event has all in two collections.
        centres = np.linspace(0, min(width, 500) - 1, 120).astype(int)[:, None] * [0, 0, 1, 1]
        events = []
        for _ in range(3):
            cells = np.repeat(centres, 5, axis=0) + generator.integers(
                0, [2, 3, min(width, 3), min(width, 3)], (600, 4)
            )
            events.append(np.unique([*cells, (0, 0, width - 1, width - 1)], axis=0) - [0, 0, 100, 77])
        cell = np.concatenate(events).astype(np.int32)
        energy = generator.uniform(1, 2, len(cell)).astype(np.float32)
        inputs = Inputs(np.cumsum([0, *map(len, events)]), energy, np.ones((len(cell), 3), np.float32), cell)
        layout, hits = survey([(inputs, np.ones(3))], 2), HitBatch.of(inputs)
        found = np.array(Neighbours(layout)(hits, hits.layer(layout)))
        # Beyond the ring's length, the lone far cell may pass for a neighbour of a few.
        wrong = ~np.isclose(found, counted_directly(inputs, hits.event), rtol=1e-5).all(axis=0)
        assert wrong.sum() <= (0 if width < 500 else 30), width


def test_neighbours_are_right_across_any_width():
    succeed_in_python("from test_neighbours import check_neighbours; check_neighbours()")
