"""Where recalibration goes in a CLD-style chain: after digitisation and clustering, before anything uses the energies.

As it stands, this reads a reconstructed file, and takes those of CLD's collections that the file has. To run inside
CLDReconstruction.py, append such an algorithm to its list, after Pandora's output has been converted to EDM4hep, and
give CalograinParticles to the algorithms that follow.

k4run cld.py --input reco.edm4hep.root --model photons.onnx hadrons.onnx --output calibrated.edm4hep.root
"""

from CalograinJob import collections_in, parse, schedule
from Configurables import CalograinRecalibrate
from k4FWCore.parseArgs import parser

HITS = ["ECALBarrel", "ECALEndcap", "HCALBarrel", "HCALEndcap", "HCALOther", "MUON"]
CLUSTER_LINKS = ["ClusterMCTruthLink", "MCTruthClusterLink"]
PARTICLE_LINKS = ["RecoMCTruthLink", "MCTruthRecoLink"]
# CLD's digitiser is a wrapped Marlin processor, which publishes its encodings only when the job ends.
CLD_ENCODING = "system:0:5,side:5:2,module:7:8,stave:15:4,layer:19:9,submodule:28:4,x:32:-16,y:48:-16"

parser.add_argument("--model", nargs="+", required=True, help="One for each task, particle type and region")
parser.add_argument("--clusters", default="PandoraClusters")
parser.add_argument("--hits", nargs="+", help="Every collection that a model takes")
parser.add_argument("--particles", nargs="*", help="Those made of the clusters")
parser.add_argument("--cluster-links", nargs="*", help="From the clusters to the simulated particles")
parser.add_argument("--particle-links", nargs="*", help="From the particles to the simulated ones")
options = parse(output="calibrated.edm4hep.root")
present = collections_in(options.input[0])


def chosen(given: list[str] | None, usual: list[str]) -> list[str]:
    return [name for name in usual if name in present] if given is None else given


pandora = options.clusters == "PandoraClusters"
particles = chosen(options.particles, ["PandoraPFOs"] if pandora else [])
cluster_links = chosen(options.cluster_links, CLUSTER_LINKS if pandora else [])
particle_links = chosen(options.particle_links, PARTICLE_LINKS if particles == ["PandoraPFOs"] else [])

recalibrate = CalograinRecalibrate(
    "Calograin",
    Models=options.model,
    Clusters=[options.clusters],
    Hits=chosen(options.hits, HITS),
    Encodings=dict.fromkeys(HITS[:4], CLD_ENCODING),
    Particles=particles,
    ClusterLinks=cluster_links,
    ParticleLinks=particle_links,
    Primaries=chosen(None, ["MCParticles"]),
    Output=["CalograinClusters"],
    OutputParticles=["CalograinParticles"] if particles else [],
    OutputClusterLinks=[f"Calograin{name}" for name in cluster_links],
    OutputParticleLinks=[f"Calograin{name}" for name in particle_links],
    Allow=options.allow,
)
schedule([recalibrate], options)
