"""Estimates the memory that a network's training step needs."""

import functools
import math

import keras

from keras_ensembles.config.recipe import Network
from keras_ensembles.members.networks.architectures import build_network


@functools.cache
def step_bytes(network: Network, batch_size: int) -> int:
    """Returns the bytes of all layer outputs, which are kept in float32 for the gradients.

    For a table they are negligible, and count as 0.
    """
    if len(network.input_shape) == 1:
        return 0
    return 4 * batch_size * _count_activations(build_network(network))


def _count_activations(layer: keras.Layer) -> int:
    """Returns the number of values that a layer or a nested model outputs for one example."""
    if isinstance(layer, keras.Model):
        return sum(map(_count_activations, layer.layers))
    return sum(math.prod(filter(None, x.shape)) for x in keras.tree.flatten(layer.output))
