"""Categorical inputs, whose values are normalised strings with "" for a missing one."""

import functools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from keras_ensembles.data.inputs.kind import DriftCheck, InputKind, Note
from keras_ensembles.data.schema import CATEGORY, Column, Schema
from keras_ensembles.data.tables.categories import (
    category_column,
    category_reader,
    category_text,
    plain_text,
)
from keras_ensembles.data.tables.cells import parse_cells
from keras_ensembles.data.tables.number_columns import (
    FEW_VALUES,
    ambiguous_column,
    are_codes,
    parse_distinct,
)
from keras_ensembles.errors import InputError

_STARTS_LIKE_A_NUMBER = re.compile(r"[-+<>~≤≥$€£]? ?\d")
# A column of only new categories is refused if chance would give one less often than this.
_MIN_CHANCE_OF_ALL_UNSEEN = 1e-3
_MIN_ROWS_OF_ONE_VALUE = 20
# Categories that rarely repeat, such as product codes, change by themselves, so are not checked.
_MAX_UNSEEN_RATE_FOR_DRIFT = 0.3


class CategoryInput(InputKind):
    name, heading, dtype, setting = CATEGORY, "Categories", "object", "category_columns"

    def detect(self, cells: pd.Series) -> bool:
        """Accepts any column, except one that looks like badly written numbers."""
        if isinstance(cells.dtype, pd.CategoricalDtype):
            return True
        name, parsed = str(cells.name), parse_distinct(cells)
        if all(parsed.values()) and are_codes(cells, parsed):
            if cells.nunique() > max(len(cells) / 2, FEW_VALUES):
                cause = "holds codes that seldom repeat, or padded numbers"
                raise ambiguous_column(name, cause, cells)
        elif len(parsed) > FEW_VALUES:
            starts = [bool(_STARTS_LIKE_A_NUMBER.match(plain_text(cell))) for cell in parsed]
            if np.mean(starts) > 0.5:
                words = [cell for cell, number in parsed.items() if not number]
                cause = "looks like numbers that cannot be read"
                raise ambiguous_column(name, cause, pd.Series(words or list(parsed)))
        return True

    def fit(self, cells: pd.DataFrame, schema: Schema) -> list[Column]:
        return [
            category_column(name, cells[name].astype(object).map(category_text)) for name in cells
        ]

    def parse(self, cell: Any, column: Column, schema: Schema, in_workbook: bool = False) -> str:
        return category_reader(column)(cell)

    def read(
        self, cells: pd.Series, column: Column, schema: Schema
    ) -> tuple[np.ndarray, np.ndarray]:
        return parse_cells(cells, category_reader(column), self.dtype)

    def check(self, values: pd.Series, column: Column) -> None:
        """Refuses a column in which every value is spelled differently than in training."""
        filled = values[values != ""]
        is_informative = filled.nunique() > 1 or len(filled) >= _MIN_ROWS_OF_ONE_VALUE
        is_unlikely = column.unseen_rate ** len(filled) < _MIN_CHANCE_OF_ALL_UNSEEN
        if is_informative and is_unlikely and not filled.isin(column.values).any():
            raise InputError(
                f"No value of column {column.name!r} was in the training data: it has "
                f"{list(filled.unique()[:3])}, and training had "
                f"{[value for value in column.values if value][:3]}. Spell them as in training, "
                "check --encoding, or empty the column."
            )

    def notes(self, values: np.ndarray, column: Column) -> Iterator[Note]:
        # Where new categories are common, a new one is noted but is no reason for distrust.
        note = functools.partial(Note, is_out_of_distribution=column.is_closed)
        for blank in super().notes(values, column):
            yield note(blank.mask, blank.describe)
        known = {"", *column.values}
        is_unseen = np.array([value not in known for value in values], bool)
        yield note(is_unseen, lambda value: f"{value[:40]!r} is unseen")

    def drift_statistics(self, values: pd.Series, column: Column) -> np.ndarray:
        return np.asarray(pd.Index(column.values).get_indexer(values), float)[:, None]

    def drift_checks(self, column: Column) -> list[DriftCheck | None]:
        if column.unseen_rate >= _MAX_UNSEEN_RATE_FOR_DRIFT:
            return [None]
        finding = f"column {column.name!r} has other values, or other shares of them"
        return [DriftCheck(lambda old, new: finding, is_ordered=False)]
