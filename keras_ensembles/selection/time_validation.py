"""Decides whether a run is validated forward in time.

Shuffled folds let a model learn from the future. Where the data drift, that flatters every figure,
and favours members that cannot extrapolate.
"""

import itertools
import logging
from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.formatting import listed
from keras_ensembles.data.splitting import Folds, Splitter
from keras_ensembles.data.tables.date_parsing import as_days
from keras_ensembles.data.tables.table_files import column_key
from keras_ensembles.errors import InputError

_log = logging.getLogger(__name__)

_NO_TIME_COLUMN = "none"
_MAX_CANDIDATES = 4
_MIN_ROWS = 40
_MAX_ROWS = 2000
_TREES = 30
_MAX_FEATURES_PER_SPLIT = 50
# Forward validation is clearly worse if its squared error is higher by this factor, and by this
# many standard errors.
_MIN_LOSS_RATIO = 1.15
_MIN_Z_SCORE = 2.5


def requested_time_column(rows: pd.DataFrame, settings: Settings) -> str | None:
    """Returns the input that `--time_column` names, if it names one."""
    if settings.time_column is None or column_key(settings.time_column) == _NO_TIME_COLUMN:
        return None
    ordered = list(rows.select_dtypes(["datetime", "number"]))
    for name in ordered:
        if column_key(name) == column_key(settings.time_column):
            return str(name)
    raise InputError(
        f"--time_column names an input of dates or numbers, or is none. Those inputs are: "
        f"{listed(ordered) or 'none'}. A column that was left out as a row number needs "
        f"--number_columns too. Received: {settings.time_column!r}."
    )


def forward_folds(splitter: Splitter, column: pd.Series, groups: np.ndarray) -> Folds:
    """Returns folds that are consecutive periods of this column. There may be none."""
    times = (as_days(column) if column.dtype.kind == "M" else column).to_numpy(float)
    fold_of = splitter.assign_by_time(times, groups)
    return Folds(int(fold_of.max()) + 1, fold_of, groups, column)


def choose_folds(
    shuffled: Folds,
    rows: pd.DataFrame,
    embed: Callable[[], np.ndarray],
    targets: np.ndarray,
    settings: Settings,
) -> Folds:
    """Returns forward folds if the user asks for them or the data drift, and else `shuffled`.

    Args:
        shuffled: The run's ordinary folds.
        rows: The training inputs.
        embed: Returns a feature vector for each row. It is called only if there are dates.
        targets: The labels as regression targets, `[row, output]`.
        settings: The run's settings.

    Raises:
        InputError: If the requested column cannot give two periods to validate on.
    """
    splitter = Splitter(shuffled.count, settings.seed)
    if name := requested_time_column(rows, settings):
        folds = forward_folds(splitter, rows[name], shuffled.groups) if shuffled.count else shuffled
        if folds.count < 2:
            raise InputError(
                f"--time_column needs at least two folds, and three different times in {name!r}, "
                "each with examples or groups of its own."
            )
        return folds
    if settings.time_column or not shuffled.count or len(rows) < _MIN_ROWS:
        return shuffled

    dates = list(rows.select_dtypes("datetime"))[:_MAX_CANDIDATES]
    candidates = [forward_folds(splitter, rows[name], shuffled.groups) for name in dates]
    if not (candidates := [folds for folds in candidates if folds.count > 1]):
        return shuffled
    embedding = embed()
    ratios = {folds: _loss_ratio(folds, embedding, targets, settings.seed) for folds in candidates}
    if max(ratios.values()) < _MIN_LOSS_RATIO:
        return shuffled
    folds = max(ratios, key=ratios.__getitem__)
    _log.info(
        "Later rows differ from earlier ones by %r, so the run is validated forward in time. If "
        "new rows will not be later than these, pass --time_column=none.",
        folds.time_column,
    )
    return folds


def _loss_ratio(folds: Folds, embedding: np.ndarray, targets: np.ndarray, seed: int) -> float:
    """Returns how much worse a forest predicts from the past than from rows of any time.

    Both forests get equally many rows, and predict each half of each period in turn. A
    difference that could be chance gives a ratio of 1.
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
    if len(forward) < 2:
        return 1.0
    gaps = forward - mixed
    is_significant = gaps.mean() > _MIN_Z_SCORE * gaps.std(ddof=1) / np.sqrt(len(gaps))
    return float(forward.mean() / max(mixed.mean(), 1e-12)) if is_significant else 1.0
