"""Solves the linear program that splits a network's last layer into sub-networks.

A network's logits are `features @ weights`, with the bias as one more unit. The program finds
`parts`, one weight matrix per sub-network, such that they sum to `weights`, each has half of its
units at zero, and each classifies every training example correctly. It is a feasibility problem,
without an objective.
"""

import numpy as np
from scipy import optimize, sparse

from keras_ensembles.errors import InputError

MAX_COEFFICIENTS = 50_000_000
_SECONDS_PER_DRAW = 120
# The program is tried with up to this many random choices of units.
_DRAWS = 3
# Each sub-network needs this fraction of an equal share of the network's smallest margin. Zero
# would allow ties.
_REQUIRED_MARGIN = 0.1
# A part's weights are limited to this multiple of the largest weight, because huge parts that
# cancel would not survive rounding to float32.
_PART_LIMIT = 100


class NotFittedError(InputError):
    """Raised when the network misclassifies a training example, which rules out a solution."""


class NoSolutionError(InputError):
    """Raised when the network fits its data, but the linear program has no solution."""


def solve(
    features: np.ndarray, weights: np.ndarray, labels: np.ndarray, count: int, seed: int
) -> np.ndarray:
    """Returns the weights of `count` sub-networks, as `[sub-network, unit, class]`."""
    network_margins = margins(features @ weights, labels)
    if wrong := int((network_margins <= 0).sum()):
        raise NotFittedError(
            f"The network has not fitted its data: {wrong} of {len(labels)} training examples "
            "are wrong. Train it for more --epochs without dropout or augmentation, and remove "
            "identical examples that have different labels."
        )
    if features.size * count * (weights.shape[1] - 1) > MAX_COEFFICIENTS:
        raise InputError(
            f"The linear program would pass its limit of {MAX_COEFFICIENTS:,} coefficients. Use "
            "fewer --subnetworks, or fewer examples with --samples_per_class."
        )
    random = np.random.default_rng(seed)
    reason = ""
    required = _REQUIRED_MARGIN * network_margins.min() / count
    for _ in range(_DRAWS):
        masks = draw_masks(len(weights), count, random)
        parts = _solve_for(masks, features, weights, labels, required)
        if not isinstance(parts, str):
            return parts
        reason = parts
    raise NoSolutionError(
        f"The network fits its data, but {_DRAWS} random choices of units gave no split into "
        f"{count} sub-networks ({reason}). Train it for more --epochs to widen its margins, or "
        "use fewer --subnetworks or a wider last layer."
    )


def margins(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Returns the logit of each example's true class minus the highest other logit."""
    is_true = np.arange(logits.shape[-1]) == labels[:, None]
    best_other = np.where(is_true, -np.inf, logits).max(axis=-1)
    return np.asarray(np.where(is_true, logits, 0).sum(axis=-1) - best_other)


def draw_masks(units: int, count: int, random: np.random.Generator) -> np.ndarray:
    """Draws a random half of the units for each sub-network, such that every unit is used."""
    priority = random.random((count, units))
    priority[np.arange(units) % count, random.permutation(units)] = -1
    return np.asarray(priority.argsort(axis=1).argsort(axis=1) < units - units // 2)


def violations(
    parts: np.ndarray, weights: np.ndarray, logits: np.ndarray, labels: np.ndarray
) -> list[str]:
    """Returns the constraints that a solution breaks, checked independently of the solver.

    `logits` come from the sub-networks as they were built.
    """
    checks = {
        "the weights do not sum to the original": np.allclose(
            parts.sum(axis=0), weights, atol=1e-3 * np.abs(weights).max()
        ),
        "a sub-network uses over half of the units": (
            (~parts.any(axis=2)).sum(axis=1) >= len(weights) // 2
        ).all(),
        "a margin is not positive": (margins(logits, labels) > 0).all(),
    }
    return [problem for problem, holds in checks.items() if not holds]


def _solve_for(
    masks: np.ndarray, features: np.ndarray, weights: np.ndarray, labels: np.ndarray, margin: float
) -> np.ndarray | str:
    """Returns the parts for these masks, or the reason why there are none.

    Only differences between classes matter, so the unknowns are each class's weights minus those of
    class 0, which are divided evenly among the sub-networks. With two classes, this is the paper's
    program.
    """
    units, classes = weights.shape
    rows, other_classes = np.nonzero(np.arange(classes) != labels[:, None])
    signs = sparse.csr_array(
        (np.eye(classes)[other_classes] - np.eye(classes)[labels[rows]])[:, 1:]
    )
    # This has a row per (example, other class) and a column per (unit, class). Multiplied by the
    # unknowns, it gives the other class's lead over the true class.
    leads = sparse.csc_array(
        sparse.kron(np.ones((1, units)), signs).multiply(
            sparse.kron(sparse.csr_array(features[rows]), np.ones((1, classes - 1)))
        )
    )
    unknowns = np.repeat(masks, classes - 1, axis=1)
    identity = sparse.eye_array(unknowns.shape[1], format="csc")
    limit = _PART_LIMIT * np.abs(weights).max()
    result = optimize.linprog(
        c=np.zeros(unknowns.sum()),
        A_ub=sparse.block_diag([leads[:, used] for used in unknowns]),
        b_ub=np.full(len(masks) * len(rows), -margin),
        A_eq=sparse.hstack([identity[:, used] for used in unknowns]),
        b_eq=(weights[:, 1:] - weights[:, :1]).ravel(),
        bounds=(-limit, limit),
        method="highs",
        options={"time_limit": _SECONDS_PER_DRAW},
    )
    if result.status:
        return {1: "the solver ran out of time", 2: "infeasible"}.get(result.status, "unsolved")
    differences = np.zeros(unknowns.shape)
    differences[unknowns] = result.x
    differences = np.pad(differences.reshape(len(masks), units, -1), ((0, 0), (0, 0), (1, 0)))
    return np.asarray(differences + (masks / masks.sum(axis=0) * weights[:, 0])[..., None])
