"""A trained ensemble with all that it needs to answer."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

from keras_ensembles.encoders.kinds import Encoder
from keras_ensembles.models.ensemble import after_encoder, call_frozen, member_weights
from keras_ensembles.models.heads import Head
from keras_ensembles.sources.labelled import row_digests
from keras_ensembles.uncertainty.acceptance import Acceptance
from keras_ensembles.uncertainty.calibration import Calibration
from keras_ensembles.uncertainty.metrics import disagreement
from keras_ensembles.uncertainty.unfamiliarity import Unfamiliarity

_BATCH_BYTES = 2**17  # Few enough inputs for their feature maps to stay in the cache.
_STEADY_BATCH = 48  # Whole tiles of any matrix-product kernel.
_MOST_BATCH = 1024


@dataclasses.dataclass(eq=False)
class Predictor:
    model: keras.Model
    class_names: tuple[str, ...]
    head: Head
    encoder: Encoder
    calibration: Calibration | None
    unfamiliarity: Unfamiliarity
    training_digests: np.ndarray | None  # A run of format version 1 has none.
    acceptance: Acceptance | None

    def were_trained_on(self, raw: Any, encoded: np.ndarray) -> np.ndarray:
        if self.training_digests is None:
            return self.unfamiliarity.are_known(self.encoder.statistics(encoded))
        digests = row_digests(encoded if self.encoder.is_exact else self.encoder.pictures(raw))
        return np.isin(digests, self.training_digests)

    def member_scores(self, encoded: np.ndarray) -> np.ndarray:
        """`[member, example, class]`, for inputs as `encoder.encode` gives them."""
        batches = np.array_split(
            encoded,
            min(1 + max(encoded.nbytes // _BATCH_BYTES, len(encoded) // _MOST_BATCH), len(encoded)),
        )
        return np.hstack([self._forward(batch.astype(np.float32)) for batch in batches])

    @functools.cached_property
    def weights(self) -> np.ndarray:
        return member_weights(self.model)

    def averaged(self, member_scores: np.ndarray) -> np.ndarray:
        return np.asarray(np.average(member_scores, axis=0, weights=self.weights), np.float32)

    def calibrated(self, scores: np.ndarray) -> np.ndarray:
        return self.calibration.probabilities(scores) if self.calibration else scores

    def probabilities(self, raw: Any, steady: bool = False) -> np.ndarray:
        """With `steady`, batches have one size, so that a row's last bits ignore its neighbours."""
        encoded = self.encoder.encode(raw)
        if not steady:
            return self.calibrated(self.averaged(self.member_scores(encoded)))
        filled = np.resize(
            encoded, (math.ceil(len(encoded) / _STEADY_BATCH), _STEADY_BATCH, *encoded.shape[1:])
        )
        scores = np.hstack([self._forward(batch.astype(np.float32)) for batch in filled])
        return self.calibrated(self.averaged(scores[:, : len(encoded)]))

    def predictions(self, encoded: np.ndarray, coverage: float) -> tuple[pd.DataFrame, np.ndarray]:
        """The columns that `predict` always gives, and every class's score."""
        member_scores = self.member_scores(encoded)
        scores = self.calibrated(self.averaged(member_scores))
        names = np.array(self.class_names, object)
        columns: dict[str, Any] = {
            "label": names[scores.argmax(axis=-1)],
            "confidence": scores.max(axis=-1),
            "disagreement": disagreement(member_scores, self.weights),
        }
        if self.calibration:
            sets = self.calibration.prediction_sets(scores, coverage)
            columns["prediction_set"] = [
                list(names[order[inside[order]]])
                for order, inside in zip(np.argsort(-scores, kind="stable"), sets, strict=True)
            ]
        unfamiliarity = self.unfamiliarity.of(self.encoder.statistics(encoded))
        columns |= {"unfamiliarity": unfamiliarity, "unfamiliar": unfamiliarity > 1}
        return pd.DataFrame(columns), scores

    @functools.cached_property
    def _forward(self) -> Callable[[np.ndarray], tf.Tensor]:
        members = after_encoder(self.model)
        return tf.function(
            lambda batch: tf.stack(keras.tree.flatten(call_frozen(members, batch))),
            autograph=False,
        ).get_concrete_function(tf.TensorSpec(members.input_shape))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_forward"}
