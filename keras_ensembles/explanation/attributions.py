"""Explains one prediction by replacing each column with typical values, or removing a word."""

import numpy as np
import pandas as pd

from keras_ensembles.data.inputs.kinds import INPUT_KINDS
from keras_ensembles.prediction.predictor import Predictor
from keras_ensembles.targets.inspectors.kinds import inspector

_MAX_ATTRIBUTIONS = 10


def row_attributions(
    predictor: Predictor, name: str, row: pd.DataFrame, cells: pd.Series
) -> pd.DataFrame:
    """Returns the columns and words with the largest effects, which are positive in support.

    Args:
        predictor: The run's predictor.
        name: The row's name in the output.
        row: A data frame of one parsed row.
        cells: The same row as the user typed it.
    """
    changes = [
        (column.name, removed, replacements)
        for column, cell in zip(predictor.schema.columns, cells, strict=True)
        for removed, replacements in INPUT_KINDS[column.kind].replacements(
            row[column.name].iloc[0], cell, column
        )
    ]
    columns, removed, replacements = zip(*changes, strict=True)
    # The first variant is the row itself, and each change then has a variant per replacement.
    starts = np.cumsum([1, *map(len, replacements)])
    variants = {column: np.repeat(row[column].to_numpy(), starts[-1]) for column in row}
    for column, values, start in zip(columns, replacements, starts, strict=False):
        variants[column][start : start + len(values)] = values
    outputs = predictor.predict(predictor.preprocessor.encode(pd.DataFrame(variants)))

    scores = inspector(predictor.target).explained_score(outputs)
    key, predictions = next(iter(predictor.target.columns(outputs).items()))
    table = pd.DataFrame({
        "input": name,
        key: [predictions[0]] * len(columns),
        "column": columns,
        "value": removed,
        "effect": scores[0] - np.add.reduceat(scores, starts[:-1]) / np.diff(starts),
    })  # fmt: skip
    return table.sort_values("effect", key=abs, ascending=False, kind="stable")[:_MAX_ATTRIBUTIONS]
