"""Writes an export, and keeps it only if it answers as the ensemble does."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from keras_ensembles import files
from keras_ensembles.errors import InputError, unknown_name
from keras_ensembles.export import saved_model, tflite
from keras_ensembles.predictor import Predictor

# Each has `DEFAULT_NAME`, `is_export(path)`, `write(predictor, path)` and `load(path)`.
FORMATS = {"saved_model": saved_model, "tflite": tflite}
_TOLERANCE = 0.01  # On a score. A resized pixel may round the other way.


def named_format(name: str) -> Any:
    if name not in FORMATS:
        raise unknown_name("format", name, FORMATS)
    return FORMATS[name]


def export(predictor: Predictor, output: Path, name: str) -> float:
    """Returns the largest difference between the export's scores and the ensemble's."""
    format = named_format(name)
    files.restore(output)
    files.clear_leftovers(output.parent)
    if output.exists() and not format.is_export(output):
        raise InputError(f"{output} exists and is no earlier export. Choose another --output.")
    with files.staged(output) as temporary:
        format.write(predictor, temporary)
        difference = max(_differences(predictor, format.load(temporary)))
        if not difference <= _TOLERANCE:
            raise InputError(
                f"The export's scores differ from the ensemble's by {difference:.3g}, so nothing "
                "was written. Use ensemble.keras or the other format."
            )
    return difference


def _differences(predictor: Predictor, runners: dict[str, Callable[..., Any]]) -> Iterator[float]:
    for raw, calls in predictor.encoder.probes():
        expected = predictor.probabilities(raw)
        for name in calls.keys() & runners.keys():
            scores = np.asarray(runners[name](**calls[name])["scores"])
            yield float(np.nan_to_num(np.abs(scores - expected), nan=np.inf).max())
