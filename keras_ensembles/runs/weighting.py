"""How much each kind of member counts, by the log loss of its held-out answers."""

import numpy as np

_PRIOR_EXAMPLES = 0.5  # Credited to every kind, so that a few examples cannot silence one.
_ROUNDS = 200


def fit_weights(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The mixture of `[kind, example, class]` that makes the labels likeliest, by EM."""
    truths = np.maximum(scores[:, np.arange(len(labels)), labels], 1e-12)
    weights = np.full(len(scores), 1 / len(scores))
    for _ in range(_ROUNDS):
        credit = weights * (truths @ (1 / (weights @ truths))) + _PRIOR_EXAMPLES
        weights = credit / credit.sum()
    return weights


def cross_weighted(scores: np.ndarray, labels: np.ndarray, fold_of: np.ndarray) -> np.ndarray:
    """The mixed answers, each fold's under weights that the other folds chose."""
    mixed = np.empty(scores.shape[1:])
    for fold in np.unique(fold_of):
        own = fold_of == fold
        mixed[own] = np.tensordot(fit_weights(scores[:, ~own], labels[~own]), scores[:, own], 1)
    return mixed
