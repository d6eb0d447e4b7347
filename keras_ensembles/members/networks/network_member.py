"""A member that is a neural network, trained by the training loop."""

import dataclasses
import functools
import random
from collections.abc import Callable, Iterator

import keras
import numpy as np
import tensorflow as tf

from keras_ensembles.config.recipe import Network, Views
from keras_ensembles.layers import batch_rows, logits_of_views
from keras_ensembles.members.batches.views import member_views
from keras_ensembles.members.member import (
    LogitsRequest,
    Member,
    MemberJob,
    MemberState,
    TrainRequest,
)
from keras_ensembles.members.networks.architectures import build_network
from keras_ensembles.members.networks.compact import fit_stem
from keras_ensembles.members.networks.fast_layers import fast_clone
from keras_ensembles.members.networks.loop import train_member

_BATCH_BYTES = 2**17  # The feature maps of this much input stay in the processor's cache.


@dataclasses.dataclass(frozen=True)
class NetworkMember(Member):
    """A network that starts from random weights."""

    architecture: str  # This is a model name, or the Keras JSON of any other network.

    def __str__(self) -> str:
        return self.architecture

    def initial_model(self, job: MemberJob) -> keras.Model:
        """Returns the network with the weights that training starts from."""
        # Keras seeds each initializer and dropout layer from `random`. Its `set_random_seed` would
        # also empty TensorFlow's kernel cache, and every member would pay for the step again.
        callers_state = random.getstate()
        random.seed(f"{job.seed}/{job.index}")
        model = build_network(job.network)
        random.setstate(callers_state)
        fit_stem(model, job.examples.inputs)
        return model

    def fit(self, request: TrainRequest) -> Iterator[np.ndarray | MemberState]:
        return train_member(request, functools.partial(self.initial_model, request.job))

    def logits(self, request: LogitsRequest) -> np.ndarray:
        """Computes in float32, as the saved ensemble does."""
        inputs = request.inputs
        model, forward = _inference_function(
            request.network, request.mean, request.views, inputs.shape[1:]
        )
        model.set_weights(request.weights)
        batches = batch_rows(len(inputs), _BATCH_BYTES // inputs[0].nbytes + 1)
        logits = np.vstack([forward(inputs[rows].astype(np.float32)) for rows in batches])
        return logits[: len(inputs)]

    def model(self, network: Network, arrays: list[np.ndarray]) -> keras.Model:
        model = build_network(network)
        model.set_weights(arrays)
        return model


@functools.lru_cache(maxsize=2)
def _inference_function(
    network: Network, mean: tuple[float, ...], views: Views, shape: tuple[int, ...]
) -> tuple[keras.Model, Callable[[np.ndarray], tf.Tensor]]:
    """Returns a network and its traced forward pass, which members of one kind share."""
    member = fast_clone(build_network(network), "float32")
    inputs = keras.Input(shape)
    logits = logits_of_views(member, member_views(inputs, network.input_shape, mean, views))
    model = keras.Model(inputs, logits)
    forward = tf.function(lambda batch: model(batch, training=False), autograph=False)
    return member, forward.get_concrete_function(tf.TensorSpec([None, *shape]))
