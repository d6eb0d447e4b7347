"""The ensemble as a scikit-learn classifier and regressor."""

import dataclasses
import numbers
import os
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import (
    Tags,
    check_array,
    check_consistent_length,
    check_random_state,
    column_or_1d,
)
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.dataset import Dataset
from keras_ensembles.data.schema import IMAGE
from keras_ensembles.data.tables.tables import name_by_position
from keras_ensembles.data.unlabelled import read_chunks
from keras_ensembles.deploy.exports.formats import export
from keras_ensembles.deploy.exports.graph import Options
from keras_ensembles.ensemble.predictor import Predictor
from keras_ensembles.ensemble.preparing import open_for_training
from keras_ensembles.ensemble.recipes.resolve import estimator_trains_networks
from keras_ensembles.errors import InputError
from keras_ensembles.runs.prediction_tables import checked_coverage
from keras_ensembles.runs.training import trained_in_memory
from keras_ensembles.targets.outputs import DEFAULT_COVERAGE, Outputs, concatenate_outputs

_MAX_REPEATED_ROWS = 10_000


class _Estimator(BaseEstimator):
    """What the classifier and the regressor share."""

    _predictor: Predictor | None  # It is None for a constant target, and unset before `fit`.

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
        use_names: bool | None = None,
        networks: bool | None = None,
        text_encoder: str | None = None,
        text_columns: Any = (),
        time_column: str | None = None,
        random_state: Any = None,
        patches: bool | None = None,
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
        self.use_names = use_names
        self.networks = networks
        self.text_encoder = text_encoder
        self.text_columns = text_columns
        self.time_column = time_column
        self.random_state = random_state
        self.patches = patches

    def _fit(
        self, inputs: Any, labels: np.ndarray, sample_weight: Any, target: str, names: Any = None
    ) -> None:
        """Trains an ensemble, unless the target is constant. Class labels index `names`."""
        check_consistent_length(inputs, labels)
        rows, weights = _rows_and_weights(
            inputs, labels, _checked_weights(sample_weight, len(labels))
        )
        settings = dataclasses.replace(self._settings(inputs), target=target)
        self._trained_labels = np.unique(labels[rows])
        if len(self._trained_labels) == 1:
            self._predictor = None
            return
        dataset = open_for_training((_take_rows(inputs, rows), labels[rows]), settings)
        if names is not None and dataset.schema.names(IMAGE):  # Zero-shot members embed them.
            texts = tuple(str(names[int(index)]) for index in dataset.label_texts)
            dataset = dataclasses.replace(dataset, label_texts=texts)
        with trained_in_memory(_with_weights(dataset, weights), settings) as fitted:
            self._predictor = fitted.predictor()

    def _predict_outputs(self, X: Any, coverage: float = DEFAULT_COVERAGE) -> Outputs:
        check_is_fitted(self)
        inputs, predictor = self._validated(X, reset=False), self._predictor
        if predictor is None:
            constant = np.full(len(inputs), self._trained_labels[0])
            bounded = dict.fromkeys(("prediction", "lower", "upper"), constant)
            return {"scores": np.ones((len(inputs), 1)), **bounded}
        chunks = read_chunks(inputs, predictor.schema)
        features = (predictor.preprocessor.encode(chunk.all_rows()) for chunk in chunks)
        outputs = [predictor.predict(x, coverage, fixed_batch_size=True) for x in features]
        return concatenate_outputs(outputs)

    def export(
        self, output: str | os.PathLike[str], format: str = "saved_model", **options: Any
    ) -> float:
        """Does what `Ensemble.export` does. The inputs are named after the columns of `X`."""
        check_is_fitted(self)
        if self._predictor is None:
            raise InputError("y was constant, so there is no model to export.")
        return export(self._predictor, Path(output), format, Options(**options))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_predictor")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.three_d_array = True
        return tags

    def _validated(self, X: Any, reset: bool, **labels: Any) -> Any:
        if reset and self.__sklearn_is_fitted__():  # A fit that fails leaves it unfitted.
            del self._predictor
        # A data frame may mix text, dates and numbers, which no one array holds.
        is_frame = isinstance(X, pd.DataFrame)
        checks = {"allow_nd": True, "ensure_all_finite": "allow-nan", "skip_check_array": is_frame}
        if labels and labels["y"] is None:
            validate_data(self, X, None)  # This raises scikit-learn's own error.
        dtype = None if self._text_column_list else "numeric"
        checked = validate_data(self, X, reset=reset, dtype=dtype, **checks)
        return name_by_position(checked, getattr(self, "feature_names_in_", None))

    def _text_column_names(self, inputs: Any) -> list[str]:
        """As in a `ColumnTransformer`, a string is a column's name and an integer its position."""
        names = list(getattr(inputs, "columns", ()))
        return [
            names[column] if isinstance(column, int) and column < len(names) else str(column)
            for column in self._text_column_list
        ]

    @property
    def _text_column_list(self) -> list[Any]:
        given = () if self.text_columns is None else self.text_columns
        return list(np.array(given, object).flat)

    def _settings(self, inputs: Any) -> Settings:
        parameters = self.get_params(deep=False)
        networks, state = parameters.pop("networks"), parameters.pop("random_state")
        if state is not None:
            is_integer = isinstance(state, numbers.Integral)
            parameters["seed"] = (
                state % 2**31 if is_integer else check_random_state(state).randint(2**31 - 1)
            )
        settings = Settings(**parameters | {"text_columns": self._text_column_names(inputs)})
        return dataclasses.replace(
            settings,
            networks=estimator_trains_networks(settings, inputs.shape)
            if networks is None
            else networks,
        )


