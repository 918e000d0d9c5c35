"""Fine structure that a replayed sub-shower must keep."""

import numpy as np
from calograin.edm.reader import EventFile, Request
from calograin.paths import GEOMETRIES
from calograin.simulation.job import Job
from calograin.simulation.run import simulate
from calograin.study.design import ReadoutSettings
from calograin.study.schema import Beam
from calograin.workflow.validation import validate_simulation

SMALL_LIBRARY = ("--calograin.libraryMegabytes", "30")


def test_the_core_of_a_tilted_shower_stays_narrow(tmp_path):
    """The nodes are 4 degrees apart here. Sub-showers that keep their node's angle blur the core."""
    beam = Beam(particle="gamma", position=("-40 mm", "0 mm", "0 mm"), direction=(0.5, 0, 1))
    job = Job(GEOMETRIES["siw"], beam, (3, 3), 200, 1, fast=True, ddsim_options=SMALL_LIBRARY)
    (view,) = validate_simulation(job, tmp_path, ReadoutSettings()).views
    assert abs(view.profiles["radial profile"].pulls[0]) < 3
    assert view.classifier.p_value > 1e-3


def test_the_lines_that_neutrons_excite_stay_sharp(tmp_path):
    """With full Geant4, hits of 511 keV are twenty times as many as those of 519 keV."""
    job = Job(GEOMETRIES["pbwo4"], Beam(particle="pi+"), (10, 10), 50, 1, fast=True, ddsim_options=SMALL_LIBRARY)
    simulate(job, tmp_path / "pions.root")
    with EventFile(tmp_path / "pions.root") as file:
        energies = np.concatenate([events.hits["HcalHits"].energy for events in file.chunks([Request("HcalHits")])])
    kev = np.round(1e6 * energies)
    assert np.count_nonzero(kev == 511) > 8 * np.count_nonzero(kev == 519) > 0
