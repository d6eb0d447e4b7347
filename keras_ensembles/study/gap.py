"""Compares our accuracies with those that the ensembles paper publishes."""

import pandas as pd

from keras_ensembles.study import outputs
from keras_ensembles.study.accuracy import accuracy_by_seed
from keras_ensembles.study.published import paper_accuracies
from keras_ensembles.study.results import Results

_CELL_COLUMNS = ["dataset", "row", "samples_per_class"]


def by_table(results: Results) -> pd.DataFrame:
    """Summarises the differences in percentage points, for each table and then for all."""
    cells = _compared_cells(results)
    groups = [*cells.groupby("table"), ("All, each cell once", distinct_cells(results))]
    return pd.DataFrame(_summary_row(str(name), group["gap"]) for name, group in groups)


def distinct_cells(results: Results) -> pd.DataFrame:
    """Returns each published cell once, even if two of the paper's tables print it."""
    return _compared_cells(results).drop_duplicates(_CELL_COLUMNS)


def _compared_cells(results: Results) -> pd.DataFrame:
    """Returns the published cells, with our mean accuracy and its `gap` to the published `mean`."""
    cells = paper_accuracies()
    measured = [accuracy_by_seed(results, *cell).mean() for cell in cells[_CELL_COLUMNS].to_numpy()]
    return cells.assign(measured=measured, gap=measured - cells["mean"])


def _summary_row(name: str, gaps: pd.Series) -> dict[str, str]:
    return {
        "Table": name,
        "Cells measured": f"{gaps.count()} of {len(gaps)}",
        "Below the published": str((gaps < 0).sum()) if gaps.count() else outputs.NOTHING,
        "Mean": outputs.signed(gaps.mean()),
        "Lowest": outputs.signed(gaps.min()),
        "Highest": outputs.signed(gaps.max()),
    }
