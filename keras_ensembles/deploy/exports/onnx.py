"""One file for ONNX Runtime, which most languages and browsers have."""

import contextlib
import dataclasses
import importlib.util
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_ensembles.deploy.exports.graph import Options, signatures
from keras_ensembles.ensemble.predictor import Predictor
from keras_ensembles.errors import InputError, missing_extra

DEFAULT_NAME = "ensemble.onnx"
QUANTIZES, HAS_LABEL, IS_PORTABLE = False, True, True
_PRODUCER = "keras_ensembles"
# tf2onnx writes up to 18. Version 20 changes none of the operations used, and adds RegexFullMatch.
_OPSET, _TEXT_OPSET, _TEXT_IR_VERSION = 18, 20, 9


def is_export(path: Path) -> bool:
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(64)[4:].startswith(_PRODUCER.encode())
    return False


def write(predictor: Predictor, path: Path, options: Options) -> None:
    if not all(map(importlib.util.find_spec, ("tf2onnx", "onnxruntime"))):
        raise InputError(missing_extra("--format=onnx", "onnx"))
    import onnx
    import tf2onnx

    # Otherwise it copies the whole model before each of its passes.
    os.environ.setdefault("TF2ONNX_CATCH_ERRORS", "false")
    numeric = dataclasses.replace(options, label=False)
    function, specs = signatures(predictor, numeric, portable=True)["serving_default"]
    # A column may be named as an output or an operation is, so inputs get their names last.
    plain = [tf.TensorSpec(x.shape, x.dtype, f"input_{at}") for at, x in enumerate(specs)]
    model, _ = tf2onnx.convert.from_function(
        tf.function(function, autograph=False),
        plain,
        _OPSET,
        custom_op_handlers={"SelectV2": (_as_where, [])},
    )
    graph, texts = model.graph, predictor.encoder.text_inputs(predictor.schema)
    taken = {output.name for output in graph.output} | {"label"}
    _prefix_inner_names(graph)
    front = []
    for given, spec in zip(graph.input, specs, strict=True):
        inner, given.name = given.name, spec.name + "_input" * (spec.name in taken)
        if spec.name in texts:
            given.type.tensor_type.elem_type = onnx.TensorProto.STRING
            front += _lookup(graph, given.name, inner, texts[spec.name])
        else:
            front.append(onnx.helper.make_node("Identity", [given.name], [inner]))
    for node in reversed(front):
        graph.node.insert(0, node)
    if options.label and "label_index" in taken:
        names = _constant(graph, "/class_names", np.array(predictor.target.names, object))
        graph.node.append(onnx.helper.make_node("Gather", [names, "label_index"], ["label"]))
        graph.output.append(
            onnx.helper.make_tensor_value_info("label", onnx.TensorProto.STRING, [None])
        )
    if texts:
        model.ir_version = max(model.ir_version, _TEXT_IR_VERSION)
        next(entry for entry in model.opset_import if not entry.domain).version = _TEXT_OPSET
    model.producer_name = _PRODUCER
    onnx.helper.set_model_props(model, {"class_names": json.dumps(predictor.target.names)})
    onnx.save(model, path, "protobuf")


def load(path: Path) -> dict[str, Callable[..., Any]]:
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    inputs, outputs = (
        [x.name for x in side] for side in (session.get_inputs(), session.get_outputs())
    )

    def run(**given: Any) -> dict[str, Any]:
        fed = dict(zip(inputs, given.values(), strict=True))
        return dict(zip(outputs, session.run(None, fed), strict=True))

    return {"serving_default": run}


def _as_where(context: Any, node: Any, name: str, arguments: Any) -> None:
    """tf2onnx would select by multiplying with 0 or 1, which lets a missing value's NaN through."""
    node.type = "Where"


def _prefix_inner_names(graph: Any) -> None:
    """With a slash, which no input's name has."""
    kept = {"", *(output.name for output in graph.output)}
    for names in (side for node in graph.node for side in (node.input, node.output)):
        names[:] = [name if name in kept else f"/{name}" for name in names]
    for value in (*graph.input, *graph.initializer, *graph.value_info):
        value.name = value.name if value.name in kept else f"/{value.name}"


def _lookup(graph: Any, text: str, place: str, patterns: dict[int, str]) -> list[Any]:
    """From text to its place among the categories."""
    from onnx.helper import make_node

    nodes, total = [], (zero := _constant(graph, f"{place}/zero", np.int64(0)))
    for bit, pattern in patterns.items():
        value = _constant(graph, f"{place}/{bit}", np.int64(bit))
        nodes += [
            make_node("RegexFullMatch", [text], [f"{value}/is_set"], pattern=pattern),
            make_node("Where", [f"{value}/is_set", value, zero], [f"{value}/added"]),
            make_node("Add", [total, f"{value}/added"], [total := f"{value}/total"]),
        ]
    return [*nodes, make_node("Identity", [total], [place])]


def _constant(graph: Any, name: str, value: Any) -> str:
    from onnx import numpy_helper

    graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return name
