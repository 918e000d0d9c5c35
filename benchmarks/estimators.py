"""The default estimator beside dgcnn on the same events, and its memory for a million baseline events."""

import argparse
import os
import resource
import time
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

# One core, as in a study. These must be set before the libraries load.
os.environ.update(dict.fromkeys(["OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"], "1"))

from calograin.deploy.card import describe_input, make_card
from calograin.deploy.export import export
from calograin.deploy.model import Model
from calograin.edm.events import total_energy
from calograin.edm.reader import EventFile
from calograin.estimators.catalogue import train_estimator
from calograin.estimators.inputs import assemble, find_roles
from calograin.estimators.layout import survey
from calograin.estimators.papers.dgcnn import EPOCHS
from calograin.paths import GEOMETRIES
from calograin.readout.files import prepare_readouts
from calograin.readout.readout import Collection, read_for
from calograin.simulation.job import Job
from calograin.simulation.run import simulate
from calograin.study.design import ReadoutSettings
from calograin.study.schema import Beam
from measure import header, row

BASELINE = {"select": {"layer": "3:120:4"}, "cell_size": "5 mm", "threshold": "22.8 keV"}
ENERGY = (0.03, 90.0)
EVENTS = 1000
TIMED_EPOCHS = (1, 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory", action="store_true", help="Fit a million events, by repeating these")
    memory = parser.parse_args().memory
    with TemporaryDirectory() as temporary:
        path = Path(temporary) / "sample.root"
        simulate(Job(GEOMETRIES["siw"], Beam(particle="gamma"), ENERGY, EVENTS, 1, "log-flat", fast=True), path)
        with EventFile(path) as file:
            settings = ReadoutSettings.model_validate(BASELINE)
            (readout,) = prepare_readouts([Collection.of(file, "EcalHits")], [settings])
            chunks = [(readout(events), total_energy(events.primaries)) for events in read_for(file, [readout])]
        roles = find_roles(readout.collection)
        sample = [(assemble([hits], [readout.encoding], [roles]), truth) for hits, truth in chunks]
        layout = survey(sample, 1)
        if memory:
            start = time.process_time()
            train_estimator("default", list(islice(cycle(sample), len(sample) * 1_000_000 // EVENTS)), layout)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(f"A million events: {time.process_time() - start:.0f} s, {peak:.0f} MB at the peak")
            return

        def measure(name: str, schedule: float) -> tuple[float, float]:
            start = time.process_time()
            estimator, _ = train_estimator(name, sample, layout, schedule)
            trained = time.process_time() - start
            card = make_card(name, "baseline", [describe_input(readout, roles)], [22], ENERGY, {})
            path.with_suffix(".onnx").write_bytes(export(estimator, [readout], card, sample[0][0]))
            model, (hits, _) = Model(path.with_suffix(".onnx")), max(chunks[:2], key=lambda chunk: len(chunk[1]))
            start = time.process_time()
            model([hits], [readout.encoding])
            return trained, (time.process_time() - start) / hits.events

        ours = measure("default", 1)
        (first, _), (second, call) = (measure("dgcnn", epochs / EPOCHS) for epochs in TIMED_EPOCHS)
        whole = first + (second - first) * (EPOCHS - 1)
    header(f"{EVENTS} baseline events", "default", "dgcnn", "Ratio")
    row("Training, with one epoch of dgcnn, s", f"{ours[0]:.0f}", f"{first:.0f}", f"{first / ours[0]:.1f}")
    row(
        f"Training, with its {EPOCHS} epochs (extrapolated), s",
        f"{ours[0]:.0f}",
        f"{whole:.0f}",
        f"{whole / ours[0]:.0f}",
    )
    row("onnxruntime, ms per event", f"{1e3 * ours[1]:.2f}", f"{1e3 * call:.1f}", f"{call / ours[1]:.0f}")


if __name__ == "__main__":
    main()
