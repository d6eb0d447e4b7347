"""Reads and writes the files of a run folder. See `docs/reference/run-folder.md`."""

import contextlib
import dataclasses
import itertools
import logging
import shutil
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
from keras_ensembles.storage.placeholders import load_with_placeholders
from keras_ensembles.targets.kinds import restore_target
from keras_ensembles.targets.target import Target

_log = logging.getLogger(__name__)

CONFIG = "config.json"
METRICS = "metrics.json"  # This is written last, so a run that has it is complete.
MODEL = "ensemble.keras"
UNCERTAINTY = "uncertainty.npz"
REPORT_DATA = "evidence.npz"
REPORT = "report.html"
EVALUATION = "evaluation.html"
HELD_OUT = "held_out.csv"
NEXT = ".next"  # A run that will replace this one is trained here.
_READY = ".ready"  # That folder gets this name once it is complete, while it is moved in.

_HELD_OUT_HEADERS = (
    b"input,label,label_probability,",
    b"input,label,predicted,lower,",
    b"input,label,predicted,anomaly_score",
)


def earlier_config(run_dir: Path) -> dict[str, Any] | None:
    """Returns the config of the run that is in `run_dir`, if there is one."""
    if (run_dir / CONFIG).exists():
        return _read_config(run_dir)
    for name in (METRICS, MODEL, UNCERTAINTY, REPORT_DATA, REPORT):
        if (run_dir / name).exists():
            raise InputError(f"{run_dir} holds a {name} of something else. Use another --run_dir.")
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
    with files.staged(run_dir / MODEL) as temporary:
        predictor.whole_model.save(temporary)
        # From here until the last line, the files may belong to two sizes of the ensemble.
        _clear_results(run_dir)
    files.write_arrays(run_dir / UNCERTAINTY, uncertainty)
    files.write_arrays(run_dir / REPORT_DATA, report_data)
    if held_out is not None and _may_write_held_out(run_dir):
        with files.staged(run_dir / HELD_OUT) as temporary:
            write_table(held_out, temporary)
    files.write_json(run_dir / METRICS, metrics)


def replace_with_next(run_dir: Path) -> None:
    """Replaces the run with the one in `NEXT`.

    One rename commits the change. If the moves after it are cut short, the next command ends them.
    """
    (run_dir / NEXT).rename(run_dir / _READY)
    had_run = (run_dir / CONFIG).exists()
    _move_in(run_dir)
    if had_run:
        _log.info("The earlier run is replaced.")


def finish_replacing(run_dir: Path) -> None:
    """Completes a replacement that was cut short, if there is one."""
    if (run_dir / _READY).exists():
        with files.locked(run_dir):
            _move_in(run_dir)


def _move_in(run_dir: Path) -> None:
    """Touches only the run's own files, since the folder may hold the user's too."""
    ready = run_dir / _READY
    if (ready / CONFIG).exists():  # The config moves first, so nothing has moved yet.
        _clear_results(run_dir)
        for name in ("members", "decomposition"):
            shutil.rmtree(run_dir / name, ignore_errors=True)
    for name in (CONFIG, "members", MODEL, UNCERTAINTY, REPORT_DATA, HELD_OUT, METRICS):
        if (ready / name).exists() and (name != HELD_OUT or _may_write_held_out(run_dir)):
            (ready / name).replace(run_dir / name)
    shutil.rmtree(ready)


def _clear_results(run_dir: Path) -> None:
    """Deletes the files that describe the model. A user's own `held_out.csv` stays."""
    for name in (METRICS, REPORT, EVALUATION):
        (run_dir / name).unlink(missing_ok=True)
    with contextlib.suppress(FileNotFoundError):
        with (run_dir / HELD_OUT).open("rb") as file:
            header = file.readline()
        if header.startswith(_HELD_OUT_HEADERS):
            (run_dir / HELD_OUT).unlink()


def _may_write_held_out(run_dir: Path) -> bool:
    """After `_clear_results`, a file of that name is the user's own."""
    path = run_dir / HELD_OUT
    if path.exists():
        _log.warning(
            "%s is a file of your own, so the out-of-fold predictions are not saved.", path
        )
    return not path.exists()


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
