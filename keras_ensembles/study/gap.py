"""How much of the ensembles paper is measured, and how far from its figures."""

import pandas as pd

from keras_ensembles.study import outputs
from keras_ensembles.study.accuracy import accuracy_by_seed
from keras_ensembles.study.published import own_accuracies
from keras_ensembles.study.results import Results

_CELL = ["dataset", "row", "samples_per_class"]


def by_table(results: Results) -> pd.DataFrame:
    """Differences in points. The last line counts a cell once, if two tables print it."""
    cells = own_accuracies()
    ours = [accuracy_by_seed(results, *cell).mean() for cell in cells[_CELL].to_numpy()]
    cells = cells.assign(gap=ours - cells["mean"])
    parts = [*cells.groupby("table"), ("All, each cell once", cells.drop_duplicates(_CELL))]
    return pd.DataFrame(_line(str(name), part["gap"]) for name, part in parts)


def _line(name: str, gaps: pd.Series) -> dict[str, str]:
    return {
        "Table": name,
        "Cells measured": f"{gaps.count()} of {len(gaps)}",
        "Below the published": str((gaps < 0).sum()) if gaps.count() else outputs.NOTHING,
        "Mean": outputs.signed(gaps.mean()),
        "Lowest": outputs.signed(gaps.min()),
        "Highest": outputs.signed(gaps.max()),
    }
