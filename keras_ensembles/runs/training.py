"""`train`: from a data source to a finished run folder."""

import contextlib
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from keras_ensembles import files
from keras_ensembles.config import machine
from keras_ensembles.config.settings import ProgressCallback, Settings
from keras_ensembles.data.opening import Source
from keras_ensembles.deploy.exports.formats import set_aside_exports
from keras_ensembles.ensemble.baseline import forest_baseline
from keras_ensembles.ensemble.fitted_ensemble import FittedEnsemble
from keras_ensembles.ensemble.preparing import no_progress, open_for_training, open_prepared
from keras_ensembles.execution.store import MemberStore
from keras_ensembles.inspection.report_data import collect_report_data
from keras_ensembles.inspection.subgroups import weak_groups
from keras_ensembles.runs.ensemble import Ensemble
from keras_ensembles.runs.fitting import train_members
from keras_ensembles.storage import folder
from keras_ensembles.storage.resuming import (
    check_same_examples,
    check_same_settings,
    with_stored_settings,
)
from keras_ensembles.storage.training_files import file_record


def train(
    dataset: Source,
    run_dir: str | os.PathLike[str],
    *,
    progress: ProgressCallback | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> Ensemble:
    """Trains the members that `run_dir` lacks, and then scores and saves their ensemble.

    Args:
        dataset: A name or a path, as for `--dataset`, a data frame with its labels, or a pair
            `(inputs, labels)`. Inputs are an array of images, a list of images of any sizes, a
            2-D array or a data frame. A table may mix image paths, text, numbers, categories and
            dates.
        run_dir: The run folder. The same call resumes it, and more `members` extend it.
        progress: Called with the share of the work done and a short text.
        overwrite: Replace the run in `run_dir`, which stays whole until the new one is complete.
        **settings: Any other flag of the `train` command. `model` may also be a function
            `(input_shape, classes) -> keras.Model` of logits, or a list of names and functions.

    Returns:
        The trained ensemble.

    Raises:
        InputError: If the settings or the data have a mistake, or `run_dir` holds another run.
        TrainingError: If no member could be trained.

    Example:

    >>> ensemble = train("plants.csv", "runs/plants", label_column="species")  # doctest: +SKIP
    >>> ensemble.metrics["accuracy"]  # doctest: +SKIP
    """
    started_at, run_dir = time.monotonic(), Path(run_dir)
    given = Settings.from_keywords(settings)
    files.check_writable(run_dir)
    folder.finish_replacing(run_dir)
    requested = with_stored_settings(given, run_dir, overwrite)
    opened = dataset if overwrite else _opened_if_resumable(dataset, requested, run_dir)
    resumed = None if overwrite else folder.earlier_config(run_dir)
    data, resolved = open_prepared(opened, requested, progress or no_progress, resumed)

    with files.locked(run_dir), forest_baseline(data, resolved.seed) as forest_metrics:
        earlier = folder.earlier_config(run_dir)
        is_replacing = overwrite and earlier is not None
        destination = run_dir / folder.NEXT if is_replacing else run_dir
        destination.mkdir(exist_ok=True)
        tasks, config = train_members(
            dataset, data, resolved, destination, progress, started_at, is_replacing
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
        files.write_json(destination / folder.CONFIG, config)
        folder.save_result(destination, predictor, metrics, report_data, fitted.held_out_table())
        if is_replacing:
            folder.replace_with_next(run_dir)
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
