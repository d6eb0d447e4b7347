"""The training loop of one member."""

import dataclasses
import functools
import random
import time
from collections.abc import Callable, Iterator

import keras
import numpy as np
import tensorflow as tf

from keras_ensembles.config.recipe import Augmentation, Network, Recipe
from keras_ensembles.members.batches.augmentation import partners
from keras_ensembles.members.batches.stream import batch_stream, comes_in_epochs
from keras_ensembles.members.member import MemberJob, MemberState, TrainRequest
from keras_ensembles.members.networks.architectures import build_network
from keras_ensembles.members.networks.compact import fit_stem
from keras_ensembles.members.networks.fast_layers import fast_clone
from keras_ensembles.members.networks.optimizers import Optimizer
from keras_ensembles.targets.heads import HEAD_OF_LOSS

_REPORT_SECONDS = 0.2
# XLA runs whole epochs two to three times as fast, after some seconds of compiling.
# On a CPU it makes convolutions slower, so images never use it.
_COMPILED_FROM_STEPS = 2000


class Trainer:
    """One traced step, which members of the same kind use in turn by loading their state."""

    def __init__(
        self, model: keras.Model, recipe: Recipe, precision: str, compiled: bool = False
    ) -> None:
        self.model = fast_clone(model, precision)
        if recipe.early_size < 1:
            self.model.input_spec = keras.InputSpec(ndim=4)
        self._recipe = recipe
        self.optimizer = Optimizer(self.model.trainable_weights, recipe)
        self._variables = [*self.model.variables, *self.optimizer.variables]
        self._whole_epochs = comes_in_epochs(model.input_shape[1:])
        self._compiled = compiled
        self._traced = functools.lru_cache(maxsize=2)(self._trace)

    def start(self, model: keras.Model) -> None:
        """Takes the weights and random states of a plain `model`, and resets the optimiser."""
        fresh = [tf.zeros_like(variable) for variable in self.optimizer.variables]
        self.restore([*(variable.value for variable in model.variables), *fresh])

    def restore(self, arrays: list[np.ndarray]) -> None:
        for variable, array in zip(self._variables, arrays, strict=True):
            variable.assign(array)

    def snapshot(self) -> list[np.ndarray]:
        return [np.asarray(variable.numpy()) for variable in self._variables]

    def advance(self, batches: tf.data.Iterator, steps: int) -> list[np.ndarray]:
        """Trains an epoch, or those that come at once. Returns each one's loss and accuracy."""
        traced = self._traced(batches.element_spec)
        if self._whole_epochs:
            return list(traced(batches).numpy())
        return [np.mean([traced(batches) for _ in range(steps)], axis=0)]

    def step(self, inputs: tf.Tensor, labels: tf.Tensor, *weighting: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            logits = tf.cast(self.model(inputs, training=True), tf.float32)
            loss = batch_loss(self._recipe, logits, labels, *weighting)
            penalised = tf.add_n([loss, *self.model.losses])
        variables = [weight.value for weight in self.model.trainable_weights]
        self.optimizer.apply(tape.gradient(penalised, variables, unconnected_gradients="zero"))
        correct = HEAD_OF_LOSS[self._recipe.loss].is_correct(logits, labels)
        return tf.stack([loss, tf.reduce_mean(tf.cast(correct, tf.float32))])

    def _trace(self, element: tuple[tf.TensorSpec, ...]) -> Callable[[tf.data.Iterator], tf.Tensor]:
        """A function that trains on the stream's next element."""
        train = self._epochs if self._whole_epochs else self.step
        if self._compiled:
            train = tf.function(train, autograph=False, jit_compile=True).get_concrete_function(
                *element
            )
        on_next = tf.function(lambda batches: train(*next(batches)), autograph=False)
        return on_next.get_concrete_function(tf.data.IteratorSpec(element))

    def _epochs(self, *parts: tf.Tensor) -> tf.Tensor:
        epochs, steps = parts[0].shape[:2]
        batches = tuple(tf.reshape(part, [-1, *part.shape[2:]]) for part in parts)
        figures = tf.map_fn(
            lambda batch: self.step(*batch),
            batches,
            fn_output_signature=tf.TensorSpec([2]),
            parallel_iterations=1,
        )
        return tf.reduce_mean(tf.reshape(figures, [epochs, steps, 2]), axis=1)


def train_member(request: TrainRequest) -> Iterator[int | MemberState]:
    """Yields the number of finished epochs, a checkpoint now and then, and last the member."""
    job, checkpoint = request.job, request.checkpoint
    schedule = job.recipe.schedule(len(job.examples))
    step_recipe = dataclasses.replace(
        job.recipe, epochs=0, augmentation=Augmentation(), more_views=""
    )
    compiled = comes_in_epochs(job.examples.shape) and schedule.steps >= _COMPILED_FROM_STEPS
    trainer = _trainer(job.network, step_recipe, job.precision, schedule.batch_size, compiled)
    trainer.optimizer.total_steps.assign(schedule.steps)
    if checkpoint is None:
        trainer.start(initial_model(job))
    else:
        trainer.restore(checkpoint.arrays)
    history = list(checkpoint.history) if checkpoint else []
    stage_end = 0
    saved_at = reported_at = time.monotonic()
    started_at = saved_at - (checkpoint.seconds if checkpoint else 0.0)

    def state(arrays: list[np.ndarray], finished: bool) -> MemberState:
        return MemberState(arrays, np.array(history), time.monotonic() - started_at, finished)

    while len(history) < schedule.epochs:
        if history and time.monotonic() - saved_at >= request.checkpoint_seconds:
            yield state(trainer.snapshot(), finished=False)
            saved_at = time.monotonic()
        if len(history) >= stage_end:
            stage_end, paused_at = job.recipe.stage(len(history))[0], time.monotonic()
            batches = iter(_stream(job.examples, job.mean, job.recipe, job.seed, len(history)))
            # The seconds are those of the steps, so that a short trial can be scaled up.
            started_at += time.monotonic() - paused_at
        history += trainer.advance(batches, schedule.steps_per_epoch)
        if not np.isfinite(history[-1]).all():
            break
        if time.monotonic() - reported_at >= _REPORT_SECONDS:
            yield len(history)
            reported_at = time.monotonic()
    yield state(trainer.model.get_weights(), finished=True)


def initial_model(job: MemberJob) -> keras.Model:
    # Keras seeds each initialiser and dropout layer from `random`. Its `set_random_seed` would
    # also empty TensorFlow's kernel cache, and every member would pay for the step again.
    callers_state = random.getstate()
    random.seed(f"{job.seed}/{job.index}")
    model = build_network(job.network)
    random.setstate(callers_state)
    fit_stem(model, job.examples.inputs)
    return model


_stream = functools.lru_cache(maxsize=2)(batch_stream)  # Members on the same rows trace it once.


@functools.lru_cache(maxsize=2)
def _trainer(
    network: Network, recipe: Recipe, precision: str, batch_size: int, compiled: bool
) -> Trainer:
    return Trainer(build_network(network), recipe, precision, compiled)


def batch_loss(
    recipe: Recipe,
    logits: tf.Tensor,
    labels: tf.Tensor,
    weights: tf.Tensor,
    shares: tf.Tensor | None = None,
) -> tf.Tensor:
    """With `shares`, each input is a blend, and owes that share of its loss to its partner."""
    head, smoothing = HEAD_OF_LOSS[recipe.loss], recipe.label_smoothing
    losses = head.losses(logits, labels, smoothing) * weights
    if shares is not None:
        as_partners = head.losses(logits, partners(labels), smoothing) * partners(weights)
        losses += shares * (as_partners - losses)
    return tf.reduce_mean(losses)
