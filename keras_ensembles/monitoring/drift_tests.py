"""Tests logged predictions against the training data. Each test asks for a large effect too."""

import dataclasses
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from keras_ensembles.monitoring.observations import MAX_BITS, fingerprints, parse_fingerprints
from keras_ensembles.prediction.drift import is_separable
from keras_ensembles.prediction.predictor import Predictor

MIN_INPUTS = 20
_SIGNIFICANCE = 0.005  # Each kind of test has this, and shares it among its periods or seeds.
_MAX_INPUTS_PER_TEST = 400
_MAX_CLUSTERED_INPUTS = 2000
_MAX_CLUSTERS = 3
_MIN_CLUSTER_SIZE = 8
_MAX_TRAINING_NEIGHBOURS = 3  # A cluster may have this many training examples among it.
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


def clusters(predictor: Predictor, log: pd.DataFrame) -> list[Cluster]:
    """Finds regions with many logged inputs and hardly any training examples.

    If nothing has changed, each of an input's neighbours is a training example with a chance that
    depends only on its class. So a long stretch of logged neighbours is unlikely.
    """
    reference = predictor.reference
    log = _without_near_duplicates(log[-_MAX_CLUSTERED_INPUTS:])
    if len(reference.drift_strata) < MIN_INPUTS or len(log) <= _MIN_CLUSTER_SIZE:
        return []
    training = _signs(fingerprints(reference.drift_embeddings))
    found: list[Cluster] = []
    while len(found) < _MAX_CLUSTERS and len(log) > _MIN_CLUSTER_SIZE:
        cluster = _clearest_cluster(log, training, reference.drift_strata)
        if cluster.p_value >= _SIGNIFICANCE:
            break
        found.append(cluster)
        log = log.drop(index=cluster.rows)
    return found


def _clearest_cluster(log: pd.DataFrame, training: np.ndarray, strata: np.ndarray) -> Cluster:
    points, own = _signs(parse_fingerprints(log["fingerprint"])), log["stratum"].to_numpy(int)
    size = max(own.max(), strata.max()) + 1
    logged, trained = np.bincount(own, minlength=size), np.bincount(strata, minlength=size)
    # This is minus the log of the chance that a neighbour of this class is a logged one.
    surprise = np.append(np.log1p(trained[own] / logged[own]), np.zeros(len(training)))
    similarities = points @ np.vstack([points, training]).T
    similarities += np.random.RandomState(0).random(similarities.shape[1])  # This breaks ties.
    np.fill_diagonal(similarities, -np.inf)
    order = np.argsort(-similarities)[:, :-1]
    is_training = order >= len(points)
    passed, best = np.cumsum(is_training, axis=1), Cluster(log.index[:0], 1.0)
    for allowed in range(_MAX_TRAINING_NEIGHBOURS + 1):
        members = (passed <= allowed) & ~is_training
        expected = (surprise[order] * members).sum(axis=1)
        expected[members.sum(axis=1) + 1 < _MIN_CLUSTER_SIZE] = 0
        seed = int(expected.argmax())
        tests = len(points) * (_MAX_TRAINING_NEIGHBOURS + 1)
        if (p_value := tests * scipy.stats.poisson.cdf(allowed, expected[seed])) < best.p_value:
            best = Cluster(log.index[[seed, *order[seed, members[seed]]]], float(p_value))
    return best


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
