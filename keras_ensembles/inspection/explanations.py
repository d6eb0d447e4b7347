"""Writes the folder of `explain`: heat maps for images, or what a table's columns do."""

import contextlib
import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from keras_ensembles import files
from keras_ensembles.config.settings import ProgressCallback, Settings
from keras_ensembles.data.images.resizing import resize_images
from keras_ensembles.data.opening import open_dataset
from keras_ensembles.data.schema import Schema
from keras_ensembles.data.tables.label_columns import MissingLabelsError
from keras_ensembles.data.unlabelled import Chunk, read_chunks
from keras_ensembles.ensemble.predictor import Predictor
from keras_ensembles.errors import InputError
from keras_ensembles.inspection.attributions import row_attributions
from keras_ensembles.inspection.fold_studies import MAX_IMPORTANCE_COLUMNS
from keras_ensembles.inspection.heat_maps import heat_map, overlaid
from keras_ensembles.inspection.importance import column_importance
from keras_ensembles.spreadsheets import write_table
from keras_ensembles.targets.target import Outputs

_log = logging.getLogger(__name__)

_IMPORTANCE, _HEAT_MAPS, _REASONS = "importance.csv", "heat_maps.csv", "reasons.csv"
_OURS = re.compile(rf"{_IMPORTANCE}|{_REASONS}|{_HEAT_MAPS}|\d{{4,}}-.*\.heat\.png")
_LEAST_ROWS, _MOST_ROWS, _MOST_EXPLAINED = 20, 1000, 200


def explain(
    predictor: Predictor,
    evidence: Mapping[str, np.ndarray],
    inputs: Any,
    output: Path,
    settings: Settings,
    progress: ProgressCallback,
) -> pd.DataFrame:
    files.restore(output)
    if output.exists() and not (
        output.is_dir() and all(_OURS.fullmatch(x.name) for x in output.iterdir())
    ):
        raise InputError(f"{output} holds other things than explanations. Choose another --output.")
    schema = predictor.schema.overruled(settings)
    with files.staged(output) as folder:
        folder.mkdir()
        if schema.columns and inputs is None:
            name, table = _IMPORTANCE, _stored_importance(evidence)
        elif schema.columns:
            write_table(table := _reasons(predictor, inputs, schema, progress), folder / _REASONS)
            importance = _importance(predictor, inputs, settings)
            name, table = (_REASONS, table) if importance is None else (_IMPORTANCE, importance)
        else:
            chunks = (
                _stored_images(evidence, schema.shape or ())
                if inputs is None
                else read_chunks(inputs, schema)
            )
            name, table = _HEAT_MAPS, pd.DataFrame(_heat_maps(predictor, chunks, folder, progress))
            if table.empty:
                raise InputError("There is no image to explain. Check --inputs.")
        write_table(table, folder / name)
    return table


def _stored_importance(evidence: Mapping[str, np.ndarray]) -> pd.DataFrame:
    prefix = "importance_"
    found = {key.removeprefix(prefix): evidence[key] for key in evidence if key.startswith(prefix)}
    if not found:
        raise InputError(
            f"This run holds no importances, which `train` measures for up to {MAX_IMPORTANCE_COLUMNS} "
            "columns. Pass labelled rows that it was not trained on as --inputs."
        )
    return pd.DataFrame(found)


def _reasons(
    predictor: Predictor, inputs: Any, schema: Schema, progress: ProgressCallback
) -> pd.DataFrame:
    chunk, tables = next(read_chunks(inputs, schema, schema.names())), []
    assert chunk.kept is not None
    read = [at for at, error in enumerate(chunk.errors) if not error] or chunk.whole()
    for row, at in enumerate(read[:_MOST_EXPLAINED]):
        progress(row / len(read[:_MOST_EXPLAINED]), f"{row} rows")
        tables.append(
            row_attributions(
                predictor, chunk.names[at], chunk.raw[row : row + 1], chunk.kept.iloc[at]
            )
        )
    if len(tables) < len(chunk.names):
        _log.warning("%s has the first %d rows that can be read.", _REASONS, len(tables))
    return pd.concat(tables, ignore_index=True)


def _importance(predictor: Predictor, inputs: Any, settings: Settings) -> pd.DataFrame | None:
    """None for too few new rows. Without labels, the model's own answers stand in for them."""
    schema, target = predictor.schema.overruled(settings), predictor.target
    rows = pd.concat(chunk.raw for chunk in read_chunks(inputs, schema))
    if len(rows) < _LEAST_ROWS:
        return None
    labels = target.predicted_labels(predictor.predict_inputs(rows))
    with contextlib.suppress(MissingLabelsError):
        if not isinstance(inputs, np.ndarray):
            dataset = open_dataset(inputs, settings, schema)
            rows, labels = dataset.train.read_all(), target.read(dataset, dataset.train)
    seen = predictor.known.includes(rows, predictor.encoder.encode(rows), predictor.encoder)
    used = np.random.RandomState(0).permutation(
        np.flatnonzero(~(seen & predictor.known.are_distinct))
    )[:_MOST_ROWS]
    if len(used) < _LEAST_ROWS:
        return None

    def answer(varied: pd.DataFrame) -> Outputs:
        return predictor.predict(predictor.encoder.encode(varied))

    return column_importance([(rows.iloc[used], labels[used], answer)], schema.names(), target)


def _stored_images(evidence: Mapping[str, np.ndarray], shape: tuple[int, ...]) -> Iterator[Chunk]:
    """The pictures that the report shows: examples, and doubted labels."""
    for kind in ("heat", "mistake"):
        if names := evidence.get(f"{kind}_names", np.array([])).tolist():
            yield Chunk(names, [""] * len(names), resize_images(evidence[f"{kind}_images"], shape))


def _heat_maps(
    predictor: Predictor, chunks: Iterable[Chunk], folder: Path, progress: ProgressCallback
) -> Iterator[dict[str, Any]]:
    number = 0
    for chunk in chunks:
        images = iter(chunk.raw)
        for at, (name, error) in enumerate(zip(chunk.names, chunk.errors, strict=True)):
            progress(at / len(chunk.names), f"{number} images")
            if error:
                _log.warning("%s cannot be read (%s).", name, error)
                continue
            image, stem = next(images), re.sub(r"[^\w-]", "_", Path(name).stem)[:50]
            file, number = f"{number:04}-{stem}.heat.png", number + 1
            Image.fromarray(overlaid(image, heat_map(predictor, image))).save(folder / file)
            columns = list(predictor.target.columns(predictor.predict_inputs(image[None])).items())[
                :2
            ]
            yield {"input": name, **{key: values[0] for key, values in columns}, "heat_map": file}
