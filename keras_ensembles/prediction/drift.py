"""Detects whether a batch as a whole differs from the training data, other than by label shift.

It judges the size of a difference as well as its significance, since a large batch shows harmless
differences too.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy

from keras_ensembles.data.examples import Features, take_rows
from keras_ensembles.data.inputs.kinds import INPUT_KINDS, inputs_by_kind
from keras_ensembles.data.splitting import Splitter
from keras_ensembles.engine.libraries import sklearn
from keras_ensembles.prediction.predictor import Predictor
from keras_ensembles.prediction.training_reference import TrainingReference, drift_statistics
from keras_ensembles.targets.inspectors.kinds import inspector
from keras_ensembles.targets.outputs import Outputs

_MIN_INPUTS = 20
_MAX_INPUTS = 400
_SIGNIFICANCE = 0.005  # This is shared among all the statistics that are tested.
_MAX_FINDINGS = 3
# A classifier that tells the batch from the training data must reach this ROC AUC.
_MIN_AUC = 0.75
_BINS = 6
_SPLITTER = Splitter(count=5)


class DriftDetector:
    """Keeps a random sample of the examples that it is given, so that memory use stays flat."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self._random = np.random.RandomState(0)
        self._sample: dict[str, np.ndarray] = {}

    def add(self, rows: pd.DataFrame, features: Features, outputs: Outputs) -> None:
        """Adds a chunk. The sample is the examples with the smallest random keys so far."""
        predictor, keys = self._predictor, self._random.random(len(rows))
        chosen = np.sort(np.argsort(keys)[:_MAX_INPUTS])
        # Anomalies are meant to differ from the training data. If all are flagged, the cause may
        # well be another camera.
        if (is_anomalous := outputs.get("anomalous")) is not None and not is_anomalous[
            chosen
        ].all():
            chosen = chosen[~is_anomalous[chosen]]
        embedding = predictor.preprocessor.embedding(take_rows(features, chosen))
        sample = {
            "keys": keys[chosen],
            "embeddings": predictor.reference.standardise(embedding),
            "statistics": drift_statistics(
                rows.iloc[chosen], predictor.schema, predictor.preprocessor
            ),
            "strata": inspector(predictor.target).stratum_probabilities(outputs)[chosen],
        }
        if self._sample:
            sample = {name: np.concatenate([x, self._sample[name]]) for name, x in sample.items()}
        self._sample = take_rows(sample, np.argsort(sample["keys"])[:_MAX_INPUTS])

    def differences(self) -> list[str] | None:
        """Returns what differs, in words, or None if there are too few examples to tell."""
        reference, schema = self._predictor.reference, self._predictor.schema
        if min(len(self._sample.get("keys", ())), len(reference.drift_strata)) < _MIN_INPUTS:
            return None
        checks = [x for c in schema.columns for x in INPUT_KINDS[c.kind].drift_checks(c)]
        statistics = reference.drift_statistics.T, self._sample["statistics"].T
        shifts, is_conclusive = [], False
        for check, old, new in zip(checks, *statistics, strict=True):
            if check is not None:
                shift, p_value = _unexplained_shift(
                    old, new, reference.drift_strata, check.is_ordered
                )
                if shift > check.min_shift and p_value < _SIGNIFICANCE / len(checks):
                    shifts.append((shift, check.describe(old, new)))
                    is_conclusive |= shift >= check.conclusive_shift
        findings = [text for _, text in sorted(shifts, reverse=True)[:_MAX_FINDINGS]]
        if is_conclusive:
            return findings

        fallbacks = [x.embedding_drift for x in inputs_by_kind(schema) if x.embedding_drift]
        # A classifier can tell 8-bit features from the training data's, even for the same inputs.
        is_quantized = any(x.is_quantized for x in self._predictor.functions)
        if (
            fallbacks
            and not is_quantized
            and is_separable(reference, self._sample["embeddings"], self._sample["strata"])
        ):
            return findings or [", or ".join(fallbacks)]
        return []


