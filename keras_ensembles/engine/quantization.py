"""Gives the pre-trained networks in an ONNX model 8-bit weights and 8-bit matrix products.

A transformer has a few channels and a few tokens whose values are far larger than the rest, so one
scale for a whole tensor ruins its features. The large channels are moved halfway into the weights
(SmoothQuant: Xiao et al., 2023), and each token is scaled by its own largest value. No scale
depends on the other examples of a batch.
"""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.helper import make_node

from keras_ensembles.engine.onnx_runtime import Session

MIN_QUANTIZED_SIZE = 1024
# The conversion gives these names to the variables of pre-trained networks, and to nothing else.
_NETWORK_WEIGHT = re.compile(r"/input_\d+(:0)?")
# Without VNNI, a processor adds pairs of products in 16 bits, which 8-bit weights would overflow.
_PRODUCT_LEVELS, _STORAGE_LEVELS = 63, 127
_MAX_SPREAD = 100  # A product whose channels differ by a larger factor stays in float32.
_SMALLEST = 1e-5


def quantize(model: onnx.ModelProto, samples: Iterable[Sequence[np.ndarray]]) -> None:
    """Changes the model in place. Each sample is a batch of inputs, on which it is calibrated."""
    graph = _Graph(model.graph)
    weights = {
        x.name: x
        for x in model.graph.initializer
        if _NETWORK_WEIGHT.fullmatch(x.name)
        and x.data_type == onnx.TensorProto.FLOAT
        and len(x.dims) > 1
        and x.dims[-1] > 1  # A depthwise kernel is small, and sensitive to rounding.
        and np.prod(x.dims) >= MIN_QUANTIZED_SIZE
    }
    nodes = _without_copies(model.graph.node, set(weights))
    products: dict[str, list[onnx.NodeProto]] = {}
    for node in nodes:
        if node.op_type == "MatMul" and node.input[1] in weights:
            products.setdefault(node.input[0], []).append(node)
    ranges = _channel_ranges(model, products, weights, samples)
    # A channel that is silent on the samples need not be so on other inputs.
    ranges = {name: np.maximum(x, np.median(x) + _SMALLEST) for name, x in ranges.items()}
    products = {
        k: x for k, x in products.items() if ranges[k].max() < _MAX_SPREAD * ranges[k].min()
    }

    for node in nodes:
        if node not in (siblings := products.get(next(iter(node.input), ""), [])):
            for name in set(node.input) & weights.keys() - graph.outputs:
                graph.add_stored_weight(name, numpy_helper.to_array(weights[name]))
            graph.nodes.append(node)
        elif node is siblings[0]:
            kernels = {x.output[0]: numpy_helper.to_array(weights[x.input[1]]) for x in siblings}
            graph.add_products(node.input[0], kernels, ranges[node.input[0]])
    for index in reversed(range(len(model.graph.initializer))):
        if model.graph.initializer[index].name in weights:
            del model.graph.initializer[index]
    del model.graph.node[:]
    model.graph.node.extend(graph.nodes)


