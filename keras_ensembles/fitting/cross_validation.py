"""Weights and calibrates the members from their out-of-fold predictions.

Only the few networks that held an example out may predict it, and the whole ensemble is more
accurate and less confident than they are. Averaging shrinks the networks' variance in proportion
to 1 / members, so the results for one network and for those few are extrapolated along that line
to all of them.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from keras_ensembles.data.dataset import Split
from keras_ensembles.data.examples import take_rows
from keras_ensembles.data.splitting import Splitter
from keras_ensembles.execution.scheduler import NETWORKS, Task
from keras_ensembles.execution.store import MemberStore
from keras_ensembles.planning.training_data import TrainingData
from keras_ensembles.targets.outputs import (
    EnsembleGrowth,
    MemberOutputs,
    Outputs,
    concatenate_outputs,
)
from keras_ensembles.targets.target import Target

_CALIBRATION_SPLITTER = Splitter(count=10)
# With one network a fold, the gain from averaging cannot be measured. On images, averaging five
# networks removes about this share of one network's errors.
_USUAL_GAIN = 0.15


@dataclasses.dataclass(frozen=True, eq=False)
class HeldOutPredictions:
    """Predictions for examples that the predicting members were not trained on.

    Attributes:
        examples: Those examples.
        rows: Their row numbers in the training split, or in the test split.
        member_outputs: The members' scores and weights.
        member_metrics: The main metric of each member alone.
        metrics_by_size: The main metric when 1, 2, ... networks predict each example.
        groups: The examples' groups, if they have any.
    """

    examples: Split
    rows: np.ndarray
    member_outputs: MemberOutputs
    member_metrics: list[float]
    metrics_by_size: list[float]
    groups: np.ndarray | None


@dataclasses.dataclass(frozen=True, eq=False)
class CrossValidation:
    """The result of cross-validation.

    Attributes:
        held_out: The out-of-fold predictions that are scored. Each kind of member counts as one.
            With forward folds, the first period is left out, since it has nothing before it from
            which to weight and calibrate the members.
        calibrate: Returns those predictions, each calibrated without its own label.
        target: The target, calibrated for the whole ensemble.
        extrapolated: The main metric extrapolated to all networks, if each fold has at least two.
        possible_gain: How much better than its out-of-fold metric the whole ensemble may be.
        weights: The weight of each kind of member.
        kind_metrics: The main metric of each kind of member alone.
    """

    held_out: HeldOutPredictions
    calibrate: Callable[[], Outputs]
    target: Target
    extrapolated: float | None
    possible_gain: float
    weights: dict[str, float]
    kind_metrics: dict[str, float]

    def widened(self, interval: Sequence[float]) -> list[float]:
        """Stretches the main metric's interval on its good side, to hold the whole ensemble's."""
        low, high = interval
        if self.target.sign > 0:
            return [low, min(high + self.possible_gain, 1.0)]
        return [max(low - self.possible_gain, 0.0), high]

    @functools.cached_property
    def outputs(self) -> Outputs:
        """The result of `calibrate`, which a caller that needs no metrics does not wait for."""
        return self.calibrate()


def predict_test_split(
    data: TrainingData, tasks: Sequence[Task], store: MemberStore, weights: Sequence[float] = ()
) -> HeldOutPredictions:
    """Returns the members' stored predictions for the test split. They weigh equally by default."""
    test, split, target = data.test, data.source.test, data.target
    assert test and split
    shares = np.array(weights or [1 / len(tasks)] * len(tasks))
    logits = (store.logits(task.job, task.held_out[-1]) for task in tasks)
    scores = np.stack(list(map(target.head.scores, logits)), axis=1)
    running_means = np.cumsum(scores * shares[:, None], axis=1) / np.cumsum(shares)[:, None]
    member_metrics, metrics_by_size = (
        [target.score(x[:, member], test.labels) for member in range(len(tasks))]
        for x in (scores, running_means)
    )
    embedding = data.preprocessor.embedding(test.features)
    times = data.preprocessor.times(test.features)
    horizons = None if times is None else times - data.last_time()
    outputs = MemberOutputs(scores, np.tile(shares, (len(test), 1)), embedding, horizons)
    rows = np.arange(len(test))
    return HeldOutPredictions(split, rows, outputs, member_metrics, metrics_by_size, split.groups)


