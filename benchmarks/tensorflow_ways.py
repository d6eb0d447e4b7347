"""The workloads of this package and of plain Keras, on random images of CIFAR's size."""

import dataclasses
import itertools
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import keras_ensembles
from benchmarks.sampling import Work, serve
from keras_ensembles.config import machine
from keras_ensembles.config.blocks import FeatureBlock
from keras_ensembles.config.model_names import ModelName
from keras_ensembles.config.recipe import DataSummary
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.examples import Examples
from keras_ensembles.execution.pools import open_workers
from keras_ensembles.execution.scheduler import Task, run_tasks
from keras_ensembles.execution.store import MemberStore
from keras_ensembles.members.batches.stream import batch_stream
from keras_ensembles.members.member import MemberJob
from keras_ensembles.members.networks.network_member import NetworkMember
from keras_ensembles.planning.recipes.paper import PaperImages

_IMAGES = np.random.default_rng(0).integers(0, 256, (10_000, 32, 32, 3), np.uint8)
_EXAMPLES = Examples.from_array(_IMAGES[:96], np.arange(96) % 10)
_MEAN = (0.5, 0.5, 0.5)


def _job(model: str, precision: str) -> MemberJob:
    data = DataSummary("cifar10", 10, len(_EXAMPLES), _EXAMPLES.shape)
    recipe = PaperImages().network_recipe(ModelName.parse(model), data, epochs=None)
    member = NetworkMember((FeatureBlock("inputs", data.shape, mean=_MEAN),), model)
    return MemberJob(member, data.classes, _EXAMPLES, recipe, precision, seed=0, index=0)


def _one_call_per_sample(train: Callable[[int], int]) -> Iterator[Work]:
    """Chooses the epochs that fill a sample, since every call has its own start-up."""

    def timed(epochs: int) -> float:
        started = time.perf_counter()
        train(epochs)
        return time.perf_counter() - started

    train(1)
    start_up = timed(1)
    epochs = 3
    while (elapsed := timed(epochs) - start_up) < 1.5:
        epochs *= 3
    per_second = (epochs - 1) / elapsed
    yield lambda seconds: seconds and train(max(round(seconds * per_second), 1))


def ours(model: str, members: int, precision: str, workers: int | None = None) -> Iterator[Work]:
    """Uses the real workers, scheduler and store. A large ensemble is sampled by one round."""
    job = _job(model, machine.resolve_precision(precision))
    indices = itertools.count()
    with (
        tempfile.TemporaryDirectory() as folder,
        open_workers(Settings(workers=workers), members) as pool,
    ):
        count = len(pool) if members % len(pool) == 0 else members

        def train(epochs: int) -> int:
            recipe = dataclasses.replace(job.recipe, epochs=epochs)
            jobs = [
                dataclasses.replace(job, recipe=recipe, index=next(indices)) for _ in range(count)
            ]
            store = MemberStore(Path(folder))
            run_tasks((Task(each, ()) for each in jobs), store, pool, lambda update: None)
            return sum(len(store.member(each).history) for each in jobs) * len(_EXAMPLES)

        yield from _one_call_per_sample(train)


def fit(model: str, members: int) -> Iterator[Work]:
    """Members would train one after another, so the rate of one is the rate of all."""
    recipe = _job(model, "float32").recipe
    network = keras_ensembles.build_member(model, (32, 32, 3), 10)
    sgd = keras.optimizers.SGD(recipe.learning_rate, recipe.momentum, nesterov=True)
    network.compile(
        sgd if recipe.optimizer == "sgd" else "adam",
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
    )
    batches = batch_stream(_EXAMPLES, _MEAN, recipe, 0).repeat().prefetch(2)

    def train(epochs: int) -> int:
        network.fit(batches, steps_per_epoch=3 * epochs, shuffle=False, verbose=0)
        return epochs * len(_EXAMPLES)

    yield from _one_call_per_sample(train)


def products(precision: str) -> Iterator[Work]:
    """Counts the GFLOPs of large matrix products on one thread."""
    tf.config.threading.set_intra_op_parallelism_threads(1)
    matrix = tf.cast(tf.random.uniform([1536, 1536]), precision)
    yield lambda _: 2e-9 * len(matrix @ matrix) ** 3


def predict(run_dir: str) -> Iterator[Work]:
    ensemble = keras_ensembles.load(run_dir)
    yield lambda seconds: len(ensemble.predict(_IMAGES[: 256 + int(100 * seconds)]))


def keras_predict(run_dir: str) -> Iterator[Work]:
    model = keras_ensembles.average_members(keras_ensembles.load(run_dir).members)
    inputs = (_IMAGES / 255 - 0.5).astype(np.float32)
    yield lambda seconds: len(model.predict(inputs[: 256 + int(100 * seconds)], verbose=0))


def served(run_dir: str) -> Iterator[Work]:
    with tempfile.TemporaryDirectory() as folder:
        keras_ensembles.load(run_dir).export(folder)
        loaded = tf.saved_model.load(folder)
        image = tf.constant(_IMAGES[:1])
        yield lambda _: len(loaded.signatures["serving_default"](images=image)["scores"])


def keras_served(run_dir: str) -> Iterator[Work]:
    with tempfile.TemporaryDirectory() as folder:
        keras_ensembles.load(run_dir).model.export(folder, verbose=False)
        loaded = tf.saved_model.load(folder)
        image = tf.constant(_IMAGES[:1], tf.float32)
        yield lambda _: len(loaded.signatures["serving_default"](image)["output_0"])


if __name__ == "__main__":
    workloads = (ours, fit, products, predict, keras_predict, served, keras_served)
    serve({workload.__name__: workload for workload in workloads})
