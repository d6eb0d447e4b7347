"""Writes a SavedModel or a TFLite file, and keeps it only if it answers as the ensemble does."""

import contextlib
import io
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from PIL import Image

from keras_ensembles import files
from keras_ensembles.data.preprocessing import ImagePreprocessing, TablePreprocessing
from keras_ensembles.errors import InputError, unknown_name
from keras_ensembles.inference import serving
from keras_ensembles.inference.predictor import Predictor

FORMATS = ("saved_model", "tflite")
_TOLERANCE = 0.01  # On a score. A resized pixel may round the other way.
_PROBES = 8


def export(predictor: Predictor, output: Path, format: str) -> float:
    """Returns the largest difference between the export's scores and the ensemble's."""
    if format not in FORMATS:
        raise unknown_name("format", format, FORMATS)
    fitted, lite = predictor.preprocessing, format == "tflite"
    if lite and isinstance(fitted, TablePreprocessing) and fitted.categories:
        raise InputError("TFLite lacks the text operations of this table. Use saved_model.")
    _check_replaceable(output, lite)
    with files.staged(output) as temporary:
        runners = (_write_tflite if lite else _write_saved_model)(predictor, temporary)
        difference = max(_differences(predictor, runners))
        if not difference <= _TOLERANCE:
            raise InputError(
                f"The export's scores differ from the ensemble's by {difference:.3g}, so nothing "
                "was written. Use ensemble.keras or the other format."
            )
        if output.is_dir():  # Removed with the staging folder, once the new one is in place.
            output.rename(temporary.with_name(f"{temporary.name}.replaced"))
    return difference


def _check_replaceable(output: Path, lite: bool) -> None:
    if not output.exists():
        return
    if lite and output.is_file() and output.read_bytes()[4:8] == b"TFL3":
        return
    ours = {"saved_model.pb", "fingerprint.pb", "variables", "assets"}
    if not lite and output.is_dir() and {entry.name for entry in output.iterdir()} <= ours:
        return
    raise InputError(f"{output} exists and is no earlier export. Choose another --output.")


def _save(predictor: Predictor, folder: Path, lite: bool) -> None:
    module = tf.Module()
    lookups = [x for x in predictor.model.layers if isinstance(x, keras.layers.StringLookup)]
    module.tables = [layer.lookup_table for layer in lookups]
    module.class_names = tf.Variable(predictor.class_names, trainable=False)
    found = {
        name: tf.function(function, input_signature=specs, autograph=False).get_concrete_function()
        for name, (function, specs) in serving.signatures(predictor, lite).items()
    }
    if not lite:
        names = tf.function(lambda: {"class_names": module.class_names}, autograph=False)
        found["class_names"] = names.get_concrete_function()
    tf.saved_model.save(module, str(folder), signatures=found)


def _write_saved_model(predictor: Predictor, folder: Path) -> dict[str, Callable[..., Any]]:
    _save(predictor, folder, lite=False)
    return dict(tf.saved_model.load(str(folder)).signatures)


def _write_tflite(predictor: Predictor, path: Path) -> dict[str, Callable[..., Any]]:
    with tempfile.TemporaryDirectory() as folder:
        _save(predictor, Path(folder), lite=True)
        content = tf.lite.TFLiteConverter.from_saved_model(folder).convert()
    path.write_bytes(content)
    # The interpreter warns that it is moving to a package of its own.
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
        return {
            "serving_default": tf.lite.Interpreter(model_content=content).get_signature_runner()
        }


def _differences(predictor: Predictor, runners: dict[str, Callable[..., Any]]) -> Iterator[float]:
    fitted = predictor.preprocessing
    probes = (
        _table_probes(fitted) if isinstance(fitted, TablePreprocessing) else _image_probes(fitted)
    )
    for for_keras, calls in probes:
        expected = predictor.calibrated(np.asarray(predictor.model(for_keras)))
        for name in calls.keys() & runners.keys():
            scores = np.asarray(runners[name](**calls[name])["scores"])
            yield float(np.nan_to_num(np.abs(scores - expected), nan=np.inf).max())


Probe = tuple[Any, dict[str, dict[str, Any]]]  # Keras's input, and each signature's arguments.


def _image_probes(fitted: ImagePreprocessing) -> Iterator[Probe]:
    """Smooth random pictures: at the training size, larger and smaller."""
    height, width, channels = fitted.shape
    blotches = np.random.default_rng(0).uniform(0, 255, (_PROBES, 5, 5, channels))
    for size in ((height, width), (2 * height + 3, 3 * width + 1), (height - 1, width // 2 + 1)):
        images = np.asarray(tf.image.resize(blotches, size), np.uint8)
        pngs = [io.BytesIO() for _ in images]
        for image, png in zip(images, pngs, strict=True):
            Image.fromarray(image[..., 0] if channels == 1 else image).save(png, "PNG")
        yield (
            images.astype(np.float32),
            {
                "serving_default": {"images": images},
                "serving_bytes": {"image_bytes": tf.constant([png.getvalue() for png in pngs])},
            },
        )


def _table_probes(fitted: TablePreprocessing) -> Iterator[Probe]:
    """Random rows, of which the first is all missing or unseen."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            name: [np.nan, *random.normal(*moments, _PROBES)]
            for name, moments in fitted.numbers.items()
        }
        | {
            name: ["\0", *random.choice(known, _PROBES)]
            for name, known in fitted.categories.items()
        }
    )
    columns = {
        name: frame[column].to_numpy(np.float32 if column in fitted.numbers else object)
        for column, name in serving.input_names(fitted.columns).items()
    }
    yield fitted.feed(frame), {"serving_default": columns}
