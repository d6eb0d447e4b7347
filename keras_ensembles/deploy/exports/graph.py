"""What every export computes: the predictor's own graph."""

import dataclasses

import numpy as np
import tensorflow as tf

from keras_ensembles.encoders.encoder import Signature
from keras_ensembles.ensemble.averaging import encoder_of
from keras_ensembles.ensemble.predictor import Predictor
from keras_ensembles.targets.target import DEFAULT_COVERAGE, Outputs


@dataclasses.dataclass(frozen=True)
class Options:
    coverage: float = DEFAULT_COVERAGE
    unfamiliarity: bool = True
    label: bool | None = None  # The one output that is text. None leaves it to the format.
    quantize: bool = False


def signatures(predictor: Predictor, options: Options, portable: bool) -> dict[str, Signature]:
    limits = predictor.target.thresholds(options.coverage).astype(np.float32)

    def answer(encoded: tf.Tensor, odd: tf.Tensor | None = None) -> Outputs:
        outputs = predictor.graph(encoded, limits, odd, options.unfamiliarity)
        if options.label and "label_index" in outputs:
            outputs["label"] = tf.gather(
                tf.constant(predictor.target.names), outputs["label_index"]
            )
        return {name: value for name, value in outputs.items() if name != "member_scores"}

    front = encoder_of(predictor.model)
    return predictor.encoder.signatures(front, answer, predictor.schema, portable)
