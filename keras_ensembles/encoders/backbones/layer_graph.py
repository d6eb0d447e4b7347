"""A Keras functional model as plain data, which is far quicker to load than the model itself."""

import copy
import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import keras
import numpy as np

_TENSOR = "__keras_tensor__"


class TensorName(NamedTuple):
    """Stands for the output of the operation `name`, among another operation's arguments."""

    name: str
    shape: tuple[int | None, ...]


class Operation(NamedTuple):
    """One call of a layer or of a function of `keras.ops`.

    Attributes:
        name: The name of the layer or operation.
        kind: Its class name, such as `Conv2D` or `Add`.
        config: The arguments of its constructor.
        arguments: The positional arguments of the call, with a `TensorName` for each tensor.
        weights: Its weights, in the order of `get_weights`.
    """

    name: str
    kind: str
    config: Mapping[str, Any]
    arguments: list[Any]
    weights: Sequence[np.ndarray]


@dataclasses.dataclass(frozen=True, eq=False)
class LayerGraph:
    """The config and the weights of a functional model with one input.

    Attributes:
        config: The model's config, as `get_config` returns it and as a `.keras` file stores it.
        weights: The weights of each layer, by the layer's name.
    """

    config: dict[str, Any]
    weights: Mapping[str, Sequence[np.ndarray]]

    @classmethod
    def from_model(cls, model: keras.Model) -> Self:
        return cls(model.get_config(), {x.name: x.get_weights() for x in model.layers})

    def to_model(self) -> keras.Model:
        """Builds the Keras model, in the safe mode that refuses to run any stored code."""
        serialized = {
            "module": "keras",
            "class_name": "Model",
            "config": copy.deepcopy(self.config),
        }
        model = keras.saving.deserialize_keras_object(serialized, safe_mode=True)
        for layer in model.layers:
            layer.set_weights(self.weights.get(layer.name, ()))
        return model

    @functools.cached_property
    def operations(self) -> dict[str, Operation]:
        """Every operation by name. Each comes after those whose outputs it takes."""
        return {operation.name: operation for operation in self._operations()}

    @property
    def input_shape(self) -> tuple[Any, ...]:
        return tuple(next(iter(self.operations.values())).config["batch_shape"])

    @property
    def output_names(self) -> list[str]:
        """The names of the operations that give the model's outputs."""
        outputs = self.config["output_layers"]
        return [outputs[0]] if isinstance(outputs[0], str) else [name for name, *_ in outputs]

    @property
    def calls_each_layer_once(self) -> bool:
        return all(len(entry["inbound_nodes"]) <= 1 for entry in self.config["layers"])

    def _operations(self) -> Iterator[Operation]:
        for entry in self.config["layers"]:
            name, calls = entry["name"], entry["inbound_nodes"]
            arguments = _decoded(list(calls[0]["args"])) if calls else []
            yield Operation(
                name, entry["class_name"], entry["config"], arguments, self.weights.get(name, ())
            )


def _decoded(value: Any) -> Any:
    """Undoes Keras's serialisation of a call's arguments, as far as a backbone needs that."""
    if isinstance(value, list | tuple):
        return list(map(_decoded, value))
    if not isinstance(value, dict) or "class_name" not in value:
        return value
    kind, config = value["class_name"], value["config"]
    if kind == _TENSOR:
        return TensorName(config["keras_history"][0], tuple(config["shape"]))
    if kind == "__slice__":
        return slice(config["start"], config["stop"], config["step"])
    if kind == "__tuple__":
        return _decoded(config["value"])
    return value
