"""Encoded examples, as members train on them."""

import dataclasses
import functools
import hashlib
import math
from collections.abc import Iterable, Mapping
from typing import Self, TypeAlias

import numpy as np

from keras_ensembles.config.blocks import FeatureBlock, concatenated_shape

# The arrays of some feature blocks, by name. Each has one row per example.
Features: TypeAlias = dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True, eq=False)
class Examples:
    """Feature blocks with their labels. Two sets of examples are equal if their content is.

    Attributes:
        features: The arrays of the blocks: uint8 for pixels, and float32 for the others.
        labels: A class index for each example, or a row of targets.
        content_hashes: A hash of each example's raw inputs. It stands in for the features in
            `fingerprint` where their last bits depend on the processor.
        groups: A group number, which near-duplicates and examples of one subject share.
        weights: The sample weights, if there are any.
    """

    features: Features
    labels: np.ndarray
    content_hashes: np.ndarray | None = None
    groups: np.ndarray | None = None
    weights: np.ndarray | None = None

    @classmethod
    def from_array(cls, inputs: np.ndarray, labels: np.ndarray, **fields: np.ndarray) -> Self:
        """Returns examples whose only block is `inputs`."""
        return cls({"inputs": inputs}, labels, **fields)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray | slice) -> "Examples":
        optional = (self.content_hashes, self.groups, self.weights)
        return Examples(
            take_rows(self.features, rows),
            self.labels[rows],
            *(None if array is None else array[rows] for array in optional),
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Examples) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def select(self, blocks: Iterable[FeatureBlock]) -> "Examples":
        """Returns the examples with only these blocks, in this order. Nothing is copied."""
        features = {block.name: self.features[block.name] for block in blocks}
        if list(features) == list(self.features):
            return self  # This keeps the cached fingerprint.
        return dataclasses.replace(self, features=features)

    def with_inputs(self, inputs: np.ndarray) -> "Examples":
        """Returns the examples with `inputs` as their only block."""
        return dataclasses.replace(self, features={"inputs": inputs})

    def sample(self, max_size: int, seed: int) -> "Examples":
        """Returns a random subset of at most `max_size` examples, in their present order."""
        return self[np.sort(np.random.RandomState(seed).permutation(len(self))[:max_size])]

    @property
    def inputs(self) -> np.ndarray:
        """The blocks side by side in one array, which is what a member's model takes."""
        return concatenate_blocks(self.features)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one row of `inputs`."""
        return concatenated_shape([array.shape[1:] for array in self.features.values()])

    @property
    def sample_weights(self) -> np.ndarray:
        """The sample weights, which are all 1 if none were given."""
        return np.ones(len(self)) if self.weights is None else self.weights

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of the inputs, labels and weights that is the same on every processor."""
        digest = hashlib.sha256(str((len(self), *self.shape)).encode())
        content = self.inputs if self.content_hashes is None else self.content_hashes
        digest.update(np.ascontiguousarray(content).data)
        digest.update(self.labels.astype("<f4" if self.labels.dtype.kind == "f" else "<i8").data)
        if self.weights is not None:
            digest.update(self.weights.astype("<f4").tobytes())
        return digest.hexdigest()[:16]

    def loss_weights(self, class_weighting: bool) -> np.ndarray:
        """Returns weights with a mean of 1. With `class_weighting`, all classes weigh the same."""
        weights = self.sample_weights
        classes = self.labels if class_weighting else np.zeros(len(self), int)
        totals = np.bincount(classes, weights)
        return np.asarray(
            weights * len(self) / (np.count_nonzero(totals) * totals[classes]), np.float32
        )


def take_rows(features: Mapping[str, np.ndarray], rows: np.ndarray | slice) -> Features:
    """Returns the given rows of every block."""
    return {name: array[rows] for name, array in features.items()}


def concatenate_blocks(features: Mapping[str, np.ndarray]) -> np.ndarray:
    """Returns the blocks flattened and side by side. A single block is returned as it is."""
    arrays = list(features.values())
    if len(arrays) == 1:
        return arrays[0]
    return np.hstack([array.reshape(len(array), math.prod(array.shape[1:])) for array in arrays])


def content_hashes(arrays: Iterable[np.ndarray]) -> np.ndarray:
    """Returns a 64-bit hash of each array."""
    digests = (hashlib.blake2b(array.tobytes(), digest_size=8).digest() for array in arrays)
    return np.frombuffer(b"".join(digests), "<u8")
