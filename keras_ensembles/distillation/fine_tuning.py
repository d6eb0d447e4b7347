"""Fine-tunes the student in two phases, and scores it between them on held-out images."""

import dataclasses
import hashlib
from typing import NamedTuple

import keras
import numpy as np

from keras_ensembles.config.blocks import FeatureBlock
from keras_ensembles.config.recipe import AUGMENTATIONS, Recipe
from keras_ensembles.config.settings import ProgressCallback, Settings
from keras_ensembles.data.array_columns import array_frame
from keras_ensembles.data.examples import Examples, concatenate_blocks
from keras_ensembles.data.images.symmetries import find_symmetries
from keras_ensembles.data.splitting import Folds
from keras_ensembles.distillation.soft_labels import concatenate, labelled_images
from keras_ensembles.encoders.backbones.encoder import BackboneEncoder
from keras_ensembles.encoders.backbones.frozen_backbone import FrozenBackbone
from keras_ensembles.encoders.images.pixels import PIXELS
from keras_ensembles.encoders.preprocessor import Preprocessor
from keras_ensembles.errors import TrainingError, get_logger
from keras_ensembles.execution.scheduler import Task
from keras_ensembles.execution.store import MemberStore
from keras_ensembles.members.member import MemberJob, MemberState, TrainRequest
from keras_ensembles.members.networks.network_member import NetworkMember
from keras_ensembles.members.networks.pretrained_network import PretrainedNetwork, split_head
from keras_ensembles.planning.training_data import TrainingData
from keras_ensembles.targets.inspectors.kinds import inspector
from keras_ensembles.targets.target import Target

_log = get_logger(__name__)

_PASSES = 30  # The student sees each image about this often, within the limits on its steps.
_STEP_LIMITS = (300, 3000)
_MAX_STEPS_PER_EPOCH = 15
_BATCH_SIZE = 16
_LEARNING_RATE = 0.008
_FIRST_PHASE_SHARE = 0.8
_MAX_HELD_OUT = 300
_CHECKPOINT_SECONDS = 20.0


class FineTunedStudent(NamedTuple):
    """The student as a run: its backbone is the run's encoder, and its head the only member.

    Attributes:
        data: The labelled data as the student encodes it, with the held-out examples as one fold.
        tasks: The head after each phase. The store holds their weights and logits.
        agrees: Whether it agrees with the teacher, for each held-out unlabelled image.
    """

    data: TrainingData
    tasks: list[Task]
    agrees: np.ndarray


class _Snapshot(NamedTuple):
    """The student's two parts at one point in training."""

    preprocessor: Preprocessor
    head: keras.Model
    state: MemberState

    def logits(self, images: np.ndarray) -> np.ndarray:
        features = self.preprocessor.encode(array_frame(images, self.preprocessor.inputs[0]))
        return np.asarray(self.head(concatenate_blocks(features)))


