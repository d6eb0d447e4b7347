"""Selects the inputs to label next, by the ensemble's uncertainty and by diversity."""

from collections.abc import Sequence

import numpy as np

from keras_ensembles.engine.libraries import sklearn

# These two distances are relative to the median distance from a labelled example to its nearest
# neighbour. Inputs within the first are near-duplicates. The second is the width of the Gaussian
# penalty around each pick.
_DUPLICATE_DISTANCE = 0.25
_PENALTY_WIDTH = 0.7
_CANDIDATES_PER_PICK = 20
MAX_COVERAGE_CANDIDATES = 1500


def select_by_margin(
    margin: np.ndarray, embeddings: np.ndarray, labelled: np.ndarray, count: int
) -> np.ndarray:
    """Returns up to `count` rows with a small margin, the most useful first.

    `embeddings` are those of the candidates, and `labelled` those of the labelled examples. Each
    pick adds a penalty to the margin of the inputs near it. Near-duplicates of a pick or of a
    labelled example are never picked.
    """
    embeddings = embeddings.astype(np.float64)
    distinct = np.unique(labelled.astype(np.float64), axis=0)
    scale = 1.0
    if len(distinct) > 1:
        scale = float(
            np.median(
                sklearn.neighbors.NearestNeighbors(n_neighbors=1).fit(distinct).kneighbors()[0]
            )
        )
    is_new = (
        sklearn.metrics.pairwise_distances_argmin_min(embeddings, distinct)[1]
        > _DUPLICATE_DISTANCE * scale
    )
    candidates = np.flatnonzero(is_new)[np.argsort(margin[is_new], kind="stable")]
    picks: list[int] = []
    # More than one batch of candidates is only needed when most of them are near-duplicates.
    for start in range(0, len(candidates), _CANDIDATES_PER_PICK * count):
        rows = candidates[start : start + _CANDIDATES_PER_PICK * count]
        nearest = np.full(len(rows), np.inf)
        if picks:
            nearest = (
                sklearn.metrics.pairwise_distances_argmin_min(embeddings[rows], embeddings[picks])[
                    1
                ]
                / scale
            )
        while len(picks) < count and (nearest > _DUPLICATE_DISTANCE).any():
            cost = margin[rows] + np.exp(-((nearest / _PENALTY_WIDTH) ** 2))
            picks.append(rows[np.where(nearest > _DUPLICATE_DISTANCE, cost, np.inf).argmin()])
            distances = np.linalg.norm(embeddings[rows] - embeddings[picks[-1]], axis=1) / scale
            nearest = np.minimum(nearest, distances)
        if len(picks) == count:
            break
    return np.array(picks, int)


def select_for_coverage(points: np.ndarray, labelled: Sequence[int], count: int) -> np.ndarray:
    """Returns rows that cover the data, by greedy facility location on cosine similarity.

    Each pick adds the most to the summed similarity of all rows to their nearest pick. Only the
    first `MAX_COVERAGE_CANDIDATES` unlabelled rows are considered, so they should be shuffled.
    """
    directions = sklearn.preprocessing.normalize(points - points.mean(axis=0))
    rows = np.setdiff1d(np.arange(len(points)), labelled)[:MAX_COVERAGE_CANDIDATES]
    similarities = directions[rows] @ directions[rows].T
    best = (directions[rows] @ directions[list(labelled)].T).max(axis=1, initial=0)
    picks: list[int] = []
    for _ in range(min(count, len(rows))):
        gains = np.maximum(similarities - best, 0).sum(axis=1)
        gains[picks] = -1
        picks.append(int(gains.argmax()))
        best = np.maximum(best, similarities[picks[-1]])
    return np.asarray(rows[picks])
