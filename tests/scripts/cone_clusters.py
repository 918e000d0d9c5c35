"""Adds "ConeClusters" to a file of digitised hits, with the real podio: INPUT OUTPUT COLLECTION..."""

import sys

import edm4hep
import numpy as np
from podio.root_io import Reader, Writer

CONE_COSINE = np.cos(0.4)
FEWEST_HITS = 3

source, output, *names = sys.argv[1:]
reader, writer = Reader(source), Writer(output)
for frame in reader.get("events"):
    hits = [hit for name in names for hit in frame.get(name)]
    energy = np.array([hit.getEnergy() for hit in hits])
    direction = np.array([[(p := hit.getPosition()).x, p.y, p.z] for hit in hits]).reshape(-1, 3)
    direction /= np.linalg.norm(direction, axis=1, keepdims=True)
    free = np.ones(len(hits), bool)
    clusters = edm4hep.ClusterCollection()
    while free.any():
        members = free & (direction @ direction[np.argmax(energy * free)] > CONE_COSINE)
        free &= ~members
        if members.sum() >= FEWEST_HITS:
            cluster = clusters.create()
            cluster.setEnergy(energy[members].sum())
            cluster.addToShapeParameters(members.sum())
            for index in np.flatnonzero(members):
                cluster.addToHits(hits[index])
    frame.put(clusters, "ConeClusters")
    writer.write_frame(frame, "events")

metadata = reader.get("metadata")[0]
metadata.put_parameter("ConeClusters__shapeParameterNames", ["hits"])
writer.write_frame(metadata, "metadata")
