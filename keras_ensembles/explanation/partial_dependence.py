"""Estimates how the outcome changes with each column, with intervals for the true relationship.

A model that is fitted to few rows shrinks every effect, and its members all share that bias. So
its partial dependence at a value is corrected by the mean out-of-fold residual of the rows near
that value, as in a doubly robust estimate. The interval comes from the spread of those residuals.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from keras_ensembles.data.inputs.kinds import inputs_for_encoder
from keras_ensembles.data.schema import Schema
from keras_ensembles.explanation.importance import HeldOutRows, predict_variants

_QUANTILES = np.array([0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95])
_MAX_CATEGORIES = 12
_MIN_ROWS = 5
# These are shares of the rows. The second shows a sharp turn that the first would smooth away.
_BANDWIDTHS = (0.12, 0.04)


class Sample(NamedTuple):
    """The training rows, with their outcomes and out-of-fold scores as `[row, output]`."""

    rows: pd.DataFrame
    outcomes: np.ndarray
    scores: np.ndarray
    groups: np.ndarray


class _Point(NamedTuple):
    """One value of a column, and for each bandwidth the rows' weights in a mean at that value."""

    column: str
    value: object
    weights: list[np.ndarray]


def effect_arrays(
    sample: Sample, parts: Sequence[HeldOutRows], schema: Schema, are_probabilities: bool
) -> dict[str, np.ndarray]:
    """Returns the arrays that a run stores. The columns are varied in the rows of `parts`."""
    points = [
        x for name in inputs_for_encoder(schema, "tabular") for x in _points(sample.rows[name])
    ]
    if not points:
        return {}
    changes = np.concatenate([_changes(part, points) for part in parts], axis=1)
    residuals, group_of = sample.outcomes - sample.scores, pd.factorize(sample.groups)[0]
    clusters = scipy.sparse.csr_array(
        (np.ones(len(group_of)), (group_of, np.arange(len(group_of))))
    )
    centred = (sample.scores - (mean := sample.scores.mean(axis=0))) / len(residuals)
    results = []
    for point, change in zip(points, changes, strict=True):
        estimates, margins = [], []
        for weights in point.weights:
            estimates.append(mean + change.mean(axis=0) + (correction := weights @ residuals))
            variance = np.square(
                clusters @ (weights[:, None] * (residuals - correction) + centred)
            ).sum(axis=0)
            size = 1 / np.square(clusters @ weights).sum()
            if are_probabilities:  # A few rows without a case do not show that there is no risk.
                rate = (estimates[-1].clip(0, 1) * size + 2) / (size + 4)
                is_extreme = size * np.minimum(rate, 1 - rate) < _MIN_ROWS
                variance = np.maximum(variance, is_extreme * rate * (1 - rate) / (size + 4))
            variance = variance * size / max(size - 1, 1) + change.var(axis=0) / len(change)
            margins.append(scipy.stats.t.ppf(0.975, max(size - 1, 1)) * np.sqrt(variance))
        # The narrow estimate is noisy, so it widens the interval only by half of its own margin.
        reach = np.array(margins) * np.array([1, 0.5])[: len(margins), None]
        results.append(
            [estimates[0], np.min(estimates - reach, axis=0), np.max(estimates + reach, axis=0)]
        )
    values = np.clip(results, 0, 1) if are_probabilities else np.array(results)
    return {
        "effects_column": np.array([point.column for point in points]),
        "effects_value": np.array([str(point.value).removesuffix(" 00:00:00") for point in points]),
        **{f"effects_{key}": values[:, at] for at, key in enumerate(("prediction", "low", "high"))},
    }


def _points(values: pd.Series) -> list[_Point]:
    """Returns the common values of a column that has few, and otherwise some of its quantiles."""
    name, counts = str(values.name), values.value_counts().drop("", errors="ignore")
    if values.dtype.kind == "O" or len(counts) <= len(_QUANTILES):
        common = counts[counts >= _MIN_ROWS][:_MAX_CATEGORIES].sort_index()
        points = [_Point(name, x, [np.asarray(values == x) / n]) for x, n in common.items()]
    else:
        ranks, chosen = values.rank(pct=True), values.quantile(_QUANTILES, interpolation="nearest")
        points = [
            _Point(
                name, x, [_local_weights(ranks, ranks[values == x].iloc[0], y) for y in _BANDWIDTHS]
            )
            for x in chosen.drop_duplicates()
        ]
    return points if len(points) > 1 else []


def _local_weights(ranks: pd.Series, centre: float, bandwidth: float) -> np.ndarray:
    """Returns the weights of a local linear regression, which has no bias at a column's ends."""
    offsets = np.asarray(ranks.fillna(centre) - centre) / max(bandwidth, _MIN_ROWS / ranks.count())
    kernel = np.exp(-(offsets**2) / 2) * ranks.notna().to_numpy()
    kernel /= kernel.sum()
    weights = kernel * (kernel @ offsets**2 + 1e-3 - offsets * (kernel @ offsets))
    return np.asarray(weights / weights.sum())


def _changes(part: HeldOutRows, points: Sequence[_Point]) -> np.ndarray:
    """Returns how each point's value changes each row's scores, as `[point, row, output]`."""
    edits = [
        {x.column: pd.array([x.value] * len(part.rows), part.rows[x.column].dtype)} for x in points
    ]
    scores = predict_variants(part, edits)["scores"].reshape(len(edits) + 1, len(part.rows), -1)
    return np.asarray(scores[1:] - scores[0], float)
