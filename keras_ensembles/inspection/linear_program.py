"""The linear program, on plain arrays.

A network's logits are `features @ weights`, with the bias as one more unit. The program finds
`parts`, one weight matrix per sub-network, such that they sum to `weights`, each has half of
its units at zero, and each classifies every training example correctly. It has no objective.
"""

import numpy as np
from scipy import optimize, sparse

from keras_ensembles.errors import InputError

MAX_COEFFICIENTS = 50_000_000
_SECONDS_PER_DRAW = 120
_DRAWS = 3
# Of the smallest margin's fair share. Zero would allow ties.
_REQUIRED_MARGIN = 0.1
# Of the largest weight. Huge parts that cancel would not survive rounding to float32.
_PART_LIMIT = 100


class NotFittedError(InputError):
    """The network gets some training example wrong, so no sub-networks can all get it right."""


class NoSolutionError(InputError):
    """The network fits its data, but the program has no solution."""


def solve(
    features: np.ndarray, weights: np.ndarray, labels: np.ndarray, count: int, seed: int
) -> np.ndarray:
    """Returns the parts, `[sub-network, unit, class]`."""
    whole = margins(features @ weights, labels)
    if wrong := int((whole <= 0).sum()):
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
    random, reason = np.random.default_rng(seed), ""
    required = _REQUIRED_MARGIN * whole.min() / count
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
    """The true class's logit less the best other one."""
    is_true = np.arange(logits.shape[-1]) == labels[:, None]
    best_other = np.where(is_true, -np.inf, logits).max(axis=-1)
    return np.asarray(np.where(is_true, logits, 0).sum(axis=-1) - best_other)


def draw_masks(units: int, count: int, random: np.random.Generator) -> np.ndarray:
    """Which units each sub-network may use: a random half, and every unit in at least one."""
    priority = random.random((count, units))
    priority[np.arange(units) % count, random.permutation(units)] = -1
    return np.asarray(priority.argsort(axis=1).argsort(axis=1) < units - units // 2)


def violations(
    parts: np.ndarray, weights: np.ndarray, logits: np.ndarray, labels: np.ndarray
) -> list[str]:
    """Checks an answer without the solver's matrices. `logits` come from the built sub-networks."""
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
    """The parts, or why there are none.

    Only differences between classes matter, so the unknowns are each class's weights less those
    of class 0, which are shared out evenly. With two classes this is the paper's program.
    """
    units, classes = weights.shape
    rows, rivals = np.nonzero(np.arange(classes) != labels[:, None])
    signs = sparse.csr_array((np.eye(classes)[rivals] - np.eye(classes)[labels[rows]])[:, 1:])
    # A row per (example, rival class) and a column per (unit, class): the rival's lead.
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
