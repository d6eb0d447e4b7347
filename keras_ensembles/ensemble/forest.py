"""The baseline's work. Its process needs no TensorFlow, so this imports none."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

_MOST_ROWS_PER_TREE, _MOST_TRIED_COLUMNS = 20_000, 50


class ForestRequest(NamedTuple):
    rows: np.ndarray
    labels: np.ndarray
    masks: list[np.ndarray]
    trees: int
    seed: int

    def replies(self) -> Iterator[np.ndarray]:
        """For each mask, the scores of its rows by a forest on the other rows."""
        for mask in self.masks:
            drawn = _MOST_ROWS_PER_TREE if sum(~mask) > _MOST_ROWS_PER_TREE else None
            tried = min(self.rows.shape[1], _MOST_TRIED_COLUMNS)
            regressor = functools.partial(RandomForestRegressor, max_features=tried)
            kind = regressor if self.labels.ndim > 1 else RandomForestClassifier
            forest = kind(self.trees, random_state=self.seed, max_samples=drawn)
            forest.fit(self.rows[~mask], self.labels[~mask].squeeze())
            if self.labels.ndim > 1:
                yield forest.predict(self.rows[mask]).reshape(self.labels[mask].shape)
            else:
                known = np.eye(self.labels.max() + 1)[forest.classes_]
                yield forest.predict_proba(self.rows[mask]) @ known
