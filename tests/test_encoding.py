import json
import sys

import numpy as np
import pytest
from calograin import units
from calograin.edm.encoding import Encoding
from calograin.errors import UserError
from helpers import succeed
from hypothesis import given
from hypothesis import strategies as st

DD4HEP_DECODER = """
import json, sys, ROOT
ROOT.gSystem.Load("libDDCore")
ROOT.gInterpreter.Declare('#include <DDSegmentation/BitFieldCoder.h>')
results = []
for text, ids in json.load(sys.stdin):
    coder = ROOT.dd4hep.DDSegmentation.BitFieldCoder(text)
    values = {str(f.name()): [int(f.value(i)) for i in ids] for f in coder.fields()}
    results.append([str(coder.fieldDescription()), values])
print("RESULT", json.dumps(results))
"""


def random_encoding(generator):
    parts, offset = [], 0
    while offset < 64 and len(parts) < 8:
        gap = int(generator.integers(0, 3)) if offset < 60 else 0
        width = int(generator.integers(1, min(31, 64 - offset - gap) + 1))
        place = f"{offset + gap}:" if gap or generator.random() < 0.3 else ""
        parts.append(f"f{len(parts)}:{place}{generator.choice(['', '-'])}{width}")
        offset += gap + width
    return ",".join(parts)


def test_decoding_agrees_with_dd4hep():
    generator = np.random.default_rng(0)
    cases = []
    for text in ["system:8,layer:12,x:32:-16,y:-16", *(random_encoding(generator) for _ in range(60))]:
        encoding = Encoding.parse(text)
        edges = [int(f.encode([v])[0]) for f in encoding.fields for v in (f.lowest, f.highest, -f.signed)]
        cases.append((text, [0, 2**63, 2**64 - 1, *edges, *generator.integers(0, 2**64, 20, np.uint64).tolist()]))
    output = succeed(sys.executable, "-c", DD4HEP_DECODER, input=json.dumps(cases))
    for (text, ids), (description, values) in zip(cases, json.loads(output.partition("RESULT")[2]), strict=True):
        encoding = Encoding.parse(text)
        assert str(encoding) == description
        assert {f.name: f.decode(np.array(ids, np.uint64)).tolist() for f in encoding.fields} == values


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a:8,b", "not NAME:WIDTH"),
        ("a:40,b:40", "within 64"),
        ("a:0", "1 to 64"),
        ("a:8,b:4:8", "overlaps"),
        ("", "NAME"),
    ],
)
def test_bad_encodings_name_their_fault(text, cause):
    with pytest.raises(UserError, match=cause):
        Encoding.parse(text)


@given(st.text("ab:,-+0123456789 ", max_size=20))
def test_any_encoding_round_trips_or_is_refused(text):
    try:
        encoding = Encoding.parse(text)
    except UserError:
        return
    assert Encoding.parse(str(encoding)) == encoding


@pytest.mark.parametrize("text", ["10GeV", "10 GeV", " 10*GeV ", "1e4 MeV", "10\N{NO-BREAK SPACE}GeV", "+.01TeV"])
def test_quantities_as_people_type_them(text):
    assert units.parse(text, units.ENERGY) == 10


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (10, "no unit"),
        ("10 gev", "unknown unit"),
        ("10 mm", "unknown unit"),
        ("1,5 GeV", "decimal point"),
        ("1e999 GeV", "not a"),
    ],
)
def test_ambiguous_quantities_are_refused(text, cause):
    with pytest.raises(UserError, match=cause):
        units.parse(text, units.ENERGY)
