"""Metrics for each value of a column, and a search for values on which the model is weak."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import scipy

from keras_ensembles.data.dataset import Split
from keras_ensembles.data.examples import take_rows
from keras_ensembles.data.formatting import format_number
from keras_ensembles.data.tables.number_parsing import parse_number
from keras_ensembles.data.tables.table_files import column_key
from keras_ensembles.errors import InputError, unknown_name
from keras_ensembles.targets.inspectors.kinds import inspector
from keras_ensembles.targets.metric_types import Metrics, named
from keras_ensembles.targets.outputs import Outputs
from keras_ensembles.targets.spellings import label_key
from keras_ensembles.targets.target import Target

# A scorer takes some examples' outputs, labels and groups, and returns their metrics.
Scorer = Callable[[Outputs, np.ndarray, np.ndarray | None], Metrics]

_EMPTY = "(empty)"
_MAX_VALUES = 1000
_MAX_CODES = 30  # A column of numbers with more values than this is cut into quartiles.
_MAX_SEARCHED_VALUES = 100
_MAX_SEARCHED_COLUMNS = 300
_MIN_GROUP_SIZE = 8
_SIGNIFICANCE = 0.02  # This is the chance of naming any value, if none is weaker than the rest.
_MIN_ERROR_RATIO = 1.5
_MAX_FINDINGS = 5


def metrics_by_value(
    split: Split, column: str, outputs: Outputs, groups: np.ndarray | None, score: Scorer
) -> dict[str, Metrics]:
    """Returns the metrics of the examples with each value of a column, which need be no input."""
    values = column_values(split, column)
    by_value = {}
    for value in values.categories:
        rows = np.flatnonzero(values == value)
        own_groups = None if groups is None else groups[rows]
        by_value[value] = score(take_rows(outputs, rows), split.labels[rows], own_groups)
    return by_value


def column_values(split: Split, column: str) -> pd.Categorical:
    """Returns the value by which each example is grouped, or raises an InputError."""
    if split.all_cells is None:
        raise InputError(
            "--by needs a table with that column. For images, pass a CSV file of their paths, "
            "their labels and the column."
        )
    headings = {column_key(str(heading)): heading for heading in split.all_cells}
    if column_key(column) not in headings:
        raise unknown_name("column for --by,", column, map(str, split.all_cells))
    values = _categories(split.all_cells[headings[column_key(column)]], cuts_numbers=True)
    if len(values.categories) > _MAX_VALUES:
        raise InputError(
            f"Column {column!r} has {len(values.categories):,} values, and --by takes up to "
            f"{_MAX_VALUES:,}. Choose another."
        )
    return values


def weak_groups(
    split: Split, outputs: Outputs, groups: np.ndarray | None, target: Target
) -> list[Metrics]:
    """Returns the categories whose errors are clearly larger than the other examples' errors.

    Each is tested against the rest, with Bonferroni's correction for the number of tests.
    Near-duplicates and the examples of one subject count once. Where guessing does worse, as with
    a higher base rate of a rare class, the model may do worse by the same factor.
    """
    if split.all_cells is None:
        return []
    errors, guessing_error = (
        inspector(target).errors(outputs, split.labels),
        inspector(target).guessing_error,
    )
    groups = np.arange(len(errors)) if groups is None else groups
    tests = []
    for column in list(split.all_cells)[:_MAX_SEARCHED_COLUMNS]:
        cells = split.all_cells[column].astype(str)
        if not 1 < cells.nunique() <= 2 * _MAX_SEARCHED_VALUES:
            continue
        values = _categories(cells, cuts_numbers=False)
        if len(values.categories) > _MAX_SEARCHED_VALUES:
            continue
        table = pd.DataFrame({"group": groups, "code": values.codes, "error": errors})
        table = table.drop_duplicates(["group", "code"])
        for code, value in enumerate(values.categories):
            is_own = table["code"].to_numpy() == code
            own, rest = (table["error"].to_numpy()[rows] for rows in (is_own, ~is_own))
            if min(len(own), len(rest)) >= _MIN_GROUP_SIZE:
                harder, easier = (
                    guessing_error(split.labels[x]) for x in (values == value, values != value)
                )
                difficulty = max(harder / easier, 1) if easier else 1
                is_large = own.mean() > _MIN_ERROR_RATIO * difficulty * rest.mean()
                p_value = _p_value(own, rest, difficulty) if is_large else 1.0
                tests.append((p_value, str(column), value, values == value))

    def metric(rows: np.ndarray) -> float:
        metrics = target.metrics(take_rows(outputs, rows), split.labels[rows], None)
        return float(metrics[target.metric])

    significant = (test for test in tests if test[0] < _SIGNIFICANCE / len(tests))
    return [
        named({target.metric: metric(rows), f"others_{target.metric}": metric(~rows)})
        | {"column": column, "value": value, "examples": int(rows.sum())}
        for _, column, value, rows in sorted(significant, key=lambda x: x[0])[:_MAX_FINDINGS]
    ]


def _p_value(own: np.ndarray, rest: np.ndarray, difficulty: float) -> float:
    """Fisher's exact test compares mistakes, and the Mann–Whitney test any other errors."""
    if own.dtype == bool:
        expected = min(round(difficulty * rest.sum()), len(rest))
        counts = [[own.sum(), len(own) - own.sum()], [expected, len(rest) - expected]]
        return float(scipy.stats.fisher_exact(counts, "greater").pvalue)
    return float(scipy.stats.mannwhitneyu(own, difficulty * rest, alternative="greater").pvalue)


def _categories(cells: pd.Series, cuts_numbers: bool) -> pd.Categorical:
    """Merges the spellings of a value. Measurements become quartiles, or else all one value."""
    texts = cells.astype(object).where(cells.notna(), "").map(str).str.strip()
    counts = texts.value_counts()
    parsed = {text: parse_number(text) for text in counts.index if text}
    if len(parsed) > _MAX_CODES and all(parsed.values()):
        if not cuts_numbers:
            return pd.Categorical([_EMPTY] * len(texts))
        has_comma = any(np.isnan(x.point) for x in parsed.values() if x)
        values = texts.map({k: x.comma if has_comma else x.point for k, x in parsed.items() if x})
        by_quartile = values.groupby(pd.qcut(values, 4, labels=False, duplicates="drop"))
        lows, highs = (by_quartile.transform(end) for end in ("min", "max"))
        names = (lows.map(format_number) + " to " + highs.map(format_number)).where(
            values.notna(), _EMPTY
        )
        return pd.Categorical(names, names.iloc[np.argsort(values.to_numpy())].unique())
    spellings: dict[str, str] = {"": _EMPTY}
    merged = {text: spellings.setdefault(label_key(text), text) for text in counts.index}
    return pd.Categorical(texts.map(merged))
