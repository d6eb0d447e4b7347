"""`distill`: from a run on images and some unlabelled ones to the run folder of a small network."""

import dataclasses
import logging
import os
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from keras_ensembles import files
from keras_ensembles.config.recipe import DISTILLED
from keras_ensembles.config.settings import ProgressCallback, Settings
from keras_ensembles.data.dataset import Dataset
from keras_ensembles.data.images.image_columns import image_frame, takes_only_an_image
from keras_ensembles.data.images.resizing import resize_images
from keras_ensembles.data.opening import Source, open_dataset, source_path
from keras_ensembles.distillation.fine_tuning import fine_tune
from keras_ensembles.distillation.soft_labels import ChunkReader, soft_labelled_images
from keras_ensembles.errors import InputError
from keras_ensembles.execution.store import MemberStore
from keras_ensembles.exports.formats import set_aside_exports
from keras_ensembles.fitting.fitted_ensemble import FittedEnsemble
from keras_ensembles.fitting.report_data import collect_report_data
from keras_ensembles.ownership import never
from keras_ensembles.planning.recipes.from_pixels import inputs_beside_first_image
from keras_ensembles.planning.recipes.resolve import without_network_flags
from keras_ensembles.planning.steps import open_for_training, open_prepared
from keras_ensembles.planning.training_data import TrainingData
from keras_ensembles.prediction.predictor import Predictor
from keras_ensembles.storage import folder, layout
from keras_ensembles.storage.training_files import file_changes

_log = logging.getLogger(__name__)

DEFAULT_STUDENT = "mobilenetv3-large"
_IMAGE_SIZE_LIMITS = (128, 192)  # The student sees images at their own size, within these limits.
_CHECKPOINTS = ".checkpoints"  # This folder of the output lasts until the student is saved.
_TIMED_IMAGES = 8
_NAME_THE_DATASET = "It scores the small network. Name it in --dataset."


def distill(
    teacher: Predictor,
    run_dir: Path,
    source: Source | None,
    read: ChunkReader,
    output: Path,
    backbone: Any,
    progress: ProgressCallback,
) -> Predictor:
    """Trains a student, saves it as a run in `output`, and returns its predictor.

    Args:
        teacher: The teacher's predictor.
        run_dir: The teacher's run folder.
        source: The teacher's labelled data, if that is not where its config says.
        read: Reads the unlabelled images.
        output: The student's run folder.
        backbone: The student's backbone, as for `--backbone`, or None for the default.
        progress: A progress callback.
    """
    config, metrics = folder.read_records(run_dir)
    _check_folders(teacher, config, run_dir, output)
    settings = Settings.from_keywords(config["settings"])
    if source is not None and (path := source_path(source)):
        config["dataset"] = os.path.abspath(path)
    source = config["dataset"] if source is None else source
    stored = folder.read_report_data(run_dir, config)
    data = _labelled_data(source, settings, backbone or DEFAULT_STUDENT, teacher, stored)
    out_of_fold = _teacher_out_of_fold(stored, data)

    with files.locked(output), tempfile.TemporaryDirectory() as scratch:
        unlabelled = soft_labelled_images(read, teacher, data, progress)
        store = MemberStore(Path(scratch))
        checkpoints = MemberStore(output / _CHECKPOINTS)
        data, tasks, agrees = fine_tune(
            data, unlabelled, out_of_fold, settings, store, checkpoints, progress
        )
        fitted = FittedEnsemble(data, tasks, store)
        student = fitted.predictor()
        both = {"teacher": teacher, "student": student}
        comparison = {
            "unlabelled_examples": len(unlabelled),
            "agreement": float(agrees.mean()),
            "agreement_examples": len(agrees),
            f"teacher_{teacher.target.metric}": metrics[teacher.target.metric],
            **{f"{k}_megabytes": 4e-6 * x.whole_model.count_params() for k, x in both.items()},
            **{f"{name}_milliseconds": _latency(x, unlabelled.inputs) for name, x in both.items()},
        }
        (staging := output / layout.NEXT).mkdir(exist_ok=True)
        files.write_json(staging / layout.CONFIG, _student_config(config, data, tasks[-1].job.key))
        folder.save_result(
            staging,
            student,
            fitted.metrics() | {"distillation": comparison},
            collect_report_data(fitted, student),
            fitted.held_out_table(),
        )
        set_aside_exports(output)
        layout.replace_with_next(output)
        checkpoints.keep_only(())
        files.remove_within(output / _CHECKPOINTS, never)
    return student


