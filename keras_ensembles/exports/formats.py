"""Writes an export, and keeps it only if it predicts as the ensemble does."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Protocol

import pandas as pd
import tensorflow as tf

from keras_ensembles import files
from keras_ensembles.errors import InputError, get_logger, unknown_name
from keras_ensembles.exports import onnx, saved_model, tflite
from keras_ensembles.exports.earlier_releases import without_training_rows
from keras_ensembles.exports.graph import ExportGraph, Options
from keras_ensembles.exports.parity import check_quantized, differences
from keras_ensembles.ownership import head, never
from keras_ensembles.prediction.predictor import Predictor
from keras_ensembles.targets.outputs import Outputs

_log = get_logger(__name__)


class ExportFormat(Protocol):
    """What the module of a format defines."""

    DEFAULT_NAME: str  # This is the export's name in the run folder.
    CAN_QUANTIZE: bool
    HAS_LABEL: bool  # This says whether the label is included as text by default.
    IS_PORTABLE: bool  # This says whether it lacks TensorFlow's string and image operations.

    def is_export(self, path: Path) -> bool:
        """Returns whether the path holds an export of this format, which may be replaced."""

    def write(self, graph: ExportGraph, path: Path) -> None:
        """Writes the export."""

    def load(self, path: Path) -> dict[str, Callable[..., Outputs]]:
        """Returns a function for each signature, run by the format's own runtime."""


FORMATS: dict[str, ExportFormat] = {"saved_model": saved_model, "tflite": tflite, "onnx": onnx}

_EARLIER_EXPORTS = "earlier_exports"
_TOLERANCE = 0.01  # A score may differ by this much, since a resized pixel may round the other way.


def named_format(name: str) -> ExportFormat:
    if name not in FORMATS:
        raise unknown_name("format", name, FORMATS)
    return FORMATS[name]


def export(
    predictor: Predictor,
    output: Path,
    format_name: str,
    options: Options,
    samples: Iterable[pd.DataFrame] = (),
) -> float:
    """Writes a checked export, and returns how far its scores are from the ensemble's at most.

    A quantized export is checked on the batches of real inputs in `samples`, if there are any.
    """
    export_format = named_format(format_name)
    if options.quantize and not export_format.CAN_QUANTIZE:
        raise InputError(f"--quantize is for tflite and onnx. Received: --format={format_name}.")
    if options.rules.needs_unfamiliarity and not options.unfamiliarity:
        raise InputError(
            "`accept` and `flagged` depend on the out-of-distribution score. Leave out "
            "--nounfamiliarity, or else --min_accuracy and --min_recall."
        )
    if predictor.target.needs_unfamiliarity and not options.unfamiliarity:
        raise InputError(
            "Without the out-of-distribution score, a black or blank frame would pass as good. "
            "Leave out --nounfamiliarity."
        )
    if options.label is None:
        options = dataclasses.replace(options, label=export_format.HAS_LABEL)
    files.clear_leftovers(output.parent)

    # The check runs on the CPU. A GPU would round more coarsely than the export's runtimes do.
    with files.staged(output, export_format.is_export) as temporary, tf.device("/CPU:0"):
        graph = ExportGraph(without_training_rows(predictor), options, export_format.IS_PORTABLE)
        attachments = {_attachment(output, k): x for k, x in graph.attachments().items()}
        for path in attachments:  # A user's file is as safe beside an export as in its place.
            files.check_replaceable(
                path, lambda x: export_format.is_export(output) and _is_tokenizer(x)
            )
        _log.info("Converting the model to %s.", format_name)
        export_format.write(graph, temporary)
        _log.info("Checking it against `predict`.")
        runners = export_format.load(temporary)
        if options.quantize:
            largest_difference = check_quantized(graph, runners, samples)
        else:
            by_output = differences(graph.predictor, graph, runners)
            worst = max(by_output, key=by_output.__getitem__)
            if by_output[worst] > _TOLERANCE:
                raise InputError(
                    f"The export's {worst} and `predict`'s differ by {by_output[worst]:.3g}, so "
                    "nothing was written. Use ensemble.keras or another format."
                )
            if graph.predictor is not predictor:
                _log.info(
                    "This run is from an earlier release, and holds more of its training examples "
                    "than an export may. So the export approximates it."
                )
                by_output = differences(predictor, graph, runners)
            largest_difference = by_output["scores"]

    for path, content in attachments.items():
        files.write_text(path, content, _is_tokenizer)
        _log.info("It takes tokens, which %s makes.", path)
    return largest_difference


def set_aside_exports(run_dir: Path) -> None:
    """Moves a run's exports away before its model changes, so that none is taken for current."""
    exports = [
        path
        for path in run_dir.glob("[!.]*")
        if any(x.is_export(path) for x in FORMATS.values())
        and (path.is_file() or any(path.iterdir()))
    ]
    if exports:
        numbered = (run_dir / _EARLIER_EXPORTS / str(number) for number in itertools.count(1))
        destination = next(path for path in numbered if not path.exists())
        for path in exports:
            if _is_tokenizer(tokenizer := _attachment(path, "tokenizer.json")):
                files.move(tokenizer, destination / tokenizer.name, never)
            files.move(path, destination / path.name, never)
        _log.info("The earlier model's exports are now in %s. Export again.", destination)


def _attachment(output: Path, suffix: str) -> Path:
    return output.with_name(f"{output.name}.{suffix}")


def _is_tokenizer(path: Path) -> bool:
    """Returns whether the file is a tokenizer on one line, as no publisher's or user's is."""
    start = head(path)
    return start.startswith(b'{"') and b"\n" not in start and b'"added_tokens": [' in start
