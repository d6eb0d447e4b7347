"""Copies a user's Keras model into one flat graph, and picks features from it."""

from collections.abc import Callable
from typing import NamedTuple

import keras
import numpy as np
from keras import KerasTensor, layers

from keras_ensembles.engine.libraries import Tensor

_MAX_RESOLUTIONS = 4  # Features are pooled at this many of the smallest resolutions.
# A layer with one of these in its class name leaves its input unchanged, except in training.
_TRAINING_ONLY = ("Dropout", "StochasticDepth", "Noise", "Rand", "AugMix", "CutMix", "MixUp")


class _Call(NamedTuple):
    operation: keras.Operation
    inputs: Tensor
    outputs: Tensor


def replay(model: keras.Model, inputs: object, call: Callable[..., object]) -> object:
    """Computes the model's outputs with `call(operation, *args, **kwargs)` for each operation.

    Nested models are entered, and layers that act only in training are passed over.
    """

    def step(operation: keras.Operation, *args: Tensor, **kwargs: object) -> Tensor:
        if isinstance(operation, keras.Model):
            return replay(operation, args[0], call)
        kind = type(operation).__name__
        if any(part in kind for part in _TRAINING_ONLY) and kind != "RandomCrop":
            return args[0]
        return call(operation, *args, **{k: x for k, x in kwargs.items() if k != "training"})

    if isinstance(model, keras.Sequential):
        for layer in model.layers:
            inputs = step(layer, inputs)
        return inputs
    # Keras's `clone_model` uses this method too, but cannot enter a nested model.
    outputs = model._run_through_graph(inputs, operation_fn=lambda x: x, call_fn=step)
    return outputs[0] if isinstance(outputs, list | tuple) and len(outputs) == 1 else outputs


def has_kernel(operation: keras.Operation) -> bool:
    return any(len(weight.shape) > 1 for weight in getattr(operation, "weights", ()))


def features(images: KerasTensor, model: keras.Model) -> list[KerasTensor]:
    """Applies frozen copies of the model's layers, and returns features at several depths.

    The deepest are the model's output or, for a classifier, the input of its last layer. The others
    are the averages of the last feature map at each resolution.
    """
    calls: list[_Call] = []

    def call(operation: keras.Operation, *args: Tensor, **kwargs: object) -> Tensor:
        copy = _copy(operation, f"layer_{len(calls)}")
        outputs = copy(*args, **kwargs)
        if getattr(copy, "weights", ()):
            copy.set_weights(operation.get_weights())
        calls.append(_Call(copy, args[0] if args else None, outputs))
        return outputs

    last = replay(model, images, call)
    with_kernel = [index for index, x in enumerate(calls) if has_kernel(x.operation)]
    if len(with_kernel) > 1 and _gives_probabilities(calls[-1].operation):
        classifier = with_kernel.pop()
        last, calls = calls[classifier].inputs, calls[:classifier]

    maps = {
        x.outputs.shape[1:3]: (index, x.outputs)
        for index, x in enumerate(calls)
        if index >= min(with_kernel, default=0) and _is_feature_map(x)
    }
    # A map that no kernel follows holds no more than the last features do.
    earlier = [x for index, x in sorted(maps.values()) if index < max(with_kernel, default=0)]
    return list(map(_pooled, [*earlier[-_MAX_RESOLUTIONS:], last]))


def _copy(operation: keras.Operation, name: str) -> keras.Operation:
    """Returns a frozen float32 layer with the same config, or an equal operation."""
    config = operation.get_config()
    if not isinstance(operation, keras.Layer):
        return type(operation).from_config({k: x for k, x in config.items() if k != "name"})
    if isinstance(operation, layers.Normalization):
        return _as_rescaling(operation, name)
    config |= {"name": name, "trainable": False, "dtype": "float32"}
    return type(operation).from_config(config)


def _as_rescaling(layer: layers.Normalization, name: str) -> layers.Rescaling:
    """A copy of this layer would ignore `set_weights`, and could not be exported to ONNX."""
    mean, variance = (keras.ops.convert_to_numpy(x) for x in (layer.mean, layer.variance))
    if mean.size > np.atleast_1d(mean).shape[-1]:
        raise ValueError("its Normalization layer needs axis=-1 or axis=None")
    mean, std = np.squeeze(mean), np.maximum(np.sqrt(np.squeeze(variance)), keras.config.epsilon())
    scale, offset = (std, mean) if layer.invert else (1 / std, -mean / std)
    return layers.Rescaling(scale.tolist(), offset.tolist(), name=name)


def _gives_probabilities(operation: keras.Operation) -> bool:
    names = type(operation).__name__.lower(), operation.get_config().get("activation")
    return any(name in ("softmax", "log_softmax", "sigmoid") for name in names)


def _is_feature_map(call: _Call) -> bool:
    shape = list(getattr(call.outputs, "shape", ()))
    is_padding = isinstance(call.operation, layers.ZeroPadding2D)
    return len(shape) == 4 and shape[1] > 1 and not is_padding


def _pooled(x: KerasTensor) -> KerasTensor:
    if x.ndim == 4:
        return layers.GlobalAveragePooling2D()(x)
    return layers.GlobalAveragePooling1D()(x) if x.ndim == 3 else x
