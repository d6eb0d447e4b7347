"""The TFLite format: one file, for phones and small devices."""

import contextlib
import io
import json
import tempfile
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path

import tensorflow as tf

from keras_ensembles.encoders.export_adapter import DEFAULT_SIGNATURE
from keras_ensembles.errors import InputError
from keras_ensembles.exports.graph import ExportGraph
from keras_ensembles.exports.saved_model import save_signatures
from keras_ensembles.ownership import head
from keras_ensembles.targets.outputs import Outputs

DEFAULT_NAME = "ensemble.tflite"
CAN_QUANTIZE = True
HAS_LABEL = False  # LiteRT's CompiledModel cannot return strings.
IS_PORTABLE = True
_CLASS_NAMES, _VERSION = "class_names.json", "version.json"


def is_export(path: Path) -> bool:
    if head(path)[4:8] != b"TFL3" or not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return archive.namelist() in ([_CLASS_NAMES], [_CLASS_NAMES, _VERSION])


def write(graph: ExportGraph, path: Path) -> None:
    signatures = graph.signatures()
    takes_float64 = any(spec.dtype == tf.float64 for spec in signatures[DEFAULT_SIGNATURE].specs)
    if takes_float64 or graph.predictor.target.needs_float64 or graph.string_patterns():
        raise InputError(
            "TFLite lacks the operations on categories or on float64 that this run needs. Use "
            "--format=onnx or --format=saved_model."
        )
    with tempfile.TemporaryDirectory() as folder:
        save_signatures(signatures, Path(folder))
        converter = tf.lite.TFLiteConverter.from_saved_model(folder)
        if graph.options.quantize:  # Dynamic range quantization needs no examples.
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
        path.write_bytes(converter.convert())
    # TFLite's own tools attach files in the same way, as a zip archive after the model.
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(_CLASS_NAMES, json.dumps(graph.predictor.target.names))
        archive.writestr(_VERSION, json.dumps(dict(graph.options.lineage)))


def load(path: Path) -> dict[str, Callable[..., Outputs]]:
    # The interpreter warns that it is moving to a package of its own.
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
        interpreter = tf.lite.Interpreter(model_content=path.read_bytes())
        return {DEFAULT_SIGNATURE: interpreter.get_signature_runner()}
