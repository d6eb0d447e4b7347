"""Kernel least squares, with the penalty chosen by exact leave-one-out error."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from keras_ensembles.data.examples import Examples
from keras_ensembles.targets.heads import Head

_CHUNK = 4096
_PENALTIES = 10.0 ** np.arange(-5, 2.1, 0.5)


class PenaltyTrial(NamedTuple):
    error: float
    penalty: float
    answers: np.ndarray  # For each row, by the fit that left its group out.


def best_penalty(kernel: np.ndarray, examples: Examples, head: Head) -> PenaltyTrial:
    return min(trials(kernel, examples, head.least_penalty), key=lambda trial: trial.error)


def trials(kernel: np.ndarray, examples: Examples, least: float = 1e-3) -> Iterator[PenaltyTrial]:
    """One eigendecomposition serves all penalties. A constant in the kernel is the intercept."""
    roots, targets = np.sqrt(examples.shares)[:, None], examples.labels
    values, vectors = linalg.eigh(roots * (kernel + 1.0) * roots.T, driver="evd")
    along = vectors.T @ (roots * targets)
    blocks = [(rows, vectors[rows]) for rows in _groups_by_size(np.asarray(examples.groups))]
    for penalty in _PENALTIES[0.99 * least < _PENALTIES]:
        inverse = 1 / (np.maximum(values, 0) + penalty)
        dual = vectors @ (inverse[:, None] * along)
        errors = np.empty_like(dual)
        for rows, own in blocks:
            errors[rows] = np.linalg.solve((own * inverse) @ own.swapaxes(1, 2), dual[rows])
        yield PenaltyTrial(float(np.mean(errors**2)), float(penalty), targets - errors / roots)


def dual_solution(kernel: np.ndarray, examples: Examples, penalty: float) -> np.ndarray:
    """A weight for each row and output, whose sum is the intercept. It overwrites `kernel`."""
    kernel += 1.0
    kernel[np.diag_indices_from(kernel)] += penalty / examples.shares
    factor = linalg.cho_factor(kernel.T, overwrite_a=True, check_finite=False)
    return np.asarray(linalg.cho_solve(factor, examples.labels, check_finite=False))


def _groups_by_size(groups: np.ndarray) -> list[np.ndarray]:
    """For each size, the rows of its groups as `[group, size]`."""
    _, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.argsort(group_of, kind="stable")
    return [order[sizes[group_of[order]] == size].reshape(-1, size) for size in np.unique(sizes)]


def products(features: np.ndarray) -> np.ndarray:
    return np.asarray(features @ features.T, np.float64)


def linear_solution(
    examples: Examples, penalty: float, describe: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> tuple[np.ndarray, np.ndarray]:
    """The kernel and the bias on the described inputs, by the form with the smaller system."""
    if len(examples) <= describe(examples.inputs[:1]).shape[1]:
        features = describe(examples.inputs)
        dual = dual_solution(products(features), examples, penalty)
        return features.T @ dual.astype(np.float32), dual.sum(axis=0)
    system: Any = 0.0
    right: Any = 0.0
    for part in (examples[start : start + _CHUNK] for start in range(0, len(examples), _CHUNK)):
        roots = np.sqrt(part.shares, dtype=np.float32)[:, None]
        design = np.hstack([describe(part.inputs) * roots, roots])
        system += products(design.T)
        right += design.T @ (roots * part.labels).astype(np.float32)
    # The products were summed in float32, whose errors must not outweigh the penalty.
    system[np.diag_indices_from(system)] += max(penalty, 1e-6 * len(examples))
    solution = linalg.cho_solve(linalg.cho_factor(system.T, overwrite_a=True), right)
    return solution[:-1], solution[-1]
