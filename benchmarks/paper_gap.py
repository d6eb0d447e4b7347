"""Tries other readings of the ensembles paper, to see whether one closes the gap to its figures.

    python -m benchmarks.paper_gap [--subsets=10] [--output=figures/paper_gap.json]

Each reading trains one network on each CIFAR-10 subset, from the same initial weights, and is
scored on 4,000 training images that the subset does not hold. The test set is never read. The
same command resumes, and ends with each reading's paired difference from the recipe.
"""

import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import tensorflow as tf
from absl import app, flags

from keras_ensembles import files
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.dataset import Dataset
from keras_ensembles.data.images.image_columns import IMAGES, stack_images
from keras_ensembles.data.opening import open_dataset
from keras_ensembles.data.splitting import balanced_rows
from keras_ensembles.members.batches.augmentation import augment
from keras_ensembles.members.networks.loop import Trainer
from keras_ensembles.members.networks.network_member import NetworkMember
from keras_ensembles.planning.tasks import plan_members
from keras_ensembles.selection.steps import prepare

_SUBSETS = flags.DEFINE_integer("subsets", 10, "The number of seeds, each with its own subset.")
_OUTPUT = flags.DEFINE_string(
    "output", "figures/paper_gap.json", "The file of measured accuracies."
)
_VALIDATION_SIZE = 4000
_VALIDATION_BATCH_SIZE = 50
_EVALUATIONS = 20
RECIPE = "the recipe"


@dataclasses.dataclass(frozen=True)
class Reading:
    """One interpretation of the paper's training recipe. The defaults are the package's own."""

    model: str
    name: str = RECIPE
    per_class: int = 10
    settings: tuple[tuple[str, object], ...] = ()
    short_batch: bool = False
    black_padding: bool = False
    pixel_scale: float = 1.0


READINGS = (
    Reading("resnet-8-16"),
    Reading("resnet-8-16", "keep the short last batch", short_batch=True),
    Reading("resnet-8-16", "float32", settings=(("precision", "float32"),)),
    Reading("resnet-8-16", "black padding", black_padding=True),
    Reading("resnet-8-16", "no weight decay", settings=(("weight_decay", 0.0),)),
    Reading("vgg-5-32"),
    Reading("vgg-5-32", "keep the short last batch", short_batch=True),
    Reading("vgg-5-32", "pixels of about unit variance", pixel_scale=4.0),
    Reading("vgg-5-32", "100 epochs", settings=(("epochs", 100),)),
    Reading("vgg-5-32", "400 epochs", settings=(("epochs", 400),)),
)


def accuracies(reading: Reading, dataset: Dataset, seed: int) -> list[float]:
    """Returns the final accuracy or, for the recipe itself, those at evenly spaced epochs."""
    grid = {"samples_per_class": reading.per_class, "seed": seed, "members": 1, "folds": 0}
    settings = Settings.from_keywords(
        {"recipe": "paper", "model": reading.model, **grid, **dict(reading.settings)}
    )
    # A training image stands in for the test split, which must not be read.
    without_test = dataclasses.replace(dataset, test=dataset.train[np.arange(1)])
    job = plan_members(settings, prepare(without_test, settings))[0].job
    assert isinstance(job.member, NetworkMember)

    all_labels = dataset.train.labels
    largest_subset = balanced_rows(all_labels, dataset.label_texts, 100, seed)
    unused = np.setdiff1d(np.arange(len(all_labels)), largest_subset)
    rows = np.sort(np.random.RandomState(0).permutation(unused)[:_VALIDATION_SIZE])
    validation_images = stack_images(dataset.train.read(rows)[IMAGES.name]).astype(np.float32)
    validation_batches = np.split(validation_images, _VALIDATION_SIZE // _VALIDATION_BATCH_SIZE)

    recipe = job.recipe
    count = len(job.examples)
    mean = np.array(job.mean, np.float32)
    end = count if reading.short_batch else count - recipe.batch_size + 1
    starts = range(0, end, recipe.batch_size)
    model = job.member.initial_model(job)
    trainer = Trainer(model, recipe, job.precision)
    trainer.start(model)
    trainer.optimizer.total_steps.assign(len(starts) * recipe.epochs)

    @tf.function(autograph=False)
    def step(images: tf.Tensor, labels: tf.Tensor, step_seed: tf.Tensor) -> None:
        border = mean * (not reading.black_padding)
        augmented = augment(images / 255, step_seed, recipe.augmentation, border, images.shape[1:3])
        trainer.step(
            (augmented + border - mean) * reading.pixel_scale, labels, tf.ones(labels.shape)
        )

    @tf.function(autograph=False)
    def classify(images: tf.Tensor) -> tf.Tensor:
        return tf.argmax(trainer.model((images / 255 - mean) * reading.pixel_scale), axis=-1)

    random = np.random.RandomState(seed)
    images = job.examples.inputs.astype(np.float32)
    labels = job.examples.labels.astype(np.int32)
    every = recipe.epochs // (_EVALUATIONS if reading.name == RECIPE else 1)
    history = []
    for epoch in range(1, recipe.epochs + 1):
        order = random.permutation(count)
        for start in starts:
            batch = order[start : start + recipe.batch_size]
            step(images[batch], labels[batch], tf.constant([seed, epoch * count + start], "int64"))
        if epoch % every == 0:
            predicted = np.hstack([classify(part) for part in validation_batches])
            history.append(float(np.mean(predicted == all_labels[rows])))
    return history


def summary(records: list[dict]) -> pd.DataFrame:
    runs = pd.DataFrame(records)
    runs["accuracy"] = 100 * runs["accuracies"].str[-1]
    baseline = runs[runs["reading"] == RECIPE]
    best = baseline.assign(
        reading="report the best epoch", accuracy=100 * baseline["accuracies"].map(max)
    )
    pairs = ["model", "per_class", "seed"]
    runs = pd.concat([runs, best]).merge(
        baseline[[*pairs, "accuracy"]], on=pairs, suffixes=("", "_baseline")
    )
    runs["change"] = runs["accuracy"] - runs["accuracy_baseline"]
    return runs.groupby(["model", "per_class", "reading"], sort=False).agg(
        subsets=("seed", "count"),
        accuracy=("accuracy", "mean"),
        deviation=("accuracy", "std"),
        change=("change", "mean"),
        standard_error=("change", "sem"),
    )


def main(arguments: Sequence[str]) -> None:
    output = Path(_OUTPUT.value)
    records = files.read_json(output, ["records"])["records"] if output.exists() else []
    dataset = None
    for seed, reading in itertools.product(range(_SUBSETS.value), READINGS):
        key = {"model": reading.model, "per_class": reading.per_class, "reading": reading.name}
        key["seed"] = seed
        if not any(key.items() <= record.items() for record in records):
            dataset = dataset or _in_memory(open_dataset("cifar10", Settings()))
            records.append({**key, "accuracies": accuracies(reading, dataset, seed)})
            files.write_json(output, {"records": records})
    print(summary(records).sort_index(level=0, sort_remaining=False).round(2).to_string())


def _in_memory(dataset: Dataset) -> Dataset:
    frame = dataset.train.read_all()
    train = dataclasses.replace(dataset.train, read=lambda rows: frame.iloc[rows])
    return dataclasses.replace(dataset, train=train)


if __name__ == "__main__":
    app.run(main)
