"""Finds the feature maps that a backbone averages into its features, for heat maps."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from keras_ensembles.engine.libraries import keras

_POOLING = ("GlobalAveragePooling2D", "Mean")


class FeatureMap(NamedTuple):
    """A map whose average over all positions becomes some features of one of the outputs.

    Attributes:
        output: The index of that output.
        start: The index of the first of those features within the output.
        values: The map, as `[image, row, column, feature]` or as `[image, patch, feature]`.
        factors: What a layer normalisation after the average multiplies each feature by, as
            `[image, feature]`, if there is one.
    """

    output: int
    start: int
    values: np.ndarray
    factors: np.ndarray | None = None

    def deviations(self) -> np.ndarray:
        """Returns how each position differs from the average, on the scale of the features.

        The result has the shape `[image, row, column, feature]`, even for a list of patch tokens.
        """
        values = self.values
        if values.ndim == 3:
            size = math.isqrt(values.shape[1])
            values = values.reshape(len(values), size, size, -1)
        deviations = values - values.mean(axis=(1, 2), keepdims=True)
        if self.factors is not None:
            deviations -= deviations.mean(axis=-1, keepdims=True)
            deviations *= self.factors[:, None, None]
        return np.asarray(deviations)


class Pooling(NamedTuple):
    """Where a model has a `FeatureMap`, and any layer normalisation after its average."""

    output: int
    start: int
    values: keras.KerasTensor
    normalisation: keras.layers.LayerNormalization | None = None


def find_poolings(model: keras.Model) -> list[Pooling]:
    """Follows each output back to where it was pooled. A class token has no such place."""
    producers = {id(x.output): x for x in model.operations if not isinstance(x, keras.Model)}

    def sources(tensor: keras.KerasTensor, output: int, start: int) -> Iterator[Pooling]:
        if (operation := producers.get(id(tensor))) is None:
            return
        kind = type(operation).__name__
        if kind in _POOLING:
            yield Pooling(output, start, operation.input)
        elif kind == "LayerNormalization":
            for source in sources(operation.input, output, start):
                yield source._replace(normalisation=operation)
        elif kind == "Concatenate":
            for part in keras.tree.flatten(operation.input):
                yield from sources(part, output, start)
                start += part.shape[-1]

    return [x for index, tensor in enumerate(model.outputs) for x in sources(tensor, index, 0)]
