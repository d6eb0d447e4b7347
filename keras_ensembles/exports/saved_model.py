"""The SavedModel format, which TensorFlow Serving loads."""

from collections.abc import Callable, Mapping
from pathlib import Path

import tensorflow as tf

from keras_ensembles.exports.graph import ExportGraph, Signature
from keras_ensembles.targets.outputs import Outputs

DEFAULT_NAME = "saved_model"
CAN_QUANTIZE = False
HAS_LABEL = True
IS_PORTABLE = False

_FILE_NAMES = {"saved_model.pb", "fingerprint.pb", "variables", "assets"}


def is_export(path: Path) -> bool:
    return path.is_dir() and {entry.name for entry in path.iterdir()} <= _FILE_NAMES


def write(graph: ExportGraph, path: Path) -> None:
    names = tf.Variable(graph.predictor.target.names, trainable=False)
    signatures = graph.signatures()
    signatures["class_names"] = Signature(lambda: {"class_names": names}, [])
    # TensorFlow Serving's REST API cannot call a signature that has no input.
    signatures["class_name"] = Signature(
        lambda index: {"class_name": tf.gather(names, index)},
        [tf.TensorSpec([None], tf.int32, "index")],
    )
    save_signatures(signatures, path)


def save_signatures(signatures: Mapping[str, Signature], path: Path) -> None:
    traced = {
        name: tf.function(function, specs, autograph=False).get_concrete_function()
        for name, (function, specs) in signatures.items()
    }
    # The module must track every variable that a signature uses.
    module = tf.Module()
    module.used = list({id(v): v for x in traced.values() for v in x.variables}.values())
    tf.saved_model.save(module, str(path), signatures=traced)


def load(path: Path) -> dict[str, Callable[..., Outputs]]:
    return dict(tf.saved_model.load(str(path)).signatures)
