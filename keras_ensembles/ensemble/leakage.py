"""Whether the label follows from what should not matter: a file's form, or one column alone."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_selection import f_classif
from sklearn.tree import DecisionTreeRegressor

from keras_ensembles.data.examples import Dataset
from keras_ensembles.data.schema import TEXT
from keras_ensembles.targets.target import Target

_LEAST_EXAMPLES, _MOST_EXAMPLES, _MOST_COLUMNS = 16, 1000, 300
_FOLDS = 4
_BY_FILES_FROM = 0.4  # The share of one label's variance. A file's form should explain none.
_FORMS = {"size": ["width", "height"], "format": ["format"], "colour mode": ["mode"]}


def find_leakage(dataset: Dataset, raw: Any, target: Target, groups: np.ndarray) -> list[str]:
    rows = np.random.RandomState(0).permutation(np.unique(groups, return_index=True)[1])[
        :_MOST_EXAMPLES
    ]
    labels, given = dataset.train.labels[rows], dataset.train.given
    if len(rows) < _LEAST_EXAMPLES:
        return []
    wanted = target.head.regression_targets(labels, target.output_size)[:, : len(target.names)]
    # A label of a few examples could follow from anything by chance.
    common = (np.abs(wanted - np.median(wanted, axis=0)) > 1e-9).sum(axis=0) >= 5
    found = []
    if dataset.side and given is not None:
        for form, columns in _FORMS.items():
            errors, variances = _unexplained(given.iloc[rows][columns], wanted, None)
            shares = np.where(common, 1 - errors / variances, 0)
            if shares.max() >= _BY_FILES_FROM:
                found.append(
                    f"Shortcut: the images' {form} alone nearly gives "
                    f"{target.names[shares.argmax()]!r} away. They may come from different "
                    "sources, so expect less on new ones. Take every label's images from the same "
                    "sources."
                )
    elif not dataset.side and raw.shape[1] > 1 and common.any():
        for name in _suspects(
            raw.iloc[rows].drop(columns=list(dataset.schema.names(TEXT))), target.strata(labels)
        ):
            leaves = (
                2 * len(set(target.strata(labels))) + 8 * (labels.ndim > 1)
                if raw[name].dtype.kind in "fM"
                else None
            )
            errors, variances = _unexplained(raw.iloc[rows][[name]], wanted[:, common], leaves)
            # Classes are one answer, and each tag is its own.
            share = 1 - (
                errors.sum() / variances.sum() if labels.ndim == 1 else min(errors / variances)
            )
            if share >= target.leakage_threshold:
                found.append(
                    f"Shortcut: column {name!r} alone nearly gives the label away. If it is not "
                    f"known before the label is, the figures flatter: pass --ignore_columns={name}."
                )
    return found[:5]


def _codes(cells: pd.DataFrame) -> np.ndarray:
    """Ranks, with a blank before all values."""
    return np.column_stack([cells[name].factorize(sort=True)[0] for name in cells])


def _suspects(cells: pd.DataFrame, strata: np.ndarray) -> pd.Index:
    if cells.shape[1] <= _MOST_COLUMNS:
        return cells.columns
    with warnings.catch_warnings(action="ignore"):  # Of constant columns.
        return cells.columns[np.argsort(-f_classif(_codes(cells), strata)[0])[:_MOST_COLUMNS]]


def _unexplained(cells: pd.DataFrame, wanted: np.ndarray, leaves: int | None) -> tuple[Any, Any]:
    """For each output, a small tree's held-out squared error, and the variance."""
    codes, errors, fold_of = _codes(cells), np.empty(wanted.shape), np.arange(len(wanted)) % _FOLDS
    for own in (fold_of == fold for fold in range(_FOLDS)):
        tree = DecisionTreeRegressor(min_samples_leaf=3, max_leaf_nodes=leaves, random_state=0)
        errors[own] = (
            tree.fit(codes[~own], wanted[~own]).predict(codes[own]).reshape(own.sum(), -1)
            - wanted[own]
        )
    return (errors**2).mean(axis=0), wanted.var(axis=0) + 1e-12
