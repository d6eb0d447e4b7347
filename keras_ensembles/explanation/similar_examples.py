"""Shows each explained input beside its most similar training examples."""

import itertools
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from keras_ensembles.data.images.decoded import UnreadableFileError
from keras_ensembles.data.images.resizing import resize_images
from keras_ensembles.data.inputs.kinds import file_input, read_shown
from keras_ensembles.data.unlabelled import Chunk
from keras_ensembles.ownership import is_page, table_with
from keras_ensembles.prediction.neighbours import nearest_examples
from keras_ensembles.prediction.predictor import Predictor
from keras_ensembles.report.page import data_url
from keras_ensembles.report.templates import template_environment
from keras_ensembles.spreadsheets import write_table
from keras_ensembles.targets.outputs import ReportData

_TABLE, _PAGE = "nearest.csv", "nearest.html"
OWN_FILES = {_TABLE: table_with("input,rank,example,label,distance"), _PAGE: is_page}
_COUNT = 5
_MAX_INPUTS = 100
_THUMBNAIL_SHAPE = (112, 112, 3)


def write_similar_examples(
    predictor: Predictor, stored: ReportData, chunks: Iterable[Chunk], folder: Path
) -> None:
    """Writes a table for the first inputs, and a page too if they have files."""
    chunk = next((x for x in chunks if len(x.rows)), None)
    if chunk is None or "example_projections" not in stored:
        return
    names = list(itertools.compress(chunk.names, (not x for x in chunk.errors)))[:_MAX_INPUTS]
    chunk = Chunk(names, [""] * len(names), chunk.rows[:_MAX_INPUTS])
    write_table(table := nearest_examples(predictor, stored, [chunk], _COUNT), folder / _TABLE)
    if files := predictor.schema.files:
        pictures = chunk.rows[files[0]].map(file_input(predictor.schema).picture)
        page = _page(predictor, stored, table, pictures)
        (folder / _PAGE).write_text(page, encoding="utf-8")


def _page(predictor: Predictor, stored: ReportData, table: pd.DataFrame, images: pd.Series) -> str:
    paths = dict(zip(stored["example_names"], stored["example_paths"], strict=False))

    def thumbnail(pixels: np.ndarray) -> str:
        return data_url(resize_images(pixels, _THUMBNAIL_SHAPE))

    def training_picture(name: str) -> str:
        try:
            return thumbnail(read_shown(Path(paths[name]), predictor.schema)[0])
        except (KeyError, UnreadableFileError):  # The example was no file, or has moved.
            return ""

    pictures = {name: training_picture(name) for name in set(table["example"])}
    inputs = [
        (thumbnail(image), rows.to_dict("records"))
        for image, (_, rows) in zip(images, table.groupby(level=0), strict=True)
    ]
    template = template_environment().get_template(_PAGE)
    return template.render(inputs=inputs, pictures=pictures)
