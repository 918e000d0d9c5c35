"""From SiD's simulated hits to clusters and particles in one job. With models, it goes on to recalibrate them."""

from CalograinJob import parse, schedule
from Configurables import CalograinMerge, CalograinRecalibrate, ConeClustering, SeenEnergies
from k4FWCore.parseArgs import parser

SIMULATED = ["EcalBarrelHits", "HcalBarrelHits"]
MERGED = [f"{name}Merged" for name in SIMULATED]

parser.add_argument("--design", required=True)
parser.add_argument("--model", nargs="*", default=[])
options = parse(output="reco.root")

algorithms = [
    CalograinMerge("Merge", Design=options.design, Hits=SIMULATED, Output=MERGED),
    ConeClustering("Cones", Hits=MERGED),
]
if options.model:
    recalibrate = CalograinRecalibrate(
        "Calograin",
        Models=options.model,
        Hits=MERGED[::-1],
        Particles=["PandoraPFOs"],
        ClusterLinks=["ClusterMCTruthLink"],
        ParticleLinks=["RecoMCTruthLink"],
        OutputParticles=["CalograinParticles"],
        OutputClusterLinks=["CalograinClusterMCTruthLink"],
        OutputParticleLinks=["CalograinRecoMCTruthLink"],
    )
    algorithms += [recalibrate, SeenEnergies("Later", Particles=["CalograinParticles"])]
schedule(algorithms, options)
