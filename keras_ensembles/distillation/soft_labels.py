"""The student's training data: images, with the teacher's predictions as soft labels."""

import logging
from collections.abc import Callable, Iterator

import numpy as np

from keras_ensembles.config.settings import ProgressCallback
from keras_ensembles.data.examples import Examples
from keras_ensembles.data.images.duplicates import duplicate_groups
from keras_ensembles.data.images.image_columns import stack_images
from keras_ensembles.data.schema import Schema
from keras_ensembles.data.unlabelled import Chunk
from keras_ensembles.errors import InputError
from keras_ensembles.planning.training_data import TrainingData
from keras_ensembles.prediction.predictor import Predictor
from keras_ensembles.targets.inspectors.kinds import inspector

_log = logging.getLogger(__name__)

# This reads the unlabelled inputs by a given schema. It may be called more than once.
ChunkReader = Callable[[Schema], Iterator[Chunk]]

MIN_UNLABELLED = 20
MAX_UNLABELLED = 20_000


def soft_labelled_images(
    read: ChunkReader, teacher: Predictor, data: TrainingData, progress: ProgressCallback
) -> Examples:
    """Returns the unlabelled images with the teacher's predictions.

    Near-duplicates of labelled images are left out, since those are there to score the student.
    """
    batches, errors = [], []
    for chunk in read(data.source.schema):
        if len(chunk.rows):
            batches.append(stack_images(chunk.rows.iloc[:, 0]))
        errors += [f"{n} ({x})" for n, x in zip(chunk.names, chunk.errors, strict=True) if x]
        if sum(map(len, batches)) > MAX_UNLABELLED:
            raise InputError(
                f"`distill` takes up to {MAX_UNLABELLED:,} images. Pass a part of them."
            )
    if errors:
        _log.warning(
            "%d inputs cannot be read, and are skipped: %s.", len(errors), "; ".join(errors[:5])
        )

    shape = data.source.schema.shape
    labelled = [stack_images(split.read_all().iloc[:, 0], shape) for split in data.source.splits]
    images, labelled_count = np.concatenate([*labelled, *batches]), sum(map(len, labelled))
    is_new = (duplicate_groups(images) == np.arange(len(images)))[labelled_count:]
    if is_new.sum() < MIN_UNLABELLED:
        raise InputError(
            f"Of the inputs, {is_new.sum():,} are images that the run has no label for. `distill` "
            f"needs {MIN_UNLABELLED} or more, and does well from a few hundred."
        )

    soft_labels, start = [], 0
    for chunk in read(teacher.schema):
        rows = chunk.rows[is_new[start : start + len(chunk.rows)]]
        if len(rows):
            chunk_progress = _part_of(progress, start, len(chunk.rows), len(is_new))
            outputs = teacher.predict(teacher.preprocessor.encode(rows, chunk_progress))
            soft_labels.append(inspector(teacher.target).soft_labels(outputs))
        start += len(chunk.rows)
    labels = np.concatenate(soft_labels).astype(np.float32)
    return Examples.from_array(images[labelled_count:][is_new], labels)


def labelled_images(data: TrainingData) -> Examples:
    """Returns the training images, with their labels in the form of soft labels."""
    labels = data.train.labels
    labels = labels if labels.ndim > 1 else np.eye(data.target.output_size)[labels]
    images = stack_images(data.source.train.read_all().iloc[:, 0], data.source.schema.shape)
    return Examples.from_array(images, labels.astype(np.float32))


def concatenate(first: Examples, second: Examples) -> Examples:
    inputs = np.concatenate([first.inputs, second.inputs])
    return Examples.from_array(inputs, np.concatenate([first.labels, second.labels]))


def _part_of(progress: ProgressCallback, start: int, size: int, total: int) -> ProgressCallback:
    return lambda share, _: progress((start + share * size) / total, "predicting with the teacher")
