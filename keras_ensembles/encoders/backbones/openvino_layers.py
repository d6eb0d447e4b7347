"""Translates the Keras layers that the built-in backbones consist of into OpenVINO's operations.

OpenVINO can convert a TensorFlow function by itself, but building and tracing that function takes
several seconds at every start.
"""

import functools
import math
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from keras_ensembles.encoders.backbones.layer_graph import LayerGraph, Operation, TensorName

Node = Any  # This is an `openvino.Node`. The package is imported only when it is needed.

_MODULES_WITH_TELEMETRY = ("openvino_telemetry", "openvino.tools.ovc")


class _ChannelsFirst(NamedTuple):
    """A feature map in the layout of OpenVINO's convolutions. Other tensors have Keras's layout."""

    node: Node


@functools.cache
def import_openvino() -> ModuleType | None:
    """Imports OpenVINO without its telemetry, or returns None if it is not installed.

    Its model converter sends a usage event as soon as it is imported. Only the runtime is needed
    here, so the converter and the telemetry package are hidden during the import.
    """
    hidden = [name for name in _MODULES_WITH_TELEMETRY if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        import openvino
        import openvino.opset13
    except ImportError:
        return None
    finally:
        for name in hidden:
            del sys.modules[name]
    return openvino


def can_translate(graph: LayerGraph) -> bool:
    """Returns whether `translate` knows every layer of a built-in backbone."""
    return graph.calls_each_layer_once and all(
        operation.kind in _TRANSLATORS and _activation_name(operation) in _ACTIVATIONS
        for operation in graph.operations.values()
    )


def translate(graph: LayerGraph, output_names: Sequence[str]) -> Any:
    """Returns an `openvino.Model` from a batch of images to the named operations' outputs."""
    tensors: dict[str, Node | _ChannelsFirst] = {}

    def resolved(argument: Any) -> Any:
        if isinstance(argument, TensorName):
            return tensors[argument.name]
        return list(map(resolved, argument)) if isinstance(argument, list) else argument

    for name, operation in graph.operations.items():
        output = _TRANSLATORS[operation.kind](operation, *resolved(operation.arguments))
        tensors[name] = _elementwise(_ACTIVATIONS[_activation_name(operation)], output)
    openvino = import_openvino()
    assert openvino
    outputs = [_channels_last(tensors[name]) for name in output_names]
    return openvino.Model(outputs, [next(iter(tensors.values()))])


def _ops() -> Any:
    return sys.modules["openvino.opset13"]


def _activation_name(operation: Operation) -> str:
    return str(operation.config.get("activation") or "linear")


def _floats(values: Any) -> Node:
    return _ops().constant(np.require(values, np.float32, ["C", "W"]), shared_memory=True)


def _integers(values: Any) -> Node:
    return _ops().constant(np.array(values, np.int64))


def _channels_first(x: Node | _ChannelsFirst) -> Node:
    return x.node if isinstance(x, _ChannelsFirst) else _ops().transpose(x, _integers([0, 3, 1, 2]))


def _channels_last(x: Node | _ChannelsFirst) -> Node:
    return _ops().transpose(x.node, _integers([0, 2, 3, 1])) if isinstance(x, _ChannelsFirst) else x


def _elementwise(function: Callable[..., Node], *arguments: Any) -> Node | _ChannelsFirst:
    """Applies the function to tensors and numbers, in the layout of the first tensor."""
    is_channels_first = isinstance(arguments[0], _ChannelsFirst)
    convert = _channels_first if is_channels_first else _channels_last
    output = function(*(_floats(x) if isinstance(x, float) else convert(x) for x in arguments))
    return _ChannelsFirst(output) if is_channels_first else output


def _affine(x: Node | _ChannelsFirst, scale: Any, offset: Any) -> Node:
    return _ops().add(_ops().multiply(_channels_last(x), _floats(scale)), _floats(offset))


def _reshaped(x: Node | _ChannelsFirst, shape: Sequence[int]) -> Node:
    return _ops().reshape(_channels_last(x), _integers([0, *shape]), special_zero=True)


def _resizing(operation: Operation, x: Node) -> _ChannelsFirst:
    size = _integers([operation.config["height"], operation.config["width"]])
    return _ChannelsFirst(
        _ops().interpolate(_channels_first(x), size, "linear_onnx", "sizes", axes=_integers([2, 3]))
    )


def _convolution(operation: Operation, x: Node) -> _ChannelsFirst:
    (kernel, bias), config = operation.weights, operation.config
    if operation.kind == "DepthwiseConv2D":
        convolve, kernel = _ops().group_convolution, kernel.transpose(2, 3, 0, 1)[:, :, None]
    else:
        convolve, kernel = _ops().convolution, kernel.transpose(3, 2, 0, 1)
    output = convolve(
        _channels_first(x),
        _floats(kernel),
        strides=list(config["strides"]),
        pads_begin=[0, 0],
        pads_end=[0, 0],
        dilations=[1, 1],
        auto_pad="same_upper" if config["padding"] == "same" else "valid",
    )
    return _ChannelsFirst(_ops().add(output, _floats(bias[None, :, None, None])))


def _average_pooling(operation: Operation, x: Node) -> _ChannelsFirst:
    size = list(operation.config["pool_size"])
    return _ChannelsFirst(_ops().avg_pool(_channels_first(x), size, [0, 0], [0, 0], size, True))


def _max_pooling(operation: Operation, x: Node) -> _ChannelsFirst:
    size, strides = (list(operation.config[key]) for key in ("pool_size", "strides"))
    pooled = _ops().max_pool(_channels_first(x), strides, [1, 1], [0, 0], [0, 0], size)
    return _ChannelsFirst(pooled.output(0))


def _global_average_pooling(operation: Operation, x: Node) -> Node | _ChannelsFirst:
    if not isinstance(x, _ChannelsFirst):
        return _ops().reduce_mean(x, _integers([1, 2]), operation.config["keepdims"])
    pooled = _ops().reduce_mean(x.node, _integers([2, 3]), operation.config["keepdims"])
    return _ChannelsFirst(pooled) if operation.config["keepdims"] else pooled


def _dense(operation: Operation, x: Node) -> Node:
    kernel, bias = map(_floats, operation.weights)
    return _ops().add(_ops().matmul(_channels_last(x), kernel, False, False), bias)


def _zero_padding(operation: Operation, x: Node) -> Node | _ChannelsFirst:
    padding = np.reshape(operation.config["padding"], (-1, 2)).T
    if operation.kind == "ZeroPadding1D":
        return _ops().pad(x, *map(_integers, np.pad(padding, [(0, 0), (1, 1)])), "constant")
    before, after = map(_integers, np.pad(padding, [(0, 0), (2, 0)]))
    return _ChannelsFirst(_ops().pad(_channels_first(x), before, after, "constant"))


def _layer_normalization(operation: Operation, x: Node) -> Node:
    """OpenVINO's fast kernel for this takes rows of channels, and no other shape."""
    shape, epsilon = operation.arguments[0].shape[1:], operation.config["epsilon"]
    rows = _reshaped(x, [math.prod(shape[:-1]), shape[-1]])
    normalized = _ops().mvn(rows, _integers([-1]), True, epsilon, "inside_sqrt")
    return _reshaped(_affine(normalized, *operation.weights), shape)


def _batch_normalization(operation: Operation, x: Node) -> Node:
    """The backbones use this layer only to add a constant, so it has no learned scale."""
    offset, mean, variance = operation.weights
    scale = 1 / np.sqrt(variance + operation.config["epsilon"])
    return _affine(x, scale, offset - mean * scale)


def _get_item(operation: Operation, x: Node, key: Sequence[slice | int]) -> Node:
    for axis, index in reversed(list(enumerate(key))):
        if index != slice(None):
            positions = np.arange(operation.arguments[0].shape[axis])[index]
            x = _ops().gather(x, _integers(positions), _integers(axis))
    return x


def _sort(operation: Operation, x: Node) -> Node:
    count = _integers(operation.arguments[0].shape[-1])
    return _ops().topk(x, count, -1, "min", "value").output(0)


_ACTIVATIONS: dict[str, Callable[[Node], Node]] = {
    "linear": lambda x: x,
    "relu": lambda x: _ops().relu(x),
    "hard_sigmoid": lambda x: _ops().hsigmoid(x),
    "hard_silu": lambda x: _ops().hswish(x),
    "hard_swish": lambda x: _ops().hswish(x),
    "sigmoid": lambda x: _ops().sigmoid(x),
    "silu": lambda x: _ops().swish(x),
}
# Each of these takes the operation, and then the arguments of its call.
_TRANSLATORS: dict[str, Callable[..., Node | _ChannelsFirst]] = {
    "Activation": lambda op, x: x,
    "Add": lambda op, x, y: _elementwise(_ops().add, x, y),
    "AveragePooling2D": _average_pooling,
    "BatchNormalization": _batch_normalization,
    "Concatenate": lambda op, parts: _ops().concat(parts, op.config["axis"]),
    "Conv2D": _convolution,
    "Dense": _dense,
    "DepthwiseConv2D": _convolution,
    "Erf": lambda op, x: _elementwise(_ops().erf, x),
    "Flatten": lambda op, x: _reshaped(x, [math.prod(op.arguments[0].shape[1:])]),
    "Gelu": lambda op, x: _ops().gelu(x, "TANH" if op.config["approximate"] else "ERF"),
    "GetItem": _get_item,
    "GlobalAveragePooling2D": _global_average_pooling,
    "InputLayer": lambda op: _ops().parameter([-1, *op.config["batch_shape"][1:]], np.float32),
    "LayerNormalization": _layer_normalization,
    "Matmul": lambda op, x, y: _ops().matmul(x, y, False, False),
    "Max": lambda op, x: _ops().reduce_max(x, _integers(op.config["axis"]), False),
    "MaxPooling2D": _max_pooling,
    "Mean": lambda op, x: _ops().reduce_mean(x, _integers(op.config["axis"]), False),
    "Multiply": lambda op, x, y: _elementwise(_ops().multiply, x, y),
    "Permute": lambda op, x: _ops().transpose(x, _integers([0, *op.config["dims"]])),
    "Rescaling": lambda op, x: _affine(x, op.config["scale"], op.config["offset"]),
    "Reshape": lambda op, x: _reshaped(x, op.config["target_shape"]),
    "Resizing": _resizing,
    "Softmax": lambda op, x: _ops().softmax(x, op.config["axis"]),
    "Sort": _sort,
    "UnitNormalization": lambda op, x: _ops().normalize_l2(x, _integers([-1]), 1e-12, "max"),
    "ZeroPadding1D": _zero_padding,
    "ZeroPadding2D": _zero_padding,
}
