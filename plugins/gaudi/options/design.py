"""Merges hits to a design, as `calograin merge --keep` does. Add your own clustering to the list of algorithms.

k4run design.py --input photons.edm4hep.root --design baseline.onnx --output merged.edm4hep.root
"""

from CalograinJob import parse, schedule
from Configurables import CalograinMerge
from k4FWCore.parseArgs import parser

parser.add_argument("--design", required=True, help="A file from calograin merge --design-file")
parser.add_argument("--hits", nargs="+", default=["EcalHits"])
parser.add_argument("--parts", action="store_true", help="For digitised hits: gather each merged hit's in a cluster")
parser.add_argument("--links", nargs="+", default=[], help="For digitised hits: their links to simulated ones")
options = parse(output="merged.edm4hep.root")

merge = CalograinMerge(
    "CalograinMerge",
    Design=options.design,
    Hits=options.hits,
    Links=options.links,
    Output=[f"{name}Merged" for name in options.hits],
    OutputLinks=[f"{name}MergedLinks" for name in options.hits],
    OutputParts=[f"{name}MergedParts" for name in options.hits if options.parts],
    Allow=options.allow,
)
schedule([merge], options)
