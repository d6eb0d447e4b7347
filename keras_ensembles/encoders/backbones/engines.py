"""Runs a backbone on batches of images: with OpenVINO where it can, and else with TensorFlow.

Both compute in float32, and their features agree to about five digits.
"""

import collections
import functools
import queue
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeAlias, TypeVar

import keras
import numpy as np
import tensorflow as tf

from keras_ensembles.config import machine
from keras_ensembles.encoders.backbones.layer_graph import LayerGraph
from keras_ensembles.encoders.backbones.openvino_layers import import_openvino, translate

# An engine takes float32 images, and returns an array for each output. Threads may share it.
Engine: TypeAlias = Callable[[np.ndarray], Sequence[np.ndarray]]

Item = TypeVar("Item")
Result = TypeVar("Result")

# In bfloat16, too many labels would differ from the exports'. See `benchmarks/bfloat16.py`.
_PRECISION = "f32"
_MAX_STREAMS = 8  # Each stream takes time to compile. With more cores, each gets several threads.


def prefers_openvino() -> bool:
    """OpenVINO is the faster on a processor, and TensorFlow on a GPU."""
    return import_openvino() is not None and not tf.config.list_physical_devices("GPU")


def concurrent_batches() -> int:
    """Returns how many batches keep every core busy."""
    return min(machine.core_count(), _MAX_STREAMS)


def map_in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yields the results in order, and computes only a few ahead, so that memory stays flat.

    It has one thread more than there are streams, which prepares its batch while the others run.
    """
    pending: collections.deque[Future[Result]] = collections.deque()
    threads = concurrent_batches() + 1
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
    finally:
        pool.shutdown(cancel_futures=True)


@functools.cache
def _openvino_core() -> Any:
    """A new core would load its plug-in for the processor again."""
    openvino = import_openvino()
    assert openvino
    return openvino.Core()


def openvino_engine(graph: LayerGraph, output_names: Sequence[str]) -> Engine:
    options = {
        "INFERENCE_PRECISION_HINT": _PRECISION,
        "INFERENCE_NUM_THREADS": machine.core_count(),
        "NUM_STREAMS": str(concurrent_batches()),
        "ENABLE_CPU_PINNING": False,  # Several backbones would be pinned to the same cores.
    }
    compiled = _openvino_core().compile_model(translate(graph, output_names), "CPU", options)
    idle_requests: queue.LifoQueue[Any] = queue.LifoQueue()
    for _ in range(concurrent_batches() + 1):
        idle_requests.put(compiled.create_infer_request())

    def run(images: np.ndarray) -> Sequence[np.ndarray]:
        request = idle_requests.get()
        try:
            request.start_async([images])
            request.wait()
            return [tensor.data.copy() for tensor in request.output_tensors]
        finally:
            idle_requests.put(request)

    return run


def tensorflow_engine(model: keras.Model, output_names: Sequence[str]) -> Engine:
    operations = {operation.name: operation for operation in model.operations}
    wanted = keras.Model(model.inputs[0], [operations[name].output for name in output_names])
    forward = tf.function(
        lambda images: keras.tree.flatten(wanted(images, training=False)), autograph=False
    ).get_concrete_function(tf.TensorSpec(model.input_shape))

    def run(images: np.ndarray) -> Sequence[np.ndarray]:
        # On AVX2, oneDNN convolves a batch of one about 500 times as slowly as a batch of two.
        batch = np.concatenate([images, images]) if len(images) == 1 else images
        return [output.numpy()[: len(images)] for output in forward(tf.constant(batch))]

    return run
