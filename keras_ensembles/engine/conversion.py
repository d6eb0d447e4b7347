"""Converts a function's TensorFlow graph to ONNX, for `predict` and for the ONNX export alike."""

import contextlib
import functools
import logging
from collections.abc import Callable, Iterable, Iterator

import keras
import onnx
import tensorflow as tf
from tf2onnx import convert, graph, tfonnx

from keras_ensembles import files
from keras_ensembles.config import machine
from keras_ensembles.engine.definition import Definition
from keras_ensembles.engine.libraries import start_first_session
from keras_ensembles.engine.onnx_runtime import EXACT_PRODUCER, PRODUCER

_OPSET = 18  # This is the latest that tf2onnx writes.

logging.getLogger("tf2onnx").addHandler(logging.NullHandler())


def to_onnx(definition: Definition) -> onnx.ModelProto:
    """Returns the function as a model with the inputs `/input_0`, `/input_1` and so on.

    Its outputs have the function's own names. Every other name starts with a slash.
    """
    # The converter copies constants many times, so the weights pass through it as inputs.
    variables = list({id(x): x for model in definition.models for x in model.variables}.values())
    specs = [*definition.specs, *variables]
    specs = [tf.TensorSpec(x.shape, x.dtype, f"input_{at}") for at, x in enumerate(specs)]
    count, names = len(definition.specs), list[str]()

    def call(*tensors: tf.Tensor) -> list[tf.Tensor]:
        with keras.StatelessScope(list(zip(variables, tensors[count:], strict=True))):
            outputs = definition.call(*tensors[:count])
        names[:] = outputs
        return list(outputs.values())

    with _with_simple_calls(definition.models):
        model = _converted(tf.function(call, specs, autograph=False), specs)
    proto = model.graph
    _prefix_names(proto)
    for variable, graph_input in zip(variables, proto.input[count:], strict=True):
        proto.initializer.append(onnx.numpy_helper.from_array(variable.numpy(), graph_input.name))
    del proto.input[count:]
    for name, output in zip(names, proto.output, strict=True):
        proto.node.append(onnx.helper.make_node("Identity", [output.name], [name]))
        output.name = name
    model.producer_name = EXACT_PRODUCER if definition.is_exact else PRODUCER
    onnx.helper.set_model_props(model, {"format_version": str(files.FORMAT_VERSION)})
    return model


def _converted(
    function: tf.types.experimental.PolymorphicFunction, specs: list[tf.TensorSpec]
) -> onnx.ModelProto:
    """Skips tf2onnx's optimisers where it can. They take seconds, and the runtime has its own."""
    start_first_session()
    traced = function.get_concrete_function()
    options = {"opset": _OPSET, "custom_op_handlers": {"SelectV2": (_as_where, [])}}
    if traced.captured_inputs or traced.graph.as_graph_def().library.function:
        # Only the whole converter can inline functions. It would copy the model for each pass.
        with machine.environment({"TF2ONNX_CATCH_ERRORS": "false"}):
            return convert.from_function(function, specs, **options)[0]
    inputs, outputs = ([x.name for x in tensors] for tensors in (traced.inputs, traced.outputs))
    converted = tfonnx.process_tf_graph(
        traced.graph, input_names=inputs, output_names=outputs, **options
    )
    return converted.make_model("")


def _as_where(context: graph.Graph, node: graph.Node, name: str, arguments: object) -> None:
    """Converts a selection. tf2onnx would multiply by 0 or 1, which lets a NaN through."""
    node.type = "Where"


def _prefix_names(proto: onnx.GraphProto) -> None:
    """Starts every name with a slash, so that none can equal a name of the user's."""
    for node in proto.node:
        for names in (node.input, node.output):
            names[:] = [name and f"/{name}" for name in names]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _prefix_names(attribute.g)
    for value in (*proto.input, *proto.output, *proto.initializer, *proto.value_info):
        value.name = f"/{value.name}"


# Keras computes shapes as it runs, which triples the operations of a transformer and hides the
# patterns that the runtime fuses. While a model is traced, these calls stand in for its layers'.


def _dense(layer: keras.layers.Dense, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
    outputs = tf.matmul(inputs, tf.convert_to_tensor(layer.kernel))
    return layer.activation(outputs + layer.bias if layer.use_bias else outputs)


def _layer_normalization(layer: keras.layers.LayerNormalization, inputs: tf.Tensor) -> tf.Tensor:
    if keras.tree.flatten(layer.axis) not in ([-1], [inputs.shape.rank - 1]):
        return type(layer).call(layer, inputs)
    centred = inputs - tf.reduce_mean(inputs, -1, keepdims=True)
    variance = tf.reduce_mean(tf.pow(centred, 2.0), -1, keepdims=True)
    return centred / tf.sqrt(variance + layer.epsilon) * layer.gamma + layer.beta


def _reshape(layer: keras.layers.Reshape, inputs: tf.Tensor) -> tf.Tensor:
    return tf.reshape(inputs, [-1, *layer.target_shape])


def _simple_call(layer: keras.Layer) -> Callable[..., tf.Tensor] | None:
    kind = type(layer)
    if kind is keras.layers.Dense and layer.quantization_mode is None:
        return _dense
    if kind is keras.layers.Reshape and -1 not in layer.target_shape:
        return _reshape
    if kind is keras.layers.LayerNormalization:
        is_plain = layer.center and layer.scale and not getattr(layer, "rms_scaling", False)
        return _layer_normalization if is_plain else None
    return None


@contextlib.contextmanager
def _with_simple_calls(layers: Iterable[keras.Layer]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for layer in layers:
            if isinstance(layer, keras.Model):
                stack.enter_context(_with_simple_calls(layer.layers))
            elif "call" not in vars(layer) and (call := _simple_call(layer)):
                vars(layer)["call"] = functools.partial(call, layer)
                stack.callback(vars(layer).pop, "call")
        yield
