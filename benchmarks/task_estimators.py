"""Each task's default beside energy's: the time to train on the same events, and to run on a 10 GeV photon."""

import argparse
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

# One core, as in a study. These must be set before the libraries load.
os.environ.update(dict.fromkeys(["OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"], "1"))

import numpy as np
from calograin.campaign.summary import summarise_events, truth_of
from calograin.deploy.card import describe_input, make_card
from calograin.deploy.model import Model
from calograin.edm.events import Hits
from calograin.edm.reader import EventFile
from calograin.edm.truth import Truth
from calograin.estimators.catalogue import ENERGY_METHODS, train_estimator
from calograin.estimators.inputs import assemble, find_roles
from calograin.estimators.layout import survey
from calograin.paths import GEOMETRIES
from calograin.readout.files import prepare_readouts
from calograin.readout.readout import Collection, Readout, read_for
from calograin.simulation.job import Job
from calograin.simulation.run import simulate
from calograin.study.beam import Beam
from calograin.study.design import ReadoutSettings
from calograin.tasks.axis import Axis
from calograin.tasks.identity import Identity
from measure import header, row

BASELINE = {"select": {"layer": "3:120:4"}, "cell_size": "5 mm", "threshold": "22.8 keV"}
BEAM = {"particle": "gamma", "position_spread": "20 mm", "angle_spread": "10 deg"}
ENERGY = (0.5, 75.0)
TIMED_EVENTS = 200
METHODS = {"energy": ENERGY_METHODS, "axis": Axis.methods, "identity": Identity.methods}


class Times(NamedTuple):
    training: float
    per_photon: float


def merged(path: Path) -> tuple[Readout, list[tuple[Hits, Truth]]]:
    with EventFile(path) as file:
        (readout,) = prepare_readouts([Collection.of(file, "EcalHits")], [ReadoutSettings.model_validate(BASELINE)])
        return readout, [
            (readout(events), truth_of(summarise_events(events), 0)) for events in read_for(file, [readout])
        ]


def measure(kind: str, train: Path, photons: Path) -> Times:
    from calograin.deploy.export import export  # It loads TensorFlow, which is not to be timed.

    readout, chunks = merged(train)
    roles = find_roles(readout.collection)
    sample = []
    for hits, truth in chunks:
        # The time does not depend on what the classes are, so the photons take turns.
        truth["beam"] = np.arange(len(truth)) % 2 if kind == "identity" else 0
        sample.append((assemble([hits], [readout.encoding], [roles]), truth["energy"] if kind == "energy" else truth))
    layout = survey(sample, 1)
    start = time.process_time()
    estimator, _ = train_estimator("default", sample, layout, methods=METHODS[kind])
    training = time.process_time() - start

    task = {"name": kind, "kind": kind, "beams": ["even", "odd"] if kind == "identity" else ["photons"]}
    card = make_card("default", "baseline", [describe_input(readout, roles)], [22], ENERGY, {}, task=task)
    path = train.with_name(f"{kind}.onnx")
    path.write_bytes(export(estimator, [readout], card, sample[0][0]))
    model, (_, timed) = Model(path), merged(photons)
    start = time.process_time()
    for hits, _ in timed:
        model.outputs([hits], [readout.encoding])
    return Times(training, (time.process_time() - start) / TIMED_EVENTS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000, help="Training photons of 0.5 to 75 GeV")
    events = parser.parse_args().events
    beam = Beam.model_validate(BEAM)
    with TemporaryDirectory() as temporary:
        train, photons = Path(temporary) / "train.root", Path(temporary) / "photons.root"
        simulate(Job(GEOMETRIES["siw"], beam, ENERGY, events, 1, "log-flat", fast=True), train)
        simulate(Job(GEOMETRIES["siw"], beam, (10, 10), TIMED_EVENTS, 2, fast=True), photons)
        # Each gets a new process, so that none finds TensorFlow warmed up by another.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
            times = {kind: pool.submit(measure, kind, train, photons).result() for kind in METHODS}
    header(f"{events} baseline photons", "Training, s", "Over energy's", "onnxruntime, ms for 10 GeV")
    for kind, (training, per_photon) in times.items():
        row(kind, f"{training:.1f}", f"{training / times['energy'].training:.2f}", f"{1e3 * per_photon:.2f}")


if __name__ == "__main__":
    main()
