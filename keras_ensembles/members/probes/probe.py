"""What the members in closed form share."""

import abc
import dataclasses
import functools
import time
from collections.abc import Iterator

import keras
import numpy as np
import threadpoolctl
from keras import KerasTensor

from keras_ensembles.config.recipe import Network
from keras_ensembles.data.examples import Examples
from keras_ensembles.members.batches.views import centred
from keras_ensembles.members.member import LogitsRequest, Member, MemberState, TrainRequest
from keras_ensembles.targets.heads import HEAD_OF_LOSS, Head

_MOST_IMAGES = 4000  # With more, the networks are far ahead.


class Probe(Member):
    @abc.abstractmethod
    def solve(self, examples: Examples, head: Head, seed: int) -> list[np.ndarray]:
        """The examples have weights and groups, and the head's regression_targets for labels."""

    @abc.abstractmethod
    def apply(self, arrays: list[np.ndarray], inputs: np.ndarray) -> np.ndarray: ...

    @abc.abstractmethod
    def layers(self, arrays: list[np.ndarray], inputs: KerasTensor) -> KerasTensor:
        """`apply`, in built-in Keras layers."""

    def fit(self, request: TrainRequest) -> Iterator[MemberState]:
        job, given, started = request.job, request.job.examples, time.monotonic()
        head = HEAD_OF_LOSS[job.recipe.loss]
        examples = Examples(
            given.inputs,
            head.regression_targets(given.labels, job.classes),
            groups=np.arange(len(given)) if given.groups is None else given.groups,
            weights=given.loss_weights(job.recipe.class_weighting).astype(np.float64),
        )
        if job.mean:
            examples = examples.sample(_MOST_IMAGES, job.seed)
            examples = dataclasses.replace(examples, inputs=centred(examples.inputs, job.mean))
        with _libraries().limit(limits=1, user_api="blas"):
            arrays = [np.asarray(x, np.float32) for x in self.solve(examples, head, job.seed)]
        yield MemberState(arrays, np.empty((0, 2)), time.monotonic() - started, finished=True)

    def logits(self, request: LogitsRequest) -> np.ndarray:
        inputs = centred(request.inputs, request.mean) if request.mean else request.inputs
        return np.asarray(self.apply(request.weights, inputs), np.float32)

    def model(self, network: Network, arrays: list[np.ndarray]) -> keras.Model:
        inputs = keras.Input(network.input_shape)
        return keras.Model(inputs, self.layers(arrays, inputs))


@functools.cache
def _libraries() -> threadpoolctl.ThreadpoolController:
    """BLAS threads wait by spinning, which on a busy machine slows small solves a hundredfold."""
    return threadpoolctl.ThreadpoolController()
