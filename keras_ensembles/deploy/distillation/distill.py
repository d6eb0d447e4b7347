"""`distill`: from a run of images and unlabelled inputs to the run folder of one small network."""

import dataclasses
import os
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from keras_ensembles import files
from keras_ensembles.config.recipe import DISTILLED
from keras_ensembles.config.settings import ProgressCallback, Settings
from keras_ensembles.data.images.resizing import resize_images
from keras_ensembles.data.opening import Source, open_dataset, source_path
from keras_ensembles.deploy.distillation.fine_tuning import teach
from keras_ensembles.deploy.distillation.soft_labels import Reader, unlabelled_lessons
from keras_ensembles.deploy.exports.formats import set_aside_exports
from keras_ensembles.ensemble.fitted_ensemble import FittedEnsemble
from keras_ensembles.ensemble.predictor import Predictor
from keras_ensembles.ensemble.preparing import TrainingData, open_prepared
from keras_ensembles.ensemble.recipes.resolve import without_networks
from keras_ensembles.errors import InputError
from keras_ensembles.execution.store import MemberStore
from keras_ensembles.inspection.report_data import collect_report_data
from keras_ensembles.storage import folder

STUDENT = "mobilenetv3-large"
_SIDES = (128, 192)  # It sees images at their own side, within these.
_TIMED = 8


def distill(
    teacher: Predictor,
    run_dir: Path,
    source: Source | None,
    read: Reader,
    output: Path,
    backbone: str | os.PathLike[str] | None,
    progress: ProgressCallback,
) -> Predictor:
    """`source` is the labelled data that the run in `run_dir` was trained on."""
    config, metrics = folder.read_records(run_dir)
    _check(teacher, config, run_dir, output)
    settings = Settings.from_keywords(config["settings"])
    if source is not None and (path := source_path(source)):
        config["dataset"] = os.path.abspath(path)
    data = _labelled(source or config["dataset"], settings, os.fspath(backbone or STUDENT), teacher)
    unprompted = _held_out_answers(folder.read_report_data(run_dir, config), data)
    with files.locked(output), tempfile.TemporaryDirectory() as scratch:
        lessons = unlabelled_lessons(read, teacher, data, progress)
        store = MemberStore(Path(scratch))
        data, tasks, agrees = teach(data, lessons, unprompted, settings, store, progress)
        fitted = FittedEnsemble(data, tasks, store)
        student = fitted.predictor()
        both = {"teacher": teacher, "student": student}
        comparison = {
            "unlabelled_examples": len(lessons),
            "agreement": float(agrees.mean()),
            "agreement_examples": len(agrees),
            f"teacher_{teacher.target.metric}": metrics[teacher.target.metric],
            **{f"{name}_megabytes": 4e-6 * x.model.count_params() for name, x in both.items()},
            **{f"{name}_milliseconds": _time(x, lessons.inputs) for name, x in both.items()},
        }
        (place := output / folder.NEXT).mkdir(exist_ok=True)
        files.write_json(place / folder.CONFIG, _config(config, data, tasks[-1].job.key))
        evidence, held_out = collect_report_data(fitted, student), fitted.held_out_table()
        found = fitted.metrics() | {"distillation": comparison}
        folder.save_result(place, student, found, evidence, held_out)
        set_aside_exports(output)
        folder.replace_with_next(output)
    return student


def _check(teacher: Predictor, config: dict[str, Any], run_dir: Path, output: Path) -> None:
    if teacher.schema.shape is None:
        raise InputError("`distill` is for runs of images. Ship a table's run with `export`.")
    if config["identity"]["recipe"] == DISTILLED:
        raise InputError(f"The run in {run_dir} is distilled already. Pass its teacher.")
    files.check_writable(output)
    folder.finish_replacing(output)
    earlier = folder.earlier_config(output)
    if earlier and earlier["identity"]["recipe"] != DISTILLED:
        raise InputError(f"{output} holds a run that would be lost. Choose another --output.")


def _labelled(
    source: Source | None, settings: Settings, backbone: str, teacher: Predictor
) -> TrainingData:
    how = "It scores the small network. Name it in --dataset."
    if source is None:
        raise InputError(f"The run does not say where its labelled data is. {how}")
    own: dict[str, Any] = {"backbone": (backbone,), "folds": 5, "use_names": False}
    chosen = dataclasses.replace(without_networks(settings), recipe="pretrained", **own)
    try:
        side = int(np.clip(open_dataset(source, chosen).side, *_SIDES))
        data = open_prepared(source, dataclasses.replace(chosen, image_size=side))[0]
    except InputError as error:
        raise InputError(f"The run's labelled data cannot be prepared: {error}") from error
    if (
        dataclasses.replace(data.target, loss=teacher.target.loss).get_config()
        != teacher.target.get_config()
    ):
        raise InputError(f"The labels of {data.source.name} are not those of the run. {how}")
    return data


def _held_out_answers(evidence: dict[str, np.ndarray], data: TrainingData) -> np.ndarray:
    if "held_out_lessons" not in evidence:
        raise InputError(
            "`distill` needs held-out answers that this run lacks. Run its `train` command again, "
            "and if it has no folds, add --folds=5 --overwrite."
        )
    if not np.array_equal(evidence["held_out_labels"], data.train.labels):
        raise InputError(
            f"The examples of {data.source.name} are no longer those of the run. Train it again, "
            "with --overwrite."
        )
    return evidence["held_out_lessons"]


def _config(teachers: dict[str, Any], data: TrainingData, key: str) -> dict[str, Any]:
    return {
        **teachers,
        **data.get_config(),
        "identity": {
            "recipe": DISTILLED,
            "model": [],
            "seed": teachers["identity"]["seed"],
            "folds": data.folds.count,
            "examples": len(data.train),
            "backbones": data.encoder.identity,
        },
        "members": key,
        "time_limit_choice": None,
    }


def _time(predictor: Predictor, images: np.ndarray) -> float:
    """For each image of a small batch, at the best of three tries."""
    assert predictor.schema.shape
    images, seconds = resize_images(images[:_TIMED], predictor.schema.shape), []
    for _ in range(3):
        started = time.perf_counter()
        predictor.predict_inputs(images)
        seconds.append(time.perf_counter() - started)
    return 1000 * min(seconds) / len(images)
