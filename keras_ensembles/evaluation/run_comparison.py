"""Scores several runs on the same examples, with a paired interval for each difference."""

import dataclasses
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from keras_ensembles.config.settings import ProgressCallback, Settings
from keras_ensembles.data.opening import Source, open_dataset
from keras_ensembles.errors import InputError, get_logger
from keras_ensembles.paired_test import PairedDifference
from keras_ensembles.prediction.predictor import Predictor
from keras_ensembles.targets.outputs import Outputs

_log = get_logger(__name__)

# Besides the main metric, those of these that the runs have are compared.
_OTHER_METRICS = ("balanced_accuracy", "log_loss", "calibration_error", "mae", "interval_coverage")
_MAX_JACKKNIFE_BLOCKS = 50
_MIN_GROUPS = 3
_TIMED_EXAMPLES = 16
_TIMED_ROUNDS = 7


class Candidate(NamedTuple):
    """A run to compare, with the settings by which it reads the data and its model's size."""

    name: str
    predictor: Predictor
    settings: Settings
    megabytes: float


@dataclasses.dataclass(frozen=True)
class _Scored:
    """One run's predictions for every example, and whether it was trained on each."""

    predictor: Predictor
    label_texts: list[str]
    labels: np.ndarray
    groups: np.ndarray | None
    outputs: Outputs
    seen: np.ndarray
    timed_rows: pd.DataFrame

    def metrics(self, mask: np.ndarray) -> pd.Series:
        target, outputs = self.predictor.target, {k: x[mask] for k, x in self.outputs.items()}
        metrics = target.metrics(outputs, self.labels[mask], None)
        return pd.Series(
            {key: metrics.get(key) for key in (target.metric, *_OTHER_METRICS)}, None, float
        )

    def milliseconds(self) -> float:
        started_at = time.perf_counter()
        self.predictor.predict_inputs(self.timed_rows)
        return 1000 * (time.perf_counter() - started_at) / len(self.timed_rows)


def compare_runs(
    candidates: Sequence[Candidate], source: Source, progress: ProgressCallback
) -> pd.DataFrame:
    """Returns a row for each run, with its figures and how they differ from the first run's."""
    if len(kinds := {x.predictor.target.kind for x in candidates}) > 1:
        raise InputError(f"The runs need one kind of target. Received: {', '.join(sorted(kinds))}.")
    runs = []
    for number, candidate in enumerate(candidates):
        progress(number / len(candidates), f"{number}/{len(candidates)} runs")
        runs.append(_scored(candidate, source))
    if any(run.label_texts != runs[0].label_texts for run in runs):
        raise InputError(
            "The runs read different labels or examples from this data set. Pass --label_column, "
            "or compare runs of one task."
        )
    is_new = ~np.any([run.seen for run in runs], axis=0)
    if not is_new.all():
        message = "%d of these %d examples were in a run's training data, and are left out for all."
        _log.warning(message, np.sum(~is_new), len(is_new))
    blocks = _jackknife_blocks(next((x.groups for x in runs if x.groups is not None), None), is_new)

    table = pd.DataFrame({"run": [x.name for x in candidates], "examples": int(is_new.sum())})
    figures = pd.DataFrame([run.metrics(is_new) for run in runs]).dropna(axis=1, how="all")
    # Each replicate leaves the same examples out for every run, which pairs the comparison.
    replicates = [pd.DataFrame([run.metrics(is_new & ~x) for x in blocks]) for run in runs]
    for name in figures:
        values = np.array([x[name] for x in replicates])
        gains = zip(figures[name] - figures[name][0], values - values[0], strict=True)
        differences = [PairedDifference.from_jackknife(*pair) for pair in gains]
        table = table.assign(**_columns(name, figures[name].to_numpy(), differences))

    sizes = np.array([x.megabytes for x in candidates])
    table = table.assign(megabytes=sizes, megabytes_difference=sizes - sizes[0])
    # The runs take turns, so that other work on the machine slows them alike. The first round
    # warms them up.
    times = np.array([[run.milliseconds() for run in runs] for _ in range(_TIMED_ROUNDS + 1)])[1:].T
    differences = [PairedDifference.of(own - times[0]) for own in times]
    return table.assign(**_columns("milliseconds", times.mean(axis=1), differences))


def _scored(candidate: Candidate, source: Source) -> _Scored:
    predictor = candidate.predictor
    try:
        dataset = open_dataset(source, candidate.settings, predictor.schema)
        split = dataset.splits[-1]
        labels = predictor.target.read(dataset, split)
    except InputError as error:
        raise InputError(f"{candidate.name} cannot be scored: {error}") from error
    rows = split.read_all()
    features = predictor.preprocessor.encode(rows, use_cache=True)
    seen = predictor.was_trained_on(rows, features) & (not dataset.published)
    texts = [dataset.label_texts[index] for index in split.labels]
    outputs = predictor.predict_inputs(rows, features=features)
    return _Scored(predictor, texts, labels, split.groups, outputs, seen, rows[:_TIMED_EXAMPLES])


def _jackknife_blocks(groups: np.ndarray | None, is_new: np.ndarray) -> list[np.ndarray]:
    """Deals the new examples into blocks at random, in which each group stays whole."""
    rows = np.arange(len(is_new)).astype(str)
    keys = rows if groups is None else np.where(groups == "", rows, np.char.add("group ", groups))
    names, group_of = np.unique(keys[is_new], return_inverse=True)
    if len(names) < _MIN_GROUPS:
        raise InputError(
            f"A comparison needs at least {_MIN_GROUPS} examples or groups that no run was trained "
            f"on, and there are {len(names)}. Pass other labelled data."
        )
    count, block_of = min(len(names), _MAX_JACKKNIFE_BLOCKS), np.full(len(is_new), -1)
    block_of[is_new] = np.random.RandomState(0).permutation(len(names))[group_of] % count
    return [block_of == block for block in range(count)]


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