def cross_validate(
    data: TrainingData, tasks: Sequence[Task], store: MemberStore
) -> CrossValidation:
    """Combines the stored out-of-fold logits. A fold that some kind has none for is left out."""
    target = data.target
    scores = _OutOfFoldScores(data, tasks, store)
    rows, kinds = scores.rows, list(scores.by_kind)
    labels, groups = data.train.labels[rows], data.folds.groups[rows]

    by_kind = np.stack([scores.mean(kind) for kind in kinds], axis=1)
    kind_metrics = {kind: target.score(by_kind[:, at], labels) for at, kind in enumerate(kinds)}
    members = {task.kind: task.job.member for task in tasks}
    priors = np.array([members[kind].prior_examples for kind in kinds])

    def fit_weights(part: np.ndarray | slice) -> np.ndarray:
        fitted = target.member_weights(by_kind[part], labels[part])
        share = priors / (len(labels[part]) + priors.sum())
        return np.asarray((1 - share.sum()) * fitted + share)

    weights = dict(zip(kinds, fit_weights(slice(None)).tolist(), strict=True))
    fold_of, features = data.folds.fold_of[rows], take_rows(data.train.features, rows)
    is_forward = data.folds.is_forward and fold_of.min() < fold_of.max()
    outputs = MemberOutputs(
        by_kind, np.empty(by_kind.shape[:2]), data.preprocessor.embedding(features)
    )
    for train, test in _outer_splits(fold_of, is_forward):
        outputs.weights[test] = fit_weights(train)
    if (times := data.preprocessor.times(features)) is not None:
        last_times = np.array([data.last_time(fold) for fold in range(data.folds.count)])
        outputs = outputs._replace(horizons=times - last_times[fold_of], periods=fold_of)
    is_scored = fold_of > fold_of.min() if is_forward else np.ones(len(rows), bool)

    sizes = range(1, scores.network_counts.min() + 1)
    metrics_by_size = [target.score(scores.mean(NETWORKS, slice(n)), labels) for n in sizes]
    growth, extrapolated = None, None
    if len(sizes) > 1:
        single = np.vstack([scores.mean(NETWORKS, slice(n - 1, n)) for n in sizes])
        single_labels = np.concatenate([labels] * len(sizes))
        # These are the variances of an average of networks, relative to a single network's.
        fold_variance = float(np.mean(1 / scores.network_counts))
        ensemble_variance = 1 / scores.network_counts.sum()
        factor = (fold_variance - ensemble_variance) / (1 - fold_variance)
        growth = EnsembleGrowth(
            single, single_labels, scores.mean(NETWORKS), labels, factor, weights[NETWORKS]
        )
        gain = max(target.sign * (kind_metrics[NETWORKS] - target.score(single, single_labels)), 0)
        further_gain = target.sign * weights[NETWORKS] * factor * gain
        extrapolated = target.score(outputs.scores, labels) + further_gain
        extrapolated = min(extrapolated, 1.0) if target.sign > 0 else extrapolated

    metric, possible_gain = target.score(outputs.scores, labels), 0.0
    if extrapolated is not None:
        possible_gain = abs(extrapolated - metric)
    elif scores.network_counts.sum() > 1:
        error = 1 - metric if target.sign > 0 else metric
        possible_gain = _USUAL_GAIN * weights[NETWORKS] * error

    probe_metrics = [metric for kind, metric in kind_metrics.items() if kind != NETWORKS]
    member_metrics = scores.network_metrics + probe_metrics
    held_out = HeldOutPredictions(
        data.source.train[rows[is_scored]],
        rows[is_scored],
        outputs.take(is_scored),
        member_metrics,
        metrics_by_size,
        groups[is_scored],
    )
    calibrated = target.calibrated(outputs, labels, groups, growth)
    # The shuffled folds are not stratified, or an example's label would decide its fold.
    splits = (
        list(_outer_splits(fold_of, True))[1:]
        if is_forward
        else list(_CALIBRATION_SPLITTER.split(groups=groups))
    )
    calibrate = functools.partial(_cross_calibrated, calibrated, outputs, labels, groups, splits)
    return CrossValidation(
        held_out, calibrate, calibrated, extrapolated, possible_gain, weights, kind_metrics
    )


class _OutOfFoldScores:
    """Every member's scores on the fold that it held out.

    Attributes:
        by_kind: For each kind and each fold, the scores of each such member.
        network_metrics: The main metric of each network on its own fold.
        rows: The training rows in the folds that every kind has predicted.
        network_counts: The number of networks that held out each of those folds.
    """

    def __init__(self, data: TrainingData, tasks: Sequence[Task], store: MemberStore) -> None:
        self.by_kind: dict[str, dict[int, list[np.ndarray]]] = {}
        self.network_metrics: list[float] = []
        for task in tasks:
            if task.fold is not None:
                scores = data.target.head.scores(store.logits(task.job, task.held_out[0]))
                self.by_kind.setdefault(task.kind, {}).setdefault(task.fold, []).append(scores)
                if task.kind == NETWORKS:
                    self.network_metrics.append(data.target.score(scores, task.held_out[0].labels))
        self._folds = sorted(set.intersection(*map(set, self.by_kind.values())))
        self.rows = np.flatnonzero(np.isin(data.folds.fold_of, self._folds))
        self._row_order = np.argsort(np.argsort(data.folds.fold_of[self.rows], kind="stable"))
        networks = self.by_kind.get(NETWORKS, {})
        self.network_counts = np.array([len(networks.get(fold, ())) for fold in self._folds])

    def mean(self, kind: str, members: slice = slice(None)) -> np.ndarray:
        """Returns the mean scores of some members of each fold, in the order of `rows`."""
        by_fold = [np.mean(self.by_kind[kind][fold][members], axis=0) for fold in self._folds]
        return np.asarray(np.vstack(by_fold)[self._row_order])


def _outer_splits(fold_of: np.ndarray, is_forward: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields the examples that each fold may learn from, and the fold. Without any, it is both."""
    for fold in np.unique(fold_of):
        train = fold_of < fold if is_forward else fold_of != fold
        yield train if train.any() else fold_of == fold, fold_of == fold


def _cross_calibrated(
    target: Target,
    scores: MemberOutputs,
    labels: np.ndarray,
    groups: np.ndarray,
    splits: Iterable[tuple[np.ndarray, np.ndarray]],
) -> Outputs:
    """Calibrates on the first part of each split, and predicts the second."""
    parts, rows = [], []
    for train, test in splits:
        train = train if train.any() else test
        calibrated = target.calibrated(scores.take(train), labels[train], groups[train])
        parts.append(calibrated.predict(scores.take(test)))
        rows.append(np.flatnonzero(test))
    original_order = np.argsort(np.concatenate(rows))
    return {name: x[original_order] for name, x in concatenate_outputs(parts).items()}
