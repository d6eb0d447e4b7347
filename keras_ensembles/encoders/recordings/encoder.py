"""What the encoders of sounds and of signals have in common."""

from __future__ import annotations

import abc
import dataclasses
import functools
import hashlib
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd

from keras_ensembles.aliases import JsonObject
from keras_ensembles.config.blocks import FeatureBlock
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.array_columns import array_frame
from keras_ensembles.data.inputs.kinds import INPUT_KINDS
from keras_ensembles.data.inputs.recording import RecordingInput
from keras_ensembles.data.schema import Schema
from keras_ensembles.encoders.encoder import Encoder, StoredLayers, Subspace, config_hash
from keras_ensembles.encoders.export_adapter import (
    DEFAULT_SIGNATURE,
    EncodedTensors,
    ExportAdapter,
    InputSignature,
)
from keras_ensembles.engine.definition import Definition
from keras_ensembles.engine.function import Function
from keras_ensembles.engine.libraries import Tensor, keras, tf

RECORDING = "recording"  # This is the source of every block.


@dataclasses.dataclass(frozen=True, eq=False)
class RecordingEncoder(Encoder):
    """Encodes one input, whose recordings may have any lengths. `kind` is the input kind's name.

    Attributes:
        column: The name of the input.
        shape: The shape of a typical recording.
        widths: The number of features in each block, by what it describes.
        sha256: A hash of the model's weights.
        get_model: Returns the Keras model. A stored run loads it only if it has no compiled copy.
    """

    column: str
    shape: Sequence[int]
    widths: Mapping[str, int]
    sha256: str
    get_model: Callable[[], keras.Model]

    is_exact = False

    @classmethod
    @abc.abstractmethod
    def fit(cls, recordings: pd.Series, settings: Settings) -> Self:
        """Returns an encoder for recordings like these."""

    @property
    def inputs(self) -> Sequence[str]:
        return [self.column]

    @functools.cached_property
    def identity(self) -> str:
        return f"{self.kind} encoder {self.sha256[:12]} for {list(self.shape)}"

    @functools.cached_property
    def blocks(self) -> Sequence[FeatureBlock]:
        return [
            FeatureBlock(
                f"{self.column}: {name}", (x,), RECORDING, (self.column,), f"{self.identity} {name}"
            )
            for name, x in self.widths.items()
        ]

    @property
    def functions(self) -> list[Function]:
        return [self._function]

    def embedding(self, features: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {self.blocks[0].name: features[self.blocks[0].name]}

    @property
    def subspaces(self) -> list[Subspace]:
        return [Subspace([self.blocks[0].name], cosine=True)]

    def export_adapter(
        self, schema: Schema, names: Mapping[str, str], portable: bool
    ) -> ExportAdapter:
        return _Adapter(self, keras.Model(*self.layers()), names[self.column])

    def synthetic_inputs(self) -> list[pd.DataFrame]:
        random, (length, *channels) = np.random.default_rng(0), self.shape
        lengths = np.linspace(0.5 * length + 2, 1.3 * length + 2, 10).astype(int)
        noise = (random.normal(0, 0.1, (x, *channels)).astype(np.float32) for x in lengths)
        return [array_frame(noise, self.column)]

    def select(self, names: Collection[str]) -> Self:
        return self

    def get_config(self) -> dict[str, object]:
        fields = (x.name for x in dataclasses.fields(self) if x.name != "get_model")
        return {name: getattr(self, name) for name in fields} | {"widths": [*self.widths.items()]}

    @classmethod
    def from_config(cls, config: JsonObject, layers: StoredLayers) -> Self:
        get_model = functools.partial(layers, layer_name(config["column"]))
        return cls(**{**config, "widths": dict(config["widths"]), "get_model": get_model})

    def padded(self, recordings: Sequence[np.ndarray], length: int = 0) -> np.ndarray:
        """Returns the recordings as one array, with the value that the model ignores after each."""
        kind = INPUT_KINDS[self.kind]
        assert isinstance(kind, RecordingInput)
        shape = len(recordings), max(length, *map(len, recordings)), *self.shape[1:]
        batch = np.full(shape, kind.padding, np.float32)
        for row, recording in zip(batch, recordings, strict=True):
            row[: len(recording)] = recording
        return batch

    def new_input(self) -> keras.KerasTensor:
        return keras.Input((None, *self.shape[1:]), name=f"{layer_name(self.column)}_values")

    def named(self, arrays: Sequence[Tensor]) -> dict[str, Tensor]:
        """Returns the blocks' arrays, which come in the blocks' order, by their names."""
        return {block.name: x for block, x in zip(self.blocks, arrays, strict=True)}

    @functools.cached_property
    def _function(self) -> Function:
        def define() -> Definition:
            model = self.get_model()
            spec = tf.TensorSpec(model.inputs[0].shape)
            return Definition(lambda values: {"features": model(values)}, [spec], [model])

        return Function(define)


def layer_name(column: str) -> str:
    """Returns the name of the input's model inside `ensemble.keras`."""
    return f"recording_{config_hash(column)[:6]}"


def weights_hash(model: keras.Model) -> str:
    return hashlib.sha256(b"".join(x.tobytes() for x in model.get_weights())).hexdigest()


@dataclasses.dataclass(frozen=True)
class _Adapter(ExportAdapter):
    encoder: RecordingEncoder
    model: keras.Model
    name: str

    def signatures(self) -> dict[str, InputSignature]:
        def encode(values: tf.Tensor) -> EncodedTensors:
            return EncodedTensors(self.model({self.model.inputs[0].name: values}))

        spec = tf.TensorSpec(self.model.inputs[0].shape, name=self.name)
        return {DEFAULT_SIGNATURE: InputSignature([spec], encode)}

    def feed(self, rows: pd.DataFrame, signature: str) -> dict[str, np.ndarray]:
        return {self.name: self.encoder.padded(list(rows[self.encoder.column]))}
