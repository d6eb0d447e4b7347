"""All the encoders of a run, in the role of scikit-learn's `ColumnTransformer`."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Collection, Iterable, Mapping
from typing import TypedDict, TypeVar

import numpy as np
import pandas as pd

from keras_ensembles.aliases import JsonObject
from keras_ensembles.config.blocks import FeatureBlock
from keras_ensembles.config.settings import ProgressCallback, no_progress
from keras_ensembles.data.examples import Features, concatenate_blocks, content_hashes
from keras_ensembles.data.file_types import lone_column
from keras_ensembles.data.images.image_columns import IMAGES
from keras_ensembles.data.inputs.kinds import INPUT_KINDS
from keras_ensembles.data.schema import FILE_KINDS, Schema
from keras_ensembles.encoders.backbones.frozen_backbone import ANOMALY_MAP
from keras_ensembles.encoders.encoder import Encoder, KerasTensors, StoredLayers, Subspace
from keras_ensembles.encoders.export_adapter import ExportAdapter, signature_names
from keras_ensembles.encoders.kinds import ENCODERS
from keras_ensembles.encoders.tabular.encoder import TREND
from keras_ensembles.engine.function import Function
from keras_ensembles.engine.libraries import Tensor, keras, tf

# A run's config has this as its `encoder` if there is more than one.
COMBINED = "combined"

Value = TypeVar("Value")


class EncoderConfig(TypedDict):
    """The kind of an encoder, and the values from which it is restored."""

    encoder: str
    preprocessing: JsonObject


@dataclasses.dataclass(frozen=True, eq=False)
class Preprocessor:
    """Turns a data frame of named inputs into named feature blocks."""

    encoders: tuple[Encoder, ...]

    @property
    def inputs(self) -> list[str]:
        return [name for encoder in self.encoders for name in encoder.inputs]

    @functools.cached_property
    def blocks(self) -> tuple[FeatureBlock, ...]:
        """A stored model finds its blocks by their places, so those that it lacks come last."""
        blocks = (block for encoder in self.encoders for block in encoder.blocks)
        return tuple(sorted(blocks, key=lambda block: block.source == ANOMALY_MAP))

    @property
    def pretrained_models(self) -> list[str] | None:
        """Names the pre-trained networks in use, or is None if there are none."""
        return [name for encoder in self.encoders for name in encoder.pretrained_models] or None

    @property
    def functions(self) -> list[Function]:
        return [function for encoder in self.encoders for function in encoder.functions]

    @property
    def is_exact(self) -> bool:
        """Whether the features themselves can be hashed, with one result on every processor."""
        return len(self.encoders) == 1 and self.encoders[0].is_exact

    def encode(
        self, rows: pd.DataFrame, progress: ProgressCallback = no_progress, use_cache: bool = False
    ) -> Features:
        """Returns every block's array. With `use_cache`, slow features are kept on disk."""
        return _merged(encoder.encode(rows, progress, use_cache) for encoder in self.encoders)

    def layers(self) -> tuple[KerasTensors | keras.KerasTensor, KerasTensors]:
        """Returns the inputs of `ensemble.keras`, and the blocks that are computed from them.

        A model of a single image takes a plain tensor. Any other takes a dictionary.
        """
        inputs, blocks = map(_merged, zip(*(x.layers() for x in self.encoders), strict=True))
        return inputs[IMAGES.name] if list(inputs) == [IMAGES.name] else inputs, blocks

    def select(self, names: Collection[str]) -> Preprocessor:
        """Returns a preprocessor of only the named inputs."""
        used = (encoder for encoder in self.encoders if set(encoder.inputs) & set(names))
        return Preprocessor(tuple(encoder.select(names) for encoder in used))

    def with_time_column(self, name: str) -> Preprocessor:
        """Returns a preprocessor that also has the blocks with which members follow a trend."""
        return Preprocessor(tuple(encoder.with_time_column(name) for encoder in self.encoders))

    def encode_reusing(
        self, rows: pd.DataFrame, source: Preprocessor, features: Features
    ) -> Features:
        """Encodes rows that `source` has encoded as `features`, without repeating that work."""

        def encode(encoder: Encoder) -> Features:
            if all(block in source.blocks for block in encoder.blocks):
                return {block.name: features[block.name] for block in encoder.blocks}
            return encoder.encode(rows)

        return _merged(map(encode, self.encoders))

    # These methods compare examples with each other.

    def embedding_blocks(self, features: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Returns the parts of `embedding`, by the names of the blocks that they come from."""
        return _merged(encoder.embedding(features) for encoder in self.encoders)

    def embedding(self, features: Mapping[str, Tensor]) -> Tensor:
        """Returns one vector per example, as an array or as a tensor like the features."""
        parts = self.embedding_blocks(features)
        if isinstance(next(iter(parts.values())), np.ndarray):
            return concatenate_blocks(parts)
        return tf.concat(list(parts.values()), axis=1)

    def times(self, features: Mapping[str, Tensor]) -> Tensor | None:
        """Returns each example's standardised time, if the run has a time column."""
        return features[TREND][:, 0] if TREND in features else None

    @property
    def subspaces(self) -> list[Subspace]:
        return [subspace for encoder in self.encoders for subspace in encoder.subspaces]

    def canonical_inputs(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Returns the rows in the small form in which duplicates and drift are looked for."""
        for encoder in self.encoders:
            rows = encoder.canonical_inputs(rows)
        return rows

    def content_hashes(self, rows: pd.DataFrame, features: Features, schema: Schema) -> np.ndarray:
        """Returns a hash of each example that is the same on every processor."""
        if self.is_exact:
            return content_hashes(concatenate_blocks(features))
        rows = self.canonical_inputs(rows)
        table = pd.DataFrame(
            {c.name: INPUT_KINDS[c.kind].hashable(rows[c.name]) for c in schema.columns}
        )
        if list(table.dtypes) == [np.uint64]:  # The only input has been hashed already.
            return table.iloc[:, 0].to_numpy()
        return content_hashes(pd.util.hash_pandas_object(table, index=False).to_numpy()[:, None])

    # These methods serve the exports and the run folder.

    def export_adapters(self, schema: Schema, portable: bool) -> list[ExportAdapter]:
        """An export names its inputs after the columns, but a lone file as `images` or the like."""
        columns = [
            lone_column(kind).name if kind in FILE_KINDS and schema.names(kind) == (name,) else name
            for name in self.inputs
            for kind in [schema.column(name).kind]
        ]
        names = dict(zip(self.inputs, signature_names(columns), strict=True))
        return [encoder.export_adapter(schema, names, portable) for encoder in self.encoders]

    def synthetic_inputs(self) -> list[pd.DataFrame]:
        """Returns a few batches of random rows."""
        by_encoder = [encoder.synthetic_inputs() for encoder in self.encoders]
        batches = []
        for index in range(max(map(len, by_encoder))):
            parts = [own_batches[index % len(own_batches)] for own_batches in by_encoder]
            batches.append(pd.concat(parts, axis=1, join="inner"))
        return batches

    def get_config(self) -> EncoderConfig:
        """Returns the `encoder` and the `preprocessing` of a run's config."""
        configs = [
            EncoderConfig(encoder=x.kind, preprocessing=x.get_config()) for x in self.encoders
        ]
        if len(configs) == 1:
            return configs[0]
        return {"encoder": COMBINED, "preprocessing": {"encoders": configs}}

    @classmethod
    def from_config(cls, config: EncoderConfig, layers: StoredLayers) -> Preprocessor:
        """Restores the encoders of a run's config, with the weights in `layers`."""
        configs = encoder_configs(config)
        return cls(
            tuple(ENCODERS[x["encoder"]].from_config(x["preprocessing"], layers) for x in configs)
        )


def encoder_configs(config: EncoderConfig) -> list[EncoderConfig]:
    """Returns the config of each of a run's encoders."""
    return list(config["preprocessing"]["encoders"]) if config["encoder"] == COMBINED else [config]


def _merged(dictionaries: Iterable[Mapping[str, Value]]) -> dict[str, Value]:
    return {key: value for dictionary in dictionaries for key, value in dictionary.items()}
