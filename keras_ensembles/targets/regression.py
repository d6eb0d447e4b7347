"""Defines the regression target, where each example has a number and a prediction interval.

For a skewed target, members predict on both a linear and an asinh scale. The out-of-fold
predictions decide how the two are blended.
"""

from __future__ import annotations

import dataclasses
import math
import statistics
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.dataset import Dataset, Split
from keras_ensembles.data.formatting import format_number
from keras_ensembles.data.inputs.number import NumberInput
from keras_ensembles.data.ranges import rounded_outward
from keras_ensembles.data.schema import Column
from keras_ensembles.data.tables.cells import raise_first_error, row_noun
from keras_ensembles.data.tables.number_parsing import MAX_VALUE, parse_number
from keras_ensembles.engine.libraries import Tensor, tf
from keras_ensembles.errors import InputError
from keras_ensembles.targets.horizon import MARGIN
from keras_ensembles.targets.intervals import ConformalIntervals
from keras_ensembles.targets.label_range import check_no_gross_outliers, limits, piles_up_at_minimum
from keras_ensembles.targets.metric_types import Metrics
from keras_ensembles.targets.metrics import regression_metrics
from keras_ensembles.targets.outputs import Columns, EnsembleGrowth, MemberOutputs, Outputs
from keras_ensembles.targets.reports.regression import RegressionReport
from keras_ensembles.targets.scales import TargetScales
from keras_ensembles.targets.target import Target

# Labels with up to this many distinct values are classes, unless they are rare fractions.
_MANY_ZEROS = 0.2  # This is a share of the labels.
_FEW_VALUES = 20
# The strata are the quintiles of a standard normal distribution.
_STRATUM_EDGES = [statistics.NormalDist().inv_cdf(share) for share in (0.2, 0.4, 0.6, 0.8)]
# This L2 penalty evens out the members' weights, so that a few examples cannot zero one.
_WEIGHT_PENALTY = 0.01
# The asinh scale grows exponentially, so what is transformed back from it is limited. A prediction
# may pass the training labels by this many times their range, and a bound by one range more.
_MAX_EXTRAPOLATION = 3.0
# Where the labels' mean is this many standard deviations from zero, outputs are float64.
_MAX_FLOAT32_OFFSET = 10_000
# The folds share their training rows, which can double the variance of a cross-validated error
# (Bates et al., 2023).
_CORRELATED_FOLDS = math.sqrt(2)


