"""Scores several runs on the same examples, with a paired interval for each difference."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from keras_ensembles.config.settings import ProgressCallback
from keras_ensembles.data.dataset import Dataset
from keras_ensembles.data.opening import open_dataset
from keras_ensembles.data.sources import Source, is_available, source_list
from keras_ensembles.errors import InputError, get_logger
from keras_ensembles.evaluation import held_out
from keras_ensembles.evaluation.held_out import Scored
from keras_ensembles.evaluation.verdict import MIN_GROUPS, changes, jackknife_blocks
from keras_ensembles.paired_test import PairedDifference
from keras_ensembles.storage import layout
from keras_ensembles.storage.run import Run

_log = get_logger(__name__)

# Besides the main metric, those of these that the runs have are compared.
_OTHER_METRICS = ("balanced_accuracy", "log_loss", "calibration_error", "mae", "interval_coverage")
_TIMED_EXAMPLES = 16
_TIMED_ROUNDS = 7


class Candidate(NamedTuple):
    """A run to compare, with the name that it is shown under."""

    name: str
    run: Run


class _Examples(NamedTuple):
    """Each run's predictions, and the inputs that it is timed on."""

    scored: list[Scored]
    timed: list[pd.DataFrame]


def compare_runs(
    candidates: Sequence[Candidate],
    source: Source | None,
    reading: Mapping[str, object],
    progress: ProgressCallback,
) -> pd.DataFrame:
    """Returns a row for each run, with its figures and how they differ from the first run's.

    Without a `source`, the runs are scored on their own training examples.
    """
    runs = [candidate.run for candidate in candidates]
    if len(kinds := {run.predictor.target.kind for run in runs}) > 1:
        raise InputError(f"The runs need one kind of target. Received: {', '.join(sorted(kinds))}.")
    if source is None:
        scored, timed = _on_own_data(candidates, reading, progress)
    else:
        scored, timed = _on_other_data(candidates, source, reading, progress)
    if (count := len(np.unique(scored[0].groups))) < MIN_GROUPS:
        kind = "every run has held out" if source is None else "no run was trained on"
        raise InputError(
            f"A comparison needs at least {MIN_GROUPS} examples or groups that {kind}, and there "
            f"are {count}. Pass other labelled data as --dataset"
            f"{'' if source is None else ', or none to compare them out of fold'}."
        )

    table = pd.DataFrame({"run": [x.name for x in candidates], "examples": len(scored[0].labels)})
    table["version"] = [run.config.version for run in runs]
    figures = pd.DataFrame(list(map(_metrics, scored))).dropna(axis=1, how="all")
    # Each replicate leaves the same examples out for every run, which pairs the comparison.
    blocks = jackknife_blocks(scored[0].groups)
    replicates = [pd.DataFrame([_metrics(run[~x]) for x in blocks]) for run in scored]
    for name in figures:
        values = np.array([x[name] for x in replicates])
        gains = zip(figures[name] - figures[name][0], values - values[0], strict=True)
        differences = [PairedDifference.from_jackknife(*pair) for pair in gains]
        table = table.assign(**_columns(name, figures[name].to_numpy(), differences))

    sizes = np.array(list(map(megabytes, runs)))
    table = table.assign(megabytes=sizes, megabytes_difference=sizes - sizes[0])
    times = milliseconds(runs, timed, _TIMED_ROUNDS)
    differences = [PairedDifference.of(own - times[0]) for own in times]
    table = table.assign(**_columns("milliseconds", times.mean(axis=1), differences))
    found = [changes(scored[0], run) for run in scored]
    return table.assign(verdict=[x["verdict"] for x in found], changes=pd.Series(found))


def megabytes(run: Run) -> float:
    return (run.directory / layout.MODEL).stat().st_size / 1e6


def milliseconds(runs: Sequence[Run], inputs: Sequence[pd.DataFrame], rounds: int) -> np.ndarray:
    """Returns each run's time for an example, as `[run, round]`.

    The runs take turns, so that other work on the machine slows them alike. One more round before
    the others warms them up.
    """

    def timed(run: Run, rows: pd.DataFrame) -> float:
        started_at = time.perf_counter()
        run.predictor.predict_inputs(rows)
        return 1000 * (time.perf_counter() - started_at) / len(rows)

    return np.array([list(map(timed, runs, inputs)) for _ in range(rounds + 1)])[1:].T


