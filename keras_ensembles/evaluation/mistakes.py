"""Collects the worst mistakes, for the report and for the page of an evaluation."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from keras_ensembles.data.dataset import Split
from keras_ensembles.data.formatting import format_number
from keras_ensembles.data.images.image_columns import stack_images
from keras_ensembles.data.inputs.kinds import file_input
from keras_ensembles.data.schema import Schema
from keras_ensembles.data.tables.cells import select_columns
from keras_ensembles.prediction.predictor import Predictor
from keras_ensembles.targets.inspectors.kinds import inspector
from keras_ensembles.targets.outputs import Outputs

_MAX_MISTAKES = 24
_MAX_SHOWN_COLUMNS = 6
_THUMBNAIL_SIZE = 168
_MAX_PHOTO_SIZE = 256


def worst_mistakes(
    examples: Split, outputs: Outputs, predictor: Predictor, column_order: Sequence[str] = ()
) -> dict[str, np.ndarray]:
    """Returns the mistakes with the highest loss, each with its first file and a few cells."""
    target, labels, schema = predictor.target, examples.labels, predictor.schema
    is_wrong = (target.predicted_labels(outputs) != labels).reshape(len(labels), -1).any(axis=1)
    by_loss = np.argsort(-target.per_example_loss(outputs, labels), kind="stable")
    rows = by_loss[is_wrong[by_loss]][:_MAX_MISTAKES]
    if "confidence" in outputs:  # The page shows it beside each mistake.
        rows = rows[np.argsort(-outputs["confidence"][rows], kind="stable")]
    table = inspector(target).out_of_fold_table(outputs, labels).iloc[rows]
    data = {
        "mistake_names": np.array([examples.name(row) for row in rows], str),
        "mistake_labels": as_texts(table["label"]),
        "mistake_predicted": as_texts(table["predicted"]),
    }
    if "confidence" in table:
        data["mistake_confidence"] = table["confidence"].to_numpy()

    ascending = np.union1d(rows, [0])  # A split is read in ascending order, and never empty.
    inputs, order = examples.read(ascending), np.searchsorted(ascending, rows)
    if schema.files:
        shown_files = shown_values(inputs[schema.files[0]], schema)
        data |= {f"mistake_{key}": values[order] for key, values in shown_files.items()}
    if shown := [name for name in column_order or schema.names() if name not in schema.files]:
        cells = inputs.iloc[order] if examples.cells is None else examples.cells.iloc[rows]
        records = select_columns(cells, shown[:_MAX_SHOWN_COLUMNS]).to_dict("records")
        texts = ("; ".join(f"{k} = {str(cell)[:40]}" for k, cell in x.items()) for x in records)
        lines = (f"{examples.location(row)}: {x}" for row, x in zip(rows, texts, strict=True))
        data["mistake_rows"] = np.array(list(lines), str)
    return data


def shown_values(values: pd.Series, schema: Schema) -> dict[str, np.ndarray]:
    """Returns the `images` that show values of the first file input, and any `audio`."""
    kind = file_input(schema)
    shown = {"images": thumbnails(np.stack([kind.picture(x) for x in values]))}
    audio = [kind.audio(x) for x in values]
    return shown | ({"audio": np.array(audio, bytes)} if any(audio) else {})


def as_texts(values: Iterable[object]) -> np.ndarray:
    return np.array([format_number(x, 6) if isinstance(x, float) else x for x in values], str)


def thumbnails(images: np.ndarray) -> np.ndarray:
    """Shrinks images, and keeps their aspect ratio. Those that patch members read stay larger."""
    height, width, channels = images.shape[1:]
    pixels = height * width
    factor = _THUMBNAIL_SIZE * (2 if pixels > _MAX_PHOTO_SIZE**2 else 1) / math.sqrt(pixels)
    if not len(images) or factor >= 1:
        return images
    return stack_images(images, (round(factor * height), round(factor * width), channels))
