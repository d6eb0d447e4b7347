"""Free-text inputs, whose values are normalised strings with "" for a missing one."""

import itertools
import math
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from keras_ensembles.data.inputs.kind import InputKind
from keras_ensembles.data.schema import TEXT, Column, Schema
from keras_ensembles.data.tables.free_text import is_free_text, read_text
from keras_ensembles.data.tables.short_texts import are_lists, have_recurring_words

_MAX_PASSAGES = 30  # `explain` removes several words at a time from a longer text.


class TextInput(InputKind):
    name, heading, dtype, encoder, setting = TEXT, "Texts", "object", "text", "text_columns"
    values_are_unique, field_type = True, "textarea"
    embedding_drift = "their texts have other subjects or another style"

    def detect(self, cells: pd.Series) -> bool:
        if cells.dtype.kind != "O" or isinstance(cells.dtype, pd.CategoricalDtype):
            return False
        return is_free_text(cells) or are_lists(cells) or have_recurring_words(cells)

    def parse(self, cell: object, column: Column, schema: Schema, in_workbook: bool = False) -> str:
        return read_text(cell)

    def parts(self, value: str, cell: object) -> Sequence[object]:
        return [passage.strip() for passage in _passages(value)]

    def with_parts(self, value: str, column: Column, is_kept: np.ndarray, share: float) -> object:
        return "".join(itertools.compress(_passages(value), is_kept)).strip()

    def drift_statistics(self, values: pd.Series, column: Column) -> np.ndarray:
        return super().drift_statistics(values.map(len), column)


def _passages(text: str) -> list[str]:
    """Splits a text into words, or into runs of them. A text without spaces goes by characters."""
    words = re.findall(r"\S+\s*" if " " in text else ".", text) or [""]
    step = math.ceil(len(words) / _MAX_PASSAGES)
    return ["".join(words[start : start + step]) for start in range(0, len(words), step)]
