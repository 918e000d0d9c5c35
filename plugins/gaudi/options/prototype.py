"""One cluster per event, from the hits of a prototype. They may be fine, or merged to the model's design.

k4run prototype.py --input photons.edm4hep.root --model siw-baseline --output clusters.edm4hep.root
"""

from CalograinJob import collections_in, parse, schedule
from Configurables import CalograinSingleCluster
from k4FWCore.parseArgs import parser

parser.add_argument("--model", nargs="+", required=True, help="Files or shipped models' names, one for each task")
parser.add_argument("--hits", nargs="+", default=["EcalHits"], help="HcalHits for the PbWO4, with Merged if merged")
options = parse(output="clusters.edm4hep.root")

clusters = CalograinSingleCluster(
    "Calograin",
    Models=options.model,
    Hits=options.hits,
    Primaries=list(collections_in(options.input[0]) & {"MCParticles"}),
    Allow=options.allow,
)
schedule([clusters], options)
