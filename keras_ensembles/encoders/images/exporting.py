"""Images as the inputs of an export: as pixels of any size, or as encoded files."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from keras_ensembles.data.images.image_columns import IMAGES, stack_images
from keras_ensembles.data.images.resizing import resize, resize_by_products
from keras_ensembles.data.schema import Schema, Shape
from keras_ensembles.encoders.export_adapter import (
    BYTES_SIGNATURE,
    DEFAULT_SIGNATURE,
    EncodedTensors,
    ExportAdapter,
    InputSignature,
)
from keras_ensembles.encoders.images.decoding import decode
from keras_ensembles.engine.libraries import tf


@dataclasses.dataclass(frozen=True)
class ImageAdapter(ExportAdapter):
    names: Mapping[str, str]  # This maps each input to its name in the signature.
    shape: Shape
    encode_resized: Callable[[str, tf.Tensor], dict[str, tf.Tensor]]
    schema: Schema
    portable: bool

    def signatures(self) -> dict[str, InputSignature]:
        pixels_shape = [None, None, None, self.shape[2]]
        specs = [tf.TensorSpec(pixels_shape, tf.uint8, name) for name in self.names.values()]
        signatures = {DEFAULT_SIGNATURE: self._signature(specs, self._from_pixels)}
        # TensorFlow's decoders cannot select bands, and the other runtimes have no decoders.
        if not self.portable and not self.schema.bands:
            specs = [tf.TensorSpec([None], tf.string, _bytes_name(x)) for x in self.names.values()]
            signatures[BYTES_SIGNATURE] = self._signature(specs, self._from_files)
        return signatures

    def feed(self, rows: pd.DataFrame, signature: str) -> dict[str, np.ndarray]:
        pixels = {name: stack_images(rows[column]) for column, name in self.names.items()}
        if signature == BYTES_SIGNATURE:
            return {_bytes_name(name): tf.io.encode_png(x).numpy() for name, x in pixels.items()}
        return pixels

    def _signature(
        self, specs: list[tf.TensorSpec], to_resized: Callable[[tf.Tensor], tf.Tensor]
    ) -> InputSignature:
        encode_resized = self.encode_resized if self.portable else self._traced_once

        def encode(*tensors: tf.Tensor) -> EncodedTensors:
            features: dict[str, tf.Tensor] = {}
            for column, tensor in zip(self.names, tensors, strict=True):
                features |= encode_resized(column, to_resized(tensor))
            return EncodedTensors(features)

        return InputSignature(specs, encode)

    @functools.cached_property
    def _traced_once(self) -> Callable[[str, tf.Tensor], dict[str, tf.Tensor]]:
        """The signatures share one trace of the backbones, which takes seconds to make."""
        return tf.function(lambda *given: self.encode_resized(*given), autograph=False)

    def _from_pixels(self, images: tf.Tensor) -> tf.Tensor:
        return (resize_by_products if self.portable else resize)(images, self.shape)

    def _from_files(self, files: tf.Tensor) -> tf.Tensor:
        def pixels(contents: tf.Tensor) -> tf.Tensor:
            return resize(decode(contents, self.shape[2], self.schema.pixel_range), self.shape)

        return tf.map_fn(pixels, files, fn_output_signature=tf.TensorSpec(self.shape))


def _bytes_name(name: str) -> str:
    return "image_bytes" if name == IMAGES.name else f"{name}_bytes"
