"""Describes how a run was validated and, if that was forward in time, its metric by period."""

import numpy as np
import pandas as pd

from keras_ensembles.data.formatting import format_number
from keras_ensembles.data.splitting import Folds
from keras_ensembles.fitting.cross_validation import CrossValidation
from keras_ensembles.planning.training_data import TrainingData
from keras_ensembles.targets.metric_types import Metrics, named

_SHORT_PERIODS = 15


def validation_metrics(data: TrainingData, validation: CrossValidation | None) -> Metrics:
    """Returns the keys `validation`, `time_column` and `by_period` of `metrics.json`."""
    folds = data.folds
    if validation is None or not folds.is_forward:
        is_grouped = len(np.unique(folds.groups)) < len(folds.groups)
        method = "grouped" if is_grouped else "shuffled"
        return {"validation": method, "time_column": None, "by_period": []}

    assert folds.times is not None
    target, rows = validation.target, validation.held_out.rows
    periods = []
    for fold in np.unique(folds.fold_of[rows]):
        mask = folds.fold_of[rows] == fold
        outputs = {name: values[mask] for name, values in validation.outputs.items()}
        metrics = target.metrics(outputs, validation.held_out.examples.labels[mask], None)
        times = folds.times.iloc[rows[mask]]
        periods.append(named({
            "from": _time_text(times.min()),
            "to": _time_text(times.max()),
            "examples": int(mask.sum()),
            target.metric: metrics[target.metric],
        }))  # fmt: skip
    return {"validation": "time", "time_column": folds.time_column, "by_period": periods}


def short_periods(folds: Folds, rows: np.ndarray) -> np.ndarray:
    """Groups these rows by time, for a confidence interval. Errors close in time are correlated."""
    assert folds.times is not None
    shares = folds.times.iloc[rows].rank(pct=True, na_option="top").to_numpy()
    return np.asarray(np.ceil(shares * _SHORT_PERIODS), int)


def _time_text(time: pd.Timestamp | float) -> str:
    if isinstance(time, pd.Timestamp):
        return str(time).removesuffix(" 00:00:00")
    return format_number(time, 12)
