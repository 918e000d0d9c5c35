"""Stock ddsim with its own EDM4hep output. It changes no setting.

conda-forge's DDSim has a constant that disables that output, even when the plugin is on LD_LIBRARY_PATH.
"""

from DDSim.Helper import OutputConfig

OutputConfig.DD4HEP_USE_EDM4HEP = True
