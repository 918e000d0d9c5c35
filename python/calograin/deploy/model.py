"""Running an exported model, with onnxruntime alone."""

import json
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from calograin.deploy.card import FORMAT, KEY
from calograin.errors import UserError
from calograin.estimators.inputs import Inputs


class Model:
    def __init__(self, source: Path | bytes) -> None:
        options = onnxruntime.SessionOptions()
        # By default the runtime pins a thread to every core, which fails in a batch slot.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        name = source if isinstance(source, Path) else "The model"
        try:
            self._session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors have no common base.
            raise UserError(f"{name} is not a readable ONNX model: {str(error).splitlines()[0]}") from error
        stored = self._session.get_modelmeta().custom_metadata_map
        if KEY not in stored:
            raise UserError(f"{name} was not made by calograin. Take a model from a run folder's models/.")
        self.card: dict[str, Any] = json.loads(stored[KEY])
        if self.card["format"] > FORMAT:
            raise UserError(f"{name} has format {self.card['format']}, and this calograin reads up to {FORMAT}. Upgrade.")
        self._names = [each.name for each in self._session.get_inputs()]

    def __call__(self, inputs: Inputs) -> NDArray[np.float32]:
        """Shape (2, events): each event's energy and its uncertainty, in GeV."""
        results = np.empty((len(inputs), 2, 1), np.float32)
        columns = {name: getattr(inputs, name) for name in self._names}
        for event, (start, stop) in enumerate(pairwise(inputs.offsets.tolist())):
            results[event] = self._session.run(None, {name: column[start:stop] for name, column in columns.items()})
        return results[:, :, 0].T

    def out_of_range(self, energy: NDArray[np.float32]) -> NDArray[np.bool_]:
        low, high = self.card["energy_range_gev"]
        return ~((energy >= low) & (energy <= high))
