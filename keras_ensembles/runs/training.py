"""`train`: from a data source to a finished run folder."""

import contextlib
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from keras_ensembles import files
from keras_ensembles.config.settings import ProgressCallback, Settings
from keras_ensembles.data.opening import Source
from keras_ensembles.deploy.exports.formats import set_aside_exports
from keras_ensembles.ensemble.baseline import forest_baseline
from keras_ensembles.ensemble.fitted_ensemble import FittedEnsemble
from keras_ensembles.ensemble.preparing import no_progress, open_prepared
from keras_ensembles.execution.store import MemberStore
from keras_ensembles.inspection.report_data import collect_report_data
from keras_ensembles.runs.ensemble import Ensemble
from keras_ensembles.runs.fitting import train_members
from keras_ensembles.storage import folder


def train(
    dataset: Source,
    run_dir: str | os.PathLike[str],
    *,
    progress: ProgressCallback | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> Ensemble:
    """Trains the members that `run_dir` lacks, then scores and saves their ensemble.

    Args:
        dataset: A name or a path, as for `--dataset`, a data frame with its labels, or a pair
            `(inputs, labels)`. Inputs are an array of images, a list of images of any sizes, a
            2-D array or a data frame.
        run_dir: The run folder. The same call resumes it, and more `members` extend it.
        progress: Called with the share of the work done and a short text.
        overwrite: Replace the run in `run_dir`, which stays whole until the new one is complete.
        **settings: Any other flag of the `train` command. `model` may also be a function
            `(input_shape, classes) -> keras.Model` of logits, or a list of names and functions.
    """
    started_at, run_dir = time.monotonic(), Path(run_dir)
    given = Settings.from_keywords(settings)
    files.check_writable(run_dir)
    folder.finish_replacing(run_dir)
    asked = folder.with_stored(given, run_dir, overwrite)
    data, chosen = open_prepared(dataset, asked, progress or no_progress)
    with files.locked(run_dir), forest_baseline(data, chosen.seed) as forest_metrics:
        earlier = folder.earlier_config(run_dir)
        replacing = overwrite and earlier is not None
        place = run_dir / folder.NEXT if replacing else run_dir
        place.mkdir(exist_ok=True)
        tasks, config = train_members(dataset, data, chosen, place, progress, started_at, replacing)
        fitted = FittedEnsemble(data, tasks, MemberStore(place))
        predictor = fitted.predictor()
        evidence, held_out = collect_report_data(fitted, predictor), fitted.held_out_table()
        metrics = fitted.metrics() | forest_metrics(fitted.answered_folds)
        # What the user chose, for `--overwrite` to keep.
        kept = earlier["settings"].get("use_names") if earlier else None
        use_names = kept if given.use_names is None else given.use_names
        config["settings"] |= {"recipe": asked.recipe, "use_names": use_names}
        if earlier and earlier.get("members") != config["members"]:
            set_aside_exports(run_dir)
        files.write_json(place / folder.CONFIG, config)
        folder.save_result(place, predictor, metrics, evidence, held_out)
        if replacing:
            folder.replace_with_next(run_dir)
    return Ensemble(predictor, run_dir)


@contextlib.contextmanager
def trained_in_memory(dataset: Source, settings: Settings) -> Iterator[FittedEnsemble]:
    """As `train`, for a caller that keeps what it needs in memory and wants no files."""
    started_at = time.monotonic()
    data, settings = open_prepared(dataset, settings)
    with tempfile.TemporaryDirectory() as scratch:
        tasks, _ = train_members(dataset, data, settings, Path(scratch), None, started_at)
        yield FittedEnsemble(data, tasks, MemberStore(Path(scratch)))
