"""Permutation importance: the loss that shuffling one input adds."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from keras_ensembles.data.schema import IMAGE, Schema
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
    """A heat map explains an image, so importances are for runs with some other input."""
    return len(schema.columns) > len(schema.names(IMAGE))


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
    rows, labels, predict = part
    # Each row takes its value from the one before it in a random cycle, and so never keeps its own.
    order, donors = np.random.RandomState(0).permutation(len(rows)), np.empty(len(rows), int)
    donors[order] = np.roll(order, 1)

    def shuffled(name: str | None) -> pd.DataFrame:
        copy = rows.copy()
        if name is not None:
            copy[name] = rows[name].array[donors]
        return copy

    variants, step = [None, *names], max(_CELLS_PER_BATCH // rows.size, 1)
    batches = (variants[start : start + step] for start in range(0, len(variants), step))
    outputs = concatenate_outputs([predict(pd.concat(map(shuffled, x))) for x in batches])
    losses = target.per_example_loss(outputs, np.concatenate([labels] * len(variants)))
    losses = np.minimum(losses, _MAX_LOSS).reshape(len(variants), len(rows))
    return np.asarray(losses[1:] - losses[0])
