"""Prints, as JSON, where the real podio gets by following the relations of a merged file."""

import json
import sys

from podio.root_io import Reader

path, merged = sys.argv[1:]


def parameters(frame):
    return {str(key): str(frame.get_parameter(key)) for key in frame.parameters}


def follow_link(link):
    fine = link.getTo()
    particles = sorted({part.getParticle().getPDG() for part in fine.getContributions()})
    return [link.getFrom().getCellID(), fine.getCellID(), link.getWeight(), particles]


found = {"links": [], "parts": [], "frames": {}}
for category in Reader(path).categories:
    found["frames"][category] = [
        [{str(name): len(frame.get(name)) for name in frame.getAvailableCollections()}, parameters(frame)]
        for frame in Reader(path).get(category)
    ]
for frame in Reader(path).get("events"):
    names = set(map(str, frame.getAvailableCollections()))
    if f"{merged}Links" in names:
        found["links"].append([follow_link(link) for link in frame.get(f"{merged}Links")])
    if f"{merged}Parts" in names:
        for hit, cluster in zip(frame.get(merged), frame.get(f"{merged}Parts"), strict=True):
            found["parts"].append([hit.getEnergy(), sum(fine.getEnergy() for fine in cluster.getHits())])
print(json.dumps(found))