def _check_folders(teacher: Predictor, config: dict[str, Any], run_dir: Path, output: Path) -> None:
    if not takes_only_an_image(teacher.schema):
        raise InputError(
            "`distill` is for runs of images, with one image as the only input. Ship any other run "
            "with `export`."
        )
    if teacher.target.kind == "anomaly":
        raise InputError("`distill` needs labels to teach. Ship an anomaly run with `export`.")
    if config["identity"]["recipe"] == DISTILLED:
        raise InputError(f"The run in {run_dir} is distilled already. Pass its teacher.")
    layout.check_free(output)
    earlier = folder.earlier_config(output)
    if earlier and earlier["identity"]["recipe"] != DISTILLED:
        raise InputError(f"{output} holds a run that would be lost. Choose another --output.")


def _labelled_data(
    source: Source | None,
    settings: Settings,
    backbone: Any,
    teacher: Predictor,
    report_data: dict[str, np.ndarray],
) -> TrainingData:
    """Prepares the teacher's labelled images as a run on the student's backbone would."""
    if source is None:
        raise InputError(f"The run does not say where its labelled data is. {_NAME_THE_DATASET}")
    settings = dataclasses.replace(
        without_network_flags(settings),
        recipe="pretrained",
        backbone=(backbone,),
        folds=5,
        use_names=False,
        patches=None,
        fine_tune=None,
        backbone_preprocessing=None,
        max_size=None,
        target="class" if teacher.target.kind == "class" else settings.target,
    )
    try:
        dataset = open_dataset(source, settings)
        _check_files(report_data, dataset, settings)
        size = int(np.clip(dataset.image_size, *_IMAGE_SIZE_LIMITS))
        settings = dataclasses.replace(settings, image_size=size)
        dataset = open_for_training(source, settings)
        others = dict.fromkeys(inputs_beside_first_image(dataset.schema), "unused by the teacher")
        data, _ = open_prepared(dataset.without_inputs(others), settings)
    except InputError as error:
        raise InputError(f"The run's labelled data cannot be prepared: {error}") from error
    target = dataclasses.replace(data.target, loss=teacher.target.loss)
    if target.get_config() != teacher.target.get_config():
        raise InputError(
            f"The labels of {data.source.name} are not those of the run. {_NAME_THE_DATASET}"
        )
    return data


def _check_files(report_data: dict[str, np.ndarray], dataset: Dataset, settings: Settings) -> None:
    """The teacher's out-of-fold predictions are matched to the images by their order."""
    finding, is_same = file_changes(report_data, dataset, settings)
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


def _student_config(teacher_config: dict[str, Any], data: TrainingData, key: str) -> dict[str, Any]:
    return {
        **teacher_config,
        **data.get_config(),
        "identity": {
            "recipe": DISTILLED,
            "model": [],
            "seed": teacher_config["identity"]["seed"],
            "folds": data.folds.count,
            "examples": len(data.train),
            "backbones": data.preprocessor.pretrained_models,
        },
        "members": key,
        "time_limit_choice": None,
    }


def _latency(predictor: Predictor, images: np.ndarray) -> float:
    """Returns the milliseconds per image of a small batch, as the best of three tries."""
    assert predictor.schema.shape
    resized = resize_images(images[:_TIMED_IMAGES], predictor.schema.shape)
    rows, seconds = image_frame(resized, predictor.schema.names()[0]), []
    for _ in range(3):
        started_at = time.perf_counter()
        predictor.predict_inputs(rows)
        seconds.append(time.perf_counter() - started_at)
    return 1000 * min(seconds) / len(rows)
