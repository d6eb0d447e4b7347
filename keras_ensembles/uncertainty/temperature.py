"""The divisor that makes logits calibrated."""

import math

import numpy as np
from scipy import optimize, special


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The temperature with the least log loss."""
    rows = np.arange(len(labels))
    # Platt's prior: a few examples without a mistake do not prove certainty.
    doubt = 1 / (len(labels) + 2)

    def loss(log_temperature: float) -> float:
        logs = special.log_softmax(logits / math.exp(log_temperature), axis=-1)
        return float(-(1 - doubt) * logs[rows, labels].mean() - doubt * logs.mean())

    return math.exp(optimize.minimize_scalar(loss, bounds=(-6, 6)).x)
