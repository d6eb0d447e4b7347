"""What the scikit-learn classifier and regressor share."""

import dataclasses
import numbers
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import (
    Tags,
    check_consistent_length,
    check_random_state,
)
from sklearn.utils.validation import check_is_fitted, validate_data

from keras_ensembles.api.estimator_inputs import (
    Features,
    as_objects,
    checked_weights,
    rows_and_weights,
    take_rows,
    with_weights,
)
from keras_ensembles.api.training import trained_in_memory
from keras_ensembles.config.settings import MemberBuilder, Settings
from keras_ensembles.data.tables.tables import name_by_position
from keras_ensembles.data.unlabelled import read_chunks
from keras_ensembles.engine.libraries import array_defaults, keras_defaults
from keras_ensembles.errors import InputError
from keras_ensembles.exports.formats import export
from keras_ensembles.exports.graph import Options
from keras_ensembles.planning.recipes.resolve import estimator_trains_networks
from keras_ensembles.planning.steps import open_for_training
from keras_ensembles.prediction.predictor import Predictor
from keras_ensembles.targets.outputs import DEFAULT_COVERAGE, Outputs, concatenate_outputs


class EnsembleEstimator(BaseEstimator):
    """Holds the parameters, and trains and runs the ensemble."""

    _predictor: Predictor | None  # It is None for a constant target, and unset before `fit`.

    def __init__(
        self,
        *,
        model: str | MemberBuilder | Sequence[str | MemberBuilder] | None = None,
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
        backbone: str | keras.Model | Sequence[str | keras.Model] = (),
        use_names: bool | None = None,
        networks: bool | None = None,
        text_encoder: str | None = None,
        sound_encoder: str | None = None,
        input_kind: str | None = None,
        text_columns: Sequence[str | int] = (),
        time_column: str | None = None,
        random_state: int | np.random.RandomState | None = None,
        patches: bool | None = None,
        backbone_preprocessing: str | None = None,
        fine_tune: bool | None = None,
        preset: str | None = None,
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
        self.sound_encoder = sound_encoder
        self.input_kind = input_kind
        self.text_columns = text_columns
        self.time_column = time_column
        self.random_state = random_state
        self.patches = patches
        self.backbone_preprocessing = backbone_preprocessing
        self.fine_tune = fine_tune
        self.preset = preset

    @keras_defaults()
    def _fit(
        self,
        inputs: np.ndarray | pd.DataFrame,
        labels: np.ndarray,
        sample_weight: ArrayLike | None,
        target: str,
        names: np.ndarray | None = None,
    ) -> None:
        """Trains an ensemble, unless the target is constant. Class labels index `names`."""
        check_consistent_length(inputs, labels)
        rows, weights = rows_and_weights(
            inputs, labels, checked_weights(sample_weight, len(labels))
        )
        settings = dataclasses.replace(self._settings(inputs), target=target)
        self._trained_labels = np.unique(labels[rows])
        if len(self._trained_labels) == 1:
            self._predictor = None
            return
        dataset = open_for_training((take_rows(inputs, rows), labels[rows]), settings)
        if names is not None:  # They tell the classes' order, and zero-shot members embed them.
            texts = tuple(str(names[int(index)]) for index in dataset.label_texts)
            dataset = dataclasses.replace(dataset, label_texts=texts)
        with trained_in_memory(with_weights(dataset, weights), settings) as fitted:
            self._predictor = fitted.predictor()

    @array_defaults()
    def _predict_outputs(self, X: Features, coverage: float = DEFAULT_COVERAGE) -> Outputs:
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

    @keras_defaults()
    def export(
        self, output: str | os.PathLike[str], format: str = "saved_model", **options: Any
    ) -> float:
        """Writes the fitted ensemble for another runtime, with inputs named after `X`'s columns.

        Args:
            output: The file or folder to write.
            format: `saved_model`, `tflite` or `onnx`.
            **options: `coverage`, `unfamiliarity`, `label` or `quantize`, as in `Ensemble.export`.

        Returns:
            The largest difference in a score between the export and the estimator.

        Raises:
            InputError: If the format cannot hold this model, or `y` was constant.
        """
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

    def _validated(
        self, X: Features, reset: bool, **labels: ArrayLike | None
    ) -> np.ndarray | pd.DataFrame:
        if reset and self.__sklearn_is_fitted__():  # A fit that fails leaves it unfitted.
            del self._predictor
        # A data frame may mix text, dates and numbers, which no one array holds.
        is_frame = isinstance(X, pd.DataFrame)
        checks = {"allow_nd": True, "ensure_all_finite": "allow-nan", "skip_check_array": is_frame}
        if labels and labels["y"] is None:
            validate_data(self, X, None)  # This raises scikit-learn's own error.
        if (objects := as_objects(X)) is not None:
            return objects
        dtype = None if self._text_column_list else "numeric"
        checked = validate_data(self, X, reset=reset, dtype=dtype, **checks)
        if self.input_kind and not is_frame:
            return np.asarray(checked)
        return name_by_position(checked, getattr(self, "feature_names_in_", None))

    def _text_column_names(self, inputs: np.ndarray | pd.DataFrame) -> list[str]:
        """As in a `ColumnTransformer`, a string is a column's name and an integer its position."""
        names = list(getattr(inputs, "columns", ()))
        return [
            names[column] if isinstance(column, int) and column < len(names) else str(column)
            for column in self._text_column_list
        ]

    @property
    def _text_column_list(self) -> list[str | int]:
        given = () if self.text_columns is None else self.text_columns
        return list(np.array(given, object).flat)

    def _settings(self, inputs: np.ndarray | pd.DataFrame) -> Settings:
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
