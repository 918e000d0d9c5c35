"""Small geometries, and the cells that designs give in them."""

from functools import cache

import numpy as np
from calograin.readout.design import make_rule
from calograin.readout.readout import Collection, Readout
from calograin.simulation.describe import describe_geometry
from calograin.study.design import ReadoutSettings
from helpers import DATA

CELLS = DATA / "cells"


def edited(name, folder, *replacements):
    text = (CELLS / f"{name}.xml").read_text()
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    path = folder / f"{name}-{len(list(folder.glob('*.xml')))}.xml"
    path.write_text(text)
    return path


@cache
def described(compact):
    """Of a path, or of the name of a file in CELLS."""
    return describe_geometry(CELLS / f"{compact}.xml" if isinstance(compact, str) else compact)


def collection_of(compact, name="Hits"):
    return Collection.described(described(compact), [name])[0]


def readout(collection, **settings):
    return Readout(collection, make_rule(ReadoutSettings.model_validate(settings), collection))


def all_cells(channels):
    return channels.cell_ids(np.arange(channels.count))
