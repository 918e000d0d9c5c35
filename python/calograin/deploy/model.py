"""Running an exported model, with onnxruntime alone."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from calograin.deploy.card import KEY, read_card
from calograin.edm.encoding import Encoding
from calograin.edm.events import Hits
from calograin.errors import UserError
from calograin.readout.readout import WHOLE_ID


def open_session(source: Path | bytes) -> Any:
    options = onnxruntime.SessionOptions()
    # By default the runtime pins a thread to every core, which fails in a batch slot.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


class Model:
    def __init__(self, path: Path) -> None:
        try:
            self._session = open_session(path)
        except Exception as error:  # onnxruntime's errors have no common base.
            raise UserError(f"{path} is not a readable ONNX model: {str(error).splitlines()[0]}") from error
        stored = self._session.get_modelmeta().custom_metadata_map
        if KEY not in stored:
            raise UserError(f"{path} was not made by calograin. Take a model from a run folder's models/.")
        self.card = read_card(stored[KEY], path)

    def __call__(
        self, collections: Sequence[Hits], encodings: Sequence[Encoding | None], merged: bool = True
    ) -> NDArray[np.float32]:
        """Shape (2, events): each event's energy and its uncertainty, in GeV.

        Unless the hits are `merged` to the model's design, its graph merges them. Readout is quicker at that, and can
        also add noise and the like.
        """
        columns: list[tuple[str, Any, list[int]]] = []
        for number, (hits, encoding, card) in enumerate(
            zip(collections, encodings, self.card["collections"], strict=True)
        ):
            known = encoding if encoding and card["encoding"] else WHOLE_ID
            fields = np.column_stack([known[name].decode(hits.cell_id) for name in card["fields"]])
            arrays = {"energy": hits.energy, "position": hits.position, "fields": fields}
            columns += [(f"{name}_{number}", array, hits.offsets.tolist()) for name, array in arrays.items()]
        flags = {"merged": np.full(len(collections), merged)}
        results = np.empty((collections[0].events, 2, 1), np.float32)
        for event in range(len(results)):
            feed = {name: array[offsets[event] : offsets[event + 1]] for name, array, offsets in columns}
            results[event] = self._session.run(["estimate", "uncertainty"], feed | flags)
        return results[:, :, 0].T

    def out_of_range(self, energy: NDArray[np.float32]) -> NDArray[np.bool_]:
        low, high = self.card["energy_range_gev"]
        return ~((energy >= low) & (energy <= high))
