"""The member that is a network, trained by the loop."""

import dataclasses
import functools
from collections.abc import Callable, Iterator

import keras
import numpy as np
import tensorflow as tf

from keras_ensembles.config.recipe import Network, Views
from keras_ensembles.layers import batch_rows, logits_of_views
from keras_ensembles.members.batches.views import member_views
from keras_ensembles.members.member import LogitsRequest, Member, MemberState, TrainRequest
from keras_ensembles.members.networks.architectures import build_network
from keras_ensembles.members.networks.fast_layers import fast_clone
from keras_ensembles.members.networks.loop import train_member

_BATCH_BYTES = 2**17  # Few enough inputs for their feature maps to stay in the cache.


@dataclasses.dataclass(frozen=True)
class NetworkMember(Member):
    architecture: str  # A model name, or the Keras JSON of a user's own network.

    def __str__(self) -> str:
        return self.architecture

    def fit(self, request: TrainRequest) -> Iterator[int | MemberState]:
        return train_member(request)

    def logits(self, request: LogitsRequest) -> np.ndarray:
        """Always in float32, as the saved ensemble computes."""
        inputs = request.inputs
        member, forward = _forward(request.network, request.mean, request.views, inputs.shape[1:])
        member.set_weights(request.weights)
        batches = batch_rows(len(inputs), _BATCH_BYTES // inputs[0].nbytes + 1)
        return np.vstack([forward(inputs[at].astype(np.float32)) for at in batches])[: len(inputs)]

    def model(self, network: Network, arrays: list[np.ndarray]) -> keras.Model:
        member = build_network(network)
        member.set_weights(arrays)
        return member


@functools.lru_cache(maxsize=2)
def _forward(
    network: Network, mean: tuple[float, ...], views: Views, shape: tuple[int, ...]
) -> tuple[keras.Model, Callable[[np.ndarray], tf.Tensor]]:
    member = fast_clone(build_network(network), "float32")
    inputs = keras.Input(shape)
    seen = member_views(inputs, network.input_shape, mean, views)
    model = keras.Model(inputs, logits_of_views(member, seen))
    forward = tf.function(lambda batch: model(batch, training=False), autograph=False)
    return member, forward.get_concrete_function(tf.TensorSpec([None, *shape]))
