"""Writes an export, and keeps it only if it answers as the ensemble does."""

import dataclasses
import functools
import itertools
import logging
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_ensembles import files
from keras_ensembles.deploy.exports import onnx, saved_model, tflite
from keras_ensembles.deploy.exports.graph import Options
from keras_ensembles.deploy.exports.parity import differences
from keras_ensembles.ensemble.predictor import Predictor
from keras_ensembles.errors import InputError, unknown_name
from keras_ensembles.storage.migrate import without_training_rows
from keras_ensembles.targets.target import concatenate_outputs

_log = logging.getLogger(__name__)

# Each has `DEFAULT_NAME`, `QUANTIZES`, `HAS_LABEL`, `IS_PORTABLE`, `is_export`, `write` and `load`.
FORMATS = {"saved_model": saved_model, "tflite": tflite, "onnx": onnx}
_EARLIER = "earlier_exports"
_TOLERANCE = 0.01  # On a score. A resized pixel may round the other way.
_MOST_CHANGED = 0.2  # Of the labels, by quantizing.


def named_format(name: str) -> Any:
    if name not in FORMATS:
        raise unknown_name("format", name, FORMATS)
    return FORMATS[name]


def export(
    predictor: Predictor, output: Path, name: str, options: Options, samples: Iterable[Any] = ()
) -> float:
    """Returns the largest difference between the export's scores and the ensemble's.

    A quantized export is tried on `samples` of raw inputs, or else on made-up ones.
    """
    format = named_format(name)
    if options.quantize and not format.QUANTIZES:
        raise InputError(f"--quantize is for --format=tflite. Received: --format={name}.")
    if options.label is None:
        options = dataclasses.replace(options, label=format.HAS_LABEL)
    files.restore(output)
    files.clear_leftovers(output.parent)
    if output.exists() and not format.is_export(output):
        raise InputError(f"{output} exists and is no earlier export. Choose another --output.")
    original, predictor = predictor, without_training_rows(predictor)
    # A GPU would round more coarsely than the runtimes that the export is for.
    with files.staged(output) as temporary, tf.device("/CPU:0"):
        format.write(predictor, temporary, options)
        runners = opened(predictor, temporary, name)
        if options.quantize:
            found = {"scores": _check_quantized(predictor, runners["serving_default"], samples)}
        elif (
            worst := max((found := differences(predictor, options, runners)).values())
        ) > _TOLERANCE:
            raise InputError(
                f"The export's {max(found, key=found.__getitem__)} and `predict`'s differ by "
                f"{worst:.3g}, so nothing was written. Use ensemble.keras or another format."
            )
        elif predictor is not original:
            _log.info(
                "This run answers from its training examples, so the export only imitates it."
            )
            found = differences(original, options, runners)
    made_up = next(predictor.encoder.probes())[1]["serving_default"]
    if predictor.encoder.tokenised(made_up, format.IS_PORTABLE).keys() != made_up.keys():
        for suffix, content in predictor.encoder.attachments().items():
            with files.staged(beside := output.with_name(f"{output.name}.{suffix}")) as temporary:
                temporary.write_text(content, "utf-8")
            _log.info("It takes tokens, which %s makes.", beside)
    return found["scores"]


def opened(predictor: Predictor, path: Path, name: str) -> dict[str, Callable[..., Any]]:
    """An export's signatures, as functions of the encoder's `export_inputs`."""

    def call(run: Callable[..., Any], /, **given: Any) -> Any:
        return run(**predictor.encoder.tokenised(given, FORMATS[name].IS_PORTABLE))

    return {key: functools.partial(call, run) for key, run in FORMATS[name].load(path).items()}


def set_aside_exports(run_dir: Path) -> None:
    """Before the run's model changes, so that no export there answers as another."""
    found = [x for x in run_dir.glob("[!.]*") if any(f.is_export(x) for f in FORMATS.values())]
    if found := [path for path in found if path.is_file() or any(path.iterdir())]:
        places = (run_dir / _EARLIER / str(number) for number in itertools.count(1))
        (place := next(path for path in places if not path.exists())).mkdir(parents=True)
        for path in found:
            path.rename(place / path.name)
        _log.info("The earlier model's exports are now in %s. Export again.", place)


def _check_quantized(
    predictor: Predictor, run: Callable[..., Any], samples: Iterable[Any]
) -> float:
    encoder, real = predictor.encoder, list(samples)
    raws = real or [raw for raw, _ in encoder.probes()]
    expected = concatenate_outputs([predictor.predict_inputs(raw) for raw in raws])
    found = concatenate_outputs([run(**encoder.export_inputs(raw)) for raw in raws])
    # Another label or tag, or a number that moves by a tenth of its deviation.
    moves = np.abs(
        predictor.target.predicted_labels(expected) - predictor.target.predicted_labels(found)
    )
    changed = int(np.sum(moves.reshape(len(moves), -1).max(axis=1) > 0.1))
    what = (
        f"{changed:,} of {len(found['scores']):,} answers on {'real' if real else 'made-up'} inputs"
    )
    if real and changed > _MOST_CHANGED * len(found["scores"]):
        raise InputError(f"Quantizing changes {what}, so nothing was written. Export without it.")
    _log.info("Quantizing changed %s.", what)
    return float(np.abs(expected["scores"] - found["scores"]).max())
