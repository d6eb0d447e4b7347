"""`compare`: sets finished runs side by side."""

import os
from collections.abc import Sequence

import pandas as pd

from keras_ensembles.api.ensemble import Ensemble, load
from keras_ensembles.api.notebook import shown_progress
from keras_ensembles.config.settings import ProgressCallback
from keras_ensembles.data.in_memory import plain_source
from keras_ensembles.data.sources import Source
from keras_ensembles.engine.libraries import array_defaults
from keras_ensembles.errors import InputError
from keras_ensembles.evaluation.run_comparison import Candidate, compare_runs


@array_defaults()
def compare(
    runs: Sequence[Ensemble | str | os.PathLike[str]],
    dataset: Source | None = None,
    *,
    progress: ProgressCallback | None = None,
    **reading: object,
) -> pd.DataFrame:
    """Scores runs on the same labelled data, and says how each differs from the first.

    An example that any of the runs was trained on is left out for all of them. Without a
    `dataset`, each run is scored out of fold on its own examples, and directly on the other runs'.
    A class that a run does not know counts as its mistake.

    Args:
        runs: Two or more ensembles or run folders, with one kind of target.
        dataset: Anything that `train` takes. Its test split is scored or, without one, all of it.
            Default: the runs' training data.
        progress: Called with the share of the work done and a short text.
        **reading: `train`'s settings for reading the data, such as `label_column`.

    Returns:
        A row for each run, with `run`, `examples`, the metrics such as `accuracy` and
        `calibration_error`, the model's `megabytes`, and its `milliseconds` for an example. Each
        figure's difference from the first run's is in a column such as `accuracy_difference`. Its
        paired 95% interval is from `accuracy_difference_low` to `accuracy_difference_high`.
        `verdict` is `better`, `worse` or `level`, and `changes` has the recall by class and the
        examples that changed.

    Raises:
        InputError: If the runs are of different tasks, or the data has too few new examples.

    Example:

    >>> compare(["runs/frozen", "runs/tuned"], "more_photos/")  # doctest: +SKIP
    """
    if isinstance(runs, Ensemble | str | os.PathLike) or len(runs) < 2:
        raise InputError("A comparison needs a list of two or more runs.")
    ensembles = [run if isinstance(run, Ensemble) else load(run) for run in runs]
    names = [x._run.directory.name for x in ensembles]
    if len(set(names)) < len(names):
        names = [str(x._run.directory) for x in ensembles]
    candidates = [Candidate(name, x._run) for name, x in zip(names, ensembles, strict=True)]
    if dataset is not None:
        dataset = plain_source(dataset, candidates[0].run.config.target.kind == "tags")
    with shown_progress(progress) as progress:
        return compare_runs(candidates, dataset, reading, progress)
