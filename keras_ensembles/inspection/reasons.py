"""Why a row got its answer: how it changes when one column takes its usual values instead."""

import numpy as np
import pandas as pd

from keras_ensembles.data.schema import CATEGORY, DATE
from keras_ensembles.ensemble.predictor import Predictor

_MOST_REASONS = 10


def row_reasons(
    predictor: Predictor, name: str, row: pd.DataFrame, typed: pd.Series
) -> pd.DataFrame:
    """The columns that weigh most, first. An `effect` above zero supports the answer."""
    columns, target = predictor.schema.columns, predictor.target
    usual = [
        list(column.typical) or ["" if column.kind == CATEGORY else np.nan] for column in columns
    ]
    starts = np.cumsum([1, *map(len, usual)])
    variants = {
        column.name: np.repeat(row[column.name].to_numpy(), starts[-1]) for column in columns
    }
    for column, values, start in zip(columns, usual, starts, strict=False):
        others = pd.to_datetime(values, unit="D") if column.kind == DATE else values
        variants[column.name][start : start + len(values)] = others
    outputs = predictor.answer(predictor.encoder.encode(pd.DataFrame(variants)))
    support, (key, answers) = target.support(outputs), next(iter(target.columns(outputs).items()))
    table = pd.DataFrame({
        "input": name,
        key: [answers[0]] * len(columns),
        "column": predictor.schema.names(),
        "value": typed.to_numpy(),
        "effect": support[0] - np.add.reduceat(support, starts[:-1]) / np.diff(starts),
    })  # fmt: skip
    return table.sort_values("effect", key=abs, ascending=False, kind="stable")[:_MOST_REASONS]
