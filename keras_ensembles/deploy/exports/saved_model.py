"""TensorFlow's own format, which TensorFlow Serving loads."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf

from keras_ensembles.deploy.exports.graph import Options, signatures
from keras_ensembles.ensemble.predictor import Predictor

DEFAULT_NAME = "saved_model"
QUANTIZES, HAS_LABEL, IS_PORTABLE = False, True, False


def is_export(path: Path) -> bool:
    ours = {"saved_model.pb", "fingerprint.pb", "variables", "assets"}
    return path.is_dir() and {entry.name for entry in path.iterdir()} <= ours


def write(predictor: Predictor, folder: Path, options: Options, portable: bool = False) -> None:
    module = tf.Module()
    module.class_names = tf.Variable(predictor.target.names, trainable=False)
    found = signatures(predictor, options, portable)
    if not portable:
        found["class_names"] = (lambda: {"class_names": module.class_names}, [])
        # TensorFlow Serving's REST API cannot call a signature that has no input.
        found["class_name"] = (
            lambda index: {"class_name": tf.gather(module.class_names, index)},
            [tf.TensorSpec([None], tf.int32, "index")],
        )
    traced = {
        name: tf.function(function, specs, autograph=False).get_concrete_function()
        for name, (function, specs) in found.items()
    }
    module.used = list({id(v): v for each in traced.values() for v in each.variables}.values())
    tf.saved_model.save(module, str(folder), signatures=traced)


def load(folder: Path) -> dict[str, Callable[..., Any]]:
    return dict(tf.saved_model.load(str(folder)).signatures)
