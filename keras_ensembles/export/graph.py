"""What every export computes, in TensorFlow's built-in operations only."""

import functools

import keras
import tensorflow as tf

from keras_ensembles.encoders.signatures import Outputs, Signature
from keras_ensembles.models.ensemble import after_encoder, call_frozen, encoder_of
from keras_ensembles.predictor import Predictor


def signatures(predictor: Predictor, portable: bool) -> dict[str, Signature]:
    answer = functools.partial(_outputs, predictor, after_encoder(predictor.model))
    return predictor.encoder.signatures(encoder_of(predictor.model), answer, portable)


def _outputs(predictor: Predictor, members: keras.Model, encoded: tf.Tensor) -> Outputs:
    each = keras.tree.flatten(call_frozen(members, encoded))
    scores = tf.add_n([s * float(w) for s, w in zip(each, predictor.weights, strict=True)])
    label = tf.gather(tf.constant(predictor.class_names), tf.argmax(scores, -1, tf.int32))
    if predictor.calibration:
        evidence = predictor.head.evidence(scores, keras.ops)
        scores = tf.nn.softmax(evidence / predictor.calibration.temperature)
    return {"scores": scores, "label": label}
