"""Images at one size, for members that learn from the pixels."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd

from keras_ensembles.aliases import JsonObject
from keras_ensembles.config.blocks import FeatureBlock
from keras_ensembles.config.settings import ProgressCallback, Settings, no_progress
from keras_ensembles.data.examples import Features
from keras_ensembles.data.images.image_columns import stack_images
from keras_ensembles.encoders.encoder import StoredLayers
from keras_ensembles.encoders.images.image_encoder import ImageEncoder
from keras_ensembles.encoders.images.image_statistics import image_statistics
from keras_ensembles.engine.definition import Definition
from keras_ensembles.engine.function import Function
from keras_ensembles.engine.libraries import Tensor, tf

PIXELS = "pixels"  # This is the source of the blocks.
_BATCH_BYTES = 2**23
_MIN_SIZE = 4  # Images that are a single pixel high or wide are enlarged to this size.


@dataclasses.dataclass(frozen=True, eq=False)
class PixelEncoder(ImageEncoder):
    """Gives a block of resized uint8 pixels for each image input."""

    mean: tuple[float, ...]  # This is the training mean of each channel, on a scale of 0 to 1.

    kind = "pixels"

    @classmethod
    def fit(cls, images: pd.DataFrame, settings: Settings) -> Self:
        shape = images.iloc[0, 0].shape
        if size := settings.image_size or (min(shape[:2]) < 2 and _MIN_SIZE):
            shape = (size, size, shape[2])
        # The pixels are summed as integers, so that every machine gets the same mean.
        totals = sum(
            stack_images(images[name], shape).sum(axis=(0, 1, 2), dtype=np.int64) for name in images
        )
        mean = np.asarray(totals) / (255 * images.size * shape[0] * shape[1])
        return cls(tuple(images), shape, tuple(mean.tolist()))

    @property
    def blocks(self) -> Sequence[FeatureBlock]:
        identity = f"pixels at {self.shape}"
        return [
            FeatureBlock(_block_name(name), self.shape, PIXELS, (name,), identity, self.mean)
            for name in self.columns
        ]

    def encode(
        self, rows: pd.DataFrame, progress: ProgressCallback = no_progress, use_cache: bool = False
    ) -> Features:
        return {_block_name(name): stack_images(rows[name], self.shape) for name in self.columns}

    def encode_resized(self, name: str, images: Tensor) -> dict[str, Tensor]:
        return {_block_name(name): images}

    def embedding(self, features: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {block.name: self._statistics(features[block.name]) for block in self.blocks}

    @property
    def functions(self) -> list[Function]:
        return [self._function]

    def select(self, names: Collection[str]) -> Self:
        return dataclasses.replace(self, columns=tuple(x for x in self.columns if x in names))

    def get_config(self) -> dict[str, object]:
        return dataclasses.asdict(self)

    @classmethod
    def from_config(cls, config: JsonObject, layers: StoredLayers) -> Self:
        return cls(tuple(config["columns"]), tuple(config["shape"]), tuple(config["mean"]))

    def _statistics(self, images: Tensor) -> Tensor:
        if not isinstance(images, np.ndarray):
            return image_statistics(images)
        parts = np.array_split(images, min(1 + images.nbytes // _BATCH_BYTES, len(images)))
        return np.vstack([self._function(x.astype(np.float32))["statistics"] for x in parts])

    @functools.cached_property
    def _function(self) -> Function:
        return Function(
            lambda: Definition(
                lambda images: {"statistics": image_statistics(images)},
                [tf.TensorSpec([None, *self.shape])],
            )
        )


def _block_name(input_name: str) -> str:
    return f"{input_name}: {PIXELS}"
