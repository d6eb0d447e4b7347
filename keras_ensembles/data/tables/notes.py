"""What is odd in a row, beside the training rows."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from keras_ensembles.data.overview import format_number
from keras_ensembles.data.schema import CATEGORY, NUMBER, TEXT, Column, Schema

_MOST_NOTES = 3


def row_notes(rows: pd.DataFrame, schema: Schema) -> tuple[list[str], np.ndarray]:
    """Each row's note, and whether it makes the row unfamiliar."""
    notes: list[list[str]] = [[] for _ in range(len(rows))]
    odd = np.zeros(len(rows), bool)
    for column in schema.columns:
        for mask, text, surprising in _findings(rows[column.name].to_numpy(), column):
            odd |= mask & surprising
            for row in np.flatnonzero(mask):
                notes[row].append(f"{column.name}: {text(rows[column.name].iloc[row])}")
    more = (f"; and {len(x) - _MOST_NOTES} more" * (len(x) > _MOST_NOTES) for x in notes)
    return ["; ".join(x[:_MOST_NOTES]) + rest for x, rest in zip(notes, more, strict=True)], odd


def _findings(
    values: np.ndarray, column: Column
) -> Iterator[tuple[Any, Callable[[Any], str], bool]]:
    blank = values == "" if column.kind in (CATEGORY, TEXT) else pd.isna(values)
    if not column.has_blanks:
        yield (
            blank,
            lambda _: "blank for the first time",
            column.kind != CATEGORY or column.is_closed,
        )
    if column.kind == CATEGORY:
        unseen = ~blank & ~np.array(list(map(set(column.values).__contains__, values)), bool)
        yield unseen, lambda value: f"{value[:40]!r} is unseen", column.is_closed
    elif column.kind == NUMBER and column.span:
        (low, high), span = column.bounds, " to ".join(map(format_number, column.span))
        yield (
            (values < low) | (values > high),
            lambda x: f"{format_number(x)} is far out of range ({span})",
            True,
        )
