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
_MISSING_ACTION = re.compile(r"Failed to create (?:\w+ )?object of type (\w+)")
_PROGRESS = re.compile(r"^calograin: (\d+) events done", re.MULTILINE)


def first_error(log: str) -> str | None:
    match = _ERRORS.search(log)
    if not match:
        return None
    error = " ".join(match[match.lastgroup or 0].split())
    if missing := _MISSING_ACTION.match(error):
        return (
            f"the action {missing[1]} was not found. Name the folder of its library with --drivers, or as "
            "detector.drivers in a study."
        )
    return error


def events_done(log: str) -> int:
    return max(map(int, _PROGRESS.findall(log)), default=0)
