"""Writes the folder of `explain`: heat maps of files, and the effects of the other inputs."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from keras_ensembles import files
from keras_ensembles.config.settings import ProgressCallback, Settings
from keras_ensembles.data.array_columns import array_frame
from keras_ensembles.data.images.resizing import resize_images
from keras_ensembles.data.inputs.kinds import file_input
from keras_ensembles.data.opening import open_dataset
from keras_ensembles.data.schema import IMAGE, Schema
from keras_ensembles.data.tables.label_columns import MissingLabelsError
from keras_ensembles.data.unlabelled import Chunk, Inputs, read_chunks
from keras_ensembles.errors import InputError, get_logger
from keras_ensembles.explanation.attributions import row_attributions
from keras_ensembles.explanation.importance import (
    MAX_IMPORTANCE_COLUMNS,
    HeldOutRows,
    has_importances,
    permutation_importance,
)
from keras_ensembles.explanation.similar_examples import OWN_FILES, write_similar_examples
from keras_ensembles.ownership import folder_of, head, table_with
from keras_ensembles.prediction.effects import effects_table, explained_label, label_of_interest
from keras_ensembles.prediction.heat_maps import heat_maps, overlay
from keras_ensembles.prediction.predictor import Predictor
from keras_ensembles.spreadsheets import write_table
from keras_ensembles.targets.outputs import Outputs
from keras_ensembles.targets.rules import Rules

_log = get_logger(__name__)

_IMPORTANCE, _HEAT_MAPS, _REASONS = "importance.csv", "heat_maps.csv", "reasons.csv"
_EFFECTS = "effects.csv"
_OWN_TABLES = {
    **OWN_FILES,
    _IMPORTANCE: table_with("column,importance,standard_error"),
    _HEAT_MAPS: table_with(r"input,[^,]+,[^,]+,heat_map"),
    _REASONS: table_with(r"input,\w+,column,value,effect(,unit,typical,total)?"),
    _EFFECTS: table_with("column,value,prediction,low,high,label"),
}
_MIN_IMPORTANCE_ROWS = 20
_MAX_IMPORTANCE_ROWS = 1000
_MAX_EXPLAINED_ROWS = 200
_IMAGES_PER_STEP = 32


def explain(
    predictor: Predictor,
    report_data: Mapping[str, np.ndarray],
    inputs: Inputs | None,
    output: Path,
    settings: Settings,
    label: object,
    rules: Rules,
    progress: ProgressCallback,
) -> pd.DataFrame:
    """Writes every table that applies to the run's inputs, and returns the most general one.

    Without `inputs`, it explains what the run stored for its report.
    """
    schema, tables = predictor.schema.with_settings(settings), {}
    if label is not None and not has_importances(schema):
        raise InputError("A heat map explains the predicted class. Leave out --label.")
    target = predictor.target
    with files.staged(output, folder_of(_is_explanation)) as folder:
        folder.mkdir()
        index = label_of_interest(target, label, rules)
        if "effects_column" in report_data:
            effects = effects_table(report_data, schema, target, index)
            tables[_EFFECTS] = effects.assign(**effects.attrs)
        if inputs is None and has_importances(schema):
            tables[_IMPORTANCE] = _stored_importance(report_data)
        elif inputs is None:
            chunks = _stored_images(report_data, schema)
            tables[_HEAT_MAPS] = _write_heat_maps(predictor, chunks, folder, progress)
        else:
            write_similar_examples(predictor, report_data, read_chunks(inputs, schema), folder)
            if schema.files:
                chunks = read_chunks(inputs, schema)
                tables[_HEAT_MAPS] = _write_heat_maps(predictor, chunks, folder, progress)
            if has_importances(schema):
                index = index if label is not None else explained_label(target, rules)
                tables[_REASONS] = _attributions(predictor, inputs, schema, index, rules, progress)
                if (importance := _importance(predictor, inputs, settings)) is not None:
                    tables[_IMPORTANCE] = importance
        for name, table in tables.items():
            write_table(table, folder / name)
    return list(tables.values())[-1]


def _is_explanation(path: Path) -> bool:
    """Returns whether the file is one of the tables, or a picture that they list."""
    if is_own := _OWN_TABLES.get(path.name):
        return is_own(path)
    is_picture = re.fullmatch(r"\d{4,}-.*\.heat\.png", path.name) and head(path)[1:4] == b"PNG"
    return bool(is_picture) and _OWN_TABLES[_HEAT_MAPS](path.with_name(_HEAT_MAPS))


def _stored_importance(report_data: Mapping[str, np.ndarray]) -> pd.DataFrame:
    prefix = "importance_"
    columns = {
        key.removeprefix(prefix): x for key, x in report_data.items() if key.startswith(prefix)
    }
    if not columns:
        raise InputError(
            f"This run holds no importances, which `train` measures for up to "
            f"{MAX_IMPORTANCE_COLUMNS} columns. Pass labelled rows that it was not trained on as "
            "--inputs."
        )
    return pd.DataFrame(columns)


def _attributions(
    predictor: Predictor,
    inputs: Inputs,
    schema: Schema,
    index: int | None,
    rules: Rules,
    progress: ProgressCallback,
) -> pd.DataFrame:
    chunk = next(read_chunks(inputs, schema, keep=schema.names()))
    assert chunk.kept is not None
    readable = [place for place, error in enumerate(chunk.errors) if not error]
    if not readable:
        chunk.all_rows()  # This raises the first row's error.
    explained, tables = readable[:_MAX_EXPLAINED_ROWS], []
    for number, place in enumerate(explained):
        progress(number / len(explained), f"{number} rows")
        row, cells = chunk.rows.iloc[[number]], chunk.kept.iloc[place]
        tables.append(row_attributions(predictor, chunk.names[place], row, cells, index, rules))
    if len(tables) < len(chunk.names):
        _log.warning("%s has the first %d rows that can be read.", _REASONS, len(tables))
    return pd.concat(tables, ignore_index=True)


def _importance(predictor: Predictor, inputs: Any, settings: Settings) -> pd.DataFrame | None:
    """Returns None for too few new rows. Without labels, the predictions stand in for them."""
    schema, target = predictor.schema.with_settings(settings), predictor.target
    rows, labels = pd.concat(chunk.rows for chunk in read_chunks(inputs, schema)), None
    if len(rows) < _MIN_IMPORTANCE_ROWS:
        return None
    with contextlib.suppress(MissingLabelsError):
        if isinstance(inputs, str | os.PathLike | pd.DataFrame):
            dataset = open_dataset(inputs, settings, schema)
            rows, labels = dataset.train.read_all(), target.read(dataset, dataset.train)
    features = predictor.preprocessor.encode(rows)
    if labels is None:
        labels = target.predicted_labels(predictor.predict(features))
    is_new = ~predictor.was_trained_on(rows, features)
    sample = np.random.RandomState(0).permutation(np.flatnonzero(is_new))[:_MAX_IMPORTANCE_ROWS]
    if len(sample) < _MIN_IMPORTANCE_ROWS:
        return None

    def predict(variants: pd.DataFrame) -> Outputs:
        return predictor.predict(predictor.preprocessor.encode(variants))

    part = HeldOutRows(rows.iloc[sample], labels[sample], predict)
    return permutation_importance([part], schema.names(), target)


def _stored_images(report_data: Mapping[str, np.ndarray], schema: Schema) -> Iterator[Chunk]:
    """Yields the images that the report shows: an example of each class, and the mistakes."""
    if schema.lone_file_kind != IMAGE:
        raise InputError("This run stores only pictures of its examples. Pass --inputs.")
    for prefix in ("heat", "mistake"):
        if names := report_data.get(f"{prefix}_names", np.array([])).tolist():
            images = resize_images(report_data[f"{prefix}_images"], schema.shape or ())
            yield Chunk(names, [""] * len(names), array_frame(images, schema.names()[0]))


def _write_heat_maps(
    predictor: Predictor, chunks: Iterable[Chunk], folder: Path, progress: ProgressCallback
) -> pd.DataFrame:
    """Writes a PNG file for each file input of each example, and returns a table of them."""
    file_columns, records = predictor.schema.files, list[dict[str, object]]()
    for chunk in chunks:
        names = []
        for name, error in zip(chunk.names, chunk.errors, strict=True):
            if error:
                _log.warning("%s cannot be read (%s).", name, error)
            else:
                names.append(name)
        for start in range(0, len(names), _IMAGES_PER_STEP):
            progress(start / len(names), f"{len(records)} inputs")
            rows = chunk.rows.iloc[start : start + _IMAGES_PER_STEP]
            maps = {x: heat_maps(predictor, rows, x) for x in file_columns}
            outputs = predictor.predict_inputs(rows, features=maps[file_columns[0]].features)
            columns = list(predictor.target.columns(outputs).items())[:2]
            for row, file_column in itertools.product(range(len(rows)), file_columns):
                name = names[start + row]
                stem = Path(name).stem if len(file_columns) == 1 else file_column
                file_name = f"{len(records):04}-{_safe_file_name(stem)}.heat.png"
                kind = file_input(predictor.schema, file_column)
                picture = overlay(
                    kind.picture(rows[file_column].iloc[row]), maps[file_column].grids[row]
                )
                Image.fromarray(picture).save(folder / file_name)
                record = {"input": name} | {key: values[row] for key, values in columns}
                records.append(record | {"heat_map": file_name})
    if not records:
        raise InputError("There is no file to explain. Check --inputs.")
    return pd.DataFrame(records)


def _safe_file_name(text: str) -> str:
    return re.sub(r"[^\w-]", "_", text)[:50]
