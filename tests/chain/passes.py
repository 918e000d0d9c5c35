"""One algorithm for each model, each on the clusters of the one before. The last writes CalograinClusters."""

from CalograinJob import parse, schedule
from Configurables import CalograinRecalibrate
from k4FWCore.parseArgs import parser

parser.add_argument("--model", nargs="+", required=True)
options = parse(output="reco.root")

names = ["Clusters", *(f"Pass{number}Clusters" for number in range(1, len(options.model))), "CalograinClusters"]
algorithms = [
    CalograinRecalibrate(f"Make{new}", Model=model, Hits=["EcalHitsMerged"], Clusters=[old], Output=[new])
    for model, old, new in zip(options.model, names, names[1:], strict=False)
]
schedule(algorithms, options)
