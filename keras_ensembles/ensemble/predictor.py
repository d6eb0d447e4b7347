"""A trained ensemble, and the one graph that `predict`, the server and every export run."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_ensembles.data.schema import Schema
from keras_ensembles.data.tables.notes import row_notes
from keras_ensembles.encoders.encoder import Encoder
from keras_ensembles.ensemble.averaging import after_encoder, member_weights
from keras_ensembles.ensemble.out_of_distribution import OutOfDistributionDetector
from keras_ensembles.ensemble.training_reference import TrainingReference
from keras_ensembles.layers import batch_rows, call_frozen
from keras_ensembles.targets.target import (
    DEFAULT_COVERAGE,
    MemberOutputs,
    Outputs,
    Target,
    concatenate_outputs,
)

_BATCH_BYTES = 2**17  # Few enough inputs for their feature maps to stay in the cache.
_STEADY_BATCH = 48  # Whole tiles of any matrix-product kernel.
_MOST_BATCH = 1024
_ODD = 1.5  # The least unfamiliarity of a row with a note.


@dataclasses.dataclass(eq=False)
class Predictor:
    model: keras.Model
    schema: Schema
    encoder: Encoder
    target: Target
    lenses: Sequence[OutOfDistributionDetector]
    known: TrainingReference

    def graph(
        self, encoded: tf.Tensor, limits: Any, odd: Any, unfamiliarity: bool = True
    ) -> Outputs:
        """The whole answer, in TensorFlow's built-in operations. An `odd` row is unfamiliar."""
        each = tf.stack(keras.tree.flatten(call_frozen(self._members, encoded)), axis=1)
        weights = tf.constant(member_weights(self.model)[None], tf.float32)
        statistics = self.encoder.statistics(encoded)
        outputs = self.target.graph(MemberOutputs(each, weights, statistics), limits) | {
            "member_scores": each
        }
        if unfamiliarity:
            distances = [lens.graph(statistics) for lens in self.lenses]
            distances += [] if odd is None else [_ODD * tf.cast(odd, tf.float32)]
            distance = functools.reduce(tf.maximum, distances)
            outputs |= {"unfamiliarity": distance, "unfamiliar": distance > 1}
        return outputs

    def predict(
        self,
        encoded: np.ndarray,
        coverage: float = DEFAULT_COVERAGE,
        odd: Any = None,
        steady: bool = False,
    ) -> Outputs:
        """With `steady`, batches have one size, so that a row's last bits ignore its neighbours."""
        rows, odd = np.arange(len(encoded)), np.zeros(len(encoded), bool) if odd is None else odd
        batches: Any = batch_rows(
            len(rows), min(_BATCH_BYTES // encoded[0].nbytes + 1, _MOST_BATCH)
        )
        if steady:
            batches = np.resize(rows, (math.ceil(len(rows) / _STEADY_BATCH), _STEADY_BATCH))
        limits = self.target.thresholds(coverage).astype(np.float32)
        found = concatenate_outputs(
            [self._traced(encoded[at].astype(np.float32), limits, odd[at]) for at in batches]
        )
        return {name: values[: len(rows)] for name, values in found.items()}

    def predict_inputs(
        self, raw: Any, coverage: float = DEFAULT_COVERAGE, encoded: Any = None
    ) -> Outputs:
        """`encoded` spares the work for a caller that has it."""
        encoded = self.encoder.encode(raw) if encoded is None else encoded
        odd = row_notes(raw, self.schema)[1] if self.schema.columns else None
        return self.predict(encoded, coverage, odd)

    @functools.cached_property
    def _members(self) -> keras.Model:
        with tf.init_scope():
            return after_encoder(self.model)

    @functools.cached_property
    def _traced(self) -> Callable[..., Outputs]:
        specs = (
            tf.TensorSpec(self._members.input_shape),
            tf.TensorSpec([None]),
            tf.TensorSpec([None], tf.bool),
        )
        traced = tf.function(lambda *given: self.graph(*given), autograph=False)
        return traced.get_concrete_function(*specs)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}
