"""Tests logged predictions against the training data. Each test asks for a large effect too."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from keras_ensembles.monitoring.observations import MAX_BITS, fingerprints, parse_fingerprints
from keras_ensembles.prediction.drift import is_separable
from keras_ensembles.prediction.predictor import Predictor

MIN_INPUTS = 20
_SIGNIFICANCE = 0.005  # Each kind of test has this, and shares it among its periods.
_MAX_INPUTS_PER_TEST = 400
_MAX_CLUSTERED_INPUTS = 1000
_MAX_CLUSTERS = 3
_MIN_CLUSTER_SIZE = 8
_CLUSTER_SIZES = (8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)
_CLUSTER_SIGNIFICANCE = 0.01
_SHUFFLES = 999
_MAX_TRAINING_RATIO = 0.4  # A cluster has at most this share of the expected training examples.
_MIN_SHARE_SHIFT = 0.25  # This is a total variation distance.
_DUPLICATE_DISTANCE = 0.08  # Near-duplicates differ in up to this share of their bits.
# A detector's threshold is set for 1%, on few examples. Several of them together may reach this.
_USUAL_UNFAMILIAR_RATE = 0.05
_MIN_EXCESS_RATE = 0.1


class Cluster(NamedTuple):
    """Logged inputs that are like each other, and unlike the training examples."""

    rows: pd.Index
    p_value: float


def differences(predictor: Predictor, period: pd.DataFrame, periods: int) -> list[str] | None:
    """Returns how one of several `periods` differs, or None if it has too few inputs to tell."""
    sample = _without_near_duplicates(_evenly_spaced(period, _MAX_INPUTS_PER_TEST))
    reference, findings = predictor.reference, []
    if len(sample) < MIN_INPUTS:
        return None
    usual_rates = {"unfamiliar": _USUAL_UNFAMILIAR_RATE}
    if "anomalous" in sample:
        asked = getattr(predictor.target, "false_alarms", None) or _USUAL_UNFAMILIAR_RATE
        usual_rates["anomalous"] = max(asked, predictor.target.calibration.lowest_rate)
    for name, usual in usual_rates.items():
        count, size = int(sample[name].sum()), max(len(reference.projections), MIN_INPUTS)
        # The usual rate is itself an estimate from the training examples.
        chance = scipy.stats.betabinom(len(sample), usual * size + 1, (1 - usual) * size + 1)
        is_large = count / len(sample) > usual + _MIN_EXCESS_RATE
        if is_large and chance.sf(count - 1) < _SIGNIFICANCE / periods:
            findings.append(f"{count / len(sample):.0%} of the inputs are {name}")
    if len(reference.drift_strata) >= MIN_INPUTS:
        signs = _signs(fingerprints(reference.drift_embeddings))
        strata = sample["stratum"].to_numpy(int)
        one_hot = np.eye(max(strata.max(), reference.drift_strata.max()) + 1)[strata]
        new = _signs(parse_fingerprints(sample["fingerprint"]))
        if is_separable(dataclasses.replace(reference, drift_embeddings=signs), new, one_hot):
            findings.append("a classifier can tell the inputs from the training examples")
    return findings


def has_shifting_shares(periods: Sequence[pd.DataFrame]) -> bool:
    """Returns whether the predictions of one period are clearly spread unlike those of the others.

    They are not compared with the training labels, whose shares are often balanced on purpose.
    """
    strata = [_evenly_spaced(x, _MAX_INPUTS_PER_TEST)["stratum"].to_numpy(int) for x in periods]
    numbers = np.repeat(np.arange(len(strata)), list(map(len, strata)))
    counts = pd.crosstab(numbers, np.hstack(strata)).to_numpy()
    if min(counts.shape) < 2:
        return False
    others = counts.sum(axis=0) - counts
    shares = [x / x.sum(axis=1, keepdims=True) for x in (counts, others)]
    is_large = np.abs(shares[0] - shares[1]).sum(axis=1).max() / 2 > _MIN_SHARE_SHIFT
    return bool(is_large and scipy.stats.chi2_contingency(counts).pvalue < _SIGNIFICANCE)


def clusters(predictor: Predictor, log: pd.DataFrame) -> list[Cluster]:
    """Finds regions with many logged inputs and few training examples, by a scan statistic."""
    reference = predictor.reference
    log = _without_near_duplicates(
        log.drop_duplicates("hash", keep="last")[-_MAX_CLUSTERED_INPUTS:]
    )
    if len(reference.drift_strata) < MIN_INPUTS:
        return []
    training = _signs(fingerprints(reference.drift_embeddings))
    found: list[Cluster] = []
    while len(found) < _MAX_CLUSTERS and len(log) >= _MIN_CLUSTER_SIZE:
        cluster = _clearest_cluster(log, training, reference.drift_strata)
        if cluster.p_value > _CLUSTER_SIGNIFICANCE and len(log) >= 2 * MIN_INPUTS:
            # A class that has only just arrived stands out from the earlier inputs too.
            earlier, latest = log[: 2 * len(log) // 3], log[2 * len(log) // 3 :]
            known = np.vstack([training, _signs(parse_fingerprints(earlier["fingerprint"]))])
            strata = np.append(reference.drift_strata, earlier["stratum"].to_numpy(int))
            cluster = _clearest_cluster(latest, known, strata)
        if cluster.p_value > _CLUSTER_SIGNIFICANCE:
            break
        found.append(cluster)
        log = log.drop(index=cluster.rows)
    return found


def _clearest_cluster(log: pd.DataFrame, training: np.ndarray, strata: np.ndarray) -> Cluster:
    """Finds the neighbourhood with the largest excess of logged inputs.

    Its p-value comes from shuffling which points are logged. That is done within each class, so
    that a class which merely becomes more common is no cluster.
    """
    points = np.vstack([_signs(parse_fingerprints(log["fingerprint"])), training])
    strata, random = np.append(log["stratum"].to_numpy(int), strata), np.random.default_rng(0)
    # The first column is the truth, and each of the others a shuffle.
    is_logged = np.tile(np.arange(len(points))[:, None] < len(log), _SHUFFLES + 1).astype("f")
    for mask in (strata == stratum for stratum in np.unique(strata)):
        is_logged[mask, 1:] = random.permuted(is_logged[mask, 1:], axis=0)
    order = np.argsort(-(points @ points.T) + random.random(len(points)))  # The noise breaks ties.

    counts, largest = np.zeros_like(is_logged), np.zeros(_SHUFFLES + 1)
    members, sizes = order[0, :0], [x for x in _CLUSTER_SIZES if x <= len(points) / 2]
    for start, size in itertools.pairwise([0, *sizes]):
        ring = np.zeros((len(points), len(points)), np.float32)
        np.put_along_axis(ring, order[:, start:size], 1, axis=1)
        counts += ring @ is_logged
        mean, std = counts[:, 1:].mean(1, keepdims=True), counts[:, 1:].std(1, keepdims=True)
        is_large = size - counts <= _MAX_TRAINING_RATIO * (size - mean)
        scores = np.where(is_large, (counts - mean) / (std + 0.1), 0)
        if scores[:, 0].max() > largest[0]:
            members = order[scores[:, 0].argmax(), :size]
        largest = np.maximum(largest, scores.max(axis=0))
    return Cluster(log.index[members[members < len(log)]], float(np.mean(largest >= largest[0])))


def _without_near_duplicates(log: pd.DataFrame) -> pd.DataFrame:
    """Leaves out repeated inputs, such as a video's frames, which would pass for evidence."""
    log = log.drop_duplicates("hash")
    if log.empty or (bits := parse_fingerprints(log["fingerprint"])).shape[1] < MAX_BITS:
        return log
    distances = (1 - _signs(bits) @ _signs(bits).T / MAX_BITS) / 2
    return log[~np.tril(distances < _DUPLICATE_DISTANCE, -1).any(axis=1)]


def _evenly_spaced(log: pd.DataFrame, count: int) -> pd.DataFrame:
    log = log.drop_duplicates("hash")
    return log.iloc[np.unique(np.linspace(0, len(log) - 1, min(count, len(log))).astype(int))]


def _signs(bits: np.ndarray) -> np.ndarray:
    return np.asarray(2 * bits.astype(np.float32) - 1)
