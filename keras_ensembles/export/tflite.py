"""One file for phones and small devices."""

import contextlib
import io
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf

from keras_ensembles.export import saved_model
from keras_ensembles.predictor import Predictor

DEFAULT_NAME = "ensemble.tflite"


def is_export(path: Path) -> bool:
    return path.is_file() and path.read_bytes()[4:8] == b"TFL3"


def write(predictor: Predictor, path: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        saved_model.write(predictor, Path(folder), portable=True)
        path.write_bytes(tf.lite.TFLiteConverter.from_saved_model(folder).convert())


def load(path: Path) -> dict[str, Callable[..., Any]]:
    # The interpreter warns that it is moving to a package of its own.
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
        interpreter = tf.lite.Interpreter(model_content=path.read_bytes())
        return {"serving_default": interpreter.get_signature_runner()}
