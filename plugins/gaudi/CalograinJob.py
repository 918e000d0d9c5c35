"""What calograin's options files share. It needs only the Key4hep stack."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from Configurables import AvalancheSchedulerSvc, HiveSlimEventLoopMgr, HiveWhiteBoard
from k4FWCore import ApplicationMgr, IOSvc
from k4FWCore.parseArgs import parser


def parse(output: str) -> Namespace:
    """The command line, with the options that every job has. `output` is the default file."""
    parser.add_argument("--input", nargs="+", required=True)
    parser.add_argument("--output", default=output)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--allow", nargs="+", default=[], help="The checks that may fail without stopping the job")
    options: Namespace = parser.parse_known_args()[0]
    return options


def collections_in(path: str) -> set[str]:
    """The names of a file's collections, for a job that takes whichever of the usual ones are there."""
    from podio.reading import get_reader  # It loads ROOT, which takes seconds.

    reader = get_reader(path)
    events = reader.get("events")
    return set(map(str, events[0].getAvailableCollections())) if len(events) else set()


def schedule(algorithms: Sequence[Any], options: Namespace) -> None:
    """Run the algorithms on every event of the input, and write all collections."""
    IOSvc(Input=options.input, Output=options.output)
    scheduling = {}
    if options.threads > 1:
        AvalancheSchedulerSvc(ThreadPoolSize=options.threads)
        scheduling = {
            "EventLoop": HiveSlimEventLoopMgr(SchedulerName="AvalancheSchedulerSvc"),
            "ExtSvc": [HiveWhiteBoard("EventDataSvc", EventSlots=options.threads, ForceLeaves=True)],
            "MessageSvcType": "InertMessageSvc",
        }
    ApplicationMgr(TopAlg=list(algorithms), EvtSel="NONE", EvtMax=-1, **scheduling)
