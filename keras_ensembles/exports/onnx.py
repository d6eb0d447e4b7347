"""The ONNX format: one file for ONNX Runtime, which most languages and browsers have."""

import dataclasses
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx.helper import make_node

from keras_ensembles.encoders.export_adapter import DEFAULT_SIGNATURE
from keras_ensembles.engine.conversion import to_onnx
from keras_ensembles.engine.definition import Definition
from keras_ensembles.engine.onnx_runtime import PRODUCER, Session
from keras_ensembles.engine.quantization import quantize
from keras_ensembles.errors import InputError
from keras_ensembles.exports.graph import ExportGraph
from keras_ensembles.ownership import head
from keras_ensembles.prediction.quantized import NOTHING_TO_QUANTIZE
from keras_ensembles.targets.outputs import Outputs

DEFAULT_NAME = "ensemble.onnx"
CAN_QUANTIZE = True
HAS_LABEL = True
IS_PORTABLE = True
# Version 20 changes none of the operations that are converted, and adds RegexFullMatch.
_TEXT_OPSET, _TEXT_IR_VERSION = 20, 9


def is_export(path: Path) -> bool:
    return head(path)[4:].startswith(PRODUCER.encode())


def write(graph: ExportGraph, path: Path) -> None:
    # Strings cannot be converted, so the label and the string inputs are added afterwards.
    predictor, options, patterns = graph.predictor, graph.options, graph.string_patterns()
    without_label = ExportGraph(predictor, dataclasses.replace(options, label=False), IS_PORTABLE)
    function, specs = without_label.signatures()[DEFAULT_SIGNATURE]
    networks = [
        x for encoder in predictor.preprocessor.encoders for x in encoder.pretrained_networks
    ]
    if options.quantize and not networks:
        raise InputError(NOTHING_TO_QUANTIZE)
    model = to_onnx(Definition(function, specs, networks))
    proto = model.graph
    output_names = {output.name for output in proto.output} | {"label"}
    if "decision" in (text_outputs := options.text_outputs(output_names)):
        # It is an index so far, and is about to become text.
        proto.output.remove(next(x for x in proto.output if x.name == "decision"))
        proto.node.remove(next(x for x in proto.node if list(x.output) == ["decision"]))
    input_nodes = []
    for graph_input, spec in zip(proto.input, specs, strict=True):
        inner = graph_input.name
        graph_input.name = f"{spec.name}_input" if spec.name in output_names else spec.name
        if spec.name in patterns:
            graph_input.type.tensor_type.elem_type = onnx.TensorProto.STRING
            input_nodes += _lookup(proto, graph_input.name, inner, patterns[spec.name])
        else:
            input_nodes.append(make_node("Identity", [graph_input.name], [inner]))
    for node in reversed(input_nodes):
        proto.node.insert(0, node)
    for name in text_outputs:
        names = _constant(proto, f"/{name}/names", np.array(predictor.target.names, object))
        proto.node.append(make_node("Gather", [names, f"{name}_index"], [name]))
        proto.output.append(
            onnx.helper.make_tensor_value_info(name, onnx.TensorProto.STRING, [None])
        )
    if patterns:
        model.ir_version = max(model.ir_version, _TEXT_IR_VERSION)
        next(entry for entry in model.opset_import if not entry.domain).version = _TEXT_OPSET
    if options.quantize:
        batches = predictor.preprocessor.synthetic_inputs()
        quantize(model, [list(graph.feed(rows).values()) for rows in batches])
    model.metadata_props.add(key="class_names", value=json.dumps(predictor.target.names))
    for key, value in options.lineage.items():
        model.metadata_props.add(key=key, value=value)
    onnx.save(model, path, "protobuf")


def load(path: Path) -> dict[str, Callable[..., Outputs]]:
    session = Session(path.read_bytes())
    return {DEFAULT_SIGNATURE: lambda **x: session.run(list(x.values()), session.output_names)}


def _lookup(
    graph: onnx.GraphProto, text: str, index: str, patterns: dict[int, str]
) -> list[onnx.NodeProto]:
    """Returns nodes that compute a category's index from its text, one bit at a time."""
    nodes, total = [], (zero := _constant(graph, f"{index}/zero", np.int64(0)))
    for bit, pattern in patterns.items():
        value = _constant(graph, f"{index}/{bit}", np.int64(bit))
        nodes += [
            make_node("RegexFullMatch", [text], [f"{value}/is_set"], pattern=pattern),
            make_node("Where", [f"{value}/is_set", value, zero], [f"{value}/added"]),
            make_node("Add", [total, f"{value}/added"], [total := f"{value}/total"]),
        ]
    return [*nodes, make_node("Identity", [total], [index])]


def _constant(graph: onnx.GraphProto, name: str, value: ArrayLike) -> str:
    graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return name
