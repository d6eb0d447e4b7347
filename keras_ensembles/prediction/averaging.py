"""The averaging model. It uses only built-in layers, so it loads without this package."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from keras_ensembles.config.blocks import FeatureBlock
from keras_ensembles.engine.libraries import keras, keras_defaults, tf
from keras_ensembles.errors import InputError, unknown_name
from keras_ensembles.layers import call_frozen, ends_in_softmax, logits_of_views
from keras_ensembles.targets.heads import HEADS, Head

# Up to format version 3, all members took the blocks side by side from the layer with this name.
JOINED_BLOCKS = "encoded"


@keras_defaults()
def average_members(members: Sequence[keras.Model], head: str = "softmax") -> keras.Model:
    """Joins models into one that averages their softmax or L2-normalised outputs.

    Args:
        members: Functional models of logits, with one input shape and one output shape. A member
            that already ends in a softmax does not get a second one.
        head: `softmax`, or `l2` for members that were trained with the cosine loss.

    Returns:
        A functional model that shares the members' weights.

    Raises:
        InputError: If the head is unknown or the members' shapes differ.

    Example:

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
    return averaging_model(inputs, [[inputs]] * len(members), members, HEADS[head])


def averaging_model(
    inputs: keras.KerasTensor | Mapping[str, keras.KerasTensor],
    views: Sequence[Sequence[keras.KerasTensor]],
    members: Sequence[keras.Model],
    head: Head,
    weights: Sequence[float] | None = None,
) -> keras.Model:
    """Builds the model that averages the members' scores.

    Args:
        inputs: The model's inputs.
        views: For each member, the tensors computed from `inputs` that it is called on.
        members: The members, as models of logits.
        head: The head that turns logits into scores.
        weights: The members' weights, which sum to 1. By default they are equal.
    """
    outputs = []
    for index, member in enumerate(members):
        named = keras.Model(member.inputs[0], member.outputs[0], name=f"member_{index}")
        has_head = head.gives_probabilities and ends_in_softmax(member)
        head_layer = (keras.layers.Identity if has_head else head.layer)(name=f"head_{index}")
        scores = head_layer(logits_of_views(named, views[index]))
        if weights is not None:
            scores = keras.layers.Rescaling(weights[index] * len(members), name=f"weight_{index}")(
                scores
            )
        outputs.append(scores)
    return keras.Model(inputs, keras.layers.Average(name="scores")(outputs), name="ensemble")


def mark_blocks(
    blocks: Sequence[FeatureBlock], tensors: Mapping[str, keras.KerasTensor]
) -> dict[str, keras.KerasTensor]:
    """Passes each block through a named layer, by which `member_scores_from` finds it again."""
    return {
        block.name: keras.layers.Identity(name=f"block_{index}")(tensors[block.name])
        for index, block in enumerate(blocks)
    }


def member_scores_from(
    ensemble: keras.Model, blocks: Sequence[FeatureBlock], features: Mapping[str, tf.Tensor]
) -> list[tf.Tensor]:
    """Applies the part of the ensemble from the feature blocks to each member's scores."""
    layers = {layer.name: layer for layer in ensemble.layers}
    tensors = {f"block_{index}": features[block.name] for index, block in enumerate(blocks)}
    if JOINED_BLOCKS in layers:
        tensors = {JOINED_BLOCKS: tf.concat(list(tensors.values()), axis=1)}
    used = [name for name in tensors if name in layers]
    with tf.init_scope():
        members = keras.Model([layers[name].output for name in used], member_scores(ensemble))
    return list(keras.tree.flatten(call_frozen(members, [tensors[name] for name in used])))


def members_of(ensemble: keras.Model) -> list[keras.Model]:
    return [ensemble.get_layer(f"member_{index}") for index in range(_member_count(ensemble))]


def member_scores(ensemble: keras.Model) -> list[keras.KerasTensor]:
    return [ensemble.get_layer(f"head_{index}").output for index in range(_member_count(ensemble))]


def member_weights(ensemble: keras.Model) -> np.ndarray:
    """Returns the members' weights, which sum to 1."""
    scales = {layer.name: getattr(layer, "scale", 1.0) for layer in ensemble.layers}
    count = _member_count(ensemble)
    return np.array([scales.get(f"weight_{index}", 1.0) / count for index in range(count)])


def _member_count(ensemble: keras.Model) -> int:
    return len(keras.tree.flatten(ensemble.get_layer("scores").input))
