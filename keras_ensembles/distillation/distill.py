"""`distill`: from a run on images and some unlabelled ones to the run folder of a small network."""

import dataclasses
import os
import tempfile
import time
from pathlib import Path

import keras
import numpy as np

from keras_ensembles import files
from keras_ensembles.config.plan import Decision, Plan
from keras_ensembles.config.recipe import DISTILLED
from keras_ensembles.config.settings import ProgressCallback
from keras_ensembles.data.array_columns import array_frame
from keras_ensembles.data.dataset import Dataset
from keras_ensembles.data.images.image_columns import takes_only_an_image
from keras_ensembles.data.images.resizing import resize_images
from keras_ensembles.data.opening import open_dataset
from keras_ensembles.data.sources import Source
from keras_ensembles.distillation.fine_tuning import fine_tune
from keras_ensembles.distillation.soft_labels import ChunkReader, soft_labelled_images
from keras_ensembles.errors import InputError, get_logger
from keras_ensembles.execution.store import MemberStore
from keras_ensembles.exports.formats import set_aside_exports
from keras_ensembles.fitting.configs import data_config, members_hash
from keras_ensembles.fitting.fitted_ensemble import FittedEnsemble
from keras_ensembles.fitting.report_data import collect_report_data
from keras_ensembles.ownership import never
from keras_ensembles.planning.recipes.from_pixels import inputs_beside_first_image
from keras_ensembles.planning.recipes.resolve import without_network_flags
from keras_ensembles.planning.steps import make_draft, open_for_training
from keras_ensembles.planning.training_data import TrainingData
from keras_ensembles.prediction.predictor import Predictor
from keras_ensembles.report.page import write_report
from keras_ensembles.selection.steps import complete
from keras_ensembles.storage import folder, layout
from keras_ensembles.storage.run import Run
from keras_ensembles.storage.run_config import RunConfig
from keras_ensembles.storage.training_files import file_changes

_log = get_logger(__name__)

DEFAULT_STUDENT = "mobilenetv3-large"
_IMAGE_SIZE_LIMITS = (128, 192)  # The student sees images at their own size, within these limits.
_CHECKPOINTS = ".checkpoints"  # This folder of the output lasts until the student is saved.
_TIMED_IMAGES = 8
_NAME_THE_DATASET = "It scores the small network. Name it in --dataset."


def distill(
    run: Run,
    source: Source | None,
    read: ChunkReader,
    output: Path,
    backbone: str | os.PathLike[str] | keras.Model | None,
    progress: ProgressCallback,
) -> Run:
    """Trains a student, and saves it as a run in `output`.

    Args:
        run: The teacher.
        source: The teacher's labelled data, if that is not where its config says.
        read: Reads the unlabelled images.
        output: The student's run folder.
        backbone: The student's backbone, as for `--backbone`, or None for the default.
        progress: A progress callback.
    """
    _check_folders(run, output)
    teacher, stored = run.predictor, run.report_data()
    source = run.config.dataset if source is None else source
    data = _labelled_data(source, run.config, backbone or DEFAULT_STUDENT, stored)
    out_of_fold = _teacher_out_of_fold(stored, data)

    with files.locked(output), tempfile.TemporaryDirectory() as scratch:
        unlabelled = soft_labelled_images(read, teacher, data, progress)
        store = MemberStore(Path(scratch))
        checkpoints = MemberStore(output / _CHECKPOINTS)
        data, tasks, agrees = fine_tune(
            data, unlabelled, out_of_fold, data.settings, store, checkpoints, progress
        )
        fitted = FittedEnsemble(data, tasks, store)
        student = fitted.predictor()
        both = {"teacher": teacher, "student": student}
        comparison = {
            "unlabelled_examples": len(unlabelled),
            "agreement": float(agrees.mean()),
            "agreement_examples": len(agrees),
            f"teacher_{teacher.target.metric}": run.metrics[teacher.target.metric],
            **{f"{k}_megabytes": 4e-6 * x.model.count_params() for k, x in both.items()},
            **{f"{name}_milliseconds": _latency(x, unlabelled.inputs) for name, x in both.items()},
        }
        (staging := output / layout.NEXT).mkdir(exist_ok=True)
        config = data_config(source, run.config.settings, _as_distilled(data))
        folder.save_result(
            staging,
            dataclasses.replace(
                config,
                members=members_hash(tasks),
                rules=run.config.rules,
                parent=run.config.version,
            ),
            student,
            fitted.metrics() | {"distillation": comparison},
            collect_report_data(fitted, student),
            fitted.held_out_table(),
        )
        set_aside_exports(output)
        layout.replace_with_next(output)
        checkpoints.keep_only(())
        files.remove_within(output / _CHECKPOINTS, never)
    write_report(output)
    return Run.open(output, student)


