"""Writes the folder of `explain`: heat maps for images, or the importance of a table's columns."""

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
from keras_ensembles.data.images.resizing import conform
from keras_ensembles.data.opening import open_dataset
from keras_ensembles.data.tables.label_columns import MissingLabelsError
from keras_ensembles.data.unlabelled import Chunk, read_chunks
from keras_ensembles.ensemble.predictor import Predictor
from keras_ensembles.errors import InputError
from keras_ensembles.inspection.fold_studies import MOST_COLUMNS
from keras_ensembles.inspection.heat_maps import heat_map, overlaid
from keras_ensembles.inspection.importance import column_importance
from keras_ensembles.spreadsheets import write_table

_log = logging.getLogger(__name__)

_IMPORTANCE, _HEAT_MAPS = "importance.csv", "heat_maps.csv"
_OURS = re.compile(rf"{_IMPORTANCE}|{_HEAT_MAPS}|\d{{4,}}-.*\.heat\.png")
_MOST_ROWS = 1000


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
        if schema.shape is None:
            name = _IMPORTANCE
            table = (
                _stored_importance(evidence)
                if inputs is None
                else _importance(predictor, inputs, settings)
            )
        else:
            chunks = (
                _stored_images(evidence, schema.shape)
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
            f"This run holds no importances, which `train` measures for up to {MOST_COLUMNS} "
            "columns. Pass labelled rows that it was not trained on as --inputs."
        )
    return pd.DataFrame(found)


def _importance(predictor: Predictor, inputs: Any, settings: Settings) -> pd.DataFrame:
    schema, target = predictor.schema.overruled(settings), predictor.target
    try:
        dataset = open_dataset(inputs, settings, schema)
        rows, labels = dataset.train.read_all(), target.read(dataset, dataset.train)
    except MissingLabelsError:
        rows = pd.concat(chunk.raw for chunk in read_chunks(inputs, schema))
        labels = target.guesses(predictor.answer_raw(rows))
        _log.warning("The rows have no labels, so the model's own answers stand in for them.")
    new = np.flatnonzero(~predictor.were_trained_on(rows, predictor.encoder.encode(rows)))
    if len(new) < 2:
        _log.warning("The run was trained on these rows, so the importances are not held out.")
        new = np.arange(len(rows))
    used = np.random.RandomState(0).permutation(new)[:_MOST_ROWS]
    return column_importance(
        [(rows.iloc[used], labels[used], predictor.answer_raw)], schema.names(), target
    )


def _stored_images(evidence: Mapping[str, np.ndarray], shape: tuple[int, ...]) -> Iterator[Chunk]:
    """The pictures that the report shows: examples, and doubted labels."""
    for kind in ("heat", "mistake"):
        if names := evidence.get(f"{kind}_names", np.array([])).tolist():
            yield Chunk(names, [""] * len(names), conform(evidence[f"{kind}_images"], shape))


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
            columns = list(predictor.target.columns(predictor.answer_raw(image[None])).items())[:2]
            yield {"input": name, **{key: values[0] for key, values in columns}, "heat_map": file}
