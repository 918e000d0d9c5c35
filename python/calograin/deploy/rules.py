"""Asking whether a model takes hits. The rules are in plugins/matching, so that Python and Gaudi have the same."""

import json
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from calograin.edm.events import Events
from calograin.errors import UserError
from calograin.processes import native_program, require_libraries


def ask(question: str, **details: Any) -> Any:
    """plugins/matching/match.cpp lists the questions."""
    command = [str(native_program("calograin-match")), question]
    result = subprocess.run(command, input=json.dumps(details), capture_output=True, text=True, check=False)
    if result.returncode != 0:
        require_libraries(result.stderr)
        raise UserError(result.stderr.strip())
    return json.loads(result.stdout)


def primaries_of(events: Events) -> list[list[Any]]:
    """Each event's primaries, as the questions take them."""
    primaries = events.primaries
    vectors = (np.nan_to_num(primaries[member]).tolist() for member in ("vertex", "momentum"))
    rows = list(zip(primaries["PDG"].tolist(), *vectors, strict=True))
    return [rows[start:stop] for start, stop in pairwise(events.primary_offsets.tolist())]


@dataclass
class Checks:
    """Turns mismatches into refusals, except for those of the checks that the user allows to fail."""

    allowed: Sequence[str] = ()
    waived: dict[str, str] = field(default_factory=dict)
    """The first cause of each check that failed, and was allowed to."""

    def judge(self, mismatches: Iterable[Mapping[str, str]]) -> None:
        for mismatch in mismatches:
            check, cause = mismatch["check"], mismatch["cause"]
            if check not in self.allowed:
                raise UserError(f"{cause} To go on regardless, give --allow {check}.")
            self.waived.setdefault(check, cause)
