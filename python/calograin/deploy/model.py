"""Running an exported model, with onnxruntime alone."""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from calograin.deploy.card import AXIS, ENERGY, IDENTITY, KEY, read_card
from calograin.edm.encoding import Encoding
from calograin.edm.events import Hits
from calograin.errors import UserError
from calograin.readout.readout import WHOLE_ID

ESTIMATES = ("estimate", "uncertainty")
READ_HITS = ("energy", "position")
"""The tensors that the graph hands to its estimator, after merging and the threshold."""


class Flags(NamedTuple):
    """The bits of a cluster's type that belong to one task, so that no model disturbs the marks of another."""

    out_of_range: int
    """The shower is outside the model's training range. It is also set with `not_covered`."""
    not_covered: int
    """No model of the task covered the cluster, which has kept what it had."""

    @property
    def both(self) -> int:
        return self.out_of_range | self.not_covered


FLAGS = {ENERGY: Flags(1 << 30, 1 << 29), AXIS: Flags(1 << 28, 1 << 27), IDENTITY: Flags(1 << 26, 1 << 25)}
OUT_OF_RANGE, NOT_COVERED = FLAGS[ENERGY]


def open_session(source: Path | bytes) -> Any:
    # This also quietens an onnxruntime that was imported before calograin.
    if os.environ.get("ORT_DISABLE_TELEMETRY") == "1":
        onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    # By default the runtime pins a thread to every core, which fails in a batch slot.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def _as_output(tensor: str) -> bytes:
    """Appended to an ONNX file, this makes a tensor an output, since Protocol Buffers merges joined messages."""
    name_of_value, output_of_graph, graph_of_model, length_delimited = 1, 12, 7, 2
    message = tensor.encode()
    for number in (name_of_value, output_of_graph, graph_of_model):
        message = bytes([number << 3 | length_delimited, len(message)]) + message
    return message


class Model:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._content = Path(path).read_bytes()
            self._session = open_session(self._content)
        except Exception as error:  # onnxruntime's errors have no common base.
            raise UserError(f"{path} is not a readable ONNX model: {str(error).splitlines()[0]}") from error
        stored = self._session.get_modelmeta().custom_metadata_map
        if KEY not in stored:
            raise UserError(f"{path} was not made by calograin. Take a model from a run folder's models/.")
        self.card = read_card(stored[KEY], path)
        self.task: str = self.card.get("task", {}).get("kind", ENERGY)
        """The kind of its task."""

    def __call__(
        self, collections: Sequence[Hits], encodings: Sequence[Encoding | None], merged: bool = True
    ) -> NDArray[np.float32]:
        """Shape (2, events): each event's energy and its uncertainty, in GeV.

        Unless the hits are `merged` to the model's design, its graph merges them. Readout is quicker at that, and can
        also add noise and the like.
        """
        results = np.empty((collections[0].events, 2, 1), np.float32)
        for event, feed in enumerate(self._feeds(collections, encodings, [merged] * len(collections))):
            results[event] = _run(self._session, ESTIMATES, feed)
        return results[:, :, 0].T

    def outputs(
        self, collections: Sequence[Hits], encodings: Sequence[Encoding | None], merged: bool = True
    ) -> dict[str, NDArray[Any]]:
        """Like a call, for every output of the model's task. Each has shape (events,) or (events, values)."""
        feeds = self._feeds(collections, encodings, [merged] * len(collections))
        return self._by_name([_run(self._session, self._output_names, feed) for feed in feeds])

    def measure(
        self, collections: Sequence[Hits], encodings: Sequence[Encoding | None], merged: Sequence[bool]
    ) -> dict[str, NDArray[Any]]:
        """Like `outputs`, with a choice of `merged` for each collection.

        It adds "centre": the energy-weighted centre of the hits that the design reads, or zero if there are none.
        """
        rows, centres = [], np.zeros((collections[0].events, 3), np.float32)
        for event, feed in enumerate(self._feeds(collections, encodings, merged)):
            *row, energy, position = _run(self._showing_hits, self._output_names + READ_HITS, feed)
            rows.append(row)
            weights = energy.astype(np.float64)
            if (total := weights.sum()) > 0:
                centres[event] = weights @ position / total
        return self._by_name(rows) | {"centre": centres}

    @cached_property
    def _output_names(self) -> tuple[str, ...]:
        return tuple(each.name for each in self._session.get_outputs())

    def _by_name(self, rows: Sequence[Sequence[NDArray[Any]]]) -> dict[str, NDArray[Any]]:
        """Joins the outputs of single events."""
        if not rows:
            return {each.name: np.zeros((0, *each.shape[1:]), np.float32) for each in self._session.get_outputs()}
        return dict(zip(self._output_names, map(np.concatenate, zip(*rows, strict=True)), strict=True))

    @cached_property
    def _showing_hits(self) -> Any:
        return open_session(b"".join([self._content, *map(_as_output, READ_HITS)]))

    def _feeds(
        self, collections: Sequence[Hits], encodings: Sequence[Encoding | None], merged: Sequence[bool]
    ) -> Iterator[dict[str, Any]]:
        """The graph's inputs for each event."""
        columns: list[tuple[str, Any, list[int]]] = []
        for number, (hits, encoding, card) in enumerate(
            zip(collections, encodings, self.card["collections"], strict=True)
        ):
            known = encoding if encoding and card["encoding"] else WHOLE_ID
            fields = np.column_stack([known[name].decode(hits.cell_id) for name in card["fields"]])
            arrays = {"energy": hits.energy, "position": hits.position, "fields": fields}
            columns += [(f"{name}_{number}", array, hits.offsets.tolist()) for name, array in arrays.items()]
        flags = {"merged": np.array(merged, bool)}
        for event in range(collections[0].events):
            yield flags | {name: array[offsets[event] : offsets[event + 1]] for name, array, offsets in columns}


def _run(session: Any, outputs: Sequence[str], feed: dict[str, Any]) -> Any:
    try:
        return session.run(outputs, feed)
    except onnxruntime.capi.onnxruntime_pybind11_state.InvalidArgument as error:
        raise UserError(f"A hit is not in the model's calorimeter. Check the readout. {error}") from error
