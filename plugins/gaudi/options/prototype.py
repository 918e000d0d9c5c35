"""One cluster per event, from the hits of a prototype. They may be fine, or merged to the model's design.

k4run prototype.py --input photons.edm4hep.root --model siw-baseline.onnx --output clusters.edm4hep.root
"""

from Configurables import AvalancheSchedulerSvc, CalograinSingleCluster, HiveSlimEventLoopMgr, HiveWhiteBoard
from k4FWCore import ApplicationMgr, IOSvc
from k4FWCore.parseArgs import parser

parser.add_argument("--input", nargs="+", required=True)
parser.add_argument("--output", default="clusters.edm4hep.root")
parser.add_argument("--model", required=True)
parser.add_argument("--hits", nargs="+", default=["EcalHits"], help="HcalHits for the PbWO4, with Merged if merged")
parser.add_argument("--threads", type=int, default=1)
options = parser.parse_known_args()[0]

IOSvc(Input=options.input, Output=options.output)
clusters = CalograinSingleCluster("Calograin", Model=options.model, Hits=options.hits)

scheduling = {}
if options.threads > 1:
    AvalancheSchedulerSvc(ThreadPoolSize=options.threads)
    scheduling = {
        "EventLoop": HiveSlimEventLoopMgr(SchedulerName="AvalancheSchedulerSvc"),
        "ExtSvc": [HiveWhiteBoard("EventDataSvc", EventSlots=options.threads, ForceLeaves=True)],
        "MessageSvcType": "InertMessageSvc",
    }
ApplicationMgr(TopAlg=[clusters], EvtSel="NONE", EvtMax=-1, **scheduling)
