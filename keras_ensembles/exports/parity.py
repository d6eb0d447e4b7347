"""Checks that an export predicts as `predict` does."""

import collections
import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import tensorflow as tf

from keras_ensembles.encoders.export_adapter import DEFAULT_SIGNATURE, SIGNATURES
from keras_ensembles.exports.graph import ExportGraph
from keras_ensembles.prediction.predictor import Predictor
from keras_ensembles.prediction.quantized import check_changes
from keras_ensembles.targets.outputs import Outputs, concatenate_outputs

Runners = Mapping[str, Callable[..., Outputs]]  # These run the signatures of a loaded export.

# Rounding may change a discrete output, such as a label or a set, for this share of the inputs.
_MAX_ROUNDING_SHARE = 0.1
_TIE = 1e-4


@contextlib.contextmanager
def _without_graph_optimizer() -> Iterator[None]:
    """For a few inputs, optimizing a large graph takes several times as long as running it."""
    before = tf.config.optimizer.get_experimental_options().get("disable_meta_optimizer", False)
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    try:
        yield
    finally:
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": before})


@_without_graph_optimizer()
def differences(predictor: Predictor, graph: ExportGraph, runners: Runners) -> dict[str, float]:
    """Returns how far each output is from the predictor's, on synthetic inputs.

    A missing output is infinitely far.
    """
    batches, options = predictor.preprocessor.synthetic_inputs(), graph.options

    def predict(signature: str | None) -> list[Outputs]:
        with tf.device("/CPU:0"):
            if signature is None:
                return [predictor.predict_inputs(rows, options.coverage) for rows in batches]
            return [runners[signature](**graph.feed(rows, signature)) for rows in batches]

    # These run in parallel, since each takes seconds of one core to start.
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(predict, [None, *(x for x in SIGNATURES if x in runners)]))
    by_output: dict[str, list[np.ndarray]] = collections.defaultdict(list)
    for expected, *exported in zip(*results, strict=True):
        expected = options.rules.apply(expected)
        # A member whose best two classes tie chooses between them by rounding.
        best_two = np.sort(expected.pop("member_scores"))[..., -2:]
        is_tied = (np.ptp(best_two, axis=-1) < _TIE).any(axis=1)
        if not options.unfamiliarity:
            del expected["unfamiliarity"], expected["unfamiliar"]
        for name in options.text_outputs(expected):
            expected[name] = np.array(predictor.target.names, object)[expected[f"{name}_index"]]
        for outputs in exported:
            for name, values in expected.items():
                actual = np.asarray(outputs.get(name, np.nan))
                gaps = _row_differences(name, actual, values)
                is_excused = is_tied & np.isfinite(gaps) & (name == "disagreement")
                by_output[name].append(np.where(is_excused, 0.0, gaps))
    return {name: _largest(name, np.hstack(rows)) for name, rows in by_output.items()}


def check_quantized(graph: ExportGraph, runners: Runners, samples: Iterable[pd.DataFrame]) -> float:
    """Refuses an export that changes many real predictions, and returns the largest difference."""
    predictor, real_batches = graph.predictor, list(samples)
    batches = real_batches or predictor.preprocessor.synthetic_inputs()
    expected = concatenate_outputs([predictor.predict_inputs(rows) for rows in batches])
    actual = concatenate_outputs([runners[DEFAULT_SIGNATURE](**graph.feed(x)) for x in batches])
    check_changes(predictor.target, expected, actual, are_real=bool(real_batches))
    return float(np.abs(expected["scores"] - actual["scores"]).max())


def _row_differences(name: str, actual: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Returns each row's difference: relative for floats above 1, and 0 or 1 for other types."""
    if actual.shape != expected.shape:
        return np.full(len(expected), np.inf)
    if expected.dtype == object:
        change = np.array(list(map(tf.compat.as_text, actual)), object) != expected
    elif expected.dtype.kind == "f":
        magnitude = np.abs(expected[np.isfinite(expected)]).max(initial=1)
        # Equal infinities must not be subtracted.
        gaps = np.subtract(actual, expected, np.zeros(actual.shape), where=actual != expected)
        change = np.abs(gaps) / magnitude
    else:
        change = actual != expected
    return np.nan_to_num(change.astype(float), nan=np.inf).reshape(len(expected), -1).max(axis=1)


def _largest(name: str, row_differences: np.ndarray) -> float:
    if name == "unfamiliarity":  # A pixel's rounding moves this further than it moves a score.
        return float(row_differences.max() / 5)
    if name == "disagreement" or np.isin(row_differences, (0, 1)).all():
        return float(np.quantile(row_differences, 1 - _MAX_ROUNDING_SHARE, method="lower"))
    return float(row_differences.max())
