"""Reads and writes the files of a run folder. See `docs/reference/run-folder.md`."""

import dataclasses
import io
import itertools
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar, cast

import numpy as np
import pandas as pd

from keras_ensembles import files
from keras_ensembles.encoders.preprocessor import Preprocessor
from keras_ensembles.errors import InputError
from keras_ensembles.prediction.out_of_distribution import OutOfDistributionDetector
from keras_ensembles.prediction.predictor import Predictor
from keras_ensembles.prediction.training_reference import TrainingReference
from keras_ensembles.spreadsheets import write_table
from keras_ensembles.storage import layout, migrate
from keras_ensembles.storage.archive import StoredModel
from keras_ensembles.storage.compiled import CompiledFile, compiled_files
from keras_ensembles.storage.layout import CONFIG, METRICS, MODEL, REPORT_DATA, UNCERTAINTY
from keras_ensembles.storage.run_config import RunConfig
from keras_ensembles.targets.metric_types import Metrics
from keras_ensembles.targets.outputs import ReportData
from keras_ensembles.targets.target import Target

Part = TypeVar("Part")


def earlier_config(run_dir: Path) -> RunConfig | None:
    """Returns the config of the run that is in `run_dir`, if there is one."""
    if not (path := run_dir / CONFIG).exists():
        return None
    stored = files.read_json(path, ())
    with files.reading(path):
        return RunConfig.from_json(migrate.config(stored))


def write_config(run_dir: Path, config: RunConfig) -> None:
    files.write_json(run_dir / CONFIG, config.to_json())


def read_records(run_dir: Path) -> tuple[RunConfig, Metrics]:
    """Returns the config and the metrics of a complete run."""
    layout.finish_replacing(run_dir)
    if (config := earlier_config(run_dir)) is None:
        raise InputError(f"{run_dir} holds no run. Pass the --run_dir that `train` wrote to.")
    if not (run_dir / METRICS).exists():
        raise InputError(f"The run in {run_dir} is unfinished. Run the same `train` to resume it.")
    return config, cast(Metrics, migrate.metrics(files.read_json(run_dir / METRICS, ["examples"])))


def load_predictor(run_dir: Path, config: RunConfig) -> Predictor:
    """Returns the run's predictor. TensorFlow is imported only if it has no compiled copy."""
    arrays = _read_uncertainty(run_dir)
    with files.reading(run_dir / UNCERTAINTY):
        stored_detectors = (
            _from_arrays(OutOfDistributionDetector, f"detector_{index}_", arrays)
            for index in itertools.count()
        )
        detectors = [x for x in itertools.takewhile(bool, stored_detectors) if x]
        reference = _from_arrays(TrainingReference, "reference_", arrays)
        if not (detectors and reference):
            raise KeyError("reference")
        target = _calibrated(config.target, arrays)
    with files.reading(run_dir / MODEL):
        model = StoredModel(run_dir / MODEL, (run_dir / MODEL).read_bytes())
    with files.reading(run_dir / CONFIG):
        preprocessor = Preprocessor.from_config(config.encoders, model.layer)
    predictor = Predictor(model, config.schema, preprocessor, target, detectors, reference)
    with files.reading(run_dir / MODEL):
        copies = _compiled_files(run_dir, config, predictor, io.BytesIO(model.content))
        if not copies[0].paths and model().output_shape[-1] != target.output_size:
            raise ValueError("The model has another number of outputs.")
    for function, copy in zip(predictor.functions, copies, strict=True):
        function.stored = copy
    return predictor


def load_target(run_dir: Path, config: RunConfig) -> Target:
    """Returns the run's calibrated target, without loading its model."""
    arrays = _read_uncertainty(run_dir)
    with files.reading(run_dir / UNCERTAINTY):
        return _calibrated(config.target, arrays)


def read_report_data(run_dir: Path, config: RunConfig) -> dict[str, np.ndarray]:
    return migrate.report_data(files.read_arrays(run_dir / REPORT_DATA), config.target.names)


def save_result(
    run_dir: Path,
    config: RunConfig,
    predictor: Predictor,
    metrics: Metrics,
    report_data: ReportData,
    held_out: pd.DataFrame | None,
) -> None:
    """Writes every file of a finished run."""
    parts = {"reference": predictor.reference, "calibration": predictor.target.calibration}
    parts |= {f"detector_{index}": x for index, x in enumerate(predictor.detectors)}
    uncertainty = {
        f"{prefix}_{field}": value
        for prefix, part in parts.items()
        if part
        for field, value in vars(part).items()
    }
    write_config(run_dir, config)
    with files.staged(run_dir / MODEL, layout.is_model) as temporary:
        predictor.model.save(temporary)
        # From here until the last line, the files may belong to two sizes of the ensemble.
        layout.clear_results(run_dir)
    files.write_arrays(run_dir / UNCERTAINTY, uncertainty)
    files.write_arrays(run_dir / REPORT_DATA, dict(report_data))
    copies = _compiled_files(run_dir, config, predictor, run_dir / MODEL)
    for function, copy in zip(predictor.functions, copies, strict=True):
        if content := function.compile():
            copy.write_to(run_dir / layout.COMPILED, content)
    if held_out is not None and layout.may_write_held_out(run_dir):
        with files.staged(run_dir / layout.HELD_OUT, layout.is_held_out) as temporary:
            write_table(held_out, temporary)
    files.write_json(run_dir / METRICS, metrics)


def _compiled_files(
    run_dir: Path, config: RunConfig, predictor: Predictor, model: Path | io.BytesIO
) -> list[CompiledFile]:
    """Identifies the two archives by the checksums in their tables of contents."""
    checksums = []
    for source in (model, run_dir / UNCERTAINTY):
        with zipfile.ZipFile(source) as archive:
            checksums += [(entry.CRC, entry.file_size) for entry in archive.infolist()]
    source_text = f"{checksums} {config.graph_source}"
    return compiled_files(run_dir.absolute(), source_text, predictor.functions)


def _read_uncertainty(run_dir: Path) -> dict[str, np.ndarray]:
    arrays = files.read_arrays(run_dir / UNCERTAINTY)
    return migrate.uncertainty(arrays, run_dir / REPORT_DATA, run_dir / METRICS)


def _calibrated(target: Target, arrays: Mapping[str, np.ndarray]) -> Target:
    calibration = _from_arrays(target.calibration_type, "calibration_", arrays)
    return dataclasses.replace(target, calibration=calibration)


def _from_arrays(
    dataclass: Callable[..., Part], prefix: str, arrays: Mapping[str, np.ndarray]
) -> Part | None:
    """Builds a dataclass from the arrays whose names have this prefix. Returns None if none do."""
    fields = {key.removeprefix(prefix): x for key, x in arrays.items() if key.startswith(prefix)}
    return dataclass(**fields) if fields else None
