"""The averaging model. It uses built-in layers only, so it loads without this package."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import KerasTensor, layers

from keras_ensembles.errors import InputError, unknown_name

ENCODED = "encoded"  # The layer that ends a saved ensemble's preprocessing.
HEADS = {"softmax": layers.Softmax, "l2": layers.UnitNormalization}


def average_members(members: Sequence[keras.Model], head: str = "softmax") -> keras.Model:
    """Joins models of logits into one that averages their softmax or L2-normalised outputs.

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
    return join(inputs, [inputs], members, head)


def join(
    inputs: Any, views: Sequence[KerasTensor], members: Sequence[keras.Model], head: str
) -> keras.Model:
    """The averaging model from `inputs`, which each member sees through `views`."""
    outputs = []
    for index, member in enumerate(members):
        named = keras.Model(member.inputs[0], member.outputs[0], name=f"member_{index}")
        outputs.append(HEADS[head](name=f"head_{index}")(logits_of_views(named, views)))
    return keras.Model(inputs, layers.Average(name="scores")(outputs), name="ensemble")


def logits_of_views(member: keras.Model, views: Sequence[KerasTensor]) -> KerasTensor:
    logits = [member(view) for view in views]
    return logits[0] if len(logits) == 1 else layers.Average()(logits)


def member_views(
    inputs: KerasTensor, input_shape: tuple[int, ...], mean: Sequence[float], mirrored: bool
) -> list[KerasTensor]:
    """What a member sees of 0-255 images at the training size, or of encoded rows."""
    if len(input_shape) == 1:
        return [inputs]
    if tuple(inputs.shape[1:]) != input_shape:
        inputs = layers.CenterCrop(*input_shape[:2])(inputs)
    centred = layers.Rescaling(1 / 255, offset=[-value for value in mean])(inputs)
    return [centred, keras.ops.flip(centred, axis=2)] if mirrored else [centred]


def members_of(ensemble: keras.Model) -> list[keras.Model]:
    return [ensemble.get_layer(f"member_{i}") for i in range(len(_member_scores(ensemble)))]


def after_preprocessing(ensemble: keras.Model) -> keras.Model:
    """From encoded inputs to the list of every member's scores."""
    return keras.Model(ensemble.get_layer(ENCODED).output, _member_scores(ensemble))


def _member_scores(ensemble: keras.Model) -> list[KerasTensor]:
    return keras.tree.flatten(ensemble.get_layer("scores").input)
