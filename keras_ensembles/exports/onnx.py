"""The ONNX format: one file for ONNX Runtime, which most languages and browsers have."""

import dataclasses
import importlib.util
import json
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_ensembles.encoders.export_adapter import DEFAULT_SIGNATURE
from keras_ensembles.errors import InputError, missing_extra
from keras_ensembles.exports.graph import ExportGraph
from keras_ensembles.ownership import head
from keras_ensembles.targets.outputs import Outputs

DEFAULT_NAME = "ensemble.onnx"
CAN_QUANTIZE = False
HAS_LABEL = True
IS_PORTABLE = True
_MIN_KERNEL_SIZE = 256
_PRODUCER = "keras_ensembles"
# tf2onnx writes up to 18. Version 20 changes none of the operations used, and adds RegexFullMatch.
_OPSET, _TEXT_OPSET, _TEXT_IR_VERSION = 18, 20, 9


def is_export(path: Path) -> bool:
    return head(path)[4:].startswith(_PRODUCER.encode())


def write(graph: ExportGraph, path: Path) -> None:
    if not all(map(importlib.util.find_spec, ("tf2onnx", "onnxruntime"))):
        raise InputError(missing_extra("--format=onnx", "onnx"))
    import onnx
    import tf2onnx

    # Otherwise tf2onnx copies the whole model before each of its passes.
    os.environ.setdefault("TF2ONNX_CATCH_ERRORS", "false")
    # tf2onnx cannot convert strings, so the label and the string inputs are added afterwards.
    predictor, options, patterns = graph.predictor, graph.options, graph.string_patterns()
    without_label = ExportGraph(predictor, dataclasses.replace(options, label=False), IS_PORTABLE)
    function, specs = without_label.signatures()[DEFAULT_SIGNATURE]
    # A column may be named as an output or an operation is, so inputs get their names last.
    numbered_specs = [tf.TensorSpec(x.shape, x.dtype, f"input_{at}") for at, x in enumerate(specs)]
    # The converter holds dozens of copies of every constant. So the large kernels pass through it
    # as inputs, and get their values afterwards.
    variables = (x for encoder in predictor.preprocessor.encoders for x in encoder.variables)
    kernels = [x for x in variables if x.ndim == 2 and math.prod(x.shape) >= _MIN_KERNEL_SIZE]
    kernel_specs = [tf.TensorSpec(x.shape, x.dtype, f"kernel_{at}") for at, x in enumerate(kernels)]

    def with_kernels(*tensors: tf.Tensor) -> Outputs:
        with keras.StatelessScope(list(zip(kernels, tensors[len(specs) :], strict=True))):
            return function(*tensors[: len(specs)])

    model, _ = tf2onnx.convert.from_function(
        tf.function(with_kernels, autograph=False),
        [*numbered_specs, *kernel_specs],
        _OPSET,
        custom_op_handlers={"SelectV2": (_as_where, [])},
    )
    proto = model.graph
    for kernel, graph_input in zip(kernels, proto.input[len(specs) :], strict=True):
        _constant(proto, graph_input.name, kernel.numpy())
    del proto.input[len(specs) :]
    output_names = {output.name for output in proto.output} | {"label"}
    if "decision" in (text_outputs := options.text_outputs(output_names)):
        _drop_output(proto, "decision")  # It is an index so far, and is about to become text.
    _prefix_inner_names(proto)
    input_nodes = []
    for graph_input, spec in zip(proto.input, specs, strict=True):
        inner = graph_input.name
        graph_input.name = f"{spec.name}_input" if spec.name in output_names else spec.name
        if spec.name in patterns:
            graph_input.type.tensor_type.elem_type = onnx.TensorProto.STRING
            input_nodes += _lookup(proto, graph_input.name, inner, patterns[spec.name])
        else:
            input_nodes.append(onnx.helper.make_node("Identity", [graph_input.name], [inner]))
    for node in reversed(input_nodes):
        proto.node.insert(0, node)
    for name in text_outputs:
        names = _constant(proto, f"/{name}/names", np.array(predictor.target.names, object))
        proto.node.append(onnx.helper.make_node("Gather", [names, f"{name}_index"], [name]))
        proto.output.append(
            onnx.helper.make_tensor_value_info(name, onnx.TensorProto.STRING, [None])
        )
    if patterns:
        model.ir_version = max(model.ir_version, _TEXT_IR_VERSION)
        next(entry for entry in model.opset_import if not entry.domain).version = _TEXT_OPSET
    model.producer_name = _PRODUCER
    onnx.helper.set_model_props(model, {"class_names": json.dumps(predictor.target.names)})
    onnx.save(model, path, "protobuf")


def load(path: Path) -> dict[str, Callable[..., Outputs]]:
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    inputs, outputs = (
        [x.name for x in nodes] for nodes in (session.get_inputs(), session.get_outputs())
    )

    def run(**arguments: np.ndarray) -> Outputs:
        fed = dict(zip(inputs, arguments.values(), strict=True))
        return dict(zip(outputs, session.run(None, fed), strict=True))

    return {DEFAULT_SIGNATURE: run}


def _as_where(context: Any, node: Any, name: str, arguments: Any) -> None:
    """tf2onnx would select by multiplying with 0 or 1, which lets a missing value's NaN through."""
    node.type = "Where"


def _drop_output(graph: Any, name: str) -> None:
    graph.output.remove(next(output for output in graph.output if output.name == name))


def _prefix_inner_names(graph: Any) -> None:
    """Starts every inner name with a slash, so that none can equal an input's name."""
    kept = {"", *(output.name for output in graph.output)}
    for names in (names for node in graph.node for names in (node.input, node.output)):
        names[:] = [name if name in kept else f"/{name}" for name in names]
    for value in (*graph.input, *graph.initializer, *graph.value_info):
        value.name = value.name if value.name in kept else f"/{value.name}"


def _lookup(graph: Any, text: str, index: str, patterns: dict[int, str]) -> list[Any]:
    """Returns nodes that compute a category's index from its text, one bit at a time."""
    from onnx.helper import make_node

    nodes, total = [], (zero := _constant(graph, f"{index}/zero", np.int64(0)))
    for bit, pattern in patterns.items():
        value = _constant(graph, f"{index}/{bit}", np.int64(bit))
        nodes += [
            make_node("RegexFullMatch", [text], [f"{value}/is_set"], pattern=pattern),
            make_node("Where", [f"{value}/is_set", value, zero], [f"{value}/added"]),
            make_node("Add", [total, f"{value}/added"], [total := f"{value}/total"]),
        ]
    return [*nodes, make_node("Identity", [total], [index])]


def _constant(graph: Any, name: str, value: Any) -> str:
    from onnx import numpy_helper

    graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return name
