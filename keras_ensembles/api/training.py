"""`train`: from a data source to a finished run folder."""

import contextlib
import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import keras

from keras_ensembles import files
from keras_ensembles.api.ensemble import Ensemble
from keras_ensembles.api.notebook import shown_progress
from keras_ensembles.api.setting_docs import with_setting_docs
from keras_ensembles.config import machine
from keras_ensembles.config.settings import FLAGS, ProgressCallback, Settings
from keras_ensembles.data.in_memory import plain_source
from keras_ensembles.data.opening import Source
from keras_ensembles.evaluation.subgroups import weak_groups
from keras_ensembles.execution.store import MemberStore
from keras_ensembles.exports.formats import set_aside_exports
from keras_ensembles.fitting.baseline import forest_baseline
from keras_ensembles.fitting.callbacks import checked_callbacks
from keras_ensembles.fitting.fitted_ensemble import FittedEnsemble
from keras_ensembles.fitting.members import train_members
from keras_ensembles.fitting.report_data import collect_report_data
from keras_ensembles.planning.steps import open_for_training, open_prepared
from keras_ensembles.storage import folder, layout
from keras_ensembles.storage.resuming import (
    check_same_examples,
    check_same_settings,
    with_stored_settings,
)
from keras_ensembles.storage.training_files import file_record


@with_setting_docs
def train(
    dataset: Source,
    run_dir: str | os.PathLike[str],
    *,
    progress: ProgressCallback | None = None,
    overwrite: bool = False,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    # The fields of `Settings` are spelled out, so that an editor can complete them.
    samples_per_class: int | None = None,
    data_dir: str | None = None,
    image_size: int | None = None,
    skip_unreadable: bool = False,
    label_column: str | None = None,
    label_columns: Sequence[str] = (),
    target: str | None = None,
    false_alarms: float | None = None,
    ignore_columns: Sequence[str] = (),
    number_columns: Sequence[str] = (),
    category_columns: Sequence[str] = (),
    text_columns: Sequence[str] = (),
    unlabelled: Sequence[str] | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    date_order: str | None = None,
    pixel_range: Sequence[float] | None = None,
    bands: Sequence[int] | None = None,
    group_column: str | None = None,
    group_pattern: str | None = None,
    time_column: str | None = None,
    folds: int | None = None,
    recipe: str | None = None,
    backbone: Any = (),
    backbone_preprocessing: str | None = None,
    fine_tune: bool | None = None,
    use_names: bool | None = None,
    patches: bool | None = None,
    max_size: str | None = None,
    model: Any = None,
    members: int | None = None,
    text_encoder: str | None = None,
    networks: bool = True,
    time_limit: str | None = None,
    seed: int = 0,
    loss: str | None = None,
    augmentation: str | None = None,
    flip: bool = True,
    color: bool = True,
    epochs: int | None = None,
    batch_size: int | None = None,
    optimizer: str | None = None,
    learning_rate: float | None = None,
    rate_schedule: str | None = None,
    rate_drop_at: float | None = None,
    rate_drop_factor: float | None = None,
    momentum: float | None = None,
    weight_decay: float | None = None,
    label_smoothing: float | None = None,
    class_weighting: bool | None = None,
    dropout: float | None = None,
    precision: str = "auto",
    workers: int | None = None,
    ray_address: str | None = None,
    **settings: Any,
) -> Ensemble:
    """Trains the members that `run_dir` lacks, and then scores and saves their ensemble.

    Args:
        dataset: A name or a path, as for `--dataset`, a data frame with its labels, a pair
            `(inputs, labels)`, or a `tf.data.Dataset` of such pairs. Inputs are an array of images
            or of rows, a data frame, or a list of image paths, of Pillow images, of arrays or of
            texts. A table may mix image paths, text, numbers, categories and dates.
        run_dir: The run folder. The same call resumes it, and more `members` extend it.
        progress: Called with the share of the work done and a short text. Without it, a
            notebook shows a bar.
        overwrite: Replace the run in `run_dir`, which stays whole until the new one is complete.
        callbacks: Keras callbacks that watch training, such as `CSVLogger` and `TensorBoard`. They
            see every epoch of each network, with its `loss`, `accuracy` and `member`.
        **settings: Any other keyword is refused, with the nearest setting's name.

    Returns:
        The trained ensemble.

    Raises:
        InputError: If the settings or the data have a mistake, or `run_dir` holds another run.
        TrainingError: If no member could be trained.

    Example:

    >>> ensemble = train("plants.csv", "runs/plants", label_column="species")  # doctest: +SKIP
    >>> ensemble.metrics["accuracy"]  # doctest: +SKIP
    """
    arguments = {name: value for name, value in locals().items() if name in FLAGS}
    given, watching = Settings.from_keywords(arguments | settings), checked_callbacks(callbacks)
    with shown_progress(progress) as progress:
        return _train(dataset, Path(run_dir), given, progress, overwrite, watching)


