"""Whatever is typed, each of our parsers gives a value or a message."""

import contextlib

import pytest
from calograin import paths, units
from calograin.cli.options import beam, readout_settings
from calograin.edm.encoding import Encoding
from calograin.errors import UserError
from calograin.study.costs import Prices
from calograin.study.load import load_study, validate
from calograin.workflow.plan import make_plan
from conftest import STUDY
from hypothesis import given, settings
from hypothesis import strategies as st

PIECES = [*"0157-+.,:@=/* e%$²\n\x00٣", "GeV", "mm", "MIP", "x", "layer", "EUR", "kg", "9" * 30, "1e999", "nan"]
TEXT = st.lists(st.sampled_from(PIECES), max_size=7).map("".join) | st.text(max_size=8)
VALUES = ["0", "-1", "1.5", "true", '""', '"5"', '"1:2:0"', '"nan GeV"', "[]", "[1]", '["a"]', "{}", "{ a = 1 }", "inf"]
VALUES += ["[[]]", "[{}]", "2020-01-01", "9223372036854775807", '"1e308 TeV"']

PARSERS = {
    "energy": units.energy_range,
    "encoding": Encoding.parse,
    "group": lambda text: readout_settings([text], None),
    "select": lambda text: readout_settings(None, [f"layer={text}"]),
    "edges": lambda text: readout_settings(None, None, [f"layer={text}"]),
    "zone": lambda text: readout_settings(None, None, None, [text]),
    "signal": lambda text: readout_settings(None, None, threshold=text, max_depth=text),
    "beam": lambda text: beam("gamma", text, text, text, text),
    "price": lambda text: validate(Prices, {"channel": text, "absorber": text}),
}


@pytest.mark.parametrize("name", PARSERS)
@settings(max_examples=300)
@given(text=TEXT)
def test_typed_text_gives_a_finite_value_or_a_message(name, text):
    with contextlib.suppress(UserError):
        value = PARSERS[name](text)
        assert name == "encoding" or not {"inf", "nan"} & set(repr(value).replace("(", " ").replace(",", " ").split())


@given(st.floats(1e-6, 1e5), st.sampled_from(list(units.ENERGY)), st.sampled_from(["", " ", "*", " * ", "\u00a0"]))
def test_a_quantity_reads_the_same_however_it_is_spaced(number, unit, gap):
    assert units.parse(f"{number}{gap}{unit}", units.ENERGY) == pytest.approx(number * units.ENERGY[unit])


def changed(text, data):
    line = data.draw(st.sampled_from([line for line in text.splitlines() if " = " in line and line[-1] != "["]))
    return text.replace(line, f"{line.partition(' = ')[0]} = {data.draw(st.sampled_from(VALUES))}", 1)


@settings(max_examples=500)
@given(st.data())
def test_any_value_in_a_study_is_read_or_explained(tmp_path_factory, data):
    path = tmp_path_factory.getbasetemp() / "study.toml"
    path.write_text(changed(paths.STUDIES["siw-paper"].read_text(), data))
    try:
        assert load_study(path).designs
    except UserError as error:
        assert "study.toml" in str(error)  # noqa: PT017


@given(st.data())
def test_any_value_in_a_study_is_planned_or_explained(tmp_path_factory, data):
    folder = tmp_path_factory.mktemp("fuzz")
    (folder / "study.toml").write_text(changed(STUDY, data))
    try:
        assert make_plan(folder / "study.toml", folder / "run").steps
    except UserError as error:
        assert "study.toml" in str(error)  # noqa: PT017
