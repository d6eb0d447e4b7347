"""The ensemble as a scikit-learn classifier and regressor."""

import dataclasses
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import (
    check_array,
    column_or_1d,
)
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from keras_ensembles.api.estimator_base import EnsembleEstimator
from keras_ensembles.api.estimator_inputs import Features
from keras_ensembles.prediction.tables import checked_coverage
from keras_ensembles.targets.outputs import DEFAULT_COVERAGE


class DeepEnsembleClassifier(ClassifierMixin, EnsembleEstimator):
    """A calibrated deep ensemble for tables, texts and images.

    `X` is a 2-D array, a data frame that may hold text, image paths and missing values, a list of
    texts, image paths or Pillow images, or an array of images. The arguments are the settings of
    `train`, and None leaves one to the recipe. A `random_state` replaces `seed`.
    Unless `networks` is true, a table of under 1,000 rows gets only kernel probes, for speed.
    `text_columns` takes names or positions. A constant `y` is predicted as it is.

    Attributes:
        classes_: The classes that `fit` saw, in sorted order.

    Example:

    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> DeepEnsembleClassifier().fit(X, y).predict(X[:2]).tolist()
    [0, 0]
    """

    def fit(self, X: Features, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Trains the ensemble.

        Args:
            X: The inputs.
            y: A class for each example.
            sample_weight: An integer weight repeats an example, and any other scales its loss.

        Returns:
            The estimator itself.

        Raises:
            InputError: If a parameter or the data has a mistake.
        """
        inputs = self._validated(X, reset=True, y=y)
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        self._fit(inputs, labels, sample_weight, "class", classes)
        if self._predictor:
            names = tuple(map(str, classes[self._trained_labels]))
            self._predictor.target = dataclasses.replace(self._predictor.target, names=names)
        self.classes_ = classes
        return self

    def predict_proba(self, X: Features) -> np.ndarray:
        """Predicts calibrated probabilities.

        Args:
            X: Inputs like those of `fit`.

        Returns:
            An array `[example, class]`, in the order of `classes_`.
        """
        outputs = self._predict_outputs(X)["scores"].astype(float)
        probabilities = np.zeros((len(outputs), len(self.classes_)))
        probabilities[:, self._trained_labels] = outputs / outputs.sum(axis=1, keepdims=True)
        return probabilities

    def predict(self, X: Features) -> np.ndarray:
        """Predicts the most probable class.

        Args:
            X: Inputs like those of `fit`.

        Returns:
            One of `classes_` for each example.
        """
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])


class DeepEnsembleRegressor(RegressorMixin, EnsembleEstimator):
    """A deep ensemble for regression, with the arguments of `DeepEnsembleClassifier`.

    Example:

    >>> X = np.linspace(0, 1, 60)[:, None]
    >>> DeepEnsembleRegressor().fit(X, 4 * X[:, 0] ** 2).predict([[0.5]]).round(1).tolist()
    [1.0]
    """

    def fit(self, X: Features, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Trains the ensemble.

        Args:
            X: The inputs.
            y: A number for each example.
            sample_weight: An integer weight repeats an example, and any other scales its loss.

        Returns:
            The estimator itself.

        Raises:
            InputError: If a parameter or the data has a mistake.
        """
        inputs = self._validated(X, reset=True, y=y)
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=float, input_name="y")
        self._fit(inputs, np.asarray(y), sample_weight, "number")
        return self

    def predict(self, X: Features) -> np.ndarray:
        """Predicts the target.

        Args:
            X: Inputs like those of `fit`.

        Returns:
            A number for each example.
        """
        return np.asarray(self._predict_outputs(X)["prediction"], float)

    def predict_interval(self, X: Features, coverage: float = DEFAULT_COVERAGE) -> np.ndarray:
        """Predicts a conformal interval.

        Args:
            X: Inputs like those of `fit`.
            coverage: How often an interval should hold the true value.

        Returns:
            The lower and the upper bound, as `[example, 2]`.
        """
        check_is_fitted(self)
        if self._predictor:
            coverage = checked_coverage(self._predictor, coverage)
        outputs = self._predict_outputs(X, coverage)
        return np.column_stack([outputs["lower"], outputs["upper"]]).astype(float)
