"""Packs a study's cells for a GPU machine that has JAX but no TensorFlow.

The package's own augmentation, training step and scoring are lowered to StableHLO, which
`xla_train.py` runs there. Its records then go into a results.json:

    python -m benchmarks.xla_export pack FOLDER "cifar10 10 0,1,2 20 x resnet-8-16" ...
    python benchmarks/xla_train.py FOLDER RECORDS.json
    python -m benchmarks.xla_export merge figures RECORDS.json

A cell is a data set, images per class, seeds and a row. Only the `paper` recipe is lowered.
"""

import dataclasses
import gzip
import hashlib
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_ensembles.config.recipe import Augmentation
from keras_ensembles.members.batches.augmentation import augment
from keras_ensembles.members.batches.views import member_views
from keras_ensembles.members.member import MemberJob
from keras_ensembles.members.networks import fast_layers
from keras_ensembles.members.networks.architectures import build_network
from keras_ensembles.members.networks.loop import Trainer
from keras_ensembles.study import accuracy
from keras_ensembles.study.experiment import Context, Experiment, Row
from keras_ensembles.study.results import Results
from keras_ensembles.targets.heads import HEAD_OF_LOSS

STEPS_AT_ONCE, SCORED_AT_ONCE = 50, 1000


def lowered(function: Callable[..., Any], *specs: Any) -> str:
    compiled = tf.function(function, autograph=False, jit_compile=True)
    zeros = tf.nest.map_structure(lambda spec: tf.zeros(spec.shape, spec.dtype), specs)
    return compiled.experimental_get_compiler_ir(*zeros)(stage="stablehlo")


def batches_program(job: MemberJob, size: int) -> str:
    """(images, mean, seed, first step) to the next batches, as `batch_stream` makes them."""
    shape = job.examples.shape

    def batches(images: tf.Tensor, mean: tf.Tensor, seed: tf.Tensor, first: tf.Tensor) -> tf.Tensor:
        def batch(at: tf.Tensor) -> tf.Tensor:
            step_seed, changes = tf.random.fold_in(seed, first + at), job.recipe.augmentation
            return augment(images[at] * (1 / 255), step_seed, changes, mean, shape[:2], shape[:2])

        return tf.map_fn(
            batch, tf.range(STEPS_AT_ONCE, dtype=tf.int64), fn_output_signature=tf.float32
        )

    images = tf.TensorSpec([STEPS_AT_ONCE, size, *shape])
    return lowered(
        batches,
        images,
        tf.TensorSpec([3]),
        tf.TensorSpec([2], tf.int64),
        tf.TensorSpec([], tf.int64),
    )


def training_program(job: MemberJob, size: int) -> str:
    """(batches, total steps, state) to the last loss and the next state."""
    trainer = Trainer(build_network(job.network), job.recipe, "float32")
    variables = [*(v.value for v in trainer.model.variables), *trainer.optimizer.variables]

    def train(batches: tuple[tf.Tensor, ...], total: tf.Tensor, state: list[tf.Tensor]) -> Any:
        trainer.optimizer.total_steps.assign(total)
        trainer.restore(state)
        figures = tf.map_fn(
            lambda batch: trainer.step(*batch),
            batches,
            fn_output_signature=tf.TensorSpec([2]),
            parallel_iterations=1,
        )
        return figures, [variable.read_value() for variable in variables]

    lead = [STEPS_AT_ONCE, size]
    batches = tuple(
        tf.TensorSpec(*part) for part in ([[*lead, *job.examples.shape]], [lead, tf.int32], [lead])
    )
    state = [tf.TensorSpec(variable.shape, variable.dtype) for variable in variables]
    return lowered(train, batches, tf.TensorSpec([]), state)


def scoring_program(job: MemberJob) -> str:
    """(images, mean, the network's variables) to the scores that an ensemble averages."""
    model, head = build_network(job.network), HEAD_OF_LOSS[job.recipe.loss].layer()

    def scores(images: tf.Tensor, mean: tf.Tensor, state: list[tf.Tensor]) -> tf.Tensor:
        (view,) = member_views(images, job.network.input_shape, (0, 0, 0), job.recipe.views)
        with keras.StatelessScope(list(zip(model.variables, state, strict=True))):
            return head(model(view - mean, training=False))

    state = [tf.TensorSpec(v.shape, v.value.dtype) for v in model.variables]
    images = tf.TensorSpec([SCORED_AT_ONCE, *job.examples.shape])
    return lowered(scores, images, tf.TensorSpec([3]), state)


