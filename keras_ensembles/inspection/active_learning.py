"""Which inputs to label next: those that the ensemble is torn about, and no two alike."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

# Of the usual distance from a training example to its nearest other one.
_NEAR_COPY = 0.25
_ALIKE = 0.7
_CANDIDATES_PER_PICK, MAX_COVERAGE_CANDIDATES = 20, 1500


def select_by_margin(
    margin: np.ndarray, places: np.ndarray, labelled: np.ndarray, count: int
) -> np.ndarray:
    """Up to `count` rows, best first. `places` and `labelled` are coordinates in one space.

    Each pick adds to the margin of the inputs near it. Near copies of a pick or of a labelled
    example are never picked.
    """
    places, distinct = places.astype(np.float64), np.unique(labelled.astype(np.float64), axis=0)
    usual = 1.0
    if len(distinct) > 1:
        usual = float(np.median(NearestNeighbors(n_neighbors=1).fit(distinct).kneighbors()[0]))
    new = pairwise_distances_argmin_min(places, distinct)[1] > _NEAR_COPY * usual
    waiting = np.flatnonzero(new)[np.argsort(margin[new], kind="stable")]
    picks: list[int] = []
    # More than one batch of candidates is needed only where most of them are copies.
    for start in range(0, len(waiting), _CANDIDATES_PER_PICK * count):
        rows = waiting[start : start + _CANDIDATES_PER_PICK * count]
        nearest = np.full(len(rows), np.inf)
        if picks:
            nearest = pairwise_distances_argmin_min(places[rows], places[picks])[1] / usual
        while len(picks) < count and (nearest > _NEAR_COPY).any():
            cost = margin[rows] + np.exp(-((nearest / _ALIKE) ** 2))
            picks.append(rows[np.where(nearest > _NEAR_COPY, cost, np.inf).argmin()])
            away = np.linalg.norm(places[rows] - places[picks[-1]], axis=1) / usual
            nearest = np.minimum(nearest, away)
        if len(picks) == count:
            break
    return np.array(picks, int)


def select_for_coverage(points: np.ndarray, labelled: Sequence[int], count: int) -> np.ndarray:
    """Rows that each most raise the summed similarity of all to their nearest pick.

    It looks at the first 1,500 unlabelled rows, so they should come in a random order.
    """
    directions = normalize(points - points.mean(axis=0))
    rows = np.setdiff1d(np.arange(len(points)), labelled)[:MAX_COVERAGE_CANDIDATES]
    similar = directions[rows] @ directions[rows].T
    best = (directions[rows] @ directions[list(labelled)].T).max(axis=1, initial=0)
    picks: list[int] = []
    for _ in range(min(count, len(rows))):
        gains = np.maximum(similar - best, 0).sum(axis=1)
        gains[picks] = -1
        picks.append(int(gains.argmax()))
        best = np.maximum(best, similar[picks[-1]])
    return np.asarray(rows[picks])
