"""Fits normalised conformal intervals, which are wider for inputs that are harder to predict."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy

from keras_ensembles.engine.libraries import sklearn, tf
from keras_ensembles.targets.horizon import ErrorGrowth
from keras_ensembles.targets.metrics import thin_to_effective_size
from keras_ensembles.targets.outputs import MemberOutputs

# The ridge regression that predicts the residuals is fitted on at most this many examples.
_MAX_RIDGE_ROWS = 3000
# This L2 penalty, in examples, is the evidence that a difficulty feature needs to get a weight.
_WEIGHT_PENALTY = 4.0
# This is the floor on the members' spread, in standard deviations of the target.
_MIN_SPREAD = 0.02


@dataclasses.dataclass(frozen=True, eq=False)
class ConformalIntervals:
    """The calibration of a regression target.

    An input's difficulty is the expected size of its error. It is estimated from three features:
    the predicted value, the spread of the members, and a ridge regression on the input.

    Attributes:
        blend: The weight of the prediction on the asinh scale, against that on the linear scale.
        bias_correction: The offset that the asinh prediction gets before it is transformed back.
        kernel: The ridge coefficients, from the encoder's statistics to the size of the error.
        means: The mean of each difficulty feature.
        deviations: The standard deviation of each difficulty feature.
        weights: The weight of each difficulty feature.
        errors: The absolute out-of-fold errors divided by their difficulties, in ascending order.
        growth: The fields of the `ErrorGrowth`, by which intervals widen after the training period.
    """

    blend: float
    bias_correction: float
    kernel: np.ndarray
    means: np.ndarray
    deviations: np.ndarray
    weights: np.ndarray
    errors: np.ndarray
    growth: Sequence[float] = ErrorGrowth()

    def __len__(self) -> int:
        return len(self.errors)

    @classmethod
    def fit(
        cls,
        member_outputs: MemberOutputs,
        centre: np.ndarray,
        errors: np.ndarray,
        groups: np.ndarray | None,
        blend: float,
        bias_correction: float,
    ) -> ConformalIntervals:
        """Fits the difficulty to out-of-fold predictions, `centre`, and their `errors`."""
        residuals = np.abs(errors) / max(np.abs(errors).mean(), 1e-9)
        kernel, predicted_residuals = _fit_residual_model(
            member_outputs.embedding, np.sqrt(residuals), groups
        )
        features = np.column_stack([centre, _log_spread(member_outputs), predicted_residuals])
        means = features.mean(axis=0)
        stds = features.std(axis=0)
        stds = np.where(stds > 1e-5, stds, np.inf)
        features = np.clip((features - means) / stds, -3, 3)

        def loss(parameters: np.ndarray) -> float:
            """Returns the penalised negative log-likelihood of Laplace-distributed errors."""
            weights = parameters[:3]
            intercept = parameters[3]
            log_scales = features @ weights + intercept
            data_loss = np.sum((residuals + 0.02) * np.exp(-log_scales) + log_scales)
            return float(data_loss + _WEIGHT_PENALTY * weights @ weights)

        bounds = [(-2, 2), (0, 2), (0, 2), (-9, 9)]
        weights = scipy.optimize.minimize(loss, np.zeros(4), bounds=bounds).x[:3]
        errors, growth = errors * np.exp(-features @ weights), ErrorGrowth()
        if member_outputs.periods is not None:
            growth = ErrorGrowth.fit(errors, member_outputs.horizons, member_outputs.periods)
            errors = errors / growth.factors(member_outputs.horizons, margin=1.0)
        normalised = thin_to_effective_size(np.abs(errors), groups)
        return cls(blend, bias_correction, kernel, means, stds, weights, normalised, growth)

    def quantile(self, coverage: float) -> float:
        """Returns the conformal quantile of the errors, or infinity if they are too few."""
        index = math.ceil((len(self) + 1) * coverage - 1e-9) - 1
        return float(self.errors[index]) if index < len(self) else math.inf

    def difficulty(self, member_outputs: MemberOutputs, centre: tf.Tensor) -> tf.Tensor:
        """Returns the factor by which each example's interval is wider than the quantile."""
        predicted_residuals = tf.zeros_like(centre) + float(self.means[2])
        if member_outputs.embedding is not None and len(self.kernel):
            kernel = self.kernel[:, None].astype(np.float32)
            predicted_residuals = tf.matmul(member_outputs.embedding, kernel)[:, 0]
        features = tf.stack([centre, _log_spread(member_outputs), predicted_residuals], axis=1)
        features = tf.clip_by_value(
            (features - np.float32(self.means)) * np.float32(1 / self.deviations), -3, 3
        )
        difficulty = tf.exp(tf.reduce_sum(features * np.float32(self.weights), axis=1))
        if member_outputs.horizons is None or not any(self.growth):
            return difficulty
        return difficulty * ErrorGrowth(*self.growth).factors(member_outputs.horizons)


def _log_spread(member_outputs: MemberOutputs) -> tf.Tensor:
    """Returns the log of the weighted variance of the members' predictions."""
    predictions = tf.cast(member_outputs.member_scores[..., -1], tf.float32)
    weights = tf.cast(member_outputs.weights, tf.float32)
    centred = predictions - tf.reduce_sum(predictions * weights, axis=1, keepdims=True)
    return tf.math.log(tf.reduce_sum(weights * centred * centred, axis=1) + _MIN_SPREAD**2)


def _fit_residual_model(
    statistics: np.ndarray | None, residuals: np.ndarray, groups: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Fits a ridge regression from the encoder's statistics to the size of the residuals.

    Returns its coefficients, and a prediction for each example by a fit that has not seen it.
    """
    if statistics is None or len(residuals) < 20:
        return np.empty(0), np.zeros(len(residuals))
    if groups is None:
        groups = np.arange(len(residuals))
    scale = statistics.std(axis=0) + 0.05
    inputs = statistics / scale
    first_of_each_group = np.unique(groups, return_index=True)[1]
    rows = np.random.RandomState(0).permutation(first_of_each_group)[:_MAX_RIDGE_ROWS]
    ridge = sklearn.linear_model.RidgeCV(
        inputs.shape[1] * np.geomspace(0.3, 100, 6), scoring="r2", store_cv_results=True
    )
    ridge.fit(inputs[rows], residuals[rows])
    left_out = ridge.cv_results_[:, np.argmin(np.abs(ridge.alphas - ridge.alpha_))]
    # Leaving an example out moves the mean away from it, which says nothing about its difficulty.
    left_out = left_out + (residuals[rows] - residuals[rows].mean()) / len(rows) - ridge.intercept_
    predicted = pd.Series(left_out, groups[rows]).reindex(groups).to_numpy()
    return ridge.coef_ / scale, np.where(np.isnan(predicted), inputs @ ridge.coef_, predicted)
