"""Why a row got its answer: how it changes with a column's usual values, or without a word."""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from keras_ensembles.data.schema import CATEGORY, DATE, TEXT, Column
from keras_ensembles.ensemble.predictor import Predictor

_MOST_REASONS = 10
_MOST_PASSAGES = 30  # A longer text is left out several words at a time.


def row_attributions(
    predictor: Predictor, name: str, row: pd.DataFrame, typed: pd.Series
) -> pd.DataFrame:
    """The columns and words that weigh most, first. An `effect` above zero supports the answer."""
    changes = [
        (column.name, *change)
        for column, cell in zip(predictor.schema.columns, typed, strict=True)
        for change in _changes(column, row[column.name].iloc[0], cell)
    ]
    columns, shown, others = zip(*changes, strict=True)
    starts, target = np.cumsum([1, *map(len, others)]), predictor.target
    variants = {column: np.repeat(row[column].to_numpy(), starts[-1]) for column in row}
    for column, values, start in zip(columns, others, starts, strict=False):
        variants[column][start : start + len(values)] = values
    outputs = predictor.predict(predictor.encoder.encode(pd.DataFrame(variants)))
    support, (key, answers) = (
        target.explained_score(outputs),
        next(iter(target.columns(outputs).items())),
    )
    table = pd.DataFrame({
        "input": name,
        key: [answers[0]] * len(columns),
        "column": columns,
        "value": shown,
        "effect": support[0] - np.add.reduceat(support, starts[:-1]) / np.diff(starts),
    })  # fmt: skip
    return table.sort_values("effect", key=abs, ascending=False, kind="stable")[:_MOST_REASONS]


def _changes(column: Column, value: Any, typed: Any) -> Iterator[tuple[Any, Any]]:
    """What is taken away, and the cells that stand in its place."""
    if column.kind != TEXT:
        usual = list(column.typical) or ["" if column.kind == CATEGORY else np.nan]
        yield typed, pd.to_datetime(usual, unit="D") if column.kind == DATE else usual
        return
    words = re.findall(r"\S+\s*" if " " in value else ".", value) or [""]
    step = math.ceil(len(words) / _MOST_PASSAGES)
    for at in range(0, len(words), step):
        yield (
            "".join(words[at : at + step]).strip(),
            ["".join(words[:at] + words[at + step :]).strip()],
        )
