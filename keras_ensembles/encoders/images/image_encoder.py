"""The base class of the encoders of image inputs."""

from __future__ import annotations

import abc
import dataclasses
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
import pandas as pd

from keras_ensembles.data.array_columns import array_cells
from keras_ensembles.data.images.image_columns import IMAGES, stack_images
from keras_ensembles.data.images.resizing import resize, resize_images
from keras_ensembles.data.schema import Schema, Shape
from keras_ensembles.encoders.encoder import Encoder, KerasTensors
from keras_ensembles.encoders.export_adapter import signature_names
from keras_ensembles.encoders.images.exporting import ImageAdapter
from keras_ensembles.engine.libraries import Tensor, keras

_LARGE_IMAGE_PIXELS = 400_000


@dataclasses.dataclass(frozen=True, eq=False)
class ImageEncoder(Encoder):
    """Resizes each of its image inputs to `shape`, and then encodes each in the same way."""

    columns: Sequence[str]
    shape: Shape

    synthetic_batch_size: ClassVar[int] = 8

    @property
    def inputs(self) -> Sequence[str]:
        return self.columns

    @property
    def image_shape(self) -> Shape:
        return self.shape

    @property
    def thumbnail_shape(self) -> Shape:
        """The shape at which images are hashed and compared."""
        return self.shape

    @abc.abstractmethod
    def encode_resized(self, name: str, images: Tensor) -> dict[str, Tensor]:
        """Returns one input's blocks, from a Keras or a TensorFlow tensor of resized images."""

    def layers(self) -> tuple[KerasTensors, KerasTensors]:
        inputs: KerasTensors = {}
        blocks: KerasTensors = {}
        names = [IMAGES.name] if len(self.columns) == 1 else signature_names(self.columns)
        for column, name in zip(self.columns, names, strict=True):
            inputs[name] = keras.Input((None, None, self.shape[2]), name=name)
            blocks |= self.encode_resized(column, resize(inputs[name], self.shape))
        return inputs, blocks

    def export_adapter(
        self, schema: Schema, names: Mapping[str, str], portable: bool
    ) -> ImageAdapter:
        own_names = {column: names[column] for column in self.columns}
        return ImageAdapter(own_names, self.shape, self.encode_resized, schema, portable)

    def canonical_inputs(self, rows: pd.DataFrame) -> pd.DataFrame:
        thumbnails = {
            name: array_cells(stack_images(rows[name], self.thumbnail_shape))
            for name in self.columns
        }
        return rows.assign(**thumbnails)

    def synthetic_inputs(self) -> list[pd.DataFrame]:
        """Returns blotchy, noisy images at the training size, at a larger and at a smaller one."""
        height, width, channels = self.shape
        count, random = self.synthetic_batch_size, np.random.default_rng(0)

        def images(size: tuple[int, int]) -> np.ndarray:
            blotches = resize_images(
                random.uniform(0, 255, (count, 5, 5, channels)), (*size, channels)
            )
            noise = random.uniform(-12, 12, (count, *size, channels))
            return array_cells(np.clip(blotches + noise, 0, 255).astype(np.uint8))

        sizes = [(height, width), (2 * height + 3, 3 * width + 1), (height - 1, width // 2 + 1)]
        if height * width > _LARGE_IMAGE_PIXELS:
            sizes = sizes[::2]
        return [pd.DataFrame({name: images(size) for name in self.columns}) for size in sizes]
