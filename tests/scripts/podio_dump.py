"""Prints, as JSON, what the real podio reader finds in a file. It needs a process free of our dictionary."""

import json
import math
import sys

from podio.root_io import Reader

MEMBERS = {
    "EventHeader": lambda o: [o.getEventNumber()],
    "MCParticle": lambda o: [o.getPDG(), o.getGeneratorStatus(), o.getEnergy()],
    "SimCalorimeterHit": lambda o: [o.getCellID(), o.getEnergy(), o.getPosition().z, len(o.getContributions())],
    "CalorimeterHit": lambda o: [o.getCellID(), o.getEnergy(), o.getPosition().z],
    "CaloHitContribution": lambda o: [o.getEnergy(), o.getTime(), o.getParticle().getPDG()],
    "Cluster": lambda o: [o.getEnergy(), o.getEnergyError(), len(o.getHits()), *o.getShapeParameters()],
    "ReconstructedParticle": lambda o: [
        o.getPDG(),
        o.getEnergy(),
        math.hypot(o.getMomentum().x, o.getMomentum().y, o.getMomentum().z),
        o.getClusters(0).getEnergy(),
    ],
    "podio::Link": lambda o: [o.getWeight(), o.getFrom().getEnergy(), o.getTo().getEnergy()],
}

reader = Reader(sys.argv[1])
collections = {}
for frame in reader.get("events"):
    for name in frame.getAvailableCollections():
        collection = frame.get(name)
        members = MEMBERS[collection.getValueTypeName().data().removeprefix("edm4hep::").partition("<")[0]]
        collections.setdefault(name, []).extend(map(members, collection))
metadata = reader.get("metadata")[0]
parameters = {str(key): metadata.get_parameter(key) for key in metadata.parameters}
print(json.dumps({"collections": collections, "metadata": parameters}, default=str))
