"""Runs ONNX models on the processor. It is the only module that imports ONNX Runtime."""

import collections
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from keras_ensembles.config import machine

# The runtime reads this as it is imported, and otherwise reports its use to its makers.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

Item = TypeVar("Item")
Result = TypeVar("Result")

PRODUCER = "keras_ensembles"
EXACT_PRODUCER = f"{PRODUCER}, exact"  # A model with this name must not be optimised.

_MAX_CONCURRENT_BATCHES = 8


class Session:
    """A loaded ONNX model. Threads may run it at once.

    Attributes:
        output_names: The names of its outputs.
    """

    def __init__(self, content: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # Errors are raised, and need no log.
        options.intra_op_num_threads = machine.core_count()
        # Idle threads would spin, and take the cores from the other sessions.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if EXACT_PRODUCER.encode() in content[:64]:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        self._input_names = [x.name for x in self._session.get_inputs()]
        self.output_names: list[str] = [x.name for x in self._session.get_outputs()]

    @classmethod
    def open_or_none(cls, content: bytes | None) -> "Session | None":
        """Returns None if there is no model, or if this version of the runtime cannot load it."""
        try:
            return cls(content) if content else None
        except Exception:  # The runtime's errors have no common base class.
            return None

    def run(self, arrays: Sequence[np.ndarray], names: Sequence[str]) -> dict[str, np.ndarray]:
        """Returns the named outputs. The inputs come in the model's order."""
        fed = dict(zip(self._input_names, arrays, strict=True))
        return dict(zip(names, self._session.run(list(names), fed), strict=True))


def map_in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yields the results in order, and computes only a few ahead, so that memory stays flat."""
    pending: collections.deque[Future[Result]] = collections.deque()
    threads = min(machine.core_count(), _MAX_CONCURRENT_BATCHES)
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
    finally:
        pool.shutdown(cancel_futures=True)
