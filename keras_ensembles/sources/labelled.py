"""The types that every source becomes."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np


@dataclasses.dataclass(frozen=True, eq=False)
class Examples:
    """What members train on: uint8 images or encoded float32 rows, and their class indices."""

    inputs: np.ndarray
    labels: np.ndarray
    # Stand for inputs whose last bits depend on the processor: a hash of each one's picture.
    origins: np.ndarray | None = None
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
    def shape(self) -> tuple[int, ...]:
        return self.inputs.shape[1:]

    @functools.cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(str(self.inputs.shape).encode())
        content = self.inputs if self.origins is None else self.origins
        digest.update(np.ascontiguousarray(content).data)
        digest.update(self.labels.astype("<i8").tobytes())
        if self.weights is not None:
            digest.update(self.weights.astype("<f4").tobytes())
        return digest.hexdigest()[:16]

    def loss_weights(self, class_weighting: bool) -> np.ndarray:
        """Of mean 1. With `class_weighting`, every class has the same total."""
        weights = np.ones(len(self)) if self.weights is None else self.weights
        classes = self.labels if class_weighting else np.zeros_like(self.labels)
        totals = np.bincount(classes, weights)
        return np.asarray(
            weights * len(self) / (np.count_nonzero(totals) * totals[classes]), np.float32
        )


def row_digests(inputs: Any) -> np.ndarray:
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

    def name(self, row: int) -> str:
        return str(row) if self.names is None else self.names[row]

    def __getitem__(self, rows: np.ndarray) -> "Split":
        """The examples at ascending `rows`, under the same names."""
        names = [self.name(row) for row in rows.tolist()]
        groups, weights = (x if x is None else x[rows] for x in (self.groups, self.weights))
        return Split(
            self.labels[rows], lambda chosen: self.read(rows[chosen]), names, groups, weights
        )

    def read_all(self) -> Any:
        return self.read(np.arange(len(self.labels)))


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    name: str  # What recipes and published numbers go by: `cifar10`, or a path's stem.
    class_names: tuple[str, ...]
    train: Split
    test: Split | None
    # A published split is used as it is. A user's own is checked for duplicates.
    published: bool = False
    is_table: bool = False
    of_files: bool = False
    # The settings that were worked out from the data, and that later inputs are read with.
    settled: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    label_column: str | None = None
    left_out: Mapping[str, str] = dataclasses.field(default_factory=dict)  # Columns, with reasons.


@dataclasses.dataclass(frozen=True)
class Layout:
    """The raw inputs that a fitted encoder takes: images of a shape, or a table's columns."""

    shape: tuple[int, ...] | None = None
    numbers: tuple[str, ...] = ()
    texts: tuple[str, ...] = ()
    dates: tuple[str, ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        return self.numbers + self.dates + self.texts

    @property
    def is_table(self) -> bool:
        return self.shape is None
