"""Whether a batch as a whole differs from the training data, beyond its labels' shares.

It judges the size of a difference as well as its significance, since a large batch shows harmless
ones too.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.metrics import roc_auc_score

from keras_ensembles.data.overview import format_number
from keras_ensembles.data.schema import CATEGORY, NUMBER, TEXT, Column
from keras_ensembles.ensemble.predictor import Predictor
from keras_ensembles.ensemble.training_reference import LOOKS, TrainingReference, traits
from keras_ensembles.targets.target import Outputs

_LEAST_INPUTS, _MOST_INPUTS = 20, 400
_RISK = 0.005
_COLUMN_FROM = 0.25  # The share of a column's values that would have to move.
_LOOK_FROM = 0.3
_AREA_FROM = 0.75  # Under the curve of a classifier that tells the batch from the training data.
_BINS, _FOLDS = 6, 5


class DriftDetector:
    """Keeps a random sample of what passes, so that memory stays flat."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor, self._random = predictor, np.random.RandomState(0)
        self._kept: list[np.ndarray] = []

    def add(self, raw: Any, encoded: np.ndarray, outputs: Outputs) -> None:
        predictor = self._predictor
        keys = self._random.random(len(encoded))
        rows = np.sort(np.argsort(keys)[:_MOST_INPUTS])
        raw = raw.iloc[rows] if isinstance(raw, pd.DataFrame) else raw[rows]
        parts = [
            keys[rows],
            predictor.known.standardised(predictor.encoder.statistics(encoded[rows])),
            traits(raw, predictor.schema, predictor.encoder),
            predictor.target.stratum_probabilities(outputs)[rows],
        ]
        parts = (
            list(map(np.concatenate, zip(parts, self._kept, strict=True))) if self._kept else parts
        )
        self._kept = [part[np.argsort(parts[0])[:_MOST_INPUTS]] for part in parts]

    def differences(self) -> list[str] | None:
        """What differs, in words. None where the inputs are too few or the run too old."""
        known, columns = self._predictor.known, self._predictor.schema.columns
        if not self._kept or min(len(self._kept[0]), len(known.strata)) < _LEAST_INPUTS:
            return None
        _, statistics, new, shares = self._kept
        if columns:
            found = _differing_columns(known, new, columns)
            if not found and any(column.kind == TEXT for column in columns):
                area, least = _told_apart(known, statistics, shares)
                found = ["their texts have other subjects or another style"] * bool(area >= least)
            return found
        area, least = _told_apart(known, statistics, shares)
        looks = []
        for (less, more), old, own in zip(LOOKS, known.traits.T, new.T, strict=True):
            moved, chance = _moved(old, own, known.strata, ordered=True)
            if moved > _LOOK_FROM and chance < _RISK / len(LOOKS):
                looks.append(
                    (moved, f"they are {less if np.median(own) < np.median(old) else more}")
                )
        if area < least and max(looks, default=(0, ""))[0] < 2 * _LOOK_FROM:
            return []
        return [text for _, text in sorted(looks, reverse=True)[:2]] or [
            "they look otherwise in detail or in content"
        ]


def warning(differences: Sequence[str]) -> str:
    return (
        f"These inputs differ from the training data, so the run's figures do not hold for them: "
        f"{'; '.join(differences)}. Label a few dozen of them and run `evaluate` on those, or add "
        "them to the training data."
    )


def _differing_columns(
    known: TrainingReference, new: np.ndarray, columns: Sequence[Column]
) -> list[str]:
    """Dates move on by themselves, and so do codes that seldom repeat."""
    found = []
    for column, old, own in zip(columns, known.traits.T, new.T, strict=True):
        if column.kind == NUMBER or (column.kind == CATEGORY and column.unseen_rate < 0.3):
            moved, chance = _moved(old, own, known.strata, ordered=column.kind == NUMBER)
            if moved > _COLUMN_FROM and chance < _RISK / len(columns):
                found.append((moved, f"column {column.name!r} {_change(column, old, own)}"))
    return [text for _, text in sorted(found, reverse=True)[:3]]


