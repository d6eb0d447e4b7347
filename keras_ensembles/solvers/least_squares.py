"""Kernel least squares on the classes, with the penalty chosen by exact leave-one-out error."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg

from keras_ensembles.uncertainty.temperature import fit_temperature

_PENALTIES = 10.0 ** np.arange(-3, 2.1, 0.5)


@dataclasses.dataclass(frozen=True, eq=False)
class Problem:
    inputs: np.ndarray
    labels: np.ndarray
    classes: int
    weights: np.ndarray  # Of mean 1.
    groups: np.ndarray  # Rows of one group are left out together.
    seed: int

    @property
    def targets(self) -> np.ndarray:
        return (self.labels[:, None] == np.arange(self.classes)) - 1 / self.classes

    def sample(self, most: int) -> "Problem":
        rows = np.sort(np.random.RandomState(self.seed).permutation(len(self.labels))[:most])
        names = ("inputs", "labels", "weights", "groups")
        return dataclasses.replace(self, **{name: getattr(self, name)[rows] for name in names})


class Trial(NamedTuple):
    error: float
    penalty: float
    answers: np.ndarray  # For each row, by the fit that left its group out.

    def logit_scale(self, problem: Problem) -> float:
        """What makes the answers calibrated logits."""
        return 1 / fit_temperature(self.answers, problem.labels)


def best_trial(kernel: np.ndarray, problem: Problem) -> Trial:
    return min(trials(kernel, problem), key=lambda trial: trial.error)


def trials(kernel: np.ndarray, problem: Problem) -> Iterator[Trial]:
    """One eigendecomposition serves all penalties. A constant in the kernel is the intercept."""
    roots, targets = np.sqrt(problem.weights)[:, None], problem.targets
    values, vectors = linalg.eigh(roots * (kernel + 1.0) * roots.T, driver="evd")
    along = vectors.T @ (roots * targets)
    blocks = [(rows, vectors[rows]) for rows in _groups_by_size(problem.groups)]
    for penalty in _PENALTIES:
        inverse = 1 / (np.maximum(values, 0) + penalty)
        dual = vectors @ (inverse[:, None] * along)
        errors = np.empty_like(dual)
        for rows, own in blocks:
            errors[rows] = np.linalg.solve((own * inverse) @ own.swapaxes(1, 2), dual[rows])
        yield Trial(float(np.mean(errors**2)), float(penalty), targets - errors / roots)


def dual_solution(kernel: np.ndarray, problem: Problem, penalty: float) -> np.ndarray:
    """A weight for each row and class, whose sum is the intercept. It overwrites `kernel`."""
    kernel += 1.0
    kernel[np.diag_indices_from(kernel)] += penalty / problem.weights
    factor = linalg.cho_factor(kernel.T, overwrite_a=True, check_finite=False)
    return np.asarray(linalg.cho_solve(factor, problem.targets, check_finite=False))


def _groups_by_size(groups: np.ndarray) -> list[np.ndarray]:
    """For each size, the rows of its groups as `[group, size]`."""
    _, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.argsort(group_of, kind="stable")
    return [order[sizes[group_of[order]] == size].reshape(-1, size) for size in np.unique(sizes)]