def _on_other_data(
    candidates: Sequence[Candidate],
    source: Source,
    reading: Mapping[str, object],
    progress: ProgressCallback,
) -> _Examples:
    def opened(run: Run) -> Dataset:
        return open_dataset(source, run.settings(reading), run.predictor.schema)

    scored, timed = _score(candidates, opened, held_out.on_new_examples, progress)
    kept = held_out.comparable(scored)
    if left_out := len(scored[0].labels) - len(kept[0].labels):
        message = "%d of these %d examples were in a run's training data, and are left out for all."
        _log.warning(message, left_out, len(scored[0].labels))
    return _Examples(kept, timed)


def _on_own_data(
    candidates: Sequence[Candidate], reading: Mapping[str, object], progress: ProgressCallback
) -> _Examples:
    """Reads the runs' data again if it is still there, and otherwise goes by their records."""
    runs = [candidate.run for candidate in candidates]
    own = [run.config.dataset for run in runs]
    if all(map(is_available, own)):
        # The labels of a run with more sources, such as an update, take precedence.
        by_size = sorted((source_list(x) for x in own if x), key=len)
        sources = list(dict.fromkeys(x for listed in by_size for x in listed))

        def opened(run: Run) -> Dataset:
            return open_dataset(sources, run.own_settings(reading), run.predictor.schema)

        scored, timed = _score(candidates, opened, held_out.on_training_data, progress)
        if len((kept := held_out.comparable(scored))[0].labels) or not opened(runs[0]).test:
            return _Examples(kept, timed)
        return _on_other_data(candidates, sources, reading, progress)

    latest = max(runs[::-1], key=lambda run: len(run.predictor.reference.hashes))
    scored = [held_out.on_stored_examples(run, latest) for run in runs]
    if missing := int(np.any([x.training_rows < 0 for x in scored], axis=0).sum()):
        _log.warning(
            "%d examples are left out, since only some of the runs have them and their data "
            "cannot be read again. So any gain on a new class is not counted.",
            missing,
        )
    timed = [run.predictor.preprocessor.synthetic_inputs()[0] for run in runs]
    return _Examples(held_out.comparable(scored), timed)


def _score(
    candidates: Sequence[Candidate],
    opened: Callable[[Run], Dataset],
    score: Callable[[Run, Dataset], Scored],
    progress: ProgressCallback,
) -> _Examples:
    examples, labels = _Examples([], []), []
    for number, (name, run) in enumerate(candidates):
        progress(number / len(candidates), f"{number}/{len(candidates)} runs")
        try:
            examples.scored.append(score(run, dataset := opened(run)))
        except InputError as error:
            raise InputError(f"{name} cannot be scored: {error}") from error
        split = dataset.splits[-1]
        labels.append([dataset.label_texts[x] for part in dataset.splits for x in part.labels])
        examples.timed.append(split.read(np.arange(len(split.labels))[:_TIMED_EXAMPLES]))
    if any(own != labels[0] for own in labels):
        raise InputError(
            "The runs read different labels or examples from this data set. Pass --label_column, "
            "or compare runs of one task."
        )
    return examples


def _metrics(run: Scored) -> pd.Series:
    metrics = run.target.metrics(run.outputs, run.labels, None)
    names = (run.target.metric, *_OTHER_METRICS)
    return pd.Series({key: metrics.get(key) for key in names}, None, float)


def _columns(
    name: str, values: np.ndarray, differences: Sequence[PairedDifference]
) -> dict[str, np.ndarray]:
    """Returns a figure, its difference from the first run's, and the 95% interval of that."""
    low, high = np.array([difference.interval for difference in differences]).T
    return {
        name: values,
        f"{name}_difference": values - values[0],
        f"{name}_difference_low": low,
        f"{name}_difference_high": high,
    }
