"""Conformal intervals, which are wider where an input is harder."""

import dataclasses
import math
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf
from scipy import optimize
from sklearn.linear_model import RidgeCV

from keras_ensembles.targets.metrics import thinned
from keras_ensembles.targets.target import MemberOutputs

_MOST_ROWS = 3000
_CAUTION = 4.0  # In examples: how much evidence it takes for a sign of difficulty to count.
_FLOOR = 0.02  # Of the members' spread, in standard deviations of the target.


@dataclasses.dataclass(frozen=True, eq=False)
class ConformalIntervals:
    """An error's size is foretold from the answer's level, the members' spread and the input."""

    blend: float  # The share of the logarithmic scale's answer.
    bias_correction: float
    kernel: np.ndarray  # From the encoder's statistics to an error's size.
    # For each of the three signs: its mean, its deviation and its weight.
    means: np.ndarray
    deviations: np.ndarray
    weights: np.ndarray
    errors: np.ndarray  # Held out, over their difficulties, ascending.

    def __len__(self) -> int:
        return len(self.errors)

    @classmethod
    def fit(
        cls,
        member_outputs: MemberOutputs,
        centre: np.ndarray,
        errors: np.ndarray,
        groups: Any,
        blend: float,
        bias_correction: float,
    ) -> "ConformalIntervals":
        sizes = np.abs(errors) / max(np.abs(errors).mean(), 1e-9)
        kernel, foretold = _foretell(member_outputs.statistics, np.sqrt(sizes), groups)
        signs = np.column_stack([centre, _log_spread(member_outputs), foretold])
        means, deviations = signs.mean(axis=0), signs.std(axis=0)
        deviations = np.where(deviations > 1e-5, deviations, np.inf)
        signs = np.clip((signs - means) / deviations, -3, 3)

        def loss(flat: np.ndarray) -> float:  # Of Laplace's distribution.
            logs = signs @ flat[:3] + flat[3]
            return float(
                np.sum((sizes + 0.02) * np.exp(-logs) + logs) + _CAUTION * flat[:3] @ flat[:3]
            )

        bounds = [(-2, 2), (0, 2), (0, 2), (-9, 9)]
        weights = optimize.minimize(loss, np.zeros(4), bounds=bounds).x[:3]
        scaled = thinned(np.abs(errors) * np.exp(-signs @ weights), groups)
        return cls(blend, bias_correction, kernel, means, deviations, weights, scaled)

    def quantile(self, coverage: float) -> float:
        """Infinite if the examples are too few."""
        place = math.ceil((len(self) + 1) * coverage - 1e-9) - 1
        return float(self.errors[place]) if place < len(self) else math.inf

    def difficulty(self, member_outputs: MemberOutputs, centre: tf.Tensor) -> tf.Tensor:
        foretold = tf.zeros_like(centre) + float(self.means[2])
        if member_outputs.statistics is not None and len(self.kernel):
            foretold = tf.matmul(
                member_outputs.statistics, self.kernel[:, None].astype(np.float32)
            )[:, 0]
        signs = tf.stack([centre, _log_spread(member_outputs), foretold], axis=1)
        signs = tf.clip_by_value(
            (signs - np.float32(self.means)) * np.float32(1 / self.deviations), -3, 3
        )
        return tf.exp(tf.reduce_sum(signs * np.float32(self.weights), axis=1))


def _log_spread(member_outputs: MemberOutputs) -> tf.Tensor:
    each, weights = (
        tf.cast(member_outputs.member_scores[..., -1], tf.float32),
        tf.cast(member_outputs.weights, tf.float32),
    )
    apart = each - tf.reduce_sum(each * weights, axis=1, keepdims=True)
    return tf.math.log(tf.reduce_sum(weights * apart * apart, axis=1) + _FLOOR**2)


def _foretell(statistics: Any, sizes: np.ndarray, groups: Any) -> tuple[np.ndarray, np.ndarray]:
    """A ridge regression's weights, and what it says of each example without having seen it."""
    if statistics is None or len(sizes) < 20:
        return np.empty(0), np.zeros(len(sizes))
    scale = statistics.std(axis=0) + 0.05
    inputs, groups = statistics / scale, np.arange(len(sizes)) if groups is None else groups
    rows = np.random.RandomState(0).permutation(np.unique(groups, return_index=True)[1])[
        :_MOST_ROWS
    ]
    ridge = RidgeCV(
        inputs.shape[1] * np.geomspace(0.3, 100, 6), scoring="r2", store_cv_results=True
    )
    ridge.fit(inputs[rows], sizes[rows])
    left_out = ridge.cv_results_[:, np.argmin(np.abs(ridge.alphas - ridge.alpha_))]
    # Leaving an example out moves the mean against it, which is no sign of its difficulty.
    left_out = left_out + (sizes[rows] - sizes[rows].mean()) / len(rows) - ridge.intercept_
    foretold = pd.Series(left_out, groups[rows]).reindex(groups).to_numpy()
    return ridge.coef_ / scale, np.where(np.isnan(foretold), inputs @ ridge.coef_, foretold)