def first_values(job: MemberJob) -> str:
    """How each variable starts. Every kernel of the paper's networks is `he_normal`."""
    return json.dumps([
        variable.name if variable.name in ("kernel", "seed_generator_state")
        else float(np.unique(variable.numpy()).item())
        for variable in build_network(job.network).variables
    ])  # fmt: skip


def rows_of_steps(job: MemberJob, seed: tf.Tensor) -> np.ndarray:
    schedule, rows = job.recipe.schedule(len(job.examples)), []
    for epoch in range(schedule.epochs):
        epoch_seed = tf.random.fold_in(seed, tf.constant(epoch, tf.int64))
        keys = tf.random.stateless_uniform([len(job.examples)], epoch_seed)
        rows += [np.argsort(keys, kind="stable")[: schedule.steps_per_epoch * schedule.batch_size]]
    return np.reshape(rows, [-1, STEPS_AT_ONCE, schedule.batch_size]).astype(np.uint16)


def pack(folder: Path, texts: list[str]) -> None:
    folder.mkdir(exist_ok=True)
    fast_layers._SMALL_MAP = 0  # That shortcut pays only on a CPU.
    cells = []

    def once(identity: Any, suffix: str, make: Callable[[], Any]) -> str:
        path = folder / f"{hashlib.sha256(repr(identity).encode()).hexdigest()[:12]}.{suffix}"
        if not path.exists() and suffix == "npz":
            np.savez_compressed(path, **make())
        elif not path.exists():
            path.write_bytes(gzip.compress(make().encode()))
        return path.name

    def described(key: str, tasks: Any) -> dict[str, Any]:
        job, (test,) = tasks[0].job, tasks[0].unseen
        examples, recipe, network = job.examples, job.recipe, job.network
        size = recipe.schedule(len(examples)).batch_size
        shuffle_seed, seed = tf.unstack(tf.random.split(tf.constant([job.seed, 0], tf.int64)))
        step_recipe = dataclasses.replace(recipe, epochs=0, augmentation=Augmentation())
        return {
            "key": key,
            "record": {
                "members": len(tasks),
                "data": examples.fingerprint,
                "precision": job.precision,
                "recipe": job.key,
            },
            "seed": job.seed,
            "augment_seed": seed.numpy().tolist(),
            "mean": job.mean,
            "test": once(test.fingerprint, "npz", lambda: {"x": test.inputs, "y": test.labels}),
            "train": once(
                (examples.fingerprint, recipe.epochs, job.seed),
                "npz",
                lambda: {
                    "x": examples.inputs,
                    "y": examples.labels.astype(np.int32),
                    "weights": examples.loss_weights(recipe.class_weighting),
                    "rows": rows_of_steps(job, shuffle_seed),
                },
            ),
            "first": once(network, "json.gz", lambda: first_values(job)),
            "batches": once((recipe.augmentation, size), "gz", lambda: batches_program(job, size)),
            "step": once((network, step_recipe, size), "gz", lambda: training_program(job, size)),
            "scores": once((network, recipe.loss), "gz", lambda: scoring_program(job)),
        }

    for text in texts:
        dataset, size, seeds, row = text.split(maxsplit=3)
        grid = {"sizes": (int(size),), "seeds": tuple(map(int, seeds.split(",")))}
        experiment = Experiment("xla", "", "accuracy", (dataset,), (Row.parse(row),), **grid)
        for cell in accuracy.cells(experiment, Context(folder, {"precision": "float32"})):
            cells.append(described(cell.key, cell.plan()[0]))
            (folder / "cells.json").write_text(json.dumps(cells))
            print(cell.key, flush=True)


def merge(run_dir: Path, paths: list[str]) -> None:
    """A cell that has a result already keeps it."""
    results = Results(run_dir)
    for path in paths:
        for key, record in json.loads(Path(path).read_text()).items():
            if not results.get(key):
                results.put(key, record)


if __name__ == "__main__":
    {"pack": pack, "merge": merge}[sys.argv[1]](Path(sys.argv[2]), sys.argv[3:])
