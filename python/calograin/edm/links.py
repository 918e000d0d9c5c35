"""podio's links, each of which has a weight and points at two objects, and the IDs by which relations point."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from calograin.edm.events import OBJECT_ID
from calograin.edm.reader import EventFile

LINK_PREFIX = "podio::LinkCollection<"

_EARLIER_LINKS = {
    ("CalorimeterHit", "SimCalorimeterHit"): ("CaloHitSimCaloHitLink", "MCRecoCaloAssociation"),
    ("Cluster", "MCParticle"): ("ClusterMCParticleLink", "MCRecoClusterParticleAssociation"),
    ("ReconstructedParticle", "MCParticle"): ("RecoMCParticleLink", "MCRecoParticleAssociation"),
}
"""The types that EDM4hep had of its own: in 0.99, and before that."""


class LinkBranches(NamedTuple):
    name: str
    """The collection, whose one member is the weight."""
    source: str
    target: str


def link_type(source: str, target: str) -> str:
    """The type of links between two types of EDM4hep.

    >>> link_type("Cluster", "MCParticle")
    'podio::LinkCollection<edm4hep::Cluster,edm4hep::MCParticle>'
    """
    return f"{LINK_PREFIX}edm4hep::{source},edm4hep::{target}>"


def find_links(file: EventFile, source: str, target: str) -> list[LinkBranches]:
    """The file's collections of links between these two types, in any version of EDM4hep."""
    earlier = [f"edm4hep::{name}Collection" for name in _EARLIER_LINKS.get((source, target), ())]
    with file.reading():
        stored = file.podio.stored_collections()
    found = []
    for each in stored:
        if not each.subset and each.type in (link_type(source, target), *earlier):
            ends = ("rec", "sim") if "Association" in each.type else ("from", "to")
            found.append(LinkBranches(each.name, *(f"_{each.name}_{end}" for end in ends)))
    return found


def object_ids(index: NDArray[np.integer], collection: ArrayLike) -> NDArray[np.void]:
    ids = np.empty(len(index), OBJECT_ID)
    ids["index"], ids["collectionID"] = index, collection
    return ids


def collection_id(name: str) -> int:
    """The ID that podio gives a new collection: MurmurHash3_x86_32 of its name, with seed 0.

    >>> collection_id("MCParticles")
    2714477136
    """
    mask = 0xFFFFFFFF

    def rotate(word: int, bits: int) -> int:
        return (word << bits | word >> (32 - bits)) & mask

    data = name.encode()
    state = 0
    for at in range(0, len(data), 4):
        block = data[at : at + 4]
        word = int.from_bytes(block, "little") * 0xCC9E2D51 & mask
        state ^= rotate(word, 15) * 0x1B873593 & mask
        if len(block) == 4:
            state = (rotate(state, 13) * 5 + 0xE6546B64) & mask
    state ^= len(data)
    state = (state ^ state >> 16) * 0x85EBCA6B & mask
    state = (state ^ state >> 13) * 0xC2B2AE35 & mask
    return state ^ state >> 16
