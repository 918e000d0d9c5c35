"""How much of a study's time goes to its steps' own work, and how much to the workflow around them."""

import argparse
import os
import re
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from calograin.workflow.executors import available_cores
from measure import header, measure, row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", nargs="?", default="siw-quick")
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        command = [Path(sys.executable).with_name("calograin"), "run", parser.parse_args().study, "-o", folder / "run"]
        start = time.monotonic()
        total = measure(command, folder / "log", os.environ | {"CALOGRAIN_CACHE": temporary}).cpu_seconds
        wall = time.monotonic() - start
        again = measure(command, folder / "log").cpu_seconds
        steps: Counter[str] = Counter()
        for log in folder.glob("run/logs/*-*.log"):
            steps[log.name.partition("-")[0]] += float(re.findall(r"Done in (\S+) CPU seconds", log.read_text())[0])
    available = wall * available_cores()
    header(f"{wall:.0f} s on {available_cores()} cores", "Core-seconds", "% of all")
    rest = {"Planning, Snakemake and starting steps": total - steps.total(), "Idle": available - total}
    for name, seconds in (*steps.most_common(), *rest.items(), ("Repeating the finished study", again)):
        row(name, f"{seconds:.0f}", f"{100 * seconds / available:.1f}")


if __name__ == "__main__":
    main()