def drift_warning(differences: Sequence[str]) -> str:
    return (
        f"These inputs differ from the training data, so the run's metrics do not hold for them: "
        f"{'; '.join(differences)}. Label a few dozen of them and run `evaluate` on those, or add "
        "them to the training data."
    )


def _unexplained_shift(
    old: np.ndarray, new: np.ndarray, strata: np.ndarray, is_ordered: bool
) -> tuple[float, float]:
    """Compares the histogram of `new` with the closest mixture of the old strata's histograms.

    Returns:
        The total variation distance between the two, and its p-value.
    """
    distinct = np.unique(old[~np.isnan(old)])
    if is_ordered and len(distinct) > _BINS:
        quantiles = np.nanquantile(old, np.linspace(0, 1, _BINS + 1)[1:-1])
        edges = np.unique([distinct[0], *quantiles, np.nextafter(distinct[-1], np.inf)])
        bins = [np.where(np.isnan(x), -1, np.digitize(x, edges)) for x in (old, new)]
    else:
        commonest = pd.Series(old).value_counts(dropna=False).index[: 2 * _BINS]
        bins = [commonest.get_indexer(x) for x in (old, new)]
    # The first column counts the new values, and each of the others one old stratum.
    counts = pd.crosstab(np.concatenate(bins), np.append(strata, np.full(len(new), -1))).to_numpy()
    observed, stratum_sizes = counts[:, 0] / len(new), counts[:, 1:].sum(axis=0)
    histograms = (counts[:, 1:] + 0.5 / len(counts)) / (stratum_sizes + 0.5)
    mixture = np.full(len(stratum_sizes), 1 / len(stratum_sizes))
    for _ in range(100):  # Expectation maximisation finds the most likely mixture.
        mixture *= histograms.T @ (observed / (histograms @ mixture))
    expected = histograms @ mixture
    # The Hellinger distance is stable where a bin is nearly empty. Both samples add their noise.
    noise = 1 / len(new) + np.sum(mixture**2 / stratum_sizes)
    chi_squared = 4 * np.sum((np.sqrt(observed) - np.sqrt(expected)) ** 2) / noise
    p_value = scipy.stats.chi2.sf(chi_squared, max(len(counts) - 1, 1))
    return float(np.abs(observed - expected).sum() / 2), float(p_value)


def is_separable(
    reference: TrainingReference, new: np.ndarray, stratum_probabilities: np.ndarray
) -> bool:
    """A classifier two-sample test: can a cross-validated ridge classifier tell new from old?

    The training examples are weighted so that their strata have the batch's shares.
    """
    old_counts = np.bincount(reference.drift_strata, minlength=stratum_probabilities.shape[1])
    new_counts = np.bincount(stratum_probabilities.argmax(axis=1), minlength=len(old_counts))
    old_weights = (new_counts / np.maximum(old_counts, 1))[reference.drift_strata]
    old = reference.drift_embeddings[old_weights > 0].astype(np.float32)
    old_weights = old_weights[old_weights > 0]
    if len(old) < _SPLITTER.count:
        return False

    inputs = np.vstack([old, new.clip(-6, 6)])
    is_new = np.arange(len(inputs)) >= len(old)
    weights = np.append(old_weights * len(new) / old_weights.sum(), np.ones(len(new)))
    inputs -= np.average(inputs, axis=0, weights=weights)
    gram, scores = inputs @ inputs.T / inputs.shape[1], np.empty(len(inputs))
    for train, test in _SPLITTER.split(is_new.astype(int)):
        system = gram[train][:, train] + np.diag(0.3 / weights[train])
        scores[test] = gram[test][:, train] @ np.linalg.solve(system, is_new[train] - 0.5)
    effective_size = old_weights.sum() ** 2 / np.sum(old_weights**2)
    standard_error = np.sqrt((1 / effective_size + 1 / len(new)) / 12)
    auc = sklearn.metrics.roc_auc_score(is_new, scores, sample_weight=weights)
    return bool(auc >= max(_MIN_AUC, 0.5 + 4.5 * standard_error))