def fine_tune(
    data: TrainingData,
    unlabelled: Examples,
    teacher_out_of_fold: np.ndarray,
    settings: Settings,
    store: MemberStore,
    checkpoints: MemberStore,
    progress: ProgressCallback,
) -> FineTunedStudent:
    """Trains the student on the labelled and the soft-labelled images.

    Args:
        data: The labelled data, encoded by the student's backbone as it was published.
        unlabelled: The images with the teacher's soft labels.
        teacher_out_of_fold: The teacher's out-of-fold predictions for the labelled examples.
        settings: The teacher's settings.
        store: Where to put the student's head.
        checkpoints: Where an interrupted call has left its progress, and this one leaves its own.
        progress: A progress callback.
    """
    (encoder,), target = data.preprocessor.encoders, data.target
    assert isinstance(encoder, BackboneEncoder)
    labelled = labelled_images(data)
    is_held_out = _held_out_rows(data.folds, min(len(unlabelled) // 2, _MAX_HELD_OUT))
    order = np.random.RandomState(settings.seed).permutation(len(unlabelled))
    compared, trained = np.split(order, [min(len(order) // 8, _MAX_HELD_OUT)])
    first_examples = concatenate(labelled[~is_held_out], unlabelled[trained])
    all_examples = concatenate(labelled, unlabelled)

    recipe = _recipe(labelled.inputs, data, settings, len(first_examples), len(all_examples))
    pixels = FeatureBlock("inputs", encoder.shape, PIXELS, mean=(0.0, 0.0, 0.0))
    student = PretrainedNetwork.from_backbone(
        pixels, encoder.backbones[0], data.train.inputs, target.output_size
    )

    def train(examples: Examples, checkpoint: MemberState | None, pause: int) -> _Snapshot:
        job = MemberJob(student, target.output_size, examples, recipe, "float32", settings.seed, 0)
        if stored := checkpoints.checkpoint(job):
            _log.info("Resuming at epoch %d of %d.", len(stored.history), recipe.epochs)
        request = TrainRequest(job, stored or checkpoint, _CHECKPOINT_SECONDS, pause)
        for reply in student.fit(request):
            if isinstance(reply, np.ndarray):
                progress(len(reply) / recipe.epochs, "fine-tuning the small network")
            else:
                state = reply
                if not state.diverged:
                    checkpoints.save(job, state)
        if state.diverged:
            raise TrainingError("The small network's loss turned NaN. Try another --seed.")
        weights = state.arrays[: len(student.initial_weights)]
        backbone, head = split_head(student.model(job.network, weights))
        return _Snapshot(_with_backbone(encoder, backbone), head, state)

    early = train(first_examples, None, max(round(_FIRST_PHASE_SHARE * recipe.epochs), 1))
    held_out_logits = without_label_leakage(
        early.logits(labelled.inputs[is_held_out]),
        teacher_out_of_fold[is_held_out],
        labelled.labels[is_held_out],
        target,
    )
    scores = target.head.scores(early.logits(unlabelled.inputs[compared]))
    agrees = inspector(target).agrees(scores, unlabelled.labels[compared])
    final = train(all_examples, early.state, recipe.epochs)

    folds = Folds(1, np.where(is_held_out, 0, -1), data.folds.groups)
    data = _encoded_again(data, final.preprocessor, folds)

    def stored_task(
        snapshot: _Snapshot, logits: dict[Examples, np.ndarray], is_final: bool
    ) -> Task:
        head = NetworkMember(data.preprocessor.blocks, snapshot.head.to_json())
        job = MemberJob(head, target.output_size, data.train, recipe, "float32", 0, int(is_final))
        seconds = snapshot.state.seconds if is_final else 0.0
        store.save(
            job, MemberState(snapshot.head.get_weights(), snapshot.state.history, seconds, True)
        )
        for examples, values in logits.items():
            store.save_logits(job, examples, values)
        return Task(job, tuple(logits), fold=None if is_final else 0, is_saved=is_final)

    test_logits = {data.test: np.asarray(final.head(data.test.inputs))} if data.test else {}
    tasks = [
        stored_task(early, {data.train[is_held_out]: held_out_logits}, is_final=False),
        stored_task(final, test_logits, is_final=True),
    ]
    return FineTunedStudent(data, tasks, agrees)


def without_label_leakage(
    logits: np.ndarray, teacher_out_of_fold: np.ndarray, labels: np.ndarray, target: Target
) -> np.ndarray:
    """Returns the student's logits, but the teacher's where the teacher is wrong and worse.

    The teacher passes an example's label on through the unlabelled images that resemble it. That
    would flatter the student by many points, even though it never saw the example itself.
    """
    scores, agrees = target.head.scores(logits), inspector(target).agrees
    student_error = np.square(scores - labels).sum(axis=1)
    teacher_error = np.square(teacher_out_of_fold - labels).sum(axis=1)
    student_is_better = agrees(scores, labels) | (teacher_error > student_error)
    may_have_leaked = ~agrees(teacher_out_of_fold, labels) & student_is_better
    return np.where(may_have_leaked[:, None], target.head.logits(teacher_out_of_fold), logits)


def _held_out_rows(folds: Folds, max_size: int) -> np.ndarray:
    """Marks one fold of the labelled examples, or more if unlabelled ones make up for them."""
    count = np.searchsorted(np.cumsum(np.bincount(folds.fold_of)), max_size, side="right")
    return np.asarray(folds.fold_of < max(count, 1))


def _recipe(
    images: np.ndarray, data: TrainingData, settings: Settings, first_size: int, total_size: int
) -> Recipe:
    """The augmentation keeps colours, and flips or rotates only if that keeps the labels."""
    can_flip, can_rotate = find_symmetries(images, data.target.strata(data.train.labels))
    augmentation = dataclasses.replace(
        AUGMENTATIONS["light"], flip=can_flip and settings.flip, turn=can_rotate and settings.flip
    )
    steps = np.clip(_PASSES * total_size / _BATCH_SIZE, *_STEP_LIMITS)
    # An epoch has the same length in both phases, so that they share one schedule.
    steps_per_epoch = min(max(first_size // _BATCH_SIZE, 1), _MAX_STEPS_PER_EPOCH)
    return Recipe(
        epochs=round(steps / steps_per_epoch),
        augmentation=augmentation,
        loss=data.target.loss,
        batch_size=min(_BATCH_SIZE, first_size),
        optimizer="adam",
        learning_rate=_LEARNING_RATE,
        weight_decay=0.0,
        rate_schedule="cosine",
        class_weighting=False,
        max_steps_per_epoch=steps_per_epoch,
        relative_steps=True,
    )


def _with_backbone(encoder: BackboneEncoder, model: keras.Model) -> Preprocessor:
    """The fine-tuned weights get a hash of their own, and so their own key in the feature cache."""
    model.trainable = False
    digest = hashlib.sha256(b"".join(weights.tobytes() for weights in model.get_weights()))
    record = encoder.backbones[0].record | {"sha256": digest.hexdigest(), "tuned": True}
    return Preprocessor(
        (dataclasses.replace(encoder, backbones=(FrozenBackbone.of(record, model),)),)
    )


def _encoded_again(data: TrainingData, preprocessor: Preprocessor, folds: Folds) -> TrainingData:
    train, *test = (
        dataclasses.replace(examples, features=preprocessor.encode(split.read_all()))
        for examples, split in zip((data.train, data.test), data.source.splits, strict=False)
        if examples
    )
    return dataclasses.replace(
        data, preprocessor=preprocessor, train=train, test=test[0] if test else None, folds=folds
    )