@dataclasses.dataclass(frozen=True, eq=False)
class Regression(Target):
    """Predicts a number, with a conformal interval.

    Attributes:
        column: The fields of the `Column` that says how label cells are parsed.
        scales: The `moments` of its `TargetScales`.
        asinh: The `asinh` of its `TargetScales`.
        floor: The lowest value that it predicts, or None if there is no limit.
        ceiling: The highest value that it predicts, or None if there is no limit.
        span: The lowest and the highest training label, if they are known.
        linear_intervals: Whether intervals are symmetric on the linear scale even if there is an
            asinh scale. On that one, labels that pile up at zero lie far from all others, and
            errors across the gap would make every interval span orders of magnitude.
    """

    column: Any = None
    scales: Sequence[Sequence[float]] = ()
    asinh: Sequence[float] | None = None
    floor: float | None = None
    ceiling: float | None = None
    span: Sequence[float] | None = None
    linear_intervals: bool = False

    kind = "number"
    metric = "rmse"
    metric_plural = "rmses"
    calibration_type = ConformalIntervals
    stratum_count = len(_STRATUM_EDGES) + 1
    report = RegressionReport()
    sign = -1
    description = "this number"
    leakage_threshold = 0.95
    has_probabilities = False

    @classmethod
    def matches(cls, dataset: Dataset) -> bool:
        """Returns whether the labels look like measurements.

        They do if they are many numbers that are not consecutive class indices, or a few fractions
        that seldom repeat.
        """
        if dataset.averaged_labels:
            return True
        parsed = list(map(parse_number, dataset.label_texts))
        counts = np.bincount(dataset.train.labels)
        values = np.array([np.fmin(number.point, number.comma) for number in parsed if number])
        cells = dataset.train.cells
        in_folders = not dataset.label_column and cells is not None and "folder" in cells.attrs
        if dataset.published or in_folders or len(values) < max(0.8 * len(parsed), 5):
            return False
        has_fractions = not all(map(float.is_integer, values))
        mostly_unique = np.mean(counts == 1) > 0.5
        if len(values) <= _FEW_VALUES:
            return bool(has_fractions and mostly_unique)
        like_indices = (
            values.min() in (0, 1) and np.ptp(values) < 1.2 * len(values) and counts.min() > 2
        )
        imbalanced = counts.max() > 3 * counts.min()
        return bool(has_fractions or mostly_unique or (imbalanced and not like_indices))

    @classmethod
    def fit(cls, dataset: Dataset, settings: Settings) -> Self:
        cells = _label_cells(dataset, dataset.train)
        name = dataset.label_column or "target"
        decimal_marks = {column.decimal for column in dataset.schema.columns if column.decimal}
        column = NumberInput().fit_column(
            cells.rename(name), dataset.schema, decimal_marks or {"point"}
        )
        target = cls((name,), "squared", column=column._replace(sentinels=(), typical=())._asdict())
        values = target._parse_labels(dataset, dataset.train)
        if (is_sentinel := np.isin(values, column.sentinels) & (np.abs(values) >= 999)).any():
            location = dataset.train.location(is_sentinel.argmax())
            raise InputError(
                f"The label {values[is_sentinel][0]:g} on {location} lies "
                "far from the others. If it means unknown, pass "
                f"--unlabelled={cells[is_sentinel].iloc[0]}."
            )
        if not values.std():
            raise InputError(f"Every label of {dataset.name} is {values[0]:g}. They must differ.")
        check_no_gross_outliers(values, cells, dataset.train)
        scales = TargetScales.fit(values)
        floor, ceiling = limits(values)
        return dataclasses.replace(
            target,
            scales=scales.moments,
            asinh=scales.asinh,
            floor=floor,
            ceiling=ceiling,
            span=[float(values.min()), float(values.max())],
            linear_intervals=piles_up_at_minimum(values),
        )

    def resuming(self, stored: Target) -> Target:
        return stored if stored.names == self.names and isinstance(stored, Regression) else self

    @property
    def transform(self) -> TargetScales:
        return TargetScales(self.scales, self.asinh)

    @property
    def output_size(self) -> int:
        return len(self.scales)

    def read(self, dataset: Dataset, split: Split) -> np.ndarray:
        return self.transform.labels(self._parse_labels(dataset, split))

    def _parse_labels(self, dataset: Dataset, split: Split) -> np.ndarray:
        """Parses the split's labels as numbers, and raises an error for the first that is none."""
        cells = _label_cells(dataset, split)
        values, errors = NumberInput().read(cells, Column(**self.column), dataset.schema)
        missing = np.isnan(values)
        messages = [f"{cell!r} is not a number. Correct or empty it" for cell in cells[missing]]
        errors[missing] = np.where(errors[missing] == "", messages, errors[missing])
        raise_first_error(pd.Series(errors, cells.index), row_noun(cells))
        return values

    def strata(self, labels: np.ndarray) -> np.ndarray:
        return np.digitize(labels[:, -1], _STRATUM_EDGES)

    def is_imbalanced(self, labels: np.ndarray) -> bool:
        amounts = labels[labels[:, 0] > labels[:, 0].min(), 0]
        has_many_zeros = len(amounts) < (1 - _MANY_ZEROS) * len(labels)
        return self.linear_intervals and has_many_zeros and len(set(amounts)) > _FEW_VALUES

    def overview(self, labels: np.ndarray) -> dict[str, str]:
        low, median, high = (
            format_number(x, 12 if self.needs_float64 else 6)
            for x in np.quantile(self.transform.values(labels), [0, 0.5, 1])
        )
        skewed = ", and skewed" if self.asinh else ""
        return {"Target": f"a number from {low} to {high}, typically {median}{skewed}"}

    def score(self, scores: np.ndarray, labels: np.ndarray) -> float:
        return float(
            np.sqrt(np.mean((self.transform.values(scores) - self.transform.values(labels)) ** 2))
        )

    def member_weights(self, member_scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Returns the non-negative weights that sum to 1 and minimise the squared error."""
        errors = (
            (member_scores - labels[:, None]).swapaxes(1, 2).reshape(-1, member_scores.shape[1])
        )
        errors = errors / max(np.linalg.norm(errors, axis=0).min(), 1e-9)
        count = errors.shape[1]
        rows = np.vstack([errors, np.sqrt(_WEIGHT_PENALTY) * np.eye(count), np.ones(count)])
        weights = scipy.optimize.nnls(rows, np.append(np.zeros(len(rows) - 1), 1))[0]
        return np.asarray(weights / weights.sum())

    def calibrated(
        self,
        member_outputs: MemberOutputs,
        labels: np.ndarray,
        groups: np.ndarray,
        growth: EnsembleGrowth | None = None,
    ) -> Self:
        predictions = member_outputs.scores[:, 0]
        blend = 0.0
        bias_correction = 0.0
        if self.asinh:
            asinh_predictions = member_outputs.scores[:, 1]
            # Transforming back from a logarithm underestimates the mean by about half the variance.
            bias_correction = float(
                np.var(labels[:, 1] - asinh_predictions) * self.scales[1][1] / 2
            )
            transformed_back = self._from_asinh(asinh_predictions + bias_correction)
            difference = np.asarray(transformed_back) - predictions
            errors = labels[:, 0] - predictions
            # The blend is fitted by least squares, with a prior that shrinks it towards a half.
            prior = 2 * np.var(errors)
            estimate = (difference @ errors + prior / 2) / (difference @ difference + prior + 1e-12)
            blend = float(np.clip(estimate, 0, 1))
            predictions = predictions + blend * difference
        centre = np.asarray(self._interval_centre(predictions))
        errors = labels[:, 0 if self.linear_intervals else -1] - centre
        # The members' spread must be measured with the weights that the saved ensemble has.
        weights = self.member_weights(member_outputs.member_scores, labels)
        weighted = member_outputs._replace(weights=weights[None])
        intervals = ConformalIntervals.fit(weighted, centre, errors, groups, blend, bias_correction)
        return dataclasses.replace(self, calibration=intervals)

    @property
    def _standardised_limits(self) -> tuple[float, float]:
        """The floor and the ceiling on the standardised linear scale."""
        mean, std = self.scales[0]
        return (
            -MAX_VALUE if self.floor is None else (self.floor - mean) / std,
            MAX_VALUE if self.ceiling is None else (self.ceiling - mean) / std,
        )

    @property
    def needs_float64(self) -> bool:
        mean, std = self.scales[0]
        return abs(mean) > _MAX_FLOAT32_OFFSET * std

    def _interval_centre(self, predictions: Tensor) -> Tensor:
        """Returns standardised predictions on the scale on which intervals are symmetric."""
        limited = tf.clip_by_value(predictions, *self._standardised_limits)
        return limited if self.linear_intervals else self.transform.to_asinh(limited)

    def _from_asinh(self, transformed: Tensor, ranges: Tensor = _MAX_EXTRAPOLATION) -> Tensor:
        """Transforms back, to no more than this many of the labels' ranges beyond them."""
        linear = self.transform.from_asinh(transformed)
        if not (self.asinh and self.span):
            return linear
        mean, std = self.scales[0]
        low, high = ((value - mean) / std for value in rounded_outward(*self.span))
        margin = ranges * (high - low)
        return tf.minimum(tf.maximum(linear, low - margin), high + margin)

    def _in_label_units(self, standardised: Tensor) -> Tensor:
        mean, std = self.scales[0]
        values = tf.cast(standardised, tf.float64) if self.needs_float64 else standardised
        values = tf.maximum(values * std + mean, -math.inf if self.floor is None else self.floor)
        return values if self.ceiling is None else tf.minimum(values, self.ceiling)

    def thresholds(self, coverage: float) -> np.ndarray:
        return np.array([self.calibration.quantile(coverage) if self.calibration else 0.0])

    def graph(self, member_outputs: MemberOutputs, thresholds: Tensor) -> Outputs:
        scores = tf.reduce_sum(
            member_outputs.member_scores * member_outputs.weights[..., None], axis=1
        )
        intervals = self.calibration
        outputs = {"prediction": scores[:, 0]}
        if intervals:
            transformed_back = self._from_asinh(scores[:, -1] + float(intervals.bias_correction))
            outputs["prediction"] += float(intervals.blend) * (transformed_back - scores[:, 0])
            centre = self._interval_centre(outputs["prediction"])
            half_width = thresholds * intervals.difficulty(member_outputs, centre)
            lower, upper = centre - half_width, centre + half_width
            if not self.linear_intervals:
                # If the examples are too few for the coverage, the bounds must stay unlimited.
                ranges = tf.where(thresholds < MAX_VALUE, _MAX_EXTRAPOLATION + 1, math.inf)
                lower, upper = self._from_asinh(lower, ranges), self._from_asinh(upper, ranges)
            outputs["lower"] = tf.minimum(lower, outputs["prediction"])
            outputs["upper"] = tf.maximum(upper, outputs["prediction"])
        outputs = {name: self._in_label_units(values) for name, values in outputs.items()}
        return outputs | {"scores": outputs["prediction"][:, None]}

    def columns(self, outputs: Outputs) -> Columns:
        return {name: outputs[name] for name in ("prediction", "lower", "upper") if name in outputs}

    def per_example_loss(self, outputs: Outputs, labels: np.ndarray) -> np.ndarray:
        return np.asarray((self.predicted_labels(outputs) - labels)[:, -1] ** 2)

    def predicted_labels(self, outputs: Outputs) -> np.ndarray:
        return self.transform.labels(outputs["prediction"].astype(float))

    def estimate_interval(self, metrics: Metrics, is_forward: bool) -> Sequence[float]:
        rmse, (_, high) = metrics["rmse"], metrics["rmse_interval"]
        factor = (high / rmse) ** _CORRELATED_FOLDS if rmse else 1.0
        return [rmse / factor, rmse * max(factor, MARGIN if is_forward else 1)]

    def metrics(self, outputs: Outputs, labels: np.ndarray, groups: np.ndarray | None) -> Metrics:
        return regression_metrics(outputs, self.transform.values(labels), groups, *self.scales[0])


def _label_cells(dataset: Dataset, split: Split) -> pd.Series:
    """Returns the split's labels as text, indexed by their lines in the file."""
    cells = pd.Series(np.array(dataset.label_texts, object)[split.labels], split.lines)
    cells.attrs = {} if split.cells is None else split.cells.attrs
    return cells
