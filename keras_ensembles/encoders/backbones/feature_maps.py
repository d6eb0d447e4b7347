"""Finds the feature maps that a backbone averages into its features, for heat maps."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from keras_ensembles.encoders.backbones.layer_graph import LayerGraph, Operation, TensorName

_POOLING = ("GlobalAveragePooling2D", "Mean")


class FeatureMap(NamedTuple):
    """A map whose average over all positions becomes some features of one of the outputs.

    Attributes:
        name: The name of the operation that computes the map.
        output: The index of that output.
        start: The index of the first of those features within the output.
        normalization: A layer normalisation that follows the average, if there is one.
    """

    name: str
    output: int
    start: int = 0
    normalization: Operation | None = None

    def deviations(self, values: np.ndarray) -> np.ndarray:
        """Returns how each position differs from the average, on the scale of the features.

        The result has the shape `[image, row, column, feature]`, even for a list of patch tokens.
        """
        if values.ndim == 3:
            size = math.isqrt(values.shape[1])
            values = values.reshape(len(values), size, size, -1)
        average = values.mean(axis=(1, 2), keepdims=True)
        deviations = values - average
        if self.normalization:
            deviations -= deviations.mean(axis=-1, keepdims=True)
            variance = average.var(axis=-1, keepdims=True) + self.normalization.config["epsilon"]
            deviations *= self.normalization.weights[0] / np.sqrt(variance)
        return np.asarray(deviations)


def find_feature_maps(graph: LayerGraph) -> list[FeatureMap]:
    """Follows each output back to where it was pooled. A class token has no such place."""

    def sources(name: str, output: int, start: int) -> Iterator[FeatureMap]:
        operation = graph.operations[name]
        inputs = operation.arguments[0] if operation.arguments else None
        if operation.kind in _POOLING and isinstance(inputs, TensorName):
            yield FeatureMap(inputs.name, output, start)
        elif operation.kind == "LayerNormalization" and isinstance(inputs, TensorName):
            for source in sources(inputs.name, output, start):
                yield source._replace(normalization=operation)
        elif operation.kind == "Concatenate" and isinstance(inputs, list):
            for part in inputs:
                yield from sources(part.name, output, start)
                start += part.shape[-1]

    return [x for index, name in enumerate(graph.output_names) for x in sources(name, index, 0)]
