"""The averaging model. It uses built-in layers only, so it loads without this package."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import KerasTensor, layers

from keras_ensembles.errors import InputError, unknown_name
from keras_ensembles.layers import ends_in_softmax, logits_of_views
from keras_ensembles.targets.heads import HEADS, Head

ENCODED = "encoded"  # The layer that ends a saved ensemble's encoder.


def average_members(members: Sequence[keras.Model], head: str = "softmax") -> keras.Model:
    """Joins models of logits into one that averages their softmax or L2-normalised outputs.

    A member that ends in a softmax does not get a second one.

    >>> from keras_ensembles import build_member
    >>> members = [build_member("vgg-5-8", (32, 32, 3), 10) for _ in range(3)]
    >>> average_members(members, head="l2").output_shape
    (None, 10)
    """
    if head not in HEADS:
        raise unknown_name("head", head, HEADS)
    shapes = {(member.input_shape, member.output_shape) for member in members}
    if len(shapes) != 1:
        raise InputError(f"Members need one input shape and one output shape. Received: {shapes}.")
    inputs = keras.Input(members[0].input_shape[1:])
    return join(inputs, [[inputs]] * len(members), members, HEADS[head])


def join(
    inputs: Any,
    views: Sequence[Sequence[KerasTensor]],
    members: Sequence[keras.Model],
    head: Head,
    weights: Sequence[float] | None = None,
) -> keras.Model:
    """The averaging model from `inputs`, which each member sees through its own `views`."""
    outputs = []
    for index, member in enumerate(members):
        named = keras.Model(member.inputs[0], member.outputs[0], name=f"member_{index}")
        done = head.gives_probabilities and ends_in_softmax(member)
        scores = (layers.Identity if done else head.layer)(name=f"head_{index}")(
            logits_of_views(named, views[index])
        )
        if weights is not None:
            scores = layers.Rescaling(weights[index] * len(members), name=f"weight_{index}")(scores)
        outputs.append(scores)
    return keras.Model(inputs, layers.Average(name="scores")(outputs), name="ensemble")


def members_of(ensemble: keras.Model) -> list[keras.Model]:
    return [ensemble.get_layer(f"member_{i}") for i in range(len(_member_scores(ensemble)))]


def encoder_of(ensemble: keras.Model) -> keras.Model:
    return keras.Model(ensemble.input, ensemble.get_layer(ENCODED).output)


def after_encoder(ensemble: keras.Model) -> keras.Model:
    """From encoded inputs to the list of every member's scores."""
    return keras.Model(ensemble.get_layer(ENCODED).output, _member_scores(ensemble))


def member_weights(ensemble: keras.Model) -> np.ndarray:
    """They sum to 1."""
    scales = {layer.name: getattr(layer, "scale", 1.0) for layer in ensemble.layers}
    count = len(_member_scores(ensemble))
    return np.array([scales.get(f"weight_{index}", 1.0) / count for index in range(count)])


def _member_scores(ensemble: keras.Model) -> list[KerasTensor]:
    count = len(keras.tree.flatten(ensemble.get_layer("scores").input))
    return [ensemble.get_layer(f"head_{index}").output for index in range(count)]