def _check_folders(run: Run, output: Path) -> None:
    if not takes_only_an_image(run.config.schema):
        raise InputError(
            "`distill` is for runs of images, with one image as the only input. Ship any other run "
            "with `export`."
        )
    if run.config.target.kind == "anomaly":
        raise InputError("`distill` needs labels to teach. Ship an anomaly run with `export`.")
    if run.config.recipe == DISTILLED:
        raise InputError(f"The run in {run.directory} is distilled already. Pass its teacher.")
    layout.check_free(output)
    earlier = folder.earlier_config(output)
    if earlier and earlier.recipe != DISTILLED:
        raise InputError(f"{output} holds a run that would be lost. Choose another --output.")


def _labelled_data(
    source: Source | None,
    teacher: RunConfig,
    backbone: str | os.PathLike[str] | keras.Model,
    report_data: dict[str, np.ndarray],
) -> TrainingData:
    """Prepares the teacher's labelled images as a run on the student's backbone would."""
    if source is None:
        raise InputError(f"The run does not say where its labelled data is. {_NAME_THE_DATASET}")
    settings = dataclasses.replace(
        without_network_flags(teacher.settings),
        recipe="pretrained",
        backbone=(backbone,),
        folds=5,
        use_names=False,
        patches=None,
        preset=None,
        fine_tune=None,
        backbone_preprocessing=None,
        max_size=None,
        target=teacher.target.kind,
        time_column=None,
    )
    try:
        dataset = open_dataset(source, settings)
        size = int(np.clip(dataset.image_size, *_IMAGE_SIZE_LIMITS))
        settings = dataclasses.replace(settings, image_size=size)
        dataset = open_for_training(source, settings)
        others = dict.fromkeys(inputs_beside_first_image(dataset.schema), "unused by the teacher")
        earlier = dataclasses.replace(teacher, plan=Plan())  # The labels keep their scaling.
        draft = make_draft(dataset.without_inputs(others), settings, earlier=earlier)
        _check_files(report_data, draft.dataset)
        data = complete(draft)
    except InputError as error:
        raise InputError(f"The run's labelled data cannot be prepared: {error}") from error
    if data.target.names != teacher.target.names:
        raise InputError(
            f"The labels of {data.source.name} are not those of the run. {_NAME_THE_DATASET}"
        )
    return data


def _check_files(report_data: dict[str, np.ndarray], dataset: Dataset) -> None:
    """The teacher's out-of-fold predictions are matched to the images by their order."""
    finding, is_same = file_changes(report_data, dataset.train)
    if not is_same:
        raise InputError(
            f"The examples of {dataset.name} are no longer those of the run: {finding}. Undo "
            "that, or train it again with --overwrite."
        )
    if finding:
        _log.warning("Files were renamed since the run was trained: %s.", finding)


def _teacher_out_of_fold(report_data: dict[str, np.ndarray], data: TrainingData) -> np.ndarray:
    if "held_out_soft_labels" not in report_data:
        raise InputError(
            "`distill` needs out-of-fold predictions that this run lacks. Run its `train` command "
            "again, and if it has no folds, add --folds=5 --overwrite."
        )
    if not np.array_equal(report_data["held_out_labels"], data.train.labels):
        raise InputError(
            f"The examples of {data.source.name} are no longer those of the run. Train it again, "
            "with --overwrite."
        )
    return report_data["held_out_soft_labels"]


def _as_distilled(data: TrainingData) -> TrainingData:
    """Makes the plan describe one fine-tuned network, in place of probes on a frozen one."""
    plan = data.plan.with_decisions(
        recipe=Decision(DISTILLED, "One network is fine-tuned on another run's predictions."),
        folds=Decision(data.folds.count, "Part of the labelled images is held out to score it."),
        patches=None,
        use_names=None,
        probes=None,
    )
    return dataclasses.replace(data, plan=plan)


def _latency(predictor: Predictor, images: np.ndarray) -> float:
    """Returns the milliseconds per image of a small batch, as the best of three tries."""
    assert predictor.schema.shape
    resized = resize_images(images[:_TIMED_IMAGES], predictor.schema.shape)
    rows, seconds = array_frame(resized, predictor.schema.names()[0]), []
    for _ in range(3):
        started_at = time.perf_counter()
        predictor.predict_inputs(rows)
        seconds.append(time.perf_counter() - started_at)
    return 1000 * min(seconds) / len(rows)
