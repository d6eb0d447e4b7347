"""Whether an export answers as `predict` does."""

import collections
import contextlib
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import tensorflow as tf

from keras_ensembles.deploy.exports.graph import Options
from keras_ensembles.ensemble.predictor import Predictor

Runners = Mapping[str, Callable[..., Any]]
_TIPPED = 0.1  # The share of inputs in which rounding may tip a label, a set or a vote.


@contextlib.contextmanager
def _without_optimising() -> Iterator[None]:
    """For a few inputs, optimising a large graph takes several times as long as running it."""
    before = tf.config.optimizer.get_experimental_options().get("disable_meta_optimizer", False)
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    try:
        yield
    finally:
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": before})


@_without_optimising()
def differences(predictor: Predictor, options: Options, runners: Runners) -> dict[str, float]:
    """For each output, how far it is off on made-up inputs. An output that is absent is too."""
    found: dict[str, list[np.ndarray]] = collections.defaultdict(list)
    probes = list(predictor.encoder.probes())

    def answers(signature: str | None) -> list[Any]:
        with tf.device("/CPU:0"):
            if signature is None:
                return [predictor.predict_inputs(raw, options.coverage) for raw, _ in probes]
            return [runners[signature](**calls[signature]) for _, calls in probes]

    # Each takes seconds of one core to start.
    with ThreadPoolExecutor() as pool:
        each = list(pool.map(answers, [None, *probes[0][1].keys() & runners.keys()]))
    for expected, *exported in zip(*each, strict=True):
        del expected["member_scores"]
        if not options.unfamiliarity:
            del expected["unfamiliarity"], expected["unfamiliar"]
        if options.label and "label_index" in expected:
            expected["label"] = np.array(predictor.target.names, object)[expected["label_index"]]
        for given in exported:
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