class DeepEnsembleClassifier(ClassifierMixin, _Estimator):
    """A calibrated deep ensemble for tables and image arrays.

    `X` is a 2-D array, a data frame that may hold text and missing values, or images of the
    shape `[count, height, width]` or `[count, height, width, channels]`. The arguments are the
    flags of `train`, and None leaves one to the recipe. A `random_state` replaces `seed`.
    Unless `networks` is true, a table of under 1,000 rows gets only kernel probes, for speed.
    `text_columns` takes names or positions. A constant `y` is predicted as it is.

    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> DeepEnsembleClassifier().fit(X, y).predict(X[:2]).tolist()
    [0, 0]
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Trains the ensemble. An integer weight repeats a row, and any other scales its loss."""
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

    def predict_proba(self, X: Any) -> np.ndarray:
        outputs = self._predict_outputs(X)["scores"].astype(float)
        probabilities = np.zeros((len(outputs), len(self.classes_)))
        probabilities[:, self._trained_labels] = outputs / outputs.sum(axis=1, keepdims=True)
        return probabilities

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])


class DeepEnsembleRegressor(RegressorMixin, _Estimator):
    """A deep ensemble for regression, with the arguments of `DeepEnsembleClassifier`.

    >>> X = np.linspace(0, 1, 60)[:, None]
    >>> DeepEnsembleRegressor().fit(X, 4 * X[:, 0] ** 2).predict([[0.5]]).round(1).tolist()
    [1.0]
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Trains the ensemble. An integer weight repeats a row, and any other scales its loss."""
        inputs = self._validated(X, reset=True, y=y)
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=float, input_name="y")
        self._fit(inputs, y, sample_weight, "number")
        return self

    def predict(self, X: Any) -> np.ndarray:
        return np.asarray(self._predict_outputs(X)["prediction"], float)

    def predict_interval(self, X: Any, coverage: float = DEFAULT_COVERAGE) -> np.ndarray:
        """Returns the bounds of a conformal interval with this coverage, as `[row, 2]`."""
        check_is_fitted(self)
        if self._predictor:
            coverage = checked_coverage(self._predictor, coverage)
        outputs = self._predict_outputs(X, coverage)
        return np.column_stack([outputs["lower"], outputs["upper"]]).astype(float)


def _checked_weights(sample_weight: Any, count: int) -> np.ndarray:
    weights = np.asarray(1.0 if sample_weight is None else sample_weight, float)
    weights = weights if weights.shape else np.full(count, weights)
    if weights.shape != (count,) or not np.isfinite(weights).all() or weights.min() < 0:
        raise InputError(
            f"sample_weight is {count} numbers of 0 or more. Received: {weights.shape}."
        )
    if not weights.any():
        raise InputError("Every sample weight is zero. Some examples must count.")
    return weights


def _rows_and_weights(
    inputs: pd.DataFrame | np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """Returns the rows to train on, and their weights unless repeating the rows stands for them.

    An integer weight repeats its row, as scikit-learn expects, while the repeats are few. A
    table's rows are sorted by their values, so that equal tables give equal members.
    """
    rows = np.flatnonzero(weights)
    if isinstance(inputs, pd.DataFrame):
        columns = (
            inputs[name] if inputs[name].dtype.kind in "biufM" else inputs[name].astype(str)
            for name in inputs
        )
        keys = [labels, *(pd.factorize(column, sort=True)[0] for column in columns)]
        rows = rows[np.lexsort([key[rows] for key in keys])]
    if not (weights % 1).any() and weights.sum() <= max(_MAX_REPEATED_ROWS, len(rows)):
        return np.repeat(rows, weights[rows].astype(int)), None
    return rows, weights[rows]


def _with_weights(dataset: Dataset, weights: np.ndarray | None) -> Dataset:
    return dataclasses.replace(dataset, train=dataclasses.replace(dataset.train, weights=weights))


def _take_rows(inputs: pd.DataFrame | np.ndarray, rows: np.ndarray) -> pd.DataFrame | np.ndarray:
    return inputs.iloc[rows] if isinstance(inputs, pd.DataFrame) else inputs[rows]
