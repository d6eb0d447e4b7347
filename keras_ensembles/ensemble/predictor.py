"""A trained ensemble, and the one graph that `predict`, the server and every export run."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_ensembles.data.examples import row_digests
from keras_ensembles.data.schema import Schema
from keras_ensembles.encoders.encoder import Encoder
from keras_ensembles.ensemble.averaging import after_encoder, member_weights
from keras_ensembles.ensemble.unfamiliarity import Unfamiliarity
from keras_ensembles.layers import call_frozen
from keras_ensembles.targets.target import DEFAULT_COVERAGE, Outputs, Target, Votes, joined

_BATCH_BYTES = 2**17  # Few enough inputs for their feature maps to stay in the cache.
_STEADY_BATCH = 48  # Whole tiles of any matrix-product kernel.
_MOST_BATCH = 1024


@dataclasses.dataclass(eq=False)
class Predictor:
    model: keras.Model
    schema: Schema
    encoder: Encoder
    target: Target
    unfamiliarity: Unfamiliarity
    training_digests: np.ndarray | None

    def graph(self, encoded: tf.Tensor, limits: Any, unfamiliarity: bool = True) -> Outputs:
        """The whole answer, in TensorFlow's built-in operations."""
        each = tf.stack(keras.tree.flatten(call_frozen(self._members, encoded)), axis=1)
        weights = tf.constant(member_weights(self.model)[None], tf.float32)
        outputs = self.target.graph(Votes(each, weights), limits) | {"votes": each}
        if unfamiliarity:
            distance = self.unfamiliarity.graph(self.encoder.statistics(encoded))
            outputs |= {"unfamiliarity": distance, "unfamiliar": distance > 1}
        return outputs

    def answer(
        self, encoded: np.ndarray, coverage: float = DEFAULT_COVERAGE, steady: bool = False
    ) -> Outputs:
        """With `steady`, batches have one size, so that a row's last bits ignore its neighbours."""
        count = min(
            1 + max(encoded.nbytes // _BATCH_BYTES, len(encoded) // _MOST_BATCH), len(encoded)
        )
        batches: Any = np.array_split(encoded, count)
        if steady:
            count = math.ceil(len(encoded) / _STEADY_BATCH)
            batches = np.resize(encoded, (count, _STEADY_BATCH, *encoded.shape[1:]))
        limits = self.target.limits(coverage).astype(np.float32)
        found = joined([self._traced(batch.astype(np.float32), limits) for batch in batches])
        return {name: values[: len(encoded)] for name, values in found.items()}

    def answer_raw(self, raw: Any) -> Outputs:
        return self.answer(self.encoder.encode(raw))

    def were_trained_on(self, raw: Any, encoded: np.ndarray) -> np.ndarray:
        if self.training_digests is None:
            return self.unfamiliarity.are_known(self.encoder.statistics(encoded))
        digests = row_digests(encoded if self.encoder.is_exact else self.encoder.pictures(raw))
        return np.isin(digests, self.training_digests)

    @functools.cached_property
    def _members(self) -> keras.Model:
        with tf.init_scope():
            return after_encoder(self.model)

    @functools.cached_property
    def _traced(self) -> Callable[..., Outputs]:
        specs = tf.TensorSpec(self._members.input_shape), tf.TensorSpec([None])
        traced = tf.function(lambda x, limits: self.graph(x, limits), autograph=False)
        return traced.get_concrete_function(*specs)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}
