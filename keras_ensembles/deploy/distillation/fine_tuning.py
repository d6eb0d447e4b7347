"""Teaches a student in two parts, and scores it between them on images that it has not seen."""

import dataclasses
import hashlib
import time
from typing import NamedTuple

import numpy as np

from keras_ensembles.config.recipe import AUGMENTATIONS, Recipe
from keras_ensembles.config.settings import ProgressCallback, Settings
from keras_ensembles.data.examples import Examples
from keras_ensembles.data.folds import Folds
from keras_ensembles.data.images.symmetries import find_symmetries
from keras_ensembles.deploy.distillation.soft_labels import labelled_lessons, together
from keras_ensembles.deploy.distillation.student import Student
from keras_ensembles.encoders.backbones.encoder import Backbones
from keras_ensembles.ensemble.preparing import TrainingData
from keras_ensembles.errors import TrainingError
from keras_ensembles.execution.scheduler import Task
from keras_ensembles.execution.store import MemberStore
from keras_ensembles.members.member import MemberJob, MemberState
from keras_ensembles.members.probes.ridge import Ridge
from keras_ensembles.targets.target import Target

_CHANGES = AUGMENTATIONS["light"]
_EPOCHS, _STEPS, _BATCH, _RATE = 30, (300, 3000), 16, 0.008
_FIRST_PART = 0.8  # Of the steps.
_MOST_HELD_OUT = 300


class Taught(NamedTuple):
    data: TrainingData  # Encoded by the student, with the held-out examples as its one fold.
    tasks: list[Task]  # The student after each part, with its answers in the store.
    agrees: np.ndarray  # With the teacher, for each held-out unlabelled image.


def teach(
    data: TrainingData,
    unlabelled: Examples,
    unprompted: np.ndarray,
    settings: Settings,
    store: MemberStore,
    progress: ProgressCallback,
) -> Taught:
    """`data` is encoded by the student's backbone as it was published.

    `unprompted` are the teacher's answers for the labelled examples, each without its label.
    """
    encoder, target, labelled = data.encoder, data.target, labelled_lessons(data)
    assert isinstance(encoder, Backbones)
    held = _held_out(data.folds, min(len(unlabelled) // 2, _MOST_HELD_OUT))
    order = np.random.RandomState(settings.seed).permutation(len(unlabelled))
    compared, first = np.split(order, [min(len(order) // 8, _MOST_HELD_OUT)])
    everything = together(labelled, unlabelled)
    steps = int(np.clip(_EPOCHS * len(everything) / _BATCH, *_STEPS))
    recipe = _recipe(
        dataclasses.replace(labelled, labels=target.strata(data.train.labels)), settings
    )
    recipe = dataclasses.replace(recipe, loss=target.loss)
    student = Student(encoder.extractors[0], data.train.inputs, target.output_size, recipe, steps)
    member, started = Ridge(((0, encoder.parts[-1].stop),)), time.monotonic()
    history: list[np.ndarray] = []

    def learn(lessons: Examples, until: int) -> MemberState:
        for figures in student.learn(lessons, until, settings.seed + len(history)):
            if not np.isfinite(figures).all():
                raise TrainingError("The small network's loss turned NaN. Try another --seed.")
            history.append(figures)
            progress(len(history) / steps, "teaching the small network")
        return MemberState(student.head, np.array(history), time.monotonic() - started, True)

    def task(state: MemberState, logits: dict[Examples, np.ndarray], fold: int | None) -> Task:
        job = MemberJob(
            member, target.output_size, data.train, (), recipe, "float32", 0, fold is None
        )
        store.save(job, state)
        for examples, own in logits.items():
            store.save_logits(job, examples, own)
        return Task(job, tuple(logits), fold=fold, shipped=fold is None)

    early = learn(together(labelled[~held], unlabelled[first]), round(_FIRST_PART * steps))
    logits = member.apply(early.arrays, encoder.encode(labelled.inputs[held]))
    logits = without_hints(logits, unprompted[held], labelled.labels[held], target)
    scored = task(dataclasses.replace(early, seconds=0.0), {data.train[held]: logits}, 0)
    logits = member.apply(early.arrays, encoder.encode(unlabelled.inputs[compared]))
    agrees = target.agrees(target.head.scores(logits), unlabelled.labels[compared])

    final = learn(everything, steps)
    data = _encoded_again(data, encoder, Folds(1, np.where(held, 0, -1), data.folds.groups))
    tested = {data.test: member.apply(final.arrays, data.test.inputs)} if data.test else {}
    return Taught(data, [scored, task(final, tested, None)], agrees)


def without_hints(
    logits: np.ndarray, unprompted: np.ndarray, labels: np.ndarray, target: Target
) -> np.ndarray:
    """The student's answers, but the teacher's where that needed the label and does worse.

    The teacher passes an example's label on through the unlabelled images that look like it.
    That would flatter the student by many points, though it never saw the example itself.
    """
    student, teacher = (
        np.square(scores - labels).sum(axis=1)
        for scores in (target.head.scores(logits), unprompted)
    )
    wrong = ~target.agrees(unprompted, labels)
    hinted = wrong & (target.agrees(target.head.scores(logits), labels) | (teacher > student))
    return np.where(hinted[:, None], target.head.logits(unprompted), logits)


def _held_out(folds: Folds, most: int) -> np.ndarray:
    """One fold of the labelled examples, or more where unlabelled ones make up for them."""
    count = np.searchsorted(np.cumsum(np.bincount(folds.fold_of)), most, side="right")
    return np.asarray(folds.fold_of < max(count, 1))


def _recipe(examples: Examples, settings: Settings) -> Recipe:
    """The changes keep colours, and those of mirroring and turning that leave the labels alone."""
    mirror, turn = find_symmetries(examples)
    changes = dataclasses.replace(
        _CHANGES, flip=mirror and settings.flip, turn=turn and settings.flip
    )
    return Recipe(
        1,
        changes,
        batch_size=_BATCH,
        learning_rate=_RATE,
        rate_schedule="cosine",
        class_weighting=False,
    )


def _encoded_again(data: TrainingData, encoder: Backbones, folds: Folds) -> TrainingData:
    """The tuned weights get a hash of their own, which the feature cache goes by."""
    digest = hashlib.sha256(b"".join(x.tobytes() for x in encoder.extractors[0].get_weights()))
    record = encoder.backbones[0] | {"sha256": digest.hexdigest(), "tuned": True}
    tuned = dataclasses.replace(encoder, backbones=[record])
    train, *test = (
        dataclasses.replace(examples, inputs=tuned.encode(split.read_all()))
        for examples, split in zip((data.train, data.test), data.source.splits, strict=False)
        if examples
    )
    return dataclasses.replace(
        data, encoder=tuned, train=train, test=test[0] if test else None, folds=folds
    )
