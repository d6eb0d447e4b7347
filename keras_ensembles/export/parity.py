"""Whether an export answers as `predict` does."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from keras_ensembles.export.graph import Options
from keras_ensembles.predictor import Predictor

Runners = Mapping[str, Callable[..., Any]]


def differences(predictor: Predictor, options: Options, runners: Runners) -> dict[str, float]:
    """For each output, the largest on made-up inputs. For a yes or no, the share that differs."""
    largest: dict[str, float] = {}
    for raw, calls in predictor.encoder.probes():
        table, scores = predictor.predictions(predictor.encoder.encode(raw), options.coverage)
        for name in calls.keys() & runners.keys():
            found = {key: np.asarray(x) for key, x in runners[name](**calls[name]).items()}
            for key, values in _compared(
                predictor, options, found, scores, table["unfamiliarity"].to_numpy()
            ):
                largest[key] = max(
                    largest.get(key, 0), float(np.nan_to_num(values, nan=np.inf).max())
                )
    return largest


def _compared(
    predictor: Predictor,
    options: Options,
    found: dict[str, np.ndarray],
    scores: np.ndarray,
    unfamiliarity: np.ndarray,
) -> Iterator[tuple[str, Any]]:
    yield "scores", np.abs(found["scores"] - scores)
    # Rounding may tip a label or a set, so these are checked against the export's own scores.
    own = found["scores"]
    yield "label_index", own.max(axis=1) - own[np.arange(len(own)), found["label_index"]]
    if options.label:
        labels = [x.decode() if isinstance(x, bytes) else x for x in found["label"]]
        yield (
            "label",
            np.mean(labels != np.array(predictor.class_names, object)[found["label_index"]]),
        )
    if calibration := predictor.calibration:
        wrong = calibration.prediction_sets(own, options.coverage) != found["prediction_set"]
        yield "prediction_set", wrong * np.abs(own - calibration.threshold(options.coverage))
    if options.unfamiliarity:
        # By a fifth of the relative change, since a pixel's rounding moves it more than a score.
        change = np.abs(found["unfamiliarity"] - unfamiliarity) / np.maximum(unfamiliarity, 1)
        yield "unfamiliarity", change / 5
