"""Reads and writes the files of a run folder. See `docs/reference/run-folder.md`."""

import dataclasses
import itertools
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from keras_ensembles import files
from keras_ensembles.data.schema import Schema
from keras_ensembles.encoders.preprocessor import Preprocessor
from keras_ensembles.errors import InputError
from keras_ensembles.prediction.out_of_distribution import OutOfDistributionDetector
from keras_ensembles.prediction.predictor import Predictor
from keras_ensembles.prediction.training_reference import TrainingReference
from keras_ensembles.spreadsheets import write_table
from keras_ensembles.storage import migrate, migrate_model
from keras_ensembles.storage.layout import (
    CONFIG,
    HELD_OUT,
    METRICS,
    MODEL,
    REPORT_DATA,
    UNCERTAINTY,
    clear_results,
    finish_replacing,
    is_held_out,
    is_model,
    may_write_held_out,
)
from keras_ensembles.storage.placeholders import load_with_placeholders
from keras_ensembles.targets.kinds import restore_target
from keras_ensembles.targets.target import Target

_log = logging.getLogger(__name__)


def earlier_config(run_dir: Path) -> dict[str, Any] | None:
    """Returns the config of the run that is in `run_dir`, if there is one."""
    if (run_dir / CONFIG).exists():
        return _read_config(run_dir)
    return None


def read_records(run_dir: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the config and the metrics of a complete run."""
    finish_replacing(run_dir)
    if not (run_dir / CONFIG).exists():
        raise InputError(f"{run_dir} holds no run. Pass the --run_dir that `train` wrote to.")
    config = _read_config(run_dir)
    if not (run_dir / METRICS).exists():
        raise InputError(f"The run in {run_dir} is unfinished. Run the same `train` to resume it.")
    return config, migrate.metrics(files.read_json(run_dir / METRICS, keys=("examples",)))


def load_predictor(run_dir: Path, config: dict[str, Any]) -> Predictor:
    path = run_dir / CONFIG  # This follows the file in use, so that an error can name it.
    try:
        target, schema = restore_target(config["target"]), Schema.from_config(config["schema"])

        path = run_dir / UNCERTAINTY
        arrays = _read_uncertainty(run_dir)
        stored_detectors = (
            _from_arrays(OutOfDistributionDetector, f"detector_{index}_", arrays)
            for index in itertools.count()
        )
        detectors = list(itertools.takewhile(bool, stored_detectors))
        reference = _from_arrays(TrainingReference, "reference_", arrays)
        if not (detectors and reference):
            raise KeyError("reference")
        calibration = _from_arrays(target.calibration_type, "calibration_", arrays)

        path = run_dir / MODEL
        model, backbones, load_whole = load_with_placeholders(path)
        if model.output_shape[-1] != target.output_size:
            raise ValueError("The model has another number of outputs.")

        path = run_dir / CONFIG
        layers = {layer.name: layer for layer in model.layers} | backbones
        preprocessor = Preprocessor.from_config(config, layers)
    except InputError:
        raise
    except Exception as error:  # Keras and h5py raise many kinds on a damaged archive.
        raise files.damaged(path, error) from error
    target = dataclasses.replace(target, calibration=calibration)
    predictor_type = migrate_model.predictor_type(model)
    return predictor_type(model, schema, preprocessor, target, detectors, reference, load_whole)


def load_target(run_dir: Path, config: dict[str, Any]) -> Target:
    """Returns the run's calibrated target, without loading its model."""
    target, arrays = restore_target(config["target"]), _read_uncertainty(run_dir)
    try:
        calibration = _from_arrays(target.calibration_type, "calibration_", arrays)
    except TypeError as error:
        raise files.damaged(run_dir / UNCERTAINTY, error) from error
    return dataclasses.replace(target, calibration=calibration)


def _read_uncertainty(run_dir: Path) -> dict[str, Any]:
    arrays = files.read_arrays(run_dir / UNCERTAINTY)
    return migrate.uncertainty(arrays, run_dir / REPORT_DATA, run_dir / METRICS)


def read_report_data(run_dir: Path, config: dict[str, Any]) -> dict[str, np.ndarray]:
    return migrate.report_data(files.read_arrays(run_dir / REPORT_DATA), config["class_names"])


def save_result(
    run_dir: Path,
    predictor: Predictor,
    metrics: dict[str, Any],
    report_data: dict[str, Any],
    held_out: pd.DataFrame | None,
) -> None:
    """Writes every file of a finished run except its config."""
    parts = {"reference": predictor.reference, "calibration": predictor.target.calibration}
    parts |= {f"detector_{index}": x for index, x in enumerate(predictor.detectors)}
    uncertainty = {
        f"{prefix}_{field}": value
        for prefix, part in parts.items()
        if part
        for field, value in vars(part).items()
    }
    with files.staged(run_dir / MODEL, is_model) as temporary:
        predictor.whole_model.save(temporary)
        # From here until the last line, the files may belong to two sizes of the ensemble.
        clear_results(run_dir)
    files.write_arrays(run_dir / UNCERTAINTY, uncertainty)
    files.write_arrays(run_dir / REPORT_DATA, report_data)
    if held_out is not None and may_write_held_out(run_dir):
        with files.staged(run_dir / HELD_OUT, is_held_out) as temporary:
            write_table(held_out, temporary)
    files.write_json(run_dir / METRICS, metrics)


def _from_arrays(dataclass: Any, prefix: str, arrays: Mapping[str, np.ndarray]) -> Any:
    """Builds a dataclass from the arrays whose names have this prefix. Returns None if none do."""
    fields = {key.removeprefix(prefix): x for key, x in arrays.items() if key.startswith(prefix)}
    return dataclass(**fields) if fields else None


def _read_config(run_dir: Path) -> dict[str, Any]:
    keys = ("class_names", "dataset", "head", "preprocessing", "settings", "identity")
    config = files.read_json(run_dir / CONFIG, keys)
    try:
        return migrate.config(config)
    except (AttributeError, KeyError, TypeError) as error:
        raise files.damaged(run_dir / CONFIG, error) from error
