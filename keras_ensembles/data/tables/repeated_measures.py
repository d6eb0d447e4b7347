"""Finds a column that numbers or names subjects who were measured again and again."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from keras_ensembles.data.formatting import format_flag
from keras_ensembles.data.tables.duplicate_rows import standardised
from keras_ensembles.data.tables.number_columns import label_numbers
from keras_ensembles.errors import InputError

# These name when or how a subject was measured.
_CONDITION = re.compile(
    r"(?i)(?<![a-z])(time|hour|day|week|month|quarter|year|period|visit|age(?!nt)|treat|dose)"
)
_MIN_SUBJECTS = 8
_MAX_ROWS_PER_SUBJECT = 100
_MAX_SIZE_RATIO = 4
_MAX_COLUMNS = 100
_MAX_P_VALUE = 1e-4
# The subjects' means must vary this many times as much as chance would make them.
_MIN_VARIANCE_RATIO = 1.5
# The label follows a quantity smoothly: the means at neighbouring values correlate by more.
_MAX_AUTOCORRELATION = 0.5


def check_no_repeated_measures(
    rows: pd.DataFrame, labels: pd.Series, settled: Collection[str]
) -> None:
    """Raises `InputError` for a column whose values seem to be subjects with several rows each.

    The table is laid out by such a column, and each of its values shifts the label in a way that
    neither the other columns nor the neighbouring values explain. `settled` are not checked.
    """
    if rows.shape[1] > _MAX_COLUMNS:
        return
    is_distinct = ~rows.assign(**{"": labels.to_numpy()}).duplicated().to_numpy()
    rows, labels = rows[is_distinct], labels[is_distinct]
    numbers = label_numbers(labels)
    target = numbers.rank() if numbers.notna().all() else labels == labels.mode()[0]
    for name in (name for name in rows if name not in settled and _may_be_subjects(rows[name])):
        others = rows.drop(columns=name)
        if _is_laid_out_by(rows[name], others) and _has_own_effects(rows[name], others, target):
            raise InputError(
                f"Column {name!r} seems to identify subjects that were measured several times. "
                f"Pass {format_flag('group_column', name)} to keep each one's rows in one fold. If "
                "new rows will have these same values, name it in --category_columns or "
                "--number_columns."
            )


def _may_be_subjects(values: pd.Series) -> bool:
    if values.dtype.kind == "M" or values.isna().any() or _CONDITION.search(str(values.name)):
        return False
    if values.dtype.kind == "f" and (values % 1).any():
        return False
    sizes = values.value_counts()
    # Subjects have similar numbers of rows, whereas a count or an amount piles up at some values.
    is_even = sizes.max() <= min(_MAX_ROWS_PER_SUBJECT, _MAX_SIZE_RATIO * sizes.median())
    return bool(is_even and _MIN_SUBJECTS <= len(sizes) <= len(values) / 2)


def _is_laid_out_by(subjects: pd.Series, others: pd.DataFrame) -> bool:
    """Returns whether each subject has one row for each visit.

    A number, unlike a category, also counts if its rows are adjacent or share another value.
    """
    if subjects.dtype.kind == "f" and (subjects.diff() != 0).mean() <= 0.5:
        return True
    groups = others.groupby(subjects.to_numpy())
    distinct, sizes = groups.nunique(), groups.size().to_numpy()
    for name in others:
        count = others[name].nunique()
        is_once_each = distinct[name].sum() >= 0.98 * len(others)
        if is_once_each and others[name].dtype.kind != "M" and count <= 2 * sizes.max():
            return True
        is_trait = (
            distinct[name].max() == 1 and others[name].value_counts(normalize=True).max() < 0.8
        )
        if is_trait and subjects.dtype.kind == "f" and count > 1:
            return True
    return False


def _has_own_effects(subjects: pd.Series, others: pd.DataFrame, target: pd.Series) -> bool:
    """Tests by analysis of variance what a linear model of the other columns leaves unexplained."""
    from scipy import stats

    design = np.column_stack(
        [np.ones(len(others)), standardised(others.select_dtypes("number").rank())]
    )
    values = target.to_numpy(float)
    residuals = pd.Series(values - design @ np.linalg.lstsq(design, values)[0])
    groups = residuals.groupby(subjects.to_numpy())
    effects = (groups.mean() * np.sqrt(groups.size())).to_numpy()
    freedom = len(effects) - 1, len(values) - len(effects)
    between = np.square(effects).sum() / freedom[0]
    within = np.square(residuals - groups.transform("mean")).sum() / freedom[1]
    if between <= 1e-9 * values.var() or not values.var():
        return False
    if subjects.dtype.kind == "f":
        roughness = np.square(np.diff(effects)).mean() / 2
        if roughness < (1 - _MAX_AUTOCORRELATION) * between:
            return False
        between = min(between, roughness)
    return bool(between > within * max(stats.f.isf(_MAX_P_VALUE, *freedom), _MIN_VARIANCE_RATIO))
