"""The base class of encoders."""

from __future__ import annotations

import abc
import hashlib
import json
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import ClassVar, NamedTuple, Self, TypeAlias

import pandas as pd

from keras_ensembles.config.blocks import FeatureBlock
from keras_ensembles.config.settings import ProgressCallback, no_progress
from keras_ensembles.data.examples import Features
from keras_ensembles.data.schema import Schema, Shape
from keras_ensembles.encoders.export_adapter import ExportAdapter
from keras_ensembles.engine.function import Function
from keras_ensembles.engine.libraries import Tensor, keras

KerasTensors: TypeAlias = "dict[str, keras.KerasTensor]"
# This returns a layer of a stored ensemble by its name. The first call loads the Keras model.
StoredLayers: TypeAlias = "Callable[[str], keras.Model]"


class Subspace(NamedTuple):
    """Some blocks of the embedding, in which distances between examples are measured.

    Attributes:
        blocks: The names of the blocks.
        cosine: Whether each block is scaled to unit length first.
        margin: A factor on the out-of-distribution threshold in this subspace.
        is_semantic: Whether nearby examples tend to have the same label.
    """

    blocks: Sequence[str]
    cosine: bool = False
    margin: float = 1.0
    is_semantic: bool = True


class Encoder(abc.ABC):
    """A fitted transformer from some of a run's inputs to feature blocks.

    Its Keras layers are the one definition. `encode` runs them on arrays, `layers` adds them to
    `ensemble.keras`, and `export_adapter` to the exports.
    """

    kind: ClassVar[str]  # A run's config stores this.
    # Whether `encode` gives the same bits on every processor and in every batch.
    is_exact: ClassVar[bool] = True

    @property
    @abc.abstractmethod
    def inputs(self) -> Sequence[str]:
        """The names of the inputs that it encodes."""

    @property
    @abc.abstractmethod
    def blocks(self) -> Sequence[FeatureBlock]:
        """The blocks that it produces."""

    @property
    def image_shape(self) -> Shape | None:
        """The shape at which it wants images to be read, if it takes any."""
        return None

    @property
    def pretrained_models(self) -> list[str]:
        """Names any pre-trained networks that it uses, for a run's identity."""
        return []

    @property
    def pretrained_networks(self) -> list[keras.Model]:
        """The Keras models whose variables its part of an export reads."""
        return []

    @property
    def functions(self) -> list[Function]:
        """The functions that `encode` and `embedding` run. A run stores their compiled copies."""
        return []

    @abc.abstractmethod
    def encode(
        self, rows: pd.DataFrame, progress: ProgressCallback = no_progress, use_cache: bool = False
    ) -> Features:
        """Returns the blocks' arrays. With `use_cache`, slow features are kept on disk."""

    @abc.abstractmethod
    def layers(self) -> tuple[KerasTensors, KerasTensors]:
        """Returns new Keras inputs, and the blocks that built-in layers compute from them."""

    @abc.abstractmethod
    def export_adapter(
        self, schema: Schema, names: Mapping[str, str], portable: bool
    ) -> ExportAdapter:
        """Returns the encoder's part of an export.

        Args:
            schema: The run's schema.
            names: The name of each input in the export's signatures.
            portable: Whether to keep to the operations that ONNX and TFLite have.
        """

    @abc.abstractmethod
    def synthetic_inputs(self) -> list[pd.DataFrame]:
        """Returns a few batches of random inputs, on which an export is checked."""

    @abc.abstractmethod
    def select(self, names: Collection[str]) -> Self:
        """Returns an encoder of only those of its inputs that are among `names`."""

    def with_time_column(self, name: str) -> Self:
        """Returns an encoder that also has the blocks with which members follow a trend."""
        return self

    @abc.abstractmethod
    def get_config(self) -> dict[str, object]:
        """Returns the JSON values from which `from_config` restores the encoder."""

    @classmethod
    def from_config(cls, config: dict[str, object], layers: StoredLayers) -> Self:
        """Restores an encoder. It finds any weights among the stored ensemble's layers."""
        return cls(**config)

    def __getstate__(self) -> dict[str, object]:
        """Leaves the compiled functions and other cached values out of a pickle."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    # These methods say how examples are compared with each other.

    def embedding(self, features: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Returns a vector per example for some of the blocks, from arrays or from tensors."""
        return {block.name: features[block.name] for block in self.blocks}

    @property
    def subspaces(self) -> list[Subspace]:
        """An input is out of distribution if it is far from the training data in any of these."""
        return [Subspace([block.name for block in self.blocks])]

    def canonical_inputs(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Returns `rows` with its inputs in a small form that is the same for equal inputs."""
        return rows


def config_hash(config: object) -> str:
    """Returns a short hash of JSON values, for the identity of a fitted block."""
    return hashlib.sha256(json.dumps(config, sort_keys=True).encode()).hexdigest()[:12]
