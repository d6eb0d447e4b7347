"""The baselines: a random forest and a linear model. Their process need not import TensorFlow."""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV

_MAX_ROWS_PER_TREE = 20_000
_MAX_FEATURES_PER_SPLIT = 50


class BaselineRequest(NamedTuple):
    rows: np.ndarray
    labels: np.ndarray
    train_masks: list[np.ndarray]
    test_masks: list[np.ndarray]
    trees: int
    seed: int
    with_linear_model: bool

    def replies(self) -> Iterator[np.ndarray]:
        """For each pair of masks, yields each model's scores on the test rows."""
        for train, test in zip(self.train_masks, self.test_masks, strict=True):
            max_samples = _MAX_ROWS_PER_TREE if train.sum() > _MAX_ROWS_PER_TREE else None
            options = {"random_state": self.seed, "max_samples": max_samples}
            if self.labels.ndim > 1:
                max_features = min(self.rows.shape[1], _MAX_FEATURES_PER_SPLIT)
                forest = RandomForestRegressor(self.trees, max_features=max_features, **options)
                linear = RidgeCV(np.geomspace(0.01, 1000, 6))
            else:
                forest, linear = RandomForestClassifier(self.trees, **options), LogisticRegression()
            yield np.stack(
                [
                    self._scores(x, train, test)
                    for x in (forest, linear)[: 1 + self.with_linear_model]
                ]
            )

    def _scores(self, model: BaseEstimator, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        if self.labels.ndim == 1 and np.ptp(self.labels[train]) == 0:
            model = DummyClassifier()
        with warnings.catch_warnings(action="ignore"):  # A baseline need not converge.
            model.fit(self.rows[train], self.labels[train].squeeze())
        if self.labels.ndim > 1:
            return np.asarray(model.predict(self.rows[test]).reshape(self.labels[test].shape))
        # A class that the training rows lack gets a probability of zero.
        to_all_classes = np.eye(self.labels.max() + 1)[model.classes_]
        return np.asarray(model.predict_proba(self.rows[test]) @ to_all_classes)
