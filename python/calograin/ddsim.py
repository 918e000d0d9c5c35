"""For an experiment's own ddsim steering file, as its last line::

from calograin.ddsim import add_to; add_to(SIM)
"""

# The copy that is installed beside the plugins, and so can find them.
from calograin.native.share.calograin.steering import add_to

__all__ = ["add_to"]
