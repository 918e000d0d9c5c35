"""Merging beside NumPy's unique and bincount, and beside uproot reading the same branches.

Give it a large SiW sample, or it simulates one with the library.
"""

import argparse
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import uproot
from calograin.edm.events import Hits, owners
from calograin.edm.reader import EventFile
from calograin.paths import GEOMETRIES
from calograin.readout.files import prepare_readouts
from calograin.readout.merge import Merger
from calograin.readout.readout import Collection, read_for
from calograin.simulation.job import Job
from calograin.simulation.run import simulate
from calograin.study.design import ReadoutSettings
from calograin.study.schema import Beam
from measure import header, measure, row

DESIGNS: dict[str, dict[str, Any]] = {
    "30 layers, 5 mm": {"select": {"layer": "3:120:4"}, "cell_size": "5 mm", "threshold": "22.8 keV"},
    "30 layers, 1 mm": {"select": {"layer": "3:120:4"}, "threshold": "22.8 keV"},
    "60 layers, 5 mm": {"select": {"layer": "1:120:2"}, "cell_size": "5 mm", "threshold": "22.8 keV"},
    "120 layers, 5 mm": {"cell_size": "5 mm", "threshold": "22.8 keV"},
    "120 layers summed in 6, 20 mm": {"group": {"layer": 20}, "cell_size": "20 mm"},
}
LOOP_DESIGN = "120 layers, 5 mm"
EVENTS = 17_000


def numpy_merge(hits: Hits, collection: Collection) -> int:
    """Sums 5 x 5 cells. The event's number goes in the cell ID's unused bits, which spares NumPy a second key."""
    assert collection.encoding is not None
    assert hits.events < 2**12
    ids = hits.cell_id | (owners(hits.offsets).astype(np.uint64) << np.uint64(20))
    for field in (collection.encoding["x"], collection.encoding["y"]):
        ids = (ids & ~np.uint64(field.mask)) | field.encode(field.decode(ids) // 5)
    return len(np.bincount(np.unique(ids, return_inverse=True)[1], hits.energy))


def compare(sample: Path) -> None:
    seconds: dict[str, float] = defaultdict(float)

    def timed(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        start = time.process_time()
        result = function(*arguments)
        seconds[name] += time.process_time() - start
        return result

    with uproot.open(sample, array_cache=None) as file:
        branches = ["EcalHits.cellID", "EcalHits.energy", *(f"EcalHits.position.{axis}" for axis in "xyz")]
        for name, chosen in (("read", branches), ("read IDs and energies", branches[:2])):
            timed(name, sum, (len(chunk) for chunk in file["events"].iterate(chosen, step_size="50 MB")))

    hits = 0
    with EventFile(sample) as file:
        collection = Collection.of(file, "EcalHits")
        settings = [ReadoutSettings.model_validate(design) for design in DESIGNS.values()]
        readouts = dict(zip(DESIGNS, prepare_readouts([collection] * len(settings), settings), strict=True))
        merger = Merger(readouts[LOOP_DESIGN].cell_map)
        readouts[LOOP_DESIGN](next(read_for(file, list(readouts.values()))))  # Loads the compiled loops.
        for events in read_for(file, list(readouts.values())):
            fine = replace(events.hits["EcalHits"], position=None)
            hits += len(fine.energy)
            ours, theirs = timed("loop", merger, fine), timed("numpy", numpy_merge, fine, collection)
            assert len(ours.energy) == theirs
            for name, readout in readouts.items():
                timed(name, readout, events)

    print(f"{hits:.3g} hits\n")
    header("Step", "ns per fine hit", "Ratio")
    ratios = {"loop": f"{seconds['numpy'] / seconds['loop']:.1f} times as fast as NumPy"}
    ratios |= {name: f"{seconds[name] / seconds['read']:.2f} of uproot's read" for name in DESIGNS}
    for name, spent in seconds.items():
        row(name, f"{1e9 * spent / hits:.1f}", ratios.get(name, ""))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", nargs="*", type=Path, help="A large sample, and one of a tenth of its size")
    samples = parser.parse_args().samples
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        if not samples:
            for events in (EVENTS, EVENTS // 10):
                samples.append(folder / f"{events}.root")
                simulate(Job(GEOMETRIES["siw"], Beam(particle="gamma"), (30, 30), events, 1, fast=True), samples[-1], 2)
        compare(samples[0])
        print()
        header("calograin merge", "CPU seconds", "Peak MB")
        for sample in samples:
            command = [
                Path(sys.prefix) / "bin/calograin",
                "merge",
                sample,
                "-o",
                folder / "out.root",
                "--cell-size=5mm",
            ]
            usage = measure(command, folder / "log")
            row(f"{sample.stat().st_size / 1e6:.0f} MB file", f"{usage.cpu_seconds:.1f}", f"{usage.peak_megabytes:.0f}")


if __name__ == "__main__":
    main()
