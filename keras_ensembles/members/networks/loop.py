"""The training loop. Every network is trained here, from random or from pre-trained weights."""

import dataclasses
import functools
import time
from collections.abc import Callable, Iterator

import keras
import numpy as np
import tensorflow as tf

from keras_ensembles.config.blocks import FeatureBlock
from keras_ensembles.config.recipe import Augmentation, Network, Recipe
from keras_ensembles.data.examples import Examples
from keras_ensembles.members.batches.augmentation import partners
from keras_ensembles.members.batches.stream import batch_stream, is_batched_by_epoch
from keras_ensembles.members.member import MemberState, TrainRequest
from keras_ensembles.members.networks.architectures import build_network
from keras_ensembles.members.networks.fast_layers import fast_clone
from keras_ensembles.members.networks.optimizers import Optimizer
from keras_ensembles.targets.heads import HEAD_OF_LOSS

_PROGRESS_SECONDS = 0.2
# XLA runs whole epochs two to three times as fast, but takes some seconds to compile them.
# On a CPU it makes convolutions slower, so images never use it.
_MIN_STEPS_FOR_XLA = 2000


class Trainer:
    """A traced training step, which members of one kind use in turn by loading their state."""

    def __init__(
        self, model: keras.Model, recipe: Recipe, precision: str, jit_compile: bool = False
    ) -> None:
        self.model = fast_clone(model, precision)
        if recipe.early_size < 1:
            self.model.input_spec = keras.InputSpec(ndim=4)
        self.optimizer = Optimizer(self.model.trainable_weights, recipe)
        self._recipe = recipe
        self._variables = [*self.model.variables, *self.optimizer.variables]
        self._by_epoch = is_batched_by_epoch(model.input_shape[1:])
        self._jit_compile = jit_compile
        self._traced = functools.lru_cache(maxsize=2)(self._trace)

    def start(self, model: keras.Model) -> None:
        """Takes the weights and random states of a plain `model`, and resets the optimizer."""
        for variable, initial in zip(self.model.variables, model.variables, strict=True):
            variable.assign(initial.value)
        self.optimizer.reset()

    def restore(self, arrays: list[np.ndarray]) -> None:
        """Loads the state that `snapshot` returned."""
        for variable, array in zip(self._variables, arrays, strict=True):
            variable.assign(array)

    def snapshot(self) -> list[np.ndarray]:
        """Returns the model's variables, followed by the optimizer's."""
        return [np.asarray(variable.numpy()) for variable in self._variables]

    def advance(self, batches: tf.data.Iterator, steps: int) -> list[np.ndarray]:
        """Trains one epoch, or the several that arrive together, and returns their metrics."""
        traced = self._traced(batches.element_spec)
        if self._by_epoch:
            return list(traced(batches).numpy())
        return [np.mean([traced(batches) for _ in range(steps)], axis=0)]

    def step(self, inputs: tf.Tensor, labels: tf.Tensor, *weighting: tf.Tensor) -> tf.Tensor:
        """Updates the weights on one batch, and returns its loss and accuracy."""
        with tf.GradientTape() as tape:
            logits = tf.cast(self.model(inputs, training=True), tf.float32)
            loss = batch_loss(self._recipe, logits, labels, *weighting)
            total_loss = tf.add_n([loss, *self.model.losses])
        variables = [weight.value for weight in self.model.trainable_weights]
        self.optimizer.apply(tape.gradient(total_loss, variables, unconnected_gradients="zero"))
        is_correct = HEAD_OF_LOSS[self._recipe.loss].is_correct(logits, labels)
        return tf.stack([loss, tf.reduce_mean(tf.cast(is_correct, tf.float32))])

    def _trace(self, spec: tuple[tf.TensorSpec, ...]) -> Callable[[tf.data.Iterator], tf.Tensor]:
        """Returns a function that trains on the next element of a stream."""
        train = self._epochs if self._by_epoch else self.step
        if self._jit_compile:
            compiled = tf.function(train, autograph=False, jit_compile=True)
            train = compiled.get_concrete_function(*spec)
        train_on_next = tf.function(lambda batches: train(*next(batches)), autograph=False)
        return train_on_next.get_concrete_function(tf.data.IteratorSpec(spec))

    def _epochs(self, *tensors: tf.Tensor) -> tf.Tensor:
        """Trains on tensors with leading axes of epochs and steps, and returns epoch metrics."""
        epochs, steps = tensors[0].shape[:2]
        batches = tuple(tf.reshape(tensor, [-1, *tensor.shape[2:]]) for tensor in tensors)
        metrics = tf.map_fn(
            lambda batch: self.step(*batch),
            batches,
            fn_output_signature=tf.TensorSpec([2]),
            parallel_iterations=1,
        )
        return tf.reduce_mean(tf.reshape(metrics, [epochs, steps, 2]), axis=1)


