"""The memory that a network's training step needs."""

import functools
import math

import keras

from keras_ensembles.config.recipe import Network
from keras_ensembles.members.networks.architectures import build_network


@functools.cache
def step_bytes(network: Network, batch_size: int) -> int:
    """Every layer's output is kept for the gradients, in float32. On a table that is nothing."""
    if len(network.input_shape) == 1:
        return 0
    return 4 * batch_size * _values(build_network(network))


def _values(layer: keras.Layer) -> int:
    if isinstance(layer, keras.Model):
        return sum(map(_values, layer.layers))
    return sum(math.prod(filter(None, x.shape)) for x in keras.tree.flatten(layer.output))
