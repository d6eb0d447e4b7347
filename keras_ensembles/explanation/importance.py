"""Permutation importance: the loss that shuffling one input adds."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from keras_ensembles.data.schema import Schema
from keras_ensembles.targets.outputs import Outputs, concatenate_outputs
from keras_ensembles.targets.target import Target

MAX_IMPORTANCE_COLUMNS = 300
_MAX_LOSS = 10.0  # One row's loss is capped, so that no single row decides.
_CELLS_PER_BATCH = 2_000_000


class HeldOutRows(NamedTuple):
    """Rows with their labels, and a function that predicts from members that never saw them."""

    rows: pd.DataFrame
    labels: np.ndarray
    predict: Callable[[pd.DataFrame], Outputs]


def has_importances(schema: Schema) -> bool:
    """A heat map explains a file, so importances are for runs with some other input."""
    return len(schema.columns) > len(schema.files)


def permutation_importance(
    parts: Iterable[HeldOutRows], names: Sequence[str], target: Target
) -> pd.DataFrame:
    """Returns a row per input, the most important first. Correlated inputs share importance."""
    added = np.hstack([_added_losses(part, names, target) for part in parts])
    table = pd.DataFrame({"column": list(names), "importance": added.mean(axis=1)})
    table["standard_error"] = added.std(axis=1) / np.sqrt(added.shape[1])
    return table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)


def _added_losses(part: HeldOutRows, names: Sequence[str], target: Target) -> np.ndarray:
    """Returns an array `[input, row]` of the loss that shuffling each input adds to each row."""
    rows, labels, _ = part
    # Each row takes its value from the one before it in a random cycle, and so never keeps its own.
    order, donors = np.random.RandomState(0).permutation(len(rows)), np.empty(len(rows), int)
    donors[order] = np.roll(order, 1)

    outputs = predict_variants(part, [{name: rows[name].array[donors]} for name in names])
    losses = target.per_example_loss(outputs, np.concatenate([labels] * (len(names) + 1)))
    losses = np.minimum(losses, _MAX_LOSS).reshape(-1, len(rows))
    return np.asarray(losses[1:] - losses[0])


def predict_variants(part: HeldOutRows, edits: Sequence[Mapping[str, object]]) -> Outputs:
    """Predicts the rows as they are, and then with the columns of each edit."""

    def edited(columns: Mapping[str, object]) -> pd.DataFrame:
        copy = part.rows.copy()
        for name, values in columns.items():
            copy[name] = values
        return copy

    variants, step = [{}, *edits], max(_CELLS_PER_BATCH // part.rows.size, 1)
    batches = (variants[start : start + step] for start in range(0, len(variants), step))
    return concatenate_outputs([part.predict(pd.concat(map(edited, x))) for x in batches])
