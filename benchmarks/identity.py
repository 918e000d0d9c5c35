"""Identity's default beside boosted trees on shower shapes, on the same events of a stack like the SiW.

    python benchmarks/identity.py --train 'photons-*.root' 'pi0-*.root' --test 'test-photons-*.root' 'test-pi0-*.root'

The signal comes first. Both are trained on the range of energy that the two classes share.
"""

import argparse
import os
import time
from collections.abc import Sequence
from itertools import product
from pathlib import Path

# One core, as in a study. These must be set before the libraries load.
os.environ.update(dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1"))
os.environ.update(dict.fromkeys(["TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"], "1"))

import lightgbm
import numpy as np
from calograin.campaign.summary import summarise_events, truth_of
from calograin.edm.reader import EventFile
from calograin.edm.truth import Truth
from calograin.estimators.base import Array, is_validation
from calograin.estimators.catalogue import train_estimator
from calograin.estimators.inputs import Inputs, assemble, find_roles
from calograin.estimators.layout import survey
from calograin.evaluation.bootstrap import Resampling, summarised
from calograin.evaluation.roc import least_error, separation
from calograin.readout.files import prepare_readouts
from calograin.readout.readout import Collection, read_for
from calograin.study.design import ReadoutSettings
from calograin.tasks.identity import EFFICIENCIES, Identity
from measure import header, row
from shower_shapes import shower_shapes

CHUNK_EVENTS = 500
FEWEST_AT_A_POINT = 50
TREES = {"objective": "binary", "learning_rate": 0.05, "feature_fraction": 0.3, "max_bin": 127, "verbose": -1}
LEAVES = (7, 31, 63)
LEAF_EVENTS = (10, 50)
MOST_TREES = 3000
PATIENCE = 50

Chunks = list[tuple[Inputs, Truth]]


def read(patterns: Sequence[Path], designs: Sequence[ReadoutSettings]) -> list[Chunks]:
    """For each design, the classes' events in their common range of energy, and in one random order."""
    truths, hits = [], [[] for _ in designs]
    for beam, pattern in enumerate(patterns):
        if not (paths := sorted(pattern.parent.glob(pattern.name))):
            raise SystemExit(f"No file matches {pattern}")
        for path in paths:
            with EventFile(path) as file:
                collection = Collection.of(file, *file.choose_collections([]))
                readouts = [prepare_readouts([collection], [design])[0] for design in designs]
                for events in read_for(file, readouts):
                    truths.append(truth_of(summarise_events(events), beam))
                    for chunks, readout in zip(hits, readouts, strict=True):
                        chunks.append(assemble([readout(events)], [readout.encoding], [find_roles(collection)]))
    truth = np.concatenate(truths)
    energy = truth["energy"].round(6)
    energies = [energy[truth["beam"] == beam] for beam in (0, 1)]
    shared = (energy >= max(map(min, energies))) & (energy <= min(map(max, energies)))
    order = np.random.default_rng(0).permutation(np.flatnonzero(shared))
    parts = np.array_split(order, max(1, len(order) // CHUNK_EVENTS))
    return [[(inputs.take(part), truth[part]) for part in parts] for inputs in map(Inputs.join, hits)]


def joined_truth(chunks: Chunks) -> Truth:
    return np.concatenate([truth for _, truth in chunks])


def tree_scores(train: Chunks, test: Chunks) -> Array:
    """Validation events stop the boosting, and choose the size of the trees."""
    shapes, test_shapes = (np.concatenate([shower_shapes(inputs) for inputs, _ in each]) for each in (train, test))
    beams = joined_truth(train)["beam"]
    weights = (len(beams) / 2 / np.bincount(beams))[beams]
    held = is_validation(len(beams))
    fitted, validation = (
        lightgbm.Dataset(shapes[side], beams[side] == 0, weight=weights[side], params={"feature_pre_filter": False})
        for side in (~held, held)
    )
    forests = [
        lightgbm.train(
            TREES | {"num_leaves": leaves, "min_data_in_leaf": events},
            fitted,
            MOST_TREES,
            [validation],
            callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)],
        )
        for leaves, events in product(LEAVES, LEAF_EVENTS)
    ]
    best = min(forests, key=lambda forest: forest.best_score["valid_0"]["binary_logloss"])
    return best.predict(test_shapes, raw_score=True)


def default_scores(train: Chunks, test: Chunks, timed: bool) -> Array:
    layout = survey(train, 1)
    start = time.process_time()
    estimator, _ = train_estimator("default", train, layout, methods=Identity.methods)
    if timed:
        middle = time.process_time()
        train_estimator("default", [(inputs, truth["energy"]) for inputs, truth in train], layout)
        print(f"Training took {middle - start:.0f} s, and energy's default {time.process_time() - middle:.0f} s.\n")
    logs = np.log(estimator.predict(test)["probability"].astype(float))
    return logs[:, 0] - logs[:, 1]


def print_figures(scores: dict[str, Array], truth: Truth) -> None:
    """Errors are the bootstrap's. Both methods get the same replicas, so the ratio's error is a paired one."""
    header("GeV", "Method", *(f"Passing at {share:.0%}, %" for share in EFFICIENCIES.values()), "AUC")
    energy = truth["energy"].round(3)
    tallies = [np.unique_counts(energy[truth["beam"] == beam]) for beam in (0, 1)]
    shared = np.intersect1d(*(values[counts >= FEWEST_AT_A_POINT] for values, counts in tallies))
    points = {f"{each:g}": energy == each for each in shared}
    # Test events with a continuous spectrum have only this row.
    points["All"] = np.isin(energy, shared) if points else np.ones(len(energy), bool)
    for label, chosen in points.items():
        is_signal = truth["beam"][chosen] == 0
        resampling, passing = Resampling(len(is_signal), 0), []
        for method, score in scores.items():
            found = separation(score[chosen], is_signal, list(EFFICIENCIES.values()), resampling)
            passing.append(found.passing)
            shares = [summarised(replicas) for replicas in found.passing.T]
            errors = [max(share.error, least_error(share.value, (~is_signal).sum())) for share in shares]
            texts = [f"{100 * each.value:.2f} ± {100 * error:.2f}" for each, error in zip(shares, errors, strict=True)]
            auc = summarised(found.auc)
            row(label, method, *texts, f"{auc.value:.4f} ± {auc.error:.4f}")
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = [summarised(replicas) for replicas in (passing[0] / passing[1]).T]
        row(label, "Ratio", *("" if each.failed else f"{each.value:.2f} ± {each.error:.2f}" for each in ratios), "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for role in ("train", "test"):
        parser.add_argument(
            f"--{role}", nargs=2, type=Path, required=True, metavar=("SIGNAL", "BACKGROUND"), help="Patterns"
        )
    parser.add_argument("--cells", nargs="+", type=int, default=[5, 20], help="Sizes in mm")
    parser.add_argument("--layers", default="3:120:4")
    parser.add_argument("--threshold", default="22.8 keV")
    parser.add_argument("--timed", action="store_true", help="Also train energy's default, and compare the times")
    arguments = parser.parse_args()

    common = {"select": {"layer": arguments.layers}, "threshold": arguments.threshold}
    designs = [ReadoutSettings.model_validate(common | {"cell_size": f"{size} mm"}) for size in arguments.cells]
    samples = read(arguments.train, designs), read(arguments.test, designs)
    for size, train, test in zip(arguments.cells, *samples, strict=True):
        print(f"\n{size} mm cells, trained on {np.bincount(joined_truth(train)['beam']).tolist()} events\n")
        scores = {"default": default_scores(train, test, arguments.timed), "Trees": tree_scores(train, test)}
        print_figures(scores, joined_truth(test))


if __name__ == "__main__":
    main()
