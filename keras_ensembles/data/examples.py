"""The types that every source becomes."""

import dataclasses
import functools
import hashlib
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_ensembles.data.schema import Schema
from keras_ensembles.errors import InputError


@dataclasses.dataclass(frozen=True, eq=False)
class Examples:
    """What members train on: uint8 images or encoded float32 rows, and their labels."""

    inputs: np.ndarray
    labels: np.ndarray
    # Stand for inputs whose last bits depend on the processor: a hash of each one's picture.
    content_hashes: np.ndarray | None = None
    groups: np.ndarray | None = None  # Equal for copies, and for examples of one subject.
    weights: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray | slice) -> "Examples":
        columns = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return Examples(**{name: x[rows] for name, x in columns.items() if x is not None})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Examples) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    @property
    def shares(self) -> np.ndarray:
        """The weights, which are all 1 where none are given."""
        return np.ones(len(self)) if self.weights is None else self.weights

    def sample(self, most: int, seed: int) -> "Examples":
        return self[np.sort(np.random.RandomState(seed).permutation(len(self))[:most])]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.inputs.shape[1:]

    @functools.cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(str(self.inputs.shape).encode())
        content = self.inputs if self.content_hashes is None else self.content_hashes
        digest.update(np.ascontiguousarray(content).data)
        digest.update(self.labels.astype("<f4" if self.labels.dtype.kind == "f" else "<i8").data)
        if self.weights is not None:
            digest.update(self.weights.astype("<f4").tobytes())
        return digest.hexdigest()[:16]

    def loss_weights(self, class_weighting: bool) -> np.ndarray:
        """Of mean 1. With `class_weighting`, every class has the same total."""
        weights = self.shares
        classes = self.labels if class_weighting else np.zeros(len(self), int)
        totals = np.bincount(classes, weights)
        return np.asarray(
            weights * len(self) / (np.count_nonzero(totals) * totals[classes]), np.float32
        )


def content_hashes(inputs: Any) -> np.ndarray:
    """A 64-bit hash of each example."""
    digests = (hashlib.blake2b(row.tobytes(), digest_size=8).digest() for row in inputs)
    return np.frombuffer(b"".join(digests), "<u8")


@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    """All labels of a split, and a way to read just the examples that are wanted."""

    labels: np.ndarray
    read: Callable[[np.ndarray], Any]  # Ascending rows to uint8 images, or to a data frame.
    names: Sequence[str] | None = None  # File names or row numbers, where the source has them.
    groups: np.ndarray | None = None  # The subject of each example, as text. "" is none.
    weights: np.ndarray | None = None
    # A table's cells as typed, or each file's size, format and mode. If `attrs` has a separator,
    # the index holds the lines of a file.
    given: pd.DataFrame | None = None

    @property
    def lines(self) -> pd.Index | None:
        return (
            self.given.index if self.given is not None and "separator" in self.given.attrs else None
        )

    def place(self, row: int) -> str:
        """Where a user finds the example."""
        if self.lines is not None:
            return f"line {self.lines[row]}"
        return f"row {name}" if (name := self.name(row)).isdecimal() else name

    def name(self, row: int) -> str:
        return str(row) if self.names is None else self.names[row]

    def __getitem__(self, rows: np.ndarray) -> "Split":
        """The examples at ascending `rows`, under the same names."""
        names = [self.name(row) for row in rows.tolist()]
        groups, weights = (x if x is None else x[rows] for x in (self.groups, self.weights))
        given = None if self.given is None else self.given.iloc[rows]
        return Split(
            self.labels[rows], lambda at: self.read(rows[at]), names, groups, weights, given
        )

    def read_all(self) -> Any:
        return self.read(np.arange(len(self.labels)))


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    name: str  # What recipes and published numbers go by: `cifar10`, or a path's stem.
    label_texts: tuple[str, ...]  # The distinct labels as given. A split has places among them.
    train: Split
    test: Split | None
    schema: Schema = Schema()
    side: int = 0  # The images' own, before any resizing. A table has none.
    published: bool = False  # A published split is used as it is, and a user's own is checked.
    label_column: str | None = None
    left_out: Mapping[str, str] = dataclasses.field(default_factory=dict)  # Columns, with reasons.
    placeholders: Sequence[tuple[str, float]] = ()  # Columns, with a number that was read as blank.

    @property
    def splits(self) -> list[Split]:
        return [split for split in (self.train, self.test) if split]


def as_label_texts(labels: Any, count: int, tagged: bool = False) -> np.ndarray:
    """With `tagged`, the labels may be a matrix of 0 and 1, whose columns then name the tags."""
    array = np.asarray(labels)
    if tagged and array.ndim == 2 and len(array) == count and np.isin(array, (0, 1)).all():
        names = np.array(getattr(labels, "columns", range(array.shape[1])), str)
        return np.array([json.dumps(names[row == 1].tolist()) for row in array])
    array = array[:, 0] if array.ndim == 2 and array.shape[1] == 1 else array
    if array.shape != (count,):
        raise InputError(
            f"{count} examples need {count} labels, not one-hot encoded. For a matrix of tags, "
            f"pass target='tags'. Received: {array.shape}."
        )
    if array.dtype.kind != "f":
        return array.astype(str)
    if np.isnan(array).any():
        raise InputError(f"The label of row {np.isnan(array).argmax()} is NaN. Replace or drop it.")
    # A fourth decimal keeps 1.234 from reading as a thousand.
    texts = (np.format_float_positional(value, trim="-") for value in array)
    return np.array([text + "0" * (text[-4:-3] == ".") for text in texts])


def index_labels(*splits: Iterable[str]) -> tuple[tuple[str, ...], list[np.ndarray]]:
    """The distinct labels in natural order (2 before 10), and each split's places among them."""
    texts = [[str(label) for label in split] for split in splits]
    names = tuple(sorted({label for split in texts for label in split}, key=_natural))
    index = {name: position for position, name in enumerate(names)}
    return names, [np.array([index[label] for label in split], np.int64) for split in texts]


def _natural(text: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), text), text
