"""Where recalibration goes in a CLD-style chain: after digitisation and clustering, before anything uses the energies.

As it stands, this reads a reconstructed file. To run inside CLDReconstruction.py, append `recalibrate` to its list of
algorithms, after Pandora's clusters have been converted to EDM4hep.

k4run cld.py --input reco.edm4hep.root --model default.onnx --output calibrated.edm4hep.root
"""

from Configurables import CalograinRecalibrate
from k4FWCore import ApplicationMgr, IOSvc
from k4FWCore.parseArgs import parser

parser.add_argument("--input", nargs="+", required=True)
parser.add_argument("--output", default="calibrated.edm4hep.root")
parser.add_argument("--model", required=True)
parser.add_argument("--clusters", default="PandoraClusters")
parser.add_argument("--hits", nargs="+", default=["ECALBarrel", "HCALBarrel"], help="In the order of the model's study")
options = parser.parse_known_args()[0]

# CLD's digitiser is a wrapped Marlin processor, which publishes its encodings only when the job ends.
CLD_ENCODING = "system:0:5,side:5:2,module:7:8,stave:15:4,layer:19:9,submodule:28:4,x:32:-16,y:48:-16"

recalibrate = CalograinRecalibrate(
    "Calograin",
    Model=options.model,
    Clusters=[options.clusters],
    Hits=options.hits,
    Encodings=dict.fromkeys(["ECALBarrel", "ECALEndcap", "HCALBarrel", "HCALEndcap"], CLD_ENCODING),
    Output=["CalograinClusters"],
)

IOSvc(Input=options.input, Output=options.output)
ApplicationMgr(TopAlg=[recalibrate], EvtSel="NONE", EvtMax=-1)