def train_member(
    request: TrainRequest, initial_model: Callable[[], keras.Model]
) -> Iterator[np.ndarray | MemberState]:
    """Trains one network, from the request's checkpoint or else from `initial_model()`.

    Yields:
        The history of the finished epochs, a checkpoint now and then, and last the final state.
    """
    job, checkpoint = request.job, request.checkpoint
    schedule = job.recipe.schedule(len(job.examples))
    # Recipes that differ only in these fields have the same step, and so share a trainer.
    step_recipe = dataclasses.replace(
        job.recipe, epochs=0, augmentation=Augmentation(), more_views=""
    )
    use_xla = is_batched_by_epoch(job.examples.shape) and schedule.steps >= _MIN_STEPS_FOR_XLA
    trainer = _trainer(job.network, step_recipe, job.precision, schedule.batch_size, use_xla)
    trainer.optimizer.total_steps.assign(schedule.steps)
    if checkpoint is None:
        trainer.start(initial_model())
    else:
        trainer.restore(checkpoint.arrays)

    history = list(checkpoint.history) if checkpoint else []
    stage_end = 0
    saved_at = reported_at = time.monotonic()
    started_at = saved_at - (checkpoint.seconds if checkpoint else 0.0)

    def state(finished: bool) -> MemberState:
        arrays = trainer.model.get_weights() if finished else trainer.snapshot()
        return MemberState(arrays, np.array(history), time.monotonic() - started_at, finished)

    while len(history) < (request.pause_at_epoch or schedule.epochs):
        if history and time.monotonic() - saved_at >= request.checkpoint_seconds:
            yield state(finished=False)
            saved_at = time.monotonic()
        if len(history) >= stage_end:
            stage_end, paused_at = job.recipe.stage(len(history))[0], time.monotonic()
            batches = iter(
                _stream(job.member.blocks, job.examples, job.recipe, job.seed, len(history))
            )
            # Only the steps are timed, so that a short trial can be scaled up to a whole run.
            started_at += time.monotonic() - paused_at
        history += trainer.advance(batches, schedule.steps_per_epoch)
        if not np.isfinite(history[-1]).all():
            break
        if time.monotonic() - reported_at >= _PROGRESS_SECONDS:
            yield np.array(history)
            reported_at = time.monotonic()
    yield state(finished=request.pause_at_epoch is None)


def batch_loss(
    recipe: Recipe,
    logits: tf.Tensor,
    labels: tf.Tensor,
    weights: tf.Tensor,
    mixup_shares: tf.Tensor | None = None,
) -> tf.Tensor:
    """Returns the weighted mean loss. Under mixup, the partner's label takes its share of it."""
    head, smoothing = HEAD_OF_LOSS[recipe.loss], recipe.label_smoothing
    losses = head.losses(logits, labels, smoothing) * weights
    if mixup_shares is not None:
        partner_losses = head.losses(logits, partners(labels), smoothing) * partners(weights)
        losses += mixup_shares * (partner_losses - losses)
    return tf.reduce_mean(losses)


@functools.lru_cache(maxsize=2)
def _stream(
    blocks: tuple[FeatureBlock, ...],
    examples: Examples,
    recipe: Recipe,
    seed: int,
    first_epoch: int,
) -> tf.data.Dataset:
    """Returns a cached stream, which members that train on the same examples share."""
    return batch_stream(examples, blocks[0].mean, recipe, seed, first_epoch)


@functools.lru_cache(maxsize=2)
def _trainer(
    network: Network, recipe: Recipe, precision: str, batch_size: int, jit_compile: bool
) -> Trainer:
    """Returns a cached trainer. The batch size is in the key because each is traced anew."""
    return Trainer(build_network(network), recipe, precision, jit_compile)
