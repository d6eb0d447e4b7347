"""The ensemble as a scikit-learn classifier."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from keras_ensembles.config.settings import Settings
from keras_ensembles.errors import InputError
from keras_ensembles.runs.training import trained_aside
from keras_ensembles.sources.tables import by_position
from keras_ensembles.sources.unlabelled import read_chunks


class DeepEnsembleClassifier(ClassifierMixin, BaseEstimator):
    """A calibrated deep ensemble for tables and image arrays.

    `X` is a 2-D array, a data frame that may hold text and missing values, or images of the
    shape `[count, height, width]` or `[count, height, width, channels]`. The arguments are the
    flags of `train`, and None leaves one to the recipe.

    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> DeepEnsembleClassifier(members=2).fit(X, y).predict(X[:2]).tolist()
    [0, 0]
    """

    def __init__(
        self,
        *,
        model: Any = None,
        members: int | None = None,
        recipe: str | None = None,
        loss: str | None = None,
        augmentation: str | None = None,
        flip: bool = True,
        color: bool = True,
        image_size: int | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        dropout: float | None = None,
        class_weighting: bool | None = None,
        folds: int | None = None,
        time_limit: str | None = None,
        seed: int = 0,
        precision: str = "auto",
        workers: int | None = None,
        backbone: Any = (),
    ) -> None:
        self.model = model
        self.members = members
        self.recipe = recipe
        self.loss = loss
        self.augmentation = augmentation
        self.flip = flip
        self.color = color
        self.image_size = image_size
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.dropout = dropout
        self.class_weighting = class_weighting
        self.folds = folds
        self.time_limit = time_limit
        self.seed = seed
        self.precision = precision
        self.workers = workers
        self.backbone = backbone

    def fit(self, X: Any, y: Any) -> "DeepEnsembleClassifier":
        checked, y = validate_data(self, X, y, **_checks(X))
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise InputError("y has only one class. Training needs two or more.")
        settings = self.get_params(deep=False)
        inputs = by_position(X if isinstance(X, pd.DataFrame) else checked)
        with trained_aside((inputs, labels), Settings(**settings)) as assembly:
            self._predictor = assembly.predictor()
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        checked = validate_data(self, X, reset=False, **_checks(X))
        inputs = by_position(X if isinstance(X, pd.DataFrame) else checked)
        chunks = read_chunks(inputs, self._predictor.encoder.layout, None)
        return np.vstack([self._predictor.probabilities(chunk.raw) for chunk in chunks])

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.three_d_array = True
        return tags


def _checks(X: Any) -> dict[str, Any]:
    dtype = None if isinstance(X, pd.DataFrame) else "numeric"
    return {"dtype": dtype, "allow_nd": True, "ensure_all_finite": "allow-nan"}
