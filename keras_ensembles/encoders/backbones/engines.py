"""Runs a backbone on batches of images: with OpenVINO where it can, and else with TensorFlow.

Both compute in float32, and their features agree to about five digits.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import keras
import numpy as np
import tensorflow as tf

from keras_ensembles.config import machine
from keras_ensembles.encoders.backbones.layer_graph import LayerGraph
from keras_ensembles.encoders.backbones.openvino_layers import import_openvino, translate

# An engine takes float32 images, and returns an array for each output. Threads may share it.
Engine: TypeAlias = Callable[[np.ndarray], Sequence[np.ndarray]]

_MAX_STREAMS = 8  # Each stream takes time to compile. With more cores, each gets several threads.


def prefers_openvino() -> bool:
    """OpenVINO is the faster on a processor, and TensorFlow on a GPU."""
    return import_openvino() is not None and not tf.config.list_physical_devices("GPU")


def concurrent_batches() -> int:
    """Returns how many batches keep every core busy."""
    return min(machine.core_count(), _MAX_STREAMS)


def openvino_engine(graph: LayerGraph, output_names: Sequence[str]) -> Engine:
    openvino = import_openvino()
    assert openvino
    options = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": machine.core_count(),
        "NUM_STREAMS": str(concurrent_batches()),
        "ENABLE_CPU_PINNING": False,  # Several backbones would be pinned to the same cores.
    }
    compiled = openvino.Core().compile_model(translate(graph, output_names), "CPU", options)

    def run(images: np.ndarray) -> Sequence[np.ndarray]:
        request = compiled.create_infer_request()
        request.start_async([images])
        request.wait()
        return [tensor.data.copy() for tensor in request.output_tensors]

    return run


def tensorflow_engine(model: keras.Model, output_names: Sequence[str]) -> Engine:
    operations = {operation.name: operation for operation in model.operations}
    wanted = keras.Model(model.inputs[0], [operations[name].output for name in output_names])
    forward = traced(wanted).get_concrete_function()

    def run(images: np.ndarray) -> Sequence[np.ndarray]:
        # On AVX2, oneDNN convolves a batch of one about 500 times as slowly as a batch of two.
        batch = np.concatenate([images, images]) if len(images) == 1 else images
        return [output.numpy()[: len(images)] for output in forward(tf.constant(batch))]

    return run


def traced(model: keras.Model) -> tf.types.experimental.PolymorphicFunction:
    """Returns the model as a function from images to a list of outputs.

    Its weights stay variables, because constants would be copied at every step of writing and
    loading an export.
    """
    return tf.function(
        lambda images: keras.tree.flatten(model(images, training=False)),
        [tf.TensorSpec(model.input_shape)],
        autograph=False,
    )
