"""The random forest baseline. It runs in its own process, which need not import TensorFlow."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

_MAX_ROWS_PER_TREE = 20_000
_MAX_FEATURES_PER_SPLIT = 50


class ForestRequest(NamedTuple):
    rows: np.ndarray
    labels: np.ndarray
    train_masks: list[np.ndarray]
    test_masks: list[np.ndarray]
    trees: int
    seed: int

    def replies(self) -> Iterator[np.ndarray]:
        """For each pair of masks, trains a forest and yields its scores on the test rows."""
        for train, test in zip(self.train_masks, self.test_masks, strict=True):
            max_samples = _MAX_ROWS_PER_TREE if train.sum() > _MAX_ROWS_PER_TREE else None
            options = {"random_state": self.seed, "max_samples": max_samples}
            train_rows, train_labels = self.rows[train], self.labels[train].squeeze()
            if self.labels.ndim > 1:
                max_features = min(self.rows.shape[1], _MAX_FEATURES_PER_SPLIT)
                forest = RandomForestRegressor(self.trees, max_features=max_features, **options)
                forest.fit(train_rows, train_labels)
                yield forest.predict(self.rows[test]).reshape(self.labels[test].shape)
            else:
                forest = RandomForestClassifier(self.trees, **options).fit(train_rows, train_labels)
                # A class that the training rows lack gets a probability of zero.
                to_all_classes = np.eye(self.labels.max() + 1)[forest.classes_]
                yield forest.predict_proba(self.rows[test]) @ to_all_classes
