"""What every export computes: `predict`'s whole answer, in TensorFlow's built-in operations."""

import dataclasses
import functools
from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from keras_ensembles.encoders.signatures import Outputs, Signature, Target
from keras_ensembles.models.ensemble import after_encoder, call_frozen, encoder_of
from keras_ensembles.predictor import Predictor
from keras_ensembles.uncertainty.calibration import DEFAULT_COVERAGE


@dataclasses.dataclass(frozen=True)
class Options:
    coverage: float = DEFAULT_COVERAGE
    unfamiliarity: bool = True
    label: bool = True  # The one output that is text.
    quantize: bool = False
    pixel_range: Sequence[float] | None = None


def signatures(predictor: Predictor, options: Options, portable: bool) -> dict[str, Signature]:
    answer = functools.partial(_outputs, predictor, options, after_encoder(predictor.model))
    target = Target(portable, options.pixel_range)
    return predictor.encoder.signatures(encoder_of(predictor.model), answer, target)


def _outputs(
    predictor: Predictor, options: Options, members: keras.Model, encoded: tf.Tensor
) -> Outputs:
    each = tf.stack(keras.tree.flatten(call_frozen(members, encoded)), axis=1)
    weights = predictor.weights.astype(np.float32)
    scores = tf.reduce_sum(each * weights[:, None], axis=1)
    best = tf.argmax(scores, -1, tf.int32)
    outvoted = tf.cast(tf.argmax(each, -1, tf.int32) != best[:, None], tf.float32)
    outputs = {"label_index": best, "disagreement": tf.reduce_sum(outvoted * weights, axis=1)}
    if calibration := predictor.calibration:
        evidence = predictor.head.evidence(scores, keras.ops)
        scores = tf.nn.softmax(evidence / calibration.temperature)
        top = tf.reduce_max(scores, axis=1, keepdims=True)
        outputs["prediction_set"] = scores >= tf.minimum(
            top, calibration.threshold(options.coverage)
        )
    outputs |= {"scores": scores, "confidence": tf.reduce_max(scores, axis=1)}
    if options.label:
        outputs["label"] = tf.gather(tf.constant(predictor.class_names), best)
    if options.unfamiliarity:
        distance = predictor.unfamiliarity.in_graph(predictor.encoder.statistics(encoded))
        outputs |= {"unfamiliarity": distance, "unfamiliar": distance > 1}
    return outputs
