"""Splits one prediction into a Shapley value for each column, and for each word of a text.

The parts of the row are put into a typical row one at a time, in several random orders. So the
values add up to the difference between this prediction and the typical one.
"""

import numpy as np
import pandas as pd

from keras_ensembles.data.inputs.kinds import INPUT_KINDS
from keras_ensembles.data.schema import TEXT
from keras_ensembles.prediction.predictor import Predictor
from keras_ensembles.targets.rules import Rules

OTHERS = "(all others)"
_MAX_ATTRIBUTIONS = 10
_MAX_ORDERS, _MAX_VARIANTS, _MAX_TEXT_VARIANTS = 24, 2000, 100


def row_attributions(
    predictor: Predictor,
    name: str,
    row: pd.DataFrame,
    cells: pd.Series,
    index: int | None,
    rules: Rules,
) -> pd.DataFrame:
    """Returns the columns and words with the largest effects, and the sum of the others.

    Args:
        predictor: The run's predictor.
        name: The row's name in the output.
        row: A data frame of one parsed row.
        cells: The same row as the user typed it.
        index: The output to explain. None stands for the decision, or else for the prediction.
        rules: The decision rules.
    """
    schema, target = predictor.schema, predictor.target
    values = {column.name: row[column.name].iloc[0] for column in schema.columns}
    parts = [
        (column.name, part)
        for column, cell in zip(schema.columns, cells, strict=True)
        for part in INPUT_KINDS[column.kind].parts(values[column.name], cell)
    ]
    budget = _MAX_TEXT_VARIANTS if schema.names(TEXT) else _MAX_VARIANTS
    random, draws = (
        np.random.default_rng(0),
        int(np.clip(budget // (2 * len(parts)), 1, _MAX_ORDERS)),
    )
    places = random.permuted(np.tile(np.arange(len(parts)), (draws, 1)), axis=1)
    places = np.vstack([places, len(parts) - 1 - places])  # Each order is also taken backwards.
    is_kept = places[:, None] < np.arange(len(parts) + 1)[:, None]

    variants, owners = {}, np.array([owner for owner, _ in parts])
    for column in schema.columns:
        kind, value = INPUT_KINDS[column.kind], values[column.name]
        shares = np.tile((random.permutation(draws) + 0.5) / draws, 2)
        variants[column.name] = np.fromiter(
            (
                kind.with_parts(value, column, kept, share)
                for order, share in zip(is_kept[..., owners == column.name], shares, strict=True)
                for kept in order
            ),
            object,
        )
    frame = pd.DataFrame(variants).astype(row.dtypes[list(variants)])
    outputs = predictor.predict(predictor.preprocessor.encode(frame))
    outputs, own = rules.apply(outputs), len(parts)  # Every order ends in the row itself.
    if index is None:
        chosen = outputs.get(
            "decision_index", outputs.get("label_index", outputs["scores"].argmax(1))
        )
        index = int(chosen[own])
    scores = outputs["scores"][:, index].astype(float).reshape(len(places), -1)
    effects = np.take_along_axis(np.diff(scores), places, axis=1).mean(axis=0)

    table = pd.DataFrame(parts, columns=["column", "value"]).assign(effect=effects)
    table = table.sort_values("effect", key=abs, ascending=False, kind="stable", ignore_index=True)
    if len(table) > _MAX_ATTRIBUTIONS:
        rest = table["effect"][_MAX_ATTRIBUTIONS - 1 :].sum()
        table = table[:_MAX_ATTRIBUTIONS].copy()
        table.iloc[-1] = pd.Series([OTHERS, "", rest], table.columns)
    key, predictions = next(iter(target.columns(outputs).items()))
    table.insert(0, key, [predictions[own]] * len(table))
    table.insert(0, "input", name)
    unit = f"probability of {target.names[index]}" if target.has_probabilities else target.names[0]
    return table.assign(unit=unit, typical=scores[:, 0].mean(), total=scores[0, -1])
