"""The table of solvers. The first word of a member's architecture names its solver."""

from typing import Any

import keras
import numpy as np

from keras_ensembles.config.recipe import Network
from keras_ensembles.models.architectures import build_network
from keras_ensembles.solvers import kernel, patches, ridge

# Each has `solve(options, problem)`, which gives arrays, and `logits(options, arrays, inputs)`
# and `layers(options, arrays, inputs)`, which apply them in NumPy and in Keras.
SOLVERS = {"ridge": ridge, "kernel": kernel, "patches": patches}


def solver_of(architecture: str) -> tuple[Any, list[str]]:
    """The solver and its options. The solver is None for a network, which the loop trains."""
    name, *options = architecture.split()
    return SOLVERS.get(name), options


def finished_member(network: Network, arrays: list[np.ndarray]) -> keras.Model:
    """Any kind of member as a functional model of logits."""
    solver, options = solver_of(network.architecture)
    if solver:
        inputs = keras.Input(network.input_shape)
        return keras.Model(inputs, solver.layers(options, arrays, inputs))
    member = build_network(network)
    member.set_weights(arrays)
    return member
