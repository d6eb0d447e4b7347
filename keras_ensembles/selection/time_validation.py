"""Decides whether a run is validated forward in time.

Shuffled folds let a model learn from the future. Where the data drift, that flatters every figure,
and favours members that cannot extrapolate.
"""

import dataclasses
import itertools

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor

from keras_ensembles.config.plan import NO_TIME_COLUMN, Decision, is_open
from keras_ensembles.data.examples import take_rows
from keras_ensembles.data.splitting import Folds, Splitter
from keras_ensembles.errors import get_logger
from keras_ensembles.members.probes.least_squares import best_penalty, gram_matrix
from keras_ensembles.members.probes.probe import as_regression, single_threaded_blas
from keras_ensembles.paired_test import PairedDifference
from keras_ensembles.planning.draft import Draft
from keras_ensembles.planning.time_column import forward_folds

_log = get_logger(__name__)

_MAX_CANDIDATES = 4
_MAX_ROWS = 2000
_TREES = 30
_MAX_FEATURES_PER_SPLIT = 50
_MARGIN = 0.01  # A smaller share of the squared error does not count.
_MAX_RIDGE_ROWS = 800
_RECENT_SHARE = 0.07  # This share of the rows counts as the recent past of the next one.


def choose_validation(draft: Draft) -> Draft:
    """Changes to forward folds if the data drift along one of their dates."""
    if not is_open(draft.plan.time_column):
        return draft
    shuffled, target, seed = draft.folds, draft.target, draft.settings.seed
    dates = list(draft.rows.select_dtypes("datetime"))[:_MAX_CANDIDATES]
    splitter = Splitter(shuffled.count, seed)
    candidates = (forward_folds(splitter, draft.rows[name], shuffled.groups) for name in dates)
    embedding = draft.preprocessor.embedding(draft.features)
    targets = target.head.regression_targets(draft.dataset.train.labels, target.output_size)
    gains = {
        x: (_gain_from_shuffling(x, embedding, targets, seed), _serial_correlation(draft, x))
        for x in candidates
        if x.count > 1
    }
    tests = 2 * len(gains)
    if not (drifting := [x for x in gains if any(y.exceeds(_MARGIN, tests) for y in gains[x])]):
        reason = "Later rows are predicted from earlier ones as well as from any others."
        return draft.with_decisions(time_column=Decision(NO_TIME_COLUMN, reason))
    folds = max(drifting, key=lambda x: gains[x][0].mean)
    reason = (
        f"Later rows differ from earlier ones by {folds.time_column!r}, so the run is validated "
        "forward in time. If new rows will not be later than these, pass --time_column=none."
    )
    _log.info(reason)
    draft = dataclasses.replace(draft, folds=folds)
    return draft.with_decisions(time_column=Decision(folds.time_column, reason))


def _serial_correlation(draft: Draft, folds: Folds) -> PairedDifference:
    """Returns the share of a ridge regression's error that rows share with their recent past.

    The regression does not see the time. This finds a slow drift that the forests miss.
    """
    assert folds.times is not None
    target, random = draft.target, np.random.RandomState(draft.settings.seed)
    rows = random.permutation(np.unique(folds.groups, return_index=True)[1])[:_MAX_RIDGE_ROWS]
    rows = rows[np.argsort(folds.times.to_numpy()[rows], kind="stable")]
    inputs = np.zeros((len(rows), 1))
    if names := set(draft.preprocessor.inputs) - {folds.time_column}:
        others, features = draft.preprocessor.select(names), take_rows(draft.features, rows)
        inputs = others.embedding(
            others.encode_reusing(draft.rows.iloc[rows], draft.preprocessor, features)
        )
    examples = as_regression(
        draft.labels[rows].with_inputs(inputs), target.head, target.output_size
    )
    with single_threaded_blas():
        errors = (
            examples.labels - best_penalty(gram_matrix(inputs), examples, target.head).predictions
        )
    window = max(round(_RECENT_SHARE * len(rows)), 3)
    recent = pd.DataFrame(errors).rolling(window, 1).mean().shift(fill_value=0).to_numpy()
    return PairedDifference.of(
        (errors * recent).sum(axis=1) / max(np.square(errors).sum(axis=1).mean(), 1e-12)
    )


def _gain_from_shuffling(
    folds: Folds, embedding: np.ndarray, targets: np.ndarray, seed: int
) -> PairedDifference:
    """Returns the share of a forest's error that rows of any time save, against the past alone.

    Both forests get equally many rows, and predict each half of each period in turn.
    """
    random = np.random.RandomState(seed)
    is_sampled = random.permutation(len(targets)) < _MAX_ROWS
    half_of = Splitter(2, seed).assign(groups=folds.groups)
    max_features = min(embedding.shape[1], _MAX_FEATURES_PER_SPLIT)
    forest = ExtraTreesRegressor(
        _TREES, min_samples_leaf=2, max_features=max_features, random_state=seed
    )

    def losses(train: np.ndarray, test: np.ndarray) -> np.ndarray:
        forest.fit(embedding[train], targets[train] if targets.shape[1] > 1 else targets[train, 0])
        errors = forest.predict(embedding[test]).reshape(targets[test].shape) - targets[test]
        return np.asarray(np.square(errors).sum(axis=1))

    pairs = [np.empty((0, 2))]
    for fold, half in itertools.product(range(folds.count), range(2)):
        test = is_sampled & (half_of == half) & folds.held_out(fold)
        past = np.flatnonzero(is_sampled & folds.training(fold))
        any_time = random.permutation(np.flatnonzero(is_sampled & ~test))[: len(past)]
        if test.any() and len(past):
            pairs.append(np.column_stack([losses(past, test), losses(any_time, test)]))
    forward, mixed = np.vstack(pairs).T
    if not len(forward):
        return PairedDifference(0.0, 0.0, 0)
    return PairedDifference.of((forward - mixed) / max(forward.mean(), 1e-12))
