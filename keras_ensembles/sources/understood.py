"""A few lines on what was read, in which a user can spot a misreading."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_ensembles.sources.labelled import Dataset, Layout

_MOST_NAMES = 12


def understood(
    dataset: Dataset, layout: Layout, columns: Iterable[str], findings: Sequence[str]
) -> dict[str, str]:
    """Each line by its heading. `columns` are those that the encoder was offered."""
    counts = np.bincount(dataset.train.labels, minlength=len(dataset.class_names))
    unused = {
        name: "dates, which this recipe cannot use"
        for name in columns
        if name not in layout.columns
    }
    black, white = dataset.settled.get("pixel_range") or (0, 255)
    lines = {
        "Classes": _listed(
            f"{n} ({c:,})" for n, c in zip(dataset.class_names, counts, strict=True)
        ),
        "Test split": dataset.test and f"{len(dataset.test.labels):,} examples",
        "Label column": dataset.label_column,
        "Numbers": _listed(layout.numbers),
        "Dates": _listed(layout.dates),
        "Categories": _listed(layout.texts),
        "Left out": _listed(
            f"{name} ({why})" for name, why in {**dataset.left_out, **unused}.items()
        ),
        "Images": layout.shape
        and f"{' × '.join(map(str, layout.shape))}, from black at {black:g} to white at {white:g}",
        "Repeats": "; ".join(findings) or (not dataset.published and "none found"),
    }
    return {heading: str(text) for heading, text in lines.items() if text}


def _listed(names: Iterable[str]) -> str:
    every = list(names)
    more = len(every) - _MOST_NAMES
    return ", ".join(every[:_MOST_NAMES]) + f" and {more:,} more" * (more > 0)


def row_texts(raw: Any) -> list[str]:
    """A table's rows in brief, under their line numbers. Images have none."""
    if not isinstance(raw, pd.DataFrame):
        return []
    cells = raw.iloc[:, :8].map(
        lambda x: "" if pd.isna(x) else f"{x:g}" if isinstance(x, float) else str(x)[:30]
    )
    place = "line" if "separator" in raw.attrs else "row"
    return [
        f"{place} {line}: " + "; ".join(f"{name} = {cell}" for name, cell in row.items())
        for line, row in cells.iterrows()
    ]
