"""Presents the effects that a run stores, as a table and in sentences."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from keras_ensembles.data.formatting import format_number
from keras_ensembles.data.schema import NUMBER, Schema
from keras_ensembles.errors import InputError, unknown_name
from keras_ensembles.targets.outputs import ReportData
from keras_ensembles.targets.rules import Rules
from keras_ensembles.targets.spellings import label_indices
from keras_ensembles.targets.target import Target

_KEYS = ("prediction", "low", "high")
_MAX_SHOWN = 6


class Effect(NamedTuple):
    """One column's rows of the table, the name of what they predict, and a sentence on them."""

    column: str
    rows: pd.DataFrame
    outcome: str
    sentence: str


def label_of_interest(target: Target, label: object, rules: Rules = Rules()) -> int | None:  # noqa: B008
    """Returns the output that is asked about, if the user, a rule or the target singles one out."""
    if label is not None:
        if not target.has_probabilities:
            raise InputError(
                f"--label is for classes and tags, and this run predicts {target.description}."
            )
        if (index := int(label_indices(target.names, [str(label)])[0])) < 0:
            raise unknown_name("class or tag", str(label), target.names)
        return index
    if len(target.names) == 1:
        return 0
    if len(target.names) > 2 or rules.label_of_interest is not None:
        return rules.label_of_interest if len(target.names) == 2 or rules.recall else None
    counts = np.reshape(getattr(target.calibration, "positives", ()), (-1, 2)).sum(axis=0)
    return int(counts[1] <= counts[0])


def explained_label(target: Target, rules: Rules) -> int | None:
    """Returns the output that a row's reasons are for. None stands for its own prediction."""
    positives = getattr(target.calibration, "positives", ())
    is_rare = (
        target.kind == "class" and len(positives) and target.is_imbalanced(np.argmax(positives, 1))
    )
    return label_of_interest(target, None, rules) if is_rare or rules.recall else None


def effects_table(
    data: ReportData, schema: Schema, target: Target, index: int | None
) -> pd.DataFrame:
    """Returns the effects on one output. Without one, it has all of them, and a column `label`."""
    if "effects_column" not in data:
        raise InputError(
            "This run holds no effects. `train` measures them on its folds, for up to 300 columns "
            "of numbers, categories and dates. A run of an earlier release must be trained again."
        )
    if index is None:
        tables = (
            effects_table(data, schema, target, at).assign(label=x)
            for at, x in enumerate(target.names)
        )
        return pd.concat(tables, ignore_index=True)
    columns, numbers = data["effects_column"].tolist(), schema.names(NUMBER)
    values = [
        float(x) if k in numbers else x
        for k, x in zip(columns, data["effects_value"].tolist(), strict=True)
    ]
    estimates = {key: data[f"effects_{key}"][:, index] for key in _KEYS}
    table = pd.DataFrame({"column": columns, "value": pd.Series(values, dtype=object)} | estimates)
    table.attrs["label"] = target.names[index]
    return table


def strongest_effects(
    data: ReportData, schema: Schema, target: Target, index: int | None
) -> list[Effect]:
    """Returns the columns with the largest clear effects, each on the output that it moves most."""
    if "effects_column" not in data:
        return []
    table = effects_table(data, schema, target, index)
    table = table if "label" in table else table.assign(label=table.attrs["label"])
    curves = [rows for _, rows in table.groupby(["column", "label"], sort=False)]
    clear = [rows for rows in curves if rows["low"].max() > rows["high"].min()]
    by_column: dict[str, Effect] = {}
    for rows in sorted(clear, key=lambda rows: rows["high"].min() - rows["low"].max()):
        by_column.setdefault(rows["column"].iloc[0], _described(rows, target))
    return list(by_column.values())[:_MAX_SHOWN]


def _described(rows: pd.DataFrame, target: Target) -> Effect:
    def amount(value: float) -> str:
        return f"{value:.0%}" if target.has_probabilities else format_number(value, 3)

    def place(row: pd.Series) -> str:
        value = (
            format_number(row["value"]) if isinstance(row["value"], float) else repr(row["value"])
        )
        interval = f"{amount(row['low'])} to {amount(row['high'])}"
        return f"{amount(row['prediction'])} ({interval}) where {row['column']} is {value}"

    name = rows["label"].iloc[0]
    outcome = f"chance of {name!r}" if target.has_probabilities else f"mean {name}"
    highest, lowest = rows.loc[rows["low"].idxmax()], rows.loc[rows["high"].idxmin()]
    return Effect(
        highest["column"], rows, outcome, f"The {outcome} is {place(highest)}, and {place(lowest)}."
    )
