"""Builds a member from its architecture: a model name, or the Keras JSON of a user's network.

An architecture is text, so that it can be hashed into a store key and sent to a worker that cannot
import the user's code.
"""

import json
import logging

import keras
import numpy as np

from keras_ensembles.config.model_names import ModelName
from keras_ensembles.config.recipe import Network
from keras_ensembles.config.settings import MemberBuilder
from keras_ensembles.engine.libraries import keras_defaults
from keras_ensembles.errors import InputError
from keras_ensembles.layers import canonical_config, ends_in_softmax
from keras_ensembles.members.networks.compact import compact
from keras_ensembles.members.networks.densenet import densenet_bc
from keras_ensembles.members.networks.edges import edges
from keras_ensembles.members.networks.mlp import mlp
from keras_ensembles.members.networks.resnet import resnet
from keras_ensembles.members.networks.vgg import vgg

_log = logging.getLogger(__name__)

_RANDOM_WEIGHTS = (
    "Every member starts from random weights. To keep a model's own, pass it as `backbone`."
)
_FAMILIES = {
    "resnet": resnet,
    "vgg": vgg,
    "densenet-bc": densenet_bc,
    "compact": compact,
    "edges": edges,
}


@keras_defaults()
def build_member(model: str, input_shape: tuple[int, ...], classes: int) -> keras.Model:
    """Builds one of the package's networks, with freshly initialised weights.

    Args:
        model: The network's name as family-depth-width, such as `"resnet-8-16"`. The families are
            `resnet`, `vgg`, `densenet-bc`, `compact`, `edges` and `mlp`.
        input_shape: The shape of one example, without the batch axis.
        classes: The number of outputs.

    Returns:
        An uncompiled functional model that outputs logits.

    Raises:
        InputError: If the name is invalid, or if a network for images is given the shape of a
            table's row.

    Example:
        >>> build_member("resnet-8-16", (32, 32, 3), 10).output_shape
        (None, 10)
    """
    return build_network(Network(str(ModelName.parse(model)), tuple(input_shape), classes))


def build_network(network: Network) -> keras.Model:
    """Builds a freshly initialised model from a name or from Keras JSON."""
    if network.architecture.startswith("{"):
        config = json.loads(network.architecture)
        return keras.saving.deserialize_keras_object(config, safe_mode=True)
    name = ModelName.parse(network.architecture)
    name.check_fits(network.input_shape)
    arguments = (network.input_shape, network.classes, name.depth, name.width)
    if name.family == "mlp":
        return mlp(*arguments, network.dropout)
    return _FAMILIES[name.family](*arguments)


def describe(builder: MemberBuilder, input_shape: tuple[int, ...], classes: int) -> str:
    """Validates the model that `builder` makes, and returns its architecture as JSON.

    The text is the same on every call, so that it can be part of a store key. A model may stand
    in for its builder.
    """
    model = builder if isinstance(builder, keras.Model) else builder(input_shape, classes)
    if not isinstance(model, keras.Model) or not getattr(model, "inputs", None):
        raise InputError(
            "A member builder returns a Keras functional model, or a Sequential that starts "
            f"with keras.Input. Received: {type(model).__name__}."
        )
    if (model.input_shape, model.output_shape) != ((None, *input_shape), (None, classes)):
        raise InputError(
            f"A member maps {(None, *input_shape)} to {(None, classes)} logits. "
            f"Received: {model.input_shape} to {model.output_shape}."
        )
    if ends_in_softmax(model):
        raise InputError("A member returns logits. Remove the softmax from its last layer.")
    # Fresh kernels are random, so equal ones in a second build were loaded, trained or seeded.
    second = [] if model is builder else builder(input_shape, classes).get_weights()
    pairs = zip(model.get_weights(), second, strict=False)
    if model is builder:
        _log.warning("Only the model's architecture is used. %s", _RANDOM_WEIGHTS)
    elif any(len(a.shape) > 1 and a.std() > 0 and np.array_equal(a, b) for a, b in pairs):
        _log.warning("The weights that the model function sets are dropped. %s", _RANDOM_WEIGHTS)
    config = json.loads(model.to_json())
    config.pop("compile_config", None)
    return json.dumps(canonical_config(config, "A member"))
