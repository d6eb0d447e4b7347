"""Whether an export answers as `predict` does."""

import collections
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from keras_ensembles.deploy.exports.graph import Options
from keras_ensembles.ensemble.predictor import Predictor

Runners = Mapping[str, Callable[..., Any]]
_TIPPED = 0.1  # The share of inputs in which rounding may tip a label, a set or a vote.


def differences(predictor: Predictor, options: Options, runners: Runners) -> dict[str, float]:
    """For each output, how far it is off on made-up inputs. An output that is absent is too."""
    found: dict[str, list[np.ndarray]] = collections.defaultdict(list)
    for raw, calls in predictor.encoder.probes():
        expected = predictor.answer_raw(raw, options.coverage)
        del expected["votes"]
        if not options.unfamiliarity:
            del expected["unfamiliarity"], expected["unfamiliar"]
        if options.label and "label_index" in expected:
            expected["label"] = np.array(predictor.target.names, object)[expected["label_index"]]
        for signature in calls.keys() & runners.keys():
            given = runners[signature](**calls[signature])
            for name, values in expected.items():
                found[name].append(_difference(name, np.asarray(given.get(name, np.nan)), values))
    return {name: _worst(np.hstack(rows), name) for name, rows in found.items()}


def _difference(name: str, given: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """For each input: relative for amounts above 1, and 1 for any other change."""
    if given.shape != expected.shape:
        return np.full(len(expected), np.inf)
    if name == "label":
        change = np.array(list(map(tf.compat.as_text, given)), object) != expected
    elif expected.dtype.kind == "f":
        size = np.abs(expected[np.isfinite(expected)]).max(initial=1)
        change = (
            np.abs(np.subtract(given, expected, np.zeros(given.shape), where=given != expected))
            / size
        )
    else:
        change = given != expected
    return np.nan_to_num(change.astype(float), nan=np.inf).reshape(len(expected), -1).max(axis=1)


def _worst(changes: np.ndarray, name: str) -> float:
    if name == "unfamiliarity":  # A pixel's rounding moves it more than a score.
        return float(changes.max() / 5)
    steps = name == "disagreement" or np.isin(changes, (0, 1)).all()
    return float(np.quantile(changes, 1 - _TIPPED, method="lower") if steps else changes.max())
