"""onnxruntime's official builds keep a device ID, and a queue of reports to send, unless they are told not to."""

import os
import sys

import pytest
from deployment import RELEASED_MODEL, SAMPLE, consumer_fixture  # noqa: F401
from helpers import CALOGRAIN, succeed

SWITCH = "ORT_DISABLE_TELEMETRY"


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def newcomer(home):
    """The environment of a user who has made no choice."""
    kept = {name: value for name, value in os.environ.items() if name != SWITCH and not name.startswith("XDG_")}
    return kept | {"HOME": str(home)}


def test_infer_stores_no_device_id(newcomer, home, tmp_path):
    succeed(*CALOGRAIN, "infer", "siw-baseline", SAMPLE, "-o", tmp_path / "out.root", env=newcomer)
    assert not list(home.rglob("*"))


@pytest.mark.parametrize(("chosen", "expected"), [({}, "1"), ({SWITCH: "0"}, "0")])
def test_any_use_of_the_package_turns_it_off_unless_the_user_has_chosen(newcomer, chosen, expected):
    """The processes that train and export inherit it, or import the package themselves."""
    program = f"import os, sys, calograin; assert 'onnxruntime' not in sys.modules; print(os.environ['{SWITCH}'])"
    assert succeed(sys.executable, "-c", program, env=newcomer | chosen).strip() == expected


@pytest.mark.parametrize(("chosen", "expected"), [({}, "1"), ({SWITCH: "0"}, "0")])
def test_so_does_the_cpp_library(consumer, newcomer, chosen, expected):
    result = consumer(RELEASED_MODEL, SAMPLE, request={"print": SWITCH}, env=newcomer | chosen)
    assert result.stdout == expected
