"""A labelled data set that has been opened, but whose inputs are read only on request."""

import dataclasses
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from keras_ensembles.data.schema import Schema, Shape
from keras_ensembles.errors import InputError


@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    """The labels of a training or test split, and a way to read any of its examples.

    Attributes:
        labels: A label for each example.
        read: Takes ascending row numbers, and returns a data frame with a column per input.
        names: A file name or row number for each example, where the source has them.
        groups: The subject of each example, such as a patient. An empty string means none.
        weights: The sample weights, if there are any.
        cells: The table's cells as they were typed. If they came from a file, `attrs` has its
            separator and the index holds its line numbers.
        file_info: The size, format and colour mode of each example's image file, indexed by the
            file's hash.
        all_cells: Like `cells`, but also with the columns that are no inputs.
        read_at_shape: Is like `read`, but gives the images at another shape. It is None if `read`
            gives them at their own size.
    """

    labels: np.ndarray
    read: Callable[[np.ndarray], pd.DataFrame]
    names: Sequence[str] | None = None
    groups: np.ndarray | None = None
    weights: np.ndarray | None = None
    cells: pd.DataFrame | None = None
    file_info: pd.DataFrame | None = None
    all_cells: pd.DataFrame | None = None
    read_at_shape: Callable[[np.ndarray, Shape], pd.DataFrame] | None = None

    @property
    def lines(self) -> pd.Index | None:
        """Each example's line, if the split came from a table. Of several, it names the file."""
        if self.cells is None or "separator" not in self.cells.attrs:
            return None
        return self.cells.index

    def name(self, row: int) -> str:
        return str(row) if self.names is None else self.names[row]

    def location(self, row: int) -> str:
        """Returns where a user finds the example: a line, a row or a file."""
        if self.lines is not None:
            return f"line {self.lines[row]}"
        return f"row {name}" if (name := self.name(row)).isdecimal() else name

    def file_or_location(self, row: int) -> str:
        """Returns the example's image file or, if it has none, its location."""
        return self.location(row) if (name := self.name(row)).isdecimal() else name

    def __getitem__(self, rows: np.ndarray) -> "Split":
        """Returns the examples at ascending `rows`, which keep their names."""
        read_at_shape = self.read_at_shape
        part = Split(
            self.labels[rows],
            lambda subset: self.read(rows[subset]),
            [self.name(row) for row in rows.tolist()],
            *(None if array is None else array[rows] for array in (self.groups, self.weights)),
            *(
                None if table is None else table.iloc[rows]
                for table in (self.cells, self.file_info, self.all_cells)
            ),
        )
        if read_at_shape is None:
            return part
        return dataclasses.replace(
            part, read_at_shape=lambda subset, shape: read_at_shape(rows[subset], shape)
        )

    def with_image_shape(self, shape: Shape) -> "Split":
        """Returns the split with its images read at this shape, if they are resized at all."""
        if (read_at_shape := self.read_at_shape) is None:
            return self
        return dataclasses.replace(self, read=lambda rows: read_at_shape(rows, shape))

    def read_all(self) -> pd.DataFrame:
        return self.read(np.arange(len(self.labels)))


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """A training split, an optional test split, and the schema that they are read by.

    Attributes:
        name: The name that recipes and published numbers go by: `cifar10`, or a path's stem.
        label_texts: The distinct labels as they were typed. The splits hold indices into these.
        train: The training split.
        test: The test split, if the source has one.
        schema: The inputs.
        image_size: The longer side of a typical image before any resizing, or 0 without images.
        published: Whether this is a standard benchmark, whose splits are used without checks.
        label_column: The name of the table's column of labels.
        left_out: The columns that are not inputs, each with the reason.
        sentinels: Each number that was read as a missing value, with its column's name.
        averaged_labels: Whether some labels are the mean of several annotators' numbers.
    """

    name: str
    label_texts: tuple[str, ...]
    train: Split
    test: Split | None
    schema: Schema = Schema()
    image_size: int = 0
    published: bool = False
    label_column: str | None = None
    left_out: Mapping[str, str] = dataclasses.field(default_factory=dict)
    sentinels: Sequence[tuple[str, float]] = ()
    averaged_labels: bool = False

    @property
    def splits(self) -> list[Split]:
        return [split for split in (self.train, self.test) if split]

    def map_splits(self, function: Callable[[Split], Split]) -> "Dataset":
        """Returns a copy with `function` applied to each split."""
        test = self.test and function(self.test)
        return dataclasses.replace(self, train=function(self.train), test=test)

    def without_inputs(self, reasons: Mapping[str, str]) -> "Dataset":
        """Returns a copy that leaves out the inputs named in `reasons`."""
        if not reasons:
            return self
        names = [name for name in self.schema.names() if name not in reasons]

        def narrowed(split: Split) -> Split:
            read_at_shape = split.read_at_shape
            return dataclasses.replace(
                split,
                read=lambda rows: split.read(rows)[names],
                read_at_shape=read_at_shape and (lambda *given: read_at_shape(*given)[names]),
            )

        return dataclasses.replace(
            self.map_splits(narrowed),
            schema=self.schema.select(names),
            left_out={**self.left_out, **reasons},
        )


def as_label_texts(labels: ArrayLike, count: int, multi_label: bool = False) -> np.ndarray:
    """Returns labels from Python as the strings that a table file would hold.

    With `multi_label`, they may be an indicator matrix, whose columns then name the labels.
    """
    array = np.asarray(labels)
    if multi_label and array.ndim == 2 and len(array) == count and np.isin(array, (0, 1)).all():
        names = np.array(getattr(labels, "columns", range(array.shape[1])), str)
        return np.array([json.dumps(names[row == 1].tolist()) for row in array])
    array = array[:, 0] if array.ndim == 2 and array.shape[1] == 1 else array
    if array.ndim == 2 and len(array) == count and not np.isin(array, (0, 1)).all():
        raise InputError(
            f"The labels have {array.shape[1]} columns. Several targets of numbers or classes in "
            "one run are not supported. Train a run for each."
        )
    if array.shape != (count,):
        raise InputError(
            f"{count} examples need {count} labels, not one-hot encoded. For a multi-label "
            f"indicator matrix, pass target='tags'. Received: {array.shape}."
        )
    if array.dtype.kind != "f":
        return array.astype(str)
    if np.isnan(array).any():
        raise InputError(f"The label of row {np.isnan(array).argmax()} is NaN. Replace or drop it.")
    # A fourth decimal keeps the point in 1.234 from being read as a thousands separator.
    texts = (np.format_float_positional(value, trim="-") for value in array)
    return np.array([f"{text}0" if text[-4:-3] == "." else text for text in texts])


def index_labels(*splits: Iterable[str]) -> tuple[tuple[str, ...], list[np.ndarray]]:
    """Returns the distinct labels in natural order (2 before 10), and each split's indices."""
    texts = [[str(label) for label in split] for split in splits]
    names = tuple(sorted({label for split in texts for label in split}, key=_natural_order))
    index = {name: position for position, name in enumerate(names)}
    return names, [np.array([index[label] for label in split], np.int64) for split in texts]


def _natural_order(text: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), text), text