class _Graph:
    """Collects the nodes of the quantized graph.

    Attributes:
        nodes: The nodes so far, in order.
        outputs: The outputs of the nodes that are new.
    """

    def __init__(self, proto: onnx.GraphProto) -> None:
        self._proto, self.nodes, self.outputs = proto, list[onnx.NodeProto](), set[str]()

    def add_stored_weight(self, name: str, values: np.ndarray) -> None:
        """Stores a weight in 8 bits, which the runtime turns into floats as it loads the model."""
        rows = np.abs(values / _largest(values)).max(axis=-1, keepdims=True) + _SMALLEST
        levels, columns = _rounded(values / rows, _STORAGE_LEVELS)
        floats = self.add("Cast", levels, to=onnx.TensorProto.FLOAT)
        self.add("Mul", self.add("Mul", floats, columns), rows, output=name)

    def add_products(self, tokens: str, kernels: dict[str, np.ndarray], ranges: np.ndarray) -> None:
        """Multiplies `tokens` by each kernel, whose key is the name of the result."""
        kernel_ranges = np.abs(np.hstack(list(kernels.values()))).max(axis=1)
        factors = np.sqrt(ranges / np.maximum(kernel_ranges, _SMALLEST))
        smooth = self.add("Mul", tokens, 1 / factors)
        largest = self.add("ReduceMax", self.add("Abs", smooth), np.array([-1]))
        largest = self.add("Max", largest, np.array(_SMALLEST, np.float32))
        step, zero = np.array(1 / _STORAGE_LEVELS, np.float32), np.array(128, np.uint8)
        levels = self.add("QuantizeLinear", self.add("Div", smooth, largest), step, zero)
        for name, kernel in kernels.items():
            kernel_levels, scales = _rounded(kernel * factors[:, None], _PRODUCT_LEVELS)
            sums = self.add("MatMulInteger", levels, kernel_levels, zero)
            sums = self.add("Cast", sums, to=onnx.TensorProto.FLOAT)
            self.add("Mul", self.add("Mul", sums, step * scales), largest, output=name)

    def add(
        self, operation: str, *inputs: str | np.ndarray, output: str = "", **attributes: int
    ) -> str:
        name, names = f"/quantized_{len(self.nodes)}", []
        for index, value in enumerate(inputs):
            names.append(value if isinstance(value, str) else f"{name}_{index}")
            if not isinstance(value, str):
                self._proto.initializer.append(numpy_helper.from_array(value, names[-1]))
        self.nodes.append(
            make_node(operation, names, [output or name], None, None, None, None, **attributes)
        )
        self.outputs.add(output or name)
        return output or name


def _rounded(values: np.ndarray, levels: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns integers, and the scale of each output channel that turns them into the values."""
    scales = _largest(values) / levels
    return np.rint(values / scales).astype(np.int8), scales.astype(np.float32)


def _largest(kernel: np.ndarray) -> np.ndarray:
    return np.asarray(np.abs(kernel).reshape(-1, kernel.shape[-1]).max(axis=0) + 1e-12)


def _without_copies(nodes: Iterable[onnx.NodeProto], weights: set[str]) -> list[onnx.NodeProto]:
    """Returns the nodes with each weight read directly, rather than through `Identity` nodes."""
    sources, kept = {name: name for name in weights}, []
    for original in nodes:
        (node := onnx.NodeProto()).CopyFrom(original)
        node.input[:] = [sources.get(name, name) for name in node.input]
        if node.op_type == "Identity" and node.input[0] in weights:
            sources[node.output[0]] = node.input[0]
        else:
            kept.append(node)
    return kept


def _channel_ranges(
    model: onnx.ModelProto,
    products: dict[str, list[onnx.NodeProto]],
    weights: dict[str, onnx.TensorProto],
    samples: Iterable[Sequence[np.ndarray]],
) -> dict[str, np.ndarray]:
    """Returns the largest magnitude in each channel of the tensors that enter the products."""
    if not products:
        return {}
    (probed := onnx.ModelProto()).CopyFrom(model)
    graph = _Graph(probed.graph)
    for name, nodes in products.items():
        shape = np.array([-1, weights[nodes[0].input[1]].dims[0]])
        rows = graph.add("Abs", graph.add("Reshape", name, shape))
        graph.add("ReduceMax", rows, np.array([0]), output=f"{name}/range", keepdims=0)
        probed.graph.output.append(onnx.helper.make_empty_tensor_value_info(f"{name}/range"))
    probed.graph.node.extend(graph.nodes)
    session, names = Session(probed.SerializeToString()), [f"{name}/range" for name in products]
    batches = [session.run(arrays, names) for arrays in samples]
    return {x: np.max([batch[f"{x}/range"] for batch in batches], axis=0) for x in products}
