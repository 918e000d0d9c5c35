"""Reading ddsim's log. A job that has failed may still exit with 0 and leave a readable file."""

import re

_ERRORS = re.compile(
    r"^(?:\S+ +)?(?:ERROR|FATAL):? +(?P<line>.+)"
    r"|^(?:Fatal|SysError) in <.*?>: (?P<root>.+)"
    r"|^-+ EEEE -+ G4Exception-START.*\n(?P<geant4>(?:.*\n){1,5})"
    r"|^\[FATAL\] (?P<signal>.+)"
    r"|^ *(?:what\(\)|\w+_error|\w+Error): +(?P<exception>.+)",
    re.MULTILINE,
)
_PROGRESS = re.compile(r"^calograin: (\d+) events done", re.MULTILINE)


def first_error(log: str) -> str | None:
    match = _ERRORS.search(log)
    return " ".join(match[match.lastgroup or 0].split()) if match else None


def events_done(log: str) -> int:
    return max(map(int, _PROGRESS.findall(log)), default=0)
