# Source this in bash or zsh, after the Key4hep stack's own set-up.
CALOGRAIN=$(cd "$(dirname "${BASH_SOURCE[0]:-$0}")/.." > /dev/null && pwd)
export CALOGRAIN
export PATH="$CALOGRAIN/bin${PATH:+:$PATH}"
export PYTHONPATH="$CALOGRAIN/python${PYTHONPATH:+:$PYTHONPATH}"
export LD_LIBRARY_PATH="$CALOGRAIN/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
export GAUDI_PLUGIN_PATH="$CALOGRAIN/lib${GAUDI_PLUGIN_PATH:+:$GAUDI_PLUGIN_PATH}"
export CMAKE_PREFIX_PATH="$CALOGRAIN${CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH}"
