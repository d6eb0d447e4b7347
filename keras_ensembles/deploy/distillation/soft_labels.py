"""What a student learns from: images, each with its teacher's answer."""

import logging
from collections.abc import Callable, Iterator

import numpy as np

from keras_ensembles.config.settings import ProgressCallback
from keras_ensembles.data.examples import Examples
from keras_ensembles.data.images.duplicates import duplicate_groups
from keras_ensembles.data.schema import Schema
from keras_ensembles.data.unlabelled import Chunk
from keras_ensembles.ensemble.predictor import Predictor
from keras_ensembles.ensemble.preparing import TrainingData
from keras_ensembles.errors import InputError

_log = logging.getLogger(__name__)

Reader = Callable[[Schema], Iterator[Chunk]]  # Reads the unlabelled inputs, as often as asked.
FEWEST, MOST = 20, 20_000


def unlabelled_lessons(
    read: Reader, teacher: Predictor, data: TrainingData, progress: ProgressCallback
) -> Examples:
    """Without copies of labelled images, which are there to score the student."""
    parts, errors = [], []
    for chunk in read(data.source.schema):
        parts += [chunk.raw] * bool(len(chunk.raw))
        errors += [f"{n} ({x})" for n, x in zip(chunk.names, chunk.errors, strict=True) if x]
        if sum(map(len, parts)) > MOST:
            raise InputError(f"`distill` takes up to {MOST:,} images. Pass a part of them.")
    if errors:
        _log.warning(
            "%d inputs cannot be read, and are passed over: %s.", len(errors), "; ".join(errors[:5])
        )
    labelled = [split.read_all() for split in data.source.splits]
    images, known = np.concatenate([*labelled, *parts]), sum(map(len, labelled))
    new = (duplicate_groups(images) == np.arange(len(images)))[known:]
    if new.sum() < FEWEST:
        raise InputError(
            f"Of the inputs, {new.sum():,} are images that the run has no label for. `distill` "
            f"needs {FEWEST} or more, and does well from a few hundred."
        )
    answers, done = [], 0
    for chunk in read(teacher.schema):
        own, done = new[done : done + len(chunk.raw)], done + len(chunk.raw)
        if own.any():
            shown = _within(progress, done - len(own), len(own), len(new))
            encoded = teacher.encoder.encode(chunk.raw[own], shown)
            answers.append(teacher.target.soft_labels(teacher.predict(encoded)))
    return Examples(images[known:][new], np.concatenate(answers).astype(np.float32))


def labelled_lessons(data: TrainingData) -> Examples:
    labels = data.train.labels
    labels = labels if labels.ndim > 1 else np.eye(data.target.output_size)[labels]
    return Examples(data.source.train.read_all(), labels.astype(np.float32))


def together(first: Examples, second: Examples) -> Examples:
    pairs = ((first.inputs, second.inputs), (first.labels, second.labels))
    return Examples(*map(np.concatenate, pairs))


def _within(progress: ProgressCallback, start: int, size: int, total: int) -> ProgressCallback:
    return lambda share, _: progress((start + share * size) / total, "asking the run")
