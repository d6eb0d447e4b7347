"""Solves kernel ridge regression, with the penalty chosen by exact leave-one-out error."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg

from keras_ensembles.data.examples import Examples
from keras_ensembles.targets.heads import Head

# The normal equations are accumulated over chunks of this many rows.
_CHUNK_ROWS = 4096
_PENALTIES = 10.0 ** np.arange(-5, 2.1, 0.5)


class PenaltyTrial(NamedTuple):
    """The leave-one-group-out result of one ridge penalty."""

    error: float
    penalty: float
    predictions: np.ndarray  # Each row's prediction comes from the fit that left its group out.


def best_penalty(kernel: np.ndarray, examples: Examples, head: Head) -> PenaltyTrial:
    """Returns the trial with the lowest leave-one-group-out error."""
    return min(trials(kernel, examples, head.min_penalty), key=lambda trial: trial.error)


def trials(kernel: np.ndarray, examples: Examples, least: float = 1e-3) -> Iterator[PenaltyTrial]:
    """Yields a trial for each penalty from `least` upwards.

    One eigendecomposition serves all penalties. The constant that is added to the kernel acts as
    the intercept.
    """
    sqrt_weights = np.sqrt(examples.sample_weights)[:, None]
    targets = examples.labels
    eigenvalues, eigenvectors = linalg.eigh(
        sqrt_weights * (kernel + 1.0) * sqrt_weights.T, driver="evd"
    )
    projections = eigenvectors.T @ (sqrt_weights * targets)
    blocks = [(rows, eigenvectors[rows]) for rows in _groups_by_size(np.asarray(examples.groups))]
    for penalty in _PENALTIES[0.99 * least < _PENALTIES]:
        inverse = 1 / (np.maximum(eigenvalues, 0) + penalty)
        dual = eigenvectors @ (inverse[:, None] * projections)
        errors = np.empty_like(dual)
        for rows, block in blocks:
            errors[rows] = np.linalg.solve((block * inverse) @ block.swapaxes(1, 2), dual[rows])
        yield PenaltyTrial(
            float(np.mean(errors**2)), float(penalty), targets - errors / sqrt_weights
        )


def dual_solution(kernel: np.ndarray, examples: Examples, penalty: float) -> np.ndarray:
    """Returns the dual coefficients, `[row, output]`, and overwrites `kernel`.

    Their sum over the rows is the intercept.
    """
    kernel += 1.0
    kernel[np.diag_indices_from(kernel)] += penalty / examples.sample_weights
    factor = linalg.cho_factor(kernel.T, overwrite_a=True, check_finite=False)
    return np.asarray(linalg.cho_solve(factor, examples.labels, check_finite=False))


def _groups_by_size(groups: np.ndarray) -> list[np.ndarray]:
    """Returns the row indices of the groups of each size, as arrays of `[group, size]`."""
    _, group_indices, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.argsort(group_indices, kind="stable")
    return [
        order[sizes[group_indices[order]] == size].reshape(-1, size) for size in np.unique(sizes)
    ]


def gram_matrix(features: np.ndarray) -> np.ndarray:
    """Returns the Gram matrix of the rows, in float64."""
    return np.asarray(features @ features.T, np.float64)


def linear_solution(
    examples: Examples, penalty: float, describe: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the coefficients and the intercept of a ridge regression.

    `describe` maps inputs to features. It solves the primal or the dual problem, whichever is
    smaller.
    """
    if len(examples) <= describe(examples.inputs[:1]).shape[1]:
        features = describe(examples.inputs)
        dual = dual_solution(gram_matrix(features), examples, penalty)
        return features.T @ dual.astype(np.float32), dual.sum(axis=0)
    gram = right_hand_side = np.zeros(())
    for chunk in (
        examples[start : start + _CHUNK_ROWS] for start in range(0, len(examples), _CHUNK_ROWS)
    ):
        sqrt_weights = np.sqrt(chunk.sample_weights, dtype=np.float32)[:, None]
        design = np.hstack([describe(chunk.inputs) * sqrt_weights, sqrt_weights])
        gram = gram + gram_matrix(design.T)
        right_hand_side = right_hand_side + design.T @ (sqrt_weights * chunk.labels).astype(
            np.float32
        )
    # The products were summed in float32, whose errors must not outweigh the penalty.
    gram[np.diag_indices_from(gram)] += max(penalty, 1e-6 * len(examples))
    solution = linalg.cho_solve(linalg.cho_factor(gram.T, overwrite_a=True), right_hand_side)
    return solution[:-1], solution[-1]