def _train(
    dataset: Source,
    run_dir: Path,
    given: Settings,
    progress: ProgressCallback,
    overwrite: bool,
    callbacks: Sequence[keras.callbacks.Callback],
) -> Ensemble:
    started_at = time.monotonic()
    layout.check_free(run_dir)
    requested = with_stored_settings(given, run_dir, overwrite)
    dataset = plain_source(dataset, multi_label=requested.target == "tags")
    opened = dataset if overwrite else _opened_if_resumable(dataset, requested, run_dir)
    resumed = None if overwrite else folder.earlier_config(run_dir)
    data, resolved = open_prepared(opened, requested, progress, resumed)

    with files.locked(run_dir), forest_baseline(data, resolved.seed) as forest_metrics:
        earlier = folder.earlier_config(run_dir)
        is_replacing = overwrite and earlier is not None
        destination = run_dir / layout.NEXT if is_replacing else run_dir
        destination.mkdir(exist_ok=True)
        tasks, config = train_members(
            dataset, data, resolved, destination, progress, started_at, is_replacing, callbacks
        )
        fitted = FittedEnsemble(data, tasks, MemberStore(destination))
        predictor = fitted.predictor()
        report_data = collect_report_data(fitted, predictor) | file_record(data.source.train)
        metrics = fitted.metrics() | forest_metrics(fitted.predicted_folds)
        scored, outputs = fitted.scored
        metrics["weak_groups"] = weak_groups(scored.examples, outputs, scored.groups, fitted.target)

        # The config keeps what the user chose rather than what was resolved, for `--overwrite`.
        use_names = given.use_names
        if use_names is None and earlier:
            use_names = earlier["settings"].get("use_names")
        config["settings"] |= {"recipe": requested.recipe, "use_names": use_names}
        config["settings"]["target"] = "anomaly" if requested.target == "anomaly" else given.target
        if earlier and earlier.get("members") != config["members"]:
            set_aside_exports(run_dir)
        files.write_json(destination / layout.CONFIG, config)
        folder.save_result(destination, predictor, metrics, report_data, fitted.held_out_table())
        if is_replacing:
            layout.replace_with_next(run_dir)
    return Ensemble(predictor, run_dir)


def _opened_if_resumable(source: Source, settings: Settings, run_dir: Path) -> Source:
    """Refuses another run than the one in `run_dir` as early as it can. Opens the data for that."""
    if (earlier := folder.earlier_config(run_dir)) is None:
        return source
    check_same_settings(run_dir, earlier, settings)
    machine.share_gpus()
    dataset = open_for_training(source, settings)
    check_same_examples(run_dir, earlier, dataset, settings)
    return dataset


@contextlib.contextmanager
def trained_in_memory(dataset: Source, settings: Settings) -> Iterator[FittedEnsemble]:
    """Trains as `train` does, for a caller that keeps what it needs and wants no run folder."""
    started_at = time.monotonic()
    data, settings = open_prepared(dataset, settings)
    with tempfile.TemporaryDirectory() as scratch:
        tasks, _ = train_members(dataset, data, settings, Path(scratch), None, started_at)
        yield FittedEnsemble(data, tasks, MemberStore(Path(scratch)))
