"""`train`: from a data source to a finished run folder."""

import contextlib
import dataclasses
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
from keras_ensembles.config.settings import FLAGS, MemberBuilder, ProgressCallback, Settings
from keras_ensembles.data.sources import Source
from keras_ensembles.engine.libraries import keras_defaults
from keras_ensembles.errors import InputError, get_logger
from keras_ensembles.execution.store import MemberStore
from keras_ensembles.fitting.callbacks import checked_callbacks
from keras_ensembles.fitting.configs import data_config
from keras_ensembles.fitting.fitted_ensemble import FittedEnsemble
from keras_ensembles.fitting.members import train_members
from keras_ensembles.fitting.runs import fit_run, plan_run
from keras_ensembles.report.page import write_report
from keras_ensembles.selection.steps import complete, prepare
from keras_ensembles.storage import folder, layout
from keras_ensembles.storage.run import Run
from keras_ensembles.targets.costs import Costs
from keras_ensembles.targets.rules import RuleOptions

_log = get_logger(__name__)


@with_setting_docs
@keras_defaults()
def train(
    dataset: Source,
    run_dir: str | os.PathLike[str],
    *,
    progress: ProgressCallback | None = None,
    overwrite: bool = False,
    dry_run: bool = False,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    costs: Costs | None = None,
    min_accuracy: float | None = None,
    min_recall: str | tuple[str, float] | None = None,
    # The fields of `Settings` are spelled out, so that an editor can complete them.
    samples_per_class: int | None = None,
    data_dir: str | None = None,
    image_size: int | None = None,
    skip_unreadable: bool = False,
    input_kind: str | None = None,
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
    preset: str | None = None,
    backbone: str | keras.Model | Sequence[str | keras.Model] = (),
    backbone_preprocessing: str | None = None,
    fine_tune: bool | None = None,
    use_names: bool | None = None,
    patches: bool | None = None,
    max_size: str | None = None,
    model: str | MemberBuilder | Sequence[str | MemberBuilder] | None = None,
    members: int | None = None,
    text_encoder: str | None = None,
    sound_encoder: str | None = None,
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
    **settings: object,
) -> Ensemble | Any:  # With `Plan` here, a type checker would refuse `train(...).predict`.
    """Trains the members that `run_dir` lacks, and then saves their ensemble and its report.

    Args:
        dataset: A name or a path, as for `--dataset`, a data frame with its labels, a pair
            `(inputs, labels)`, or a `tf.data.Dataset` of such pairs. Inputs are an array of images
            or of rows, a data frame, or a list of image paths, of Pillow images, of arrays or of
            texts. A table may mix image paths, text, numbers, categories and dates. A list of
            such sources is joined, and the first decides which columns are inputs.
        run_dir: The run folder. The same call resumes it, and more `members` extend it.
        progress: Called with the share of the work done and a short text. Without it, a
            notebook shows a bar.
        overwrite: Plan again, and replace the run in `run_dir` once the new one is complete.
        dry_run: Only read the data, and return the plan, which prints itself. Nothing is written.
        callbacks: Keras callbacks that watch training, such as `CSVLogger` and `TensorBoard`. They
            see every epoch of each network, with its `loss`, `accuracy` and `member`.
        costs: As in `Ensemble.predict`. The run keeps this rule and the next two. Its metrics
            describe them, and every later command and export applies them.
        min_accuracy: As in `Ensemble.predict`.
        min_recall: As in `Ensemble.predict`.
        **settings: Any other keyword is refused, with the nearest setting's name.

    Returns:
        The trained ensemble or, with `dry_run`, the plan.

    Raises:
        InputError: If the settings or the data have a mistake, or `run_dir` holds another run.
        TrainingError: If no member could be trained.

    Example:

    >>> ensemble = train("plants.csv", "runs/plants", label_column="species")  # doctest: +SKIP
    >>> ensemble.metrics["accuracy"]  # doctest: +SKIP
    """
    arguments = {name: value for name, value in locals().items() if name in FLAGS}
    asked, watching = Settings.from_keywords(arguments | settings), checked_callbacks(callbacks)
    run_dir, started_at = Path(run_dir), time.monotonic()
    with shown_progress(progress) as progress:
        if not dry_run:
            layout.check_free(run_dir)
        earlier = None if overwrite else folder.earlier_config(run_dir)
        asked, draft = plan_run(dataset, asked, run_dir, earlier, progress)
        rules = RuleOptions(costs, min_accuracy, min_recall)
        rules = rules.over(earlier.rules if earlier else RuleOptions()).checked(draft.target)
        if any(rules) and not draft.folds.count:
            raise InputError("A rule's threshold is set on folds. Pass --folds=5.")
        if dry_run:
            return draft.plan
        _log.info(draft.plan.overview_text())
        data = complete(draft)
        del draft  # Its images can take gigabytes.
        with files.locked(run_dir):
            predictor = fit_run(
                data,
                dataclasses.replace(data_config(dataset, asked, data), rules=rules),
                run_dir,
                overwrite,
                progress,
                started_at,
                watching,
            )
    write_report(run_dir)
    return Ensemble(Run.open(run_dir, predictor))


@contextlib.contextmanager
def trained_in_memory(dataset: Source, settings: Settings) -> Iterator[FittedEnsemble]:
    """Trains as `train` does, for a caller that keeps what it needs and wants no run folder."""
    started_at = time.monotonic()
    with keras_defaults(), tempfile.TemporaryDirectory() as scratch:
        data = prepare(dataset, settings)
        config = data_config(dataset, settings, data)
        tasks, _ = train_members(data, Path(scratch), config, started_at=started_at)
        yield FittedEnsemble(data, tasks, MemberStore(Path(scratch)))
