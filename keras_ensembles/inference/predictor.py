"""A trained ensemble with all that it needs to answer."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

from keras_ensembles.data.preprocessing import Preprocessing
from keras_ensembles.inference.calibration import Calibration
from keras_ensembles.inference.novelty import Novelty
from keras_ensembles.inference.scores import disagreement
from keras_ensembles.models.ensemble import after_preprocessing

_BATCH_BYTES = 2**17  # Few enough inputs for their feature maps to stay in the cache.


@dataclasses.dataclass(eq=False)
class Predictor:
    model: keras.Model
    class_names: tuple[str, ...]
    head: str
    preprocessing: Preprocessing
    calibration: Calibration | None
    novelty: Novelty

    def member_scores(self, encoded: np.ndarray) -> np.ndarray:
        """`[member, example, class]`, for inputs as `preprocessing.encode` gives them."""
        batches = np.array_split(encoded, min(1 + encoded.nbytes // _BATCH_BYTES, len(encoded)))
        return np.hstack([self._forward(batch.astype(np.float32)) for batch in batches])

    def calibrated(self, scores: np.ndarray) -> np.ndarray:
        return self.calibration.probabilities(scores) if self.calibration else scores

    def predictions(self, encoded: np.ndarray, coverage: float) -> pd.DataFrame:
        member_scores = self.member_scores(encoded)
        scores = self.calibrated(member_scores.mean(axis=0))
        names = np.array(self.class_names, object)
        columns: dict[str, Any] = {
            "label": names[scores.argmax(axis=-1)],
            "confidence": scores.max(axis=-1),
            "disagreement": disagreement(member_scores),
        }
        if self.calibration:
            sets = self.calibration.prediction_sets(scores, coverage)
            columns["prediction_set"] = [
                list(names[order[inside[order]]])
                for order, inside in zip(np.argsort(-scores, kind="stable"), sets, strict=True)
            ]
        unfamiliarity = self.novelty.unfamiliarity(encoded)
        return pd.DataFrame(
            {**columns, "unfamiliarity": unfamiliarity, "unfamiliar": unfamiliarity > 1}
        )

    @functools.cached_property
    def _forward(self) -> Callable[[np.ndarray], tf.Tensor]:
        members = after_preprocessing(self.model)
        return tf.function(
            lambda batch: tf.stack(keras.tree.flatten(call_frozen(members, batch))),
            autograph=False,
        ).get_concrete_function(tf.TensorSpec(members.input_shape))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_forward"}


def call_frozen(model: keras.Model, inputs: Any) -> Any:
    """Calls `model` inside a trace, with its weights as constants.

    TensorFlow's graph optimiser then folds each batch norm into its convolution.
    """
    with tf.init_scope():
        values = [variable.numpy() for variable in model.variables]
    constants = zip(model.variables, map(tf.constant, values), strict=True)
    with keras.StatelessScope(list(constants)):
        return model(inputs, training=False)
