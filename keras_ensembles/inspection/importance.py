"""How much each column of a table matters: the loss that shuffling it adds."""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from keras_ensembles.targets.target import Outputs, Target, concatenate_outputs

_MOST_LOSS = 10.0  # Of one row, so that no single row decides.
_CELLS_AT_ONCE = 2_000_000
# Rows, their labels, and the answers of members that never saw them.
Unseen = tuple[pd.DataFrame, np.ndarray, Callable[[pd.DataFrame], Outputs]]


def column_importance(
    parts: Iterable[Unseen], columns: Iterable[str], target: Target
) -> pd.DataFrame:
    """Most important first. Columns that stand in for each other share their importance."""
    names = list(columns)
    added = np.hstack([_added_losses(*part, names, target) for part in parts])
    table = pd.DataFrame({
        "column": names,
        "importance": added.mean(axis=1),
        "standard_error": added.std(axis=1) / np.sqrt(added.shape[1]),
    })  # fmt: skip
    return table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)


def _added_losses(
    rows: pd.DataFrame,
    labels: np.ndarray,
    answer: Callable[[pd.DataFrame], Outputs],
    names: list[str],
    target: Target,
) -> np.ndarray:
    """`[column, row]`."""
    order, donors = np.random.RandomState(0).permutation(len(rows)), np.empty(len(rows), int)
    donors[order] = np.roll(order, 1)

    def shuffled(name: str | None) -> pd.DataFrame:
        copy = rows.copy()
        if name is not None:
            copy[name] = rows[name].array[donors]
        return copy

    variants, step = [None, *names], max(_CELLS_AT_ONCE // rows.size, 1)
    batches = (
        pd.concat(map(shuffled, variants[at : at + step])) for at in range(0, len(variants), step)
    )
    losses = target.per_example_loss(
        concatenate_outputs(list(map(answer, batches))), np.concatenate([labels] * len(variants))
    )
    losses = np.minimum(losses, _MOST_LOSS).reshape(len(variants), len(rows))
    return np.asarray(losses[1:] - losses[0])
