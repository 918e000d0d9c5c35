"""Which of a file's collections can be read, and why others that look like calorimeter hits cannot."""

import re

from calograin.edm.podio import PodioFile, Tree

HIT_TYPES = ("SimCalorimeterHit", "CalorimeterHit")
EIC_TYPES = ("edm4eic::CalorimeterHit", "edm4eic::Cluster")
"""The EIC's own types, in which the members that are read have EDM4hep's names and units."""

_HIT_MEMBERS = ("cellID", "energy", "position.x", "position.y", "position.z")
_HIT_LIKE = re.compile(r"[\w:]*Cal\w*Hit(Collection)?")


def _known_type(struct: str) -> str | None:
    namespace, _, kind = struct.partition("::")
    return kind if namespace == "edm4hep" or struct in EIC_TYPES else None


def _missing_members(tree: Tree, name: str, kind: str) -> list[str]:
    needed = {"SimCalorimeterHit": _HIT_MEMBERS, "CalorimeterHit": (*_HIT_MEMBERS, "time")}.get(kind, ())
    return [member for member in needed if f"{name}.{member}" not in tree]


def readable_types(tree: Tree) -> dict[str, str]:
    """Each collection's type as EDM4hep calls it, such as "SimCalorimeterHit"."""
    # A name that starts with an underscore is a vector member of a collection.
    kinds = {name: _known_type(struct) for name, struct in tree.structs().items() if not name.startswith("_")}
    return {name: kind for name, kind in kinds.items() if kind and not _missing_members(tree, name, kind)}


def unreadable_hits(file: PodioFile) -> dict[str, str]:
    """The reason for each collection that looks like calorimeter hits, by its type or its members, and is not read."""
    tree = file.events
    reasons = {}
    for name, struct in tree.structs().items():
        kind = _known_type(struct)
        if kind in HIT_TYPES:
            if missing := _missing_members(tree, name, kind):
                reasons[name] = f"it has no branch for {', '.join(missing)}"
        elif kind == "RawCalorimeterHit":
            reasons[name] = "its raw hits have ADC counts, and neither energies nor positions"
        elif _HIT_LIKE.fullmatch(struct) or (f"{name}.cellID" in tree and f"{name}.energy" in tree):
            reasons[name] = f"its type {struct} is neither EDM4hep's nor the EIC's hit, so its units are unknown"
    for stored in file.stored_collections():
        if stored.subset and _HIT_LIKE.fullmatch(stored.type):
            reasons[stored.name] = "it is a subset, which only points at the hits of other collections; name those"
    return reasons
