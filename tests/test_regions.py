import re

import numpy as np
from geometries import CELLS
from helpers import read_hits, steered

TABLES = """
<limits><limitset name="Short"><limit name="step_length_max" particles="*" value="0.05" unit="mm"/></limitset></limits>
<regions><region name="Coarse" eunit="MeV" lunit="mm" cut="100000" threshold="0.001"/></regions>"""
PLACES = {"stack": 'type="calograin_LayeredStack"', "layer": 'repeat="10"', "slice": 'thickness="'}
ATTRIBUTES = {"region": 'region="Coarse"', "limits": 'limits="Short"', "plain": ""}


def test_regions_and_limits_apply_to_a_stack_its_layers_and_its_slices(tmp_path):
    """Slanted muons cross a row of stacks whose cells are so small that each step is a hit.

    A coarse cut leaves one step in each of ten sensors, with no delta rays. A step limit leaves several.
    """
    text = (CELLS / "stack.xml").read_text().replace('"5*mm"', '"0.005*mm"')
    readout, detector = (re.search(f"<{tag} .*</{tag}>", text, re.DOTALL)[0] for tag in ("readout", "detector"))
    cases = [*((place, kind) for kind in ("region", "limits") for place in PLACES), ("stack", "plain")]
    readouts = detectors = ""
    for number, (place, kind) in enumerate(cases):
        name = f'"{place}_{kind}"'
        readouts += readout.replace('"Hits"', name)
        own = detector.replace('"Hits"', name).replace('"Cal"', name).replace('id="1"', f'id="{number + 1}"')
        own = own.replace('zmin="10*mm"', f'zmin="{10 + 36 * number}*mm"')
        detectors += own.replace(PLACES[place], f"{ATTRIBUTES[kind]} {PLACES[place]}")
    text = text.replace(readout, readouts).replace(detector, detectors).replace("<readouts>", f"{TABLES}<readouts>")
    (tmp_path / "row.xml").write_text(text)

    gun = ["--gun.particle", "mu-", "--gun.energy", "10*GeV", "--gun.direction", "(0.15,0,1)", "-N", 60]
    steered(
        tmp_path / "row.xml", tmp_path / "a.root", *gun, "--random.seed", 1, "--action.calo", "Geant4CalorimeterAction"
    )
    hits = {case: np.diff(read_hits(tmp_path / "a.root", "_".join(case)).offsets) for case in cases}
    assert np.mean(hits["stack", "plain"] == 10) < 0.7
    for place in PLACES:
        assert np.mean(hits[place, "region"] == 10) > 0.9
        assert hits[place, "limits"].min() > 80
