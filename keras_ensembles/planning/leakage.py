"""Looks for label leakage: a file's format, or a single column, that gives the label away."""

import warnings
from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.feature_selection import f_classif
from sklearn.tree import DecisionTreeRegressor

from keras_ensembles.data.dataset import Dataset
from keras_ensembles.data.formatting import format_flag
from keras_ensembles.data.inputs.kinds import inputs_for_encoder
from keras_ensembles.data.splitting import Splitter
from keras_ensembles.data.tables.follow_up import follow_up_warnings
from keras_ensembles.targets.target import Target

_MIN_EXAMPLES = 16
_MAX_EXAMPLES = 1000
_MAX_COLUMNS = 300
_MAX_FINDINGS = 5
_MIN_EXAMPLES_OF_LABEL = 5  # A rarer label could follow from anything by chance.
_SPLITTER = Splitter(count=4)
# A file property should explain none of a label's variance, so this share is reported.
_FILE_LEAKAGE_THRESHOLD = 0.4
# A measurement can be a strong predictor by nature. It may leave only this share of what
# another column may leave unexplained, as a value that was computed from the label does. It is
# compared with the labels' ranks, so that a skewed target's tail does not hide it.
_MEASUREMENT_TOLERANCE = 0.3
_MAX_CODES = 10  # A numerical column with more values than this is a measurement.
_FILE_PROPERTIES = {"size": ["width", "height"], "format": ["format"], "colour mode": ["mode"]}


def find_leakage(
    dataset: Dataset, rows: pd.DataFrame, target: Target, groups: np.ndarray
) -> list[str]:
    """Returns a warning for each likely leak in the training split, whose inputs are `rows`."""
    one_per_group = np.unique(groups, return_index=True)[1]
    sample = np.random.RandomState(0).permutation(one_per_group)[:_MAX_EXAMPLES]
    if len(sample) < _MIN_EXAMPLES:
        return []
    labels = dataset.train.labels[sample]
    targets = target.head.regression_targets(labels, target.output_size)[:, : len(target.names)]
    differs = np.abs(targets - np.median(targets, axis=0)) > 1e-9
    is_common = differs.sum(axis=0) >= _MIN_EXAMPLES_OF_LABEL
    findings = follow_up_warnings(dataset)

    if (file_info := dataset.train.file_info) is not None:
        noun = "images" if dataset.image_size else "files"
        for description, columns in _FILE_PROPERTIES.items():
            if columns[0] not in file_info:
                continue
            errors, variances = _tree_errors(file_info.iloc[sample][columns], targets, None)
            explained = np.where(is_common, 1 - errors / variances, 0)
            if explained.max() >= _FILE_LEAKAGE_THRESHOLD:
                findings.append(
                    f"Shortcut: the {noun}' {description} alone nearly gives "
                    f"{target.names[explained.argmax()]!r} away. They may come from different "
                    f"sources, so expect less on new ones. Take every label's {noun} from the "
                    "same sources."
                )

    if len(dataset.schema.columns) > 1 and is_common.any():
        columns_sample = rows.iloc[sample][inputs_for_encoder(dataset.schema, "tabular")]
        strata, ranks = target.strata(labels), stats.rankdata(targets, axis=0)
        for name in _most_predictive(columns_sample, strata):
            if columns_sample[name].dtype.kind == "M" and not target.has_probabilities:
                continue  # A number that follows the date is a trend.
            is_ordered = columns_sample[name].dtype.kind in "fM"
            max_leaves = 2 * len(set(strata)) + 8 * (labels.ndim > 1) if is_ordered else None
            is_measurement = is_ordered and columns_sample[name].nunique() > _MAX_CODES
            explained = ranks if is_measurement else targets
            errors, variances = _tree_errors(
                columns_sample[[name]], explained[:, is_common], max_leaves
            )
            # The classes of one target count together, but each of several labels counts alone.
            unexplained = (
                errors.sum() / variances.sum() if labels.ndim == 1 else min(errors / variances)
            )
            tolerance = _MEASUREMENT_TOLERANCE if is_measurement else 1.0
            if unexplained <= tolerance * (1 - target.leakage_threshold):
                findings.append(
                    f"Shortcut: column {name!r} alone nearly gives the label away. If it is not "
                    "known before the label is, the metrics are too optimistic: pass "
                    f"{format_flag('ignore_columns', name)}."
                )
    return findings[:_MAX_FINDINGS]


def recoded_labels(names: Iterable[str], rows: pd.DataFrame, dataset: Dataset) -> list[str]:
    """Returns those of the named columns that are the label under other names, such as its ID."""
    labels = np.unique(dataset.train.labels, axis=0, return_inverse=True)[1].ravel()
    tabular = set(inputs_for_encoder(dataset.schema, "tabular"))

    def is_recoding(codes: np.ndarray) -> bool:
        pairs = len(set(zip(codes, labels, strict=True)))
        # Where most labels are unique, any column of measurements would match them one to one.
        return len(set(codes)) == len(set(labels)) == pairs <= len(labels) / 2

    return [x for x in names if x in tabular and is_recoding(rows[x].factorize()[0])]


def _rank_codes(cells: pd.DataFrame) -> np.ndarray:
    """Returns each value's rank in its column. A missing value comes before all others."""
    return np.column_stack([cells[name].factorize(sort=True)[0] for name in cells])


def _most_predictive(cells: pd.DataFrame, strata: np.ndarray) -> pd.Index:
    """Returns all columns or, of very many, those with the highest F-statistics."""
    if cells.shape[1] <= _MAX_COLUMNS:
        return cells.columns
    with warnings.catch_warnings(action="ignore"):  # scikit-learn warns about constant columns.
        statistics, _ = f_classif(_rank_codes(cells), strata)
    return cells.columns[np.argsort(-statistics)[:_MAX_COLUMNS]]


def _tree_errors(
    cells: pd.DataFrame, targets: np.ndarray, max_leaves: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Returns a small tree's cross-validated squared error on each target, and their variances."""
    codes, predictions = _rank_codes(cells).astype(float), np.empty(targets.shape)
    for position, name in enumerate(cells):
        if cells[name].dtype.kind == "f" and cells[name].notna().all():
            # Ranks would hide a gap between the classes, in which a split is safe.
            codes[:, position] = (cells[name] - cells[name].median()).clip(-1e30, 1e30)
    for train, test in _SPLITTER.split(groups=np.arange(len(targets))):
        tree = DecisionTreeRegressor(min_samples_leaf=3, max_leaf_nodes=max_leaves, random_state=0)
        tree.fit(codes[train], targets[train])
        predictions[test] = tree.predict(codes[test]).reshape(test.sum(), -1)
    return np.square(predictions - targets).mean(axis=0), targets.var(axis=0) + 1e-12
