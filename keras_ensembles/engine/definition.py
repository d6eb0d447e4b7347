"""What a function computes, in terms of Keras and TensorFlow."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from keras_ensembles.engine.libraries import keras, tf


class Definition(NamedTuple):
    """What a function computes.

    Attributes:
        call: Takes a tensor for each of `specs`, and returns tensors by name.
        specs: The shapes and types of the inputs.
        models: The Keras models whose variables it reads.
        needs_check: Whether it may hold a user's own layers, whose conversion no test has seen.
        is_exact: Whether it must give the same bits in both engines, and so is not optimised.
    """

    call: Callable[..., Mapping[str, tf.Tensor]]
    specs: Sequence[tf.TensorSpec]
    models: Sequence[keras.Model] = ()
    needs_check: bool = False
    is_exact: bool = False


@dataclasses.dataclass(frozen=True)
class InMemory:
    """Returns a model that is built already, where a stored run would load one. It pickles."""

    model: keras.Model

    def __call__(self) -> keras.Model:
        return self.model
