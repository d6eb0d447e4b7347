"""Provides the Keras helpers that encoders and members share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_ensembles.aliases import JsonObject
from keras_ensembles.engine.libraries import keras, tf
from keras_ensembles.errors import InputError

_RUN_CODE = ("Lambda", "__lambda__", "TFSMLayer", "TorchModuleWrapper", "JaxLayer", "FlaxLayer")


def convolution(
    inputs: keras.KerasTensor, filters: int, size: int, stride: int = 1, use_bias: bool = False
) -> keras.KerasTensor:
    """Applies a trainable convolution with "same" padding and the paper's He initialisation."""
    return keras.layers.Conv2D(
        filters, size, stride, padding="same", use_bias=use_bias, kernel_initializer="he_normal"
    )(inputs)


def logits(features: keras.KerasTensor, classes: int) -> keras.KerasTensor:
    """Applies the final dense layer, with the paper's He initialisation."""
    return keras.layers.Dense(classes, kernel_initializer="he_normal")(features)


def apply_with_weights(
    layer: keras.Layer, inputs: keras.KerasTensor, *arrays: np.ndarray
) -> keras.KerasTensor:
    """Applies a frozen layer, and sets its weights to `arrays`."""
    layer.trainable = False
    outputs = layer(inputs)
    layer.set_weights(arrays)
    return outputs


def ends_in_softmax(model: keras.Model) -> bool:
    """Returns whether the model's last operation is a softmax, even inside a nested model."""
    last = model.operations[-1] if hasattr(model, "operations") else model.layers[-1]
    if isinstance(last, keras.Model):
        return ends_in_softmax(last)
    return type(last).__name__ == "Softmax" or last.get_config().get("activation") == "softmax"


def call_frozen(model: keras.Model, inputs: tf.Tensor) -> Any:
    """Calls `model` inside a trace, with its weights as constants.

    TensorFlow's graph optimiser then folds each batch norm into its convolution.
    """
    with tf.init_scope():
        values = [variable.numpy() for variable in model.variables]
    constants = zip(model.variables, map(tf.constant, values), strict=True)
    with keras.StatelessScope(list(constants)):
        return model(inputs, training=False)


def batch_rows(count: int, size: int) -> list[np.ndarray]:
    """Splits `count` rows into batches of about `size`, and returns the indices of each.

    A single input is repeated, so the caller must truncate the outputs to `count`. The reason is
    that on AVX2, oneDNN convolves a batch of one about 500 times as slowly as a batch of two.
    """
    rows = np.arange(max(count, 2)) % count
    return np.array_split(rows, max(min(math.ceil(count / size), count // 2), 1))


def logits_of_views(member: keras.Model, views: Sequence[keras.KerasTensor]) -> keras.KerasTensor:
    """Returns the member's logits, averaged over the test-time augmentations in `views`."""
    logits = [member(view) for view in views]
    return logits[0] if len(logits) == 1 else keras.layers.Average()(logits)


def dense(inputs: keras.KerasTensor, kernel: np.ndarray, bias: np.ndarray) -> keras.KerasTensor:
    """Applies a frozen dense layer with the given weights."""
    return apply_with_weights(
        keras.layers.Dense(len(bias), kernel_initializer="zeros"), inputs, kernel, bias
    )


def canonical_config(config: Any, subject: str, names: dict[str, str] | None = None) -> Any:
    """Normalises a Keras config, and refuses any layer or function that is not built in.

    It removes what varies between builds (layer names and object ids), and the seeds, which would
    make all members alike. `names` collects the new name of each layer, and an error's message
    starts with `subject`.
    """
    names = {} if names is None else names
    if isinstance(config, list):
        # Layers refer to each other as [name, node, tensor].
        if len(config) == 3 and isinstance(config[0], str) and config[0] in names:
            return [names[config[0]], *config[1:]]
        return [canonical_config(item, subject, names) for item in config]
    if not isinstance(config, dict):
        return config
    package = (config.get("module", "keras") or "").split(".")[0]
    if config.get("class_name") in _RUN_CODE or package != "keras":
        kind = config["config"] if config["class_name"] == "function" else config["class_name"]
        raise InputError(
            f"{subject} uses built-in Keras layers only, so that the saved ensemble loads "
            f"anywhere. Replace its {kind}."
        )
    if isinstance(config.get("config"), dict) and "inbound_nodes" in config:
        _assign_name(config, names)
    for layer in config.get("layers", ()):
        _assign_name(layer["config"], names)
    result = {key: canonical_config(value, subject, names) for key, value in config.items()}
    result.pop("shared_object_id", None)
    if "layers" in result:
        _assign_name(config, names)
    if result.get("name") in names:
        result["name"] = names[result["name"]]
    if "seed" in result:
        result["seed"] = None
    return result


def _assign_name(config: JsonObject, names: dict[str, str]) -> None:
    names.setdefault(config["name"], f"layer_{len(names)}")
