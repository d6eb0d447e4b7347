"""The SavedModel format, which TensorFlow Serving loads."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

import tensorflow as tf

from keras_ensembles.exports.graph import ExportGraph, Signature
from keras_ensembles.targets.outputs import Outputs

DEFAULT_NAME = "saved_model"
CAN_QUANTIZE = False
HAS_LABEL = True
IS_PORTABLE = False

_FILE_NAME = re.compile(
    r"(saved_model|fingerprint)\.pb|assets|variables(/variables\.(index|data-\d+-of-\d+))?"
)


def is_export(path: Path) -> bool:
    """An empty folder counts too. Any other SavedModel lacks the signature `class_names`."""
    if not path.is_dir() or path.is_symlink():
        return False
    entries = (entry.relative_to(path).as_posix() for entry in path.rglob("*"))
    if not all(map(_FILE_NAME.fullmatch, entries)):
        return False
    graph = path / "saved_model.pb"
    if not graph.exists():
        return not any(path.iterdir())
    content = graph.read_bytes()
    return b"class_names" in content and b"scores" in content


def write(graph: ExportGraph, path: Path) -> None:
    names = tf.Variable(graph.predictor.target.names, trainable=False)
    signatures = graph.signatures()
    signatures["class_names"] = Signature(lambda: {"class_names": names}, [])
    # TensorFlow Serving's REST API cannot call a signature that has no input.
    signatures["class_name"] = Signature(
        lambda index: {"class_name": tf.gather(names, index)},
        [tf.TensorSpec([None], tf.int32, "index")],
    )
    lineage = graph.options.lineage
    signatures["version"] = Signature(lambda: {k: tf.constant(x) for k, x in lineage.items()}, [])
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
