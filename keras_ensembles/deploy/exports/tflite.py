"""One file for phones and small devices."""

import contextlib
import io
import json
import tempfile
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_ensembles.deploy.exports import saved_model
from keras_ensembles.deploy.exports.graph import Options
from keras_ensembles.ensemble.predictor import Predictor
from keras_ensembles.errors import InputError

DEFAULT_NAME = "ensemble.tflite"
QUANTIZES, HAS_LABEL, IS_PORTABLE = True, False, True  # LiteRT's CompiledModel gives no text.


def is_export(path: Path) -> bool:
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(8)[4:] == b"TFL3"
    return False


def write(predictor: Predictor, path: Path, options: Options) -> None:
    made_up = next(predictor.encoder.probes())[1]["serving_default"]
    if any(
        values.dtype in (object, np.float64)
        for values in predictor.encoder.tokenised(made_up, True).values()
    ):
        raise InputError(
            "TFLite lacks the operations on categories or on float64 that this table needs. Use "
            "--format=onnx or --format=saved_model."
        )
    with tempfile.TemporaryDirectory() as folder:
        saved_model.write(predictor, Path(folder), options, portable=True)
        converter = tf.lite.TFLiteConverter.from_saved_model(folder)
        if options.quantize:  # Weights of 8 bits, which needs no examples.
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
        path.write_bytes(converter.convert())
    # As TFLite's own tools attach files: in a zip archive after the model.
    with zipfile.ZipFile(path, "a") as attached:
        attached.writestr("class_names.json", json.dumps(predictor.target.names))


def load(path: Path) -> dict[str, Callable[..., Any]]:
    # The interpreter warns that it is moving to a package of its own.
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
        interpreter = tf.lite.Interpreter(model_content=path.read_bytes())
        return {"serving_default": interpreter.get_signature_runner()}
