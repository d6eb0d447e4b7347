"""The base class of the input kinds."""

import abc
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.dataset import Dataset
from keras_ensembles.data.formatting import listed
from keras_ensembles.data.images.resizing import Sizing
from keras_ensembles.data.schema import Column, Schema
from keras_ensembles.data.tables.cells import is_workbook, parse_cells


class Note(NamedTuple):
    """Something unusual about some values of a column, compared with the training data."""

    mask: np.ndarray  # This marks the rows that the note applies to.
    describe: Callable[[Any], str]  # This turns such a row's value into the note's text.
    is_out_of_distribution: bool


class Loaded(NamedTuple):
    """The data that some values point to, an error message or "" for each, and their own sizes."""

    values: pd.Series
    errors: list[str]
    sizes: pd.Series | None = None


class DriftCheck(NamedTuple):
    """Says how to compare one statistic of an input between the training data and a new batch.

    Attributes:
        describe: Turns the old and the new values of the statistic into a finding.
        is_ordered: Whether the statistic is a quantity rather than a category.
        min_shift: The share of the values that must have moved for a finding.
        conclusive_shift: A smaller shift than this is reported only if a classifier can also
            tell the batch from the training data.
    """

    describe: Callable[[np.ndarray, np.ndarray], str]
    is_ordered: bool = True
    min_shift: float = 0.25
    conclusive_shift: float = 0.25


class InputKind(abc.ABC):
    """Everything that depends on whether an input is an image, a text, a number or the like.

    A kind turns a column's cells into values. Examples are data frames of such values, with a
    column for each input. Only `detect` and `parse` are required: by default the values are
    floats, which the tabular encoder standardises.
    """

    name: ClassVar[str]  # The schema stores this.
    heading: ClassVar[str]  # The overview lists the inputs of this kind under this heading.
    dtype: ClassVar[str] = "float"
    # The family of encoders that takes the values: "tabular", or the kind's own name.
    encoder: ClassVar[str] = "tabular"
    # The setting with which a user names columns of this kind, such as `number_columns`.
    setting: ClassVar[str | None] = None
    # Whether values rarely repeat. Such a column is not mistaken for an identifier.
    values_are_unique: ClassVar[bool] = False
    # The number of rows that `predict` holds in memory at a time.
    chunk_size: ClassVar[int] = 4096
    # The finding if a classifier can tell a batch's embeddings from the training data's.
    embedding_drift: ClassVar[str | None] = None
    # The type and the placeholder of the input's field on the prediction page.
    field_type: ClassVar[str] = "text"
    placeholder: ClassVar[str] = ""

    # These methods read a table.

    @abc.abstractmethod
    def detect(self, cells: pd.Series) -> bool:
        """Returns whether a training column is of this kind."""

    @abc.abstractmethod
    def parse(self, cell: Any, column: Column, schema: Schema, in_workbook: bool = False) -> Any:
        """Returns the value of one cell, or raises a `CellError`."""

    def fit(self, cells: pd.DataFrame, schema: Schema) -> list[Column]:
        """Returns a fitted column for each of a training table's columns of this kind."""
        columns = []
        for name in cells:
            values, _ = self.read(cells[name], Column(name, self.name), schema)
            columns.append(Column(name, self.name, bool(self.is_missing(values).any())))
        return columns

    def read(
        self, cells: pd.Series, column: Column, schema: Schema
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns a column's values, and for each cell an error message or an empty string."""
        parse = functools.partial(
            self.parse, column=column, schema=schema, in_workbook=is_workbook(cells)
        )
        return parse_cells(cells, parse, self.dtype)

    def check(self, values: pd.Series, column: Column) -> None:  # noqa: B027
        """Raises an InputError if a new table's column as a whole seems to be misread."""

    def is_missing(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(values == "" if self.dtype == "object" else pd.isna(values))

    # A kind whose cells only point to its data overrides these methods.

    def open(self, dataset: Dataset, settings: Settings, sizing: Sizing) -> Dataset:
        """Returns the data set, with splits that load this kind's data when they are read."""
        return dataset

    def load(self, values: pd.Series, schema: Schema) -> Loaded | None:
        """Returns the data for one chunk of values.

        None, the default, means that the values are the data.
        """
        return None

    def example_names(self, values: pd.Series) -> list[str] | None:
        """Returns a better name for each example than its row number, if there is one."""
        return None

    # These methods describe and compare examples.

    def overview(self, schema: Schema) -> dict[str, str]:
        """Returns the overview's lines for `schema`, which holds the inputs of this kind."""
        return {self.heading: listed(schema.names())}

    def hashable(self, values: pd.Series) -> np.ndarray:
        """Returns the values in a form that pandas can hash."""
        return values.to_numpy()

    def find_duplicates(
        self, frame: pd.DataFrame, dataset: Dataset, strata: np.ndarray
    ) -> tuple[np.ndarray, list[str]] | None:
        """Returns each example's first near-duplicate and the findings in words.

        None, the default, means that this kind alone cannot tell, so whole rows are compared.
        """
        return None

    def notes(self, values: np.ndarray, column: Column) -> Iterator[Note]:
        """Yields what is unusual about these values."""
        if not column.has_blanks:
            yield Note(self.is_missing(values), lambda _: "blank for the first time", True)

    def parts(self, value: Any, cell: object) -> Sequence[object]:
        """Returns the parts of a value that `explain` gives an effect each, as it shows them."""
        return [cell]

    def with_parts(self, value: Any, column: Column, is_kept: np.ndarray, share: float) -> object:
        """Returns the value with only some of its parts. Without any, it is a typical value.

        `share`, from 0 to 1, picks among the typical values.
        """
        if is_kept.all():
            return value
        if not column.typical:
            return "" if self.dtype == "object" else np.nan
        return column.typical[int(share * len(column.typical))]

    def drift_statistics(self, values: pd.Series, column: Column) -> np.ndarray:
        """Returns an array `[example, statistic]`, with a statistic for each drift check."""
        return np.asarray(values, float)[:, None]

    def drift_checks(self, column: Column) -> list[DriftCheck | None]:
        """Returns the check of each statistic, or None for one that is expected to change."""
        return [None]