def _change(column: Column, old: np.ndarray, new: np.ndarray) -> str:
    if column.kind == CATEGORY:
        return "has other values, or other shares of them"
    blanks = np.isnan(new).mean(), np.isnan(old).mean()
    if np.ptp(blanks) > _COLUMN_FROM or max(blanks) == 1:
        return "is blank in {:.0%} of the rows, and was in {:.0%}".format(*blanks)
    ends = (
        " to ".join(format_number(x) for x in np.nanquantile(values, [0.1, 0.9]))
        for values in (new, old)
    )
    return "is mostly {}, and was {}".format(*ends)


def _moved(
    old: np.ndarray, new: np.ndarray, strata: np.ndarray, ordered: bool
) -> tuple[float, float]:
    """The share of new values that no mixture of the strata accounts for, and its p-value."""
    if ordered and len(distinct := np.unique(old[~np.isnan(old)])) > _BINS:
        inner = np.nanquantile(old, np.linspace(0, 1, _BINS + 1)[1:-1])
        edges = np.unique([distinct[0], *inner, np.nextafter(distinct[-1], np.inf)])
        bins = [np.where(np.isnan(x), -1, np.digitize(x, edges)) for x in (old, new)]
    else:
        common = pd.Series(old).value_counts(dropna=False).index[: 2 * _BINS]
        bins = [common.get_indexer(x) for x in (old, new)]
    counts = pd.crosstab(np.concatenate(bins), np.append(strata, np.full(len(new), -1))).to_numpy()
    seen, sizes = counts[:, 0] / len(new), counts[:, 1:].sum(axis=0)
    profiles = (counts[:, 1:] + 0.5 / len(counts)) / (sizes + 0.5)
    mixture = np.full(len(sizes), 1 / len(sizes))
    for _ in range(100):  # The likeliest shares, by EM.
        mixture *= profiles.T @ (seen / (profiles @ mixture))
    expected = profiles @ mixture
    # Hellinger's distance is steady where a bin is nearly empty. Both samples add their noise.
    statistic = (
        4
        * np.sum((np.sqrt(seen) - np.sqrt(expected)) ** 2)
        / (1 / len(new) + np.sum(mixture**2 / sizes))
    )
    return float(np.abs(seen - expected).sum() / 2), float(
        stats.chi2.sf(statistic, max(len(counts) - 1, 1))
    )


def _told_apart(
    known: TrainingReference, new: np.ndarray, shares: np.ndarray
) -> tuple[float, float]:
    """A cross-validated ridge classifier's area under the curve, and the least that counts.

    The training examples are weighted so that their strata have the batch's shares.
    """
    sizes = np.bincount(known.strata, minlength=shares.shape[1])
    likeliest = np.bincount(shares.argmax(axis=1), minlength=len(sizes))
    old_weights = (likeliest / np.maximum(sizes, 1))[known.strata]
    old, old_weights = (
        known.statistics[old_weights > 0].astype(np.float32),
        old_weights[old_weights > 0],
    )
    if len(old) < _FOLDS:
        return 0.5, 1.0
    inputs, is_new = np.vstack([old, new.clip(-6, 6)]), np.arange(len(old) + len(new)) >= len(old)
    weights = np.append(old_weights * len(new) / old_weights.sum(), np.ones(len(new)))
    inputs -= np.average(inputs, axis=0, weights=weights)
    kernel, scores = inputs @ inputs.T / inputs.shape[1], np.empty(len(inputs))
    for own in (np.arange(len(inputs)) % _FOLDS == fold for fold in range(_FOLDS)):
        system = kernel[~own][:, ~own] + np.diag(0.3 / weights[~own])
        scores[own] = kernel[own][:, ~own] @ np.linalg.solve(system, is_new[~own] - 0.5)
    worth = old_weights.sum() ** 2 / np.sum(old_weights**2)
    error = np.sqrt((1 / worth + 1 / len(new)) / 12)
    return float(roc_auc_score(is_new, scores, sample_weight=weights)), max(
        _AREA_FROM, 0.5 + 4.5 * error
    )
