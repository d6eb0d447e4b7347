"""A trained ensemble, and the one graph that `predict`, the server and every export run."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd

from keras_ensembles.data.examples import Features
from keras_ensembles.data.schema import Schema
from keras_ensembles.data.tables.rows import row_notes
from keras_ensembles.encoders.preprocessor import Preprocessor
from keras_ensembles.engine.definition import Definition
from keras_ensembles.engine.function import Function
from keras_ensembles.engine.libraries import Tensor, keras, tf
from keras_ensembles.engine.onnx_runtime import map_in_parallel
from keras_ensembles.layers import batch_rows
from keras_ensembles.prediction.averaging import member_scores_from, member_weights
from keras_ensembles.prediction.out_of_distribution import OutOfDistributionDetector
from keras_ensembles.prediction.training_reference import TrainingReference
from keras_ensembles.targets.outputs import (
    DEFAULT_COVERAGE,
    MemberOutputs,
    Outputs,
    concatenate_outputs,
)
from keras_ensembles.targets.target import Target

_PIXEL_BATCH_BYTES = 2**17  # The feature maps of this much input stay in the processor's cache.
_BATCH_BYTES = 2**21
_MAX_BATCH_SIZE = 1024
_FIXED_BATCH_SIZE = 48  # This is a multiple of the tile size of any matrix-product kernel.
# A row with a value that is out of range gets at least this out-of-distribution score.
_OUT_OF_RANGE_SCORE = 1.5


@dataclasses.dataclass(eq=False)
class Predictor:
    """All that a run needs in order to predict.

    Attributes:
        get_model: Returns the averaging model. A stored run loads it only if that is needed.
        schema: The inputs.
        preprocessor: The encoders.
        target: The target with its calibration.
        detectors: The out-of-distribution detectors.
        reference: What is kept of the training examples. No export holds it.
    """

    get_model: Callable[[], keras.Model]
    schema: Schema
    preprocessor: Preprocessor
    target: Target
    detectors: Sequence[OutOfDistributionDetector]
    reference: TrainingReference

    @property
    def model(self) -> keras.Model:
        """The averaging model, as in `ensemble.keras`."""
        return self.get_model()

    @property
    def functions(self) -> list[Function]:
        """All that predicting runs: the graph, and then the encoders' functions."""
        return [self._function, *self.preprocessor.functions]

    def graph(
        self,
        features: Mapping[str, tf.Tensor],
        thresholds: Tensor,
        out_of_range: Sequence[tf.Tensor],
        unfamiliarity: bool = True,
    ) -> Outputs:
        """Computes every output from the feature blocks, in TensorFlow's built-in operations.

        Args:
            features: The blocks, as float32 tensors.
            thresholds: The target's thresholds for the wanted coverage.
            out_of_range: Boolean vectors that each mark rows as out of distribution.
            unfamiliarity: Whether to compute the out-of-distribution score.
        """
        scores = tf.stack(member_scores_from(self.model, self.preprocessor.blocks, features), 1)
        weights = tf.constant(member_weights(self.model)[None], tf.float32)
        embedding = self.preprocessor.embedding(features)
        times = self.preprocessor.times(features)
        horizons = None if times is None else times - float(self.reference.last_time)
        outputs = self.target.graph(MemberOutputs(scores, weights, embedding, horizons), thresholds)
        outputs["member_scores"] = scores
        if unfamiliarity:
            distances = [detector.score(embedding) for detector in self.detectors]
            distances += [_OUT_OF_RANGE_SCORE * tf.cast(x, tf.float32) for x in out_of_range]
            distance = functools.reduce(tf.maximum, distances)
            outputs |= {"unfamiliarity": distance, "unfamiliar": distance > 1}
            outputs = self.target.with_unfamiliarity(outputs, thresholds)
        return outputs

    def predict(
        self,
        features: Features,
        coverage: float = DEFAULT_COVERAGE,
        out_of_range: np.ndarray | None = None,
        fixed_batch_size: bool = False,
    ) -> Outputs:
        """Runs `graph` on arrays.

        With `fixed_batch_size`, the last bits of a row's outputs do not depend on the other rows.
        """
        count = len(next(iter(features.values())))
        out_of_range = np.zeros(count, bool) if out_of_range is None else out_of_range
        if fixed_batch_size:
            shape = math.ceil(count / _FIXED_BATCH_SIZE), _FIXED_BATCH_SIZE
            batches = list(np.resize(np.arange(count), shape))
        else:
            row_bytes = sum(array[0].nbytes for array in features.values())
            has_pixels = any(array.ndim > 2 for array in features.values())
            batch_bytes = _PIXEL_BATCH_BYTES if has_pixels else _BATCH_BYTES
            batches = batch_rows(count, min(batch_bytes // row_bytes + 1, _MAX_BATCH_SIZE))
        thresholds = self.target.thresholds(coverage).astype(np.float32)

        def predict_batch(rows: np.ndarray) -> Outputs:
            blocks = [features[x.name][rows].astype(np.float32) for x in self.preprocessor.blocks]
            return self._function(thresholds, out_of_range[rows], *blocks)

        outputs = concatenate_outputs(list(map(predict_batch, batches)))
        return {name: values[:count] for name, values in outputs.items()}

    def start(self) -> None:
        """Loads the functions side by side, rather than each when it is first called."""
        list(map_in_parallel(Function.load, self.functions))

    def predict_inputs(
        self,
        rows: pd.DataFrame,
        coverage: float = DEFAULT_COVERAGE,
        features: Features | None = None,
    ) -> Outputs:
        """Predicts from parsed inputs. A caller that has their `features` can pass those too."""
        features = self.preprocessor.encode(rows) if features is None else features
        return self.predict(features, coverage, row_notes(rows, self.schema)[1])

    def was_trained_on(
        self, rows: pd.DataFrame, features: Features, or_equals: bool = False
    ) -> np.ndarray:
        """Marks the training examples. With `or_equals`, a new one that equals one counts too."""
        return self.reference.contains(rows, features, self.preprocessor, self.schema, or_equals)

    @functools.cached_property
    def _function(self) -> Function:
        return Function(self._define)

    def _define(self) -> Definition:
        blocks = self.preprocessor.blocks
        self.get_model()  # A model cannot be loaded inside a trace.

        def run(thresholds: tf.Tensor, out_of_range: tf.Tensor, *tensors: tf.Tensor) -> Outputs:
            features = {block.name: x for block, x in zip(blocks, tensors, strict=True)}
            return self.graph(features, thresholds, [out_of_range])

        specs = [tf.TensorSpec(self.target.thresholds(DEFAULT_COVERAGE).shape)]
        specs += [tf.TensorSpec([None], tf.bool)]
        specs += [tf.TensorSpec([None, *block.shape]) for block in blocks]
        return Definition(run, specs, needs_check=True)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}
