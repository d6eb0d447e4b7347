"""The base class of probes."""

import abc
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

MAX_IMAGES = 4000  # A probe on pixels uses no more. With that many, networks are far ahead.


class Probe(Member):
    """A member that is fitted in one step, by least squares or by a convex solver."""

    @abc.abstractmethod
    def solve(self, examples: Examples, head: Head, seed: int) -> list[np.ndarray]:
        """Returns the fitted weights. The examples are as `as_regression` gives them."""

    @abc.abstractmethod
    def apply(self, arrays: list[np.ndarray], inputs: np.ndarray) -> np.ndarray:
        """Returns the logits for these weights and inputs."""

    @abc.abstractmethod
    def layers(self, arrays: list[np.ndarray], inputs: KerasTensor) -> KerasTensor:
        """Does the same as `apply`, in built-in Keras layers."""

    def fit(self, request: TrainRequest) -> Iterator[MemberState]:
        job, started_at = request.job, time.monotonic()
        head = HEAD_OF_LOSS[job.recipe.loss]
        examples = as_regression(job.examples, head, job.classes, job.recipe.class_weighting)
        if job.mean:
            examples = examples.sample(MAX_IMAGES, job.seed)
            examples = examples.with_inputs(centred(examples.inputs, job.mean))
        with single_threaded_blas():
            arrays = [np.asarray(x, np.float32) for x in self.solve(examples, head, job.seed)]
        yield MemberState(arrays, np.empty((0, 2)), time.monotonic() - started_at, finished=True)

    def logits(self, request: LogitsRequest) -> np.ndarray:
        inputs = centred(request.inputs, request.mean) if request.mean else request.inputs
        return np.asarray(self.apply(request.weights, inputs), np.float32)

    def model(self, network: Network, arrays: list[np.ndarray]) -> keras.Model:
        inputs = keras.Input(network.input_shape)
        return keras.Model(inputs, self.layers(arrays, inputs))


def as_regression(
    examples: Examples, head: Head, outputs: int, class_weighting: bool = False
) -> Examples:
    """Returns the examples in one block, with regression targets, groups and sample weights."""
    return Examples.from_array(
        examples.inputs,
        head.regression_targets(examples.labels, outputs),
        groups=np.arange(len(examples)) if examples.groups is None else examples.groups,
        weights=examples.loss_weights(class_weighting).astype(np.float64),
    )


def single_threaded_blas() -> threadpoolctl.threadpool_limits:
    """BLAS threads wait by spinning, which on a busy machine slows small solves a hundredfold."""
    return _thread_pools().limit(limits=1, user_api="blas")


@functools.cache
def _thread_pools() -> threadpoolctl.ThreadpoolController:
    return threadpoolctl.ThreadpoolController()
