"""Images as the inputs of an export: as pixels of any size, or as encoded files."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import TypeAlias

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

# These are the resized images, and their own height and width: the largest, if they differ.
_Resized: TypeAlias = "tuple[tf.Tensor, tf.Tensor]"


@dataclasses.dataclass(frozen=True)
class ImageAdapter(ExportAdapter):
    names: Mapping[str, str]  # This maps each input to its name in the signature.
    shape: Shape
    encode_resized: Callable[[str, tf.Tensor], dict[str, tf.Tensor]]
    schema: Schema
    portable: bool
    anomaly_maps: Callable[[Mapping[str, tf.Tensor]], tf.Tensor] | None = None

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
        self, specs: list[tf.TensorSpec], to_resized: Callable[[tf.Tensor], _Resized]
    ) -> InputSignature:
        encode_resized = self.encode_resized if self.portable else self._traced_once

        def encode(*tensors: tf.Tensor) -> EncodedTensors:
            features: dict[str, tf.Tensor] = {}
            for column, tensor in zip(self.names, tensors, strict=True):
                images, size = to_resized(tensor)
                features |= encode_resized(column, images)
            if self.anomaly_maps is None:
                return EncodedTensors(features)
            enlarged = tf.image.resize(self.anomaly_maps(features)[..., None], size)[..., 0]
            return EncodedTensors(features, outputs={"anomaly_map": enlarged})

        return InputSignature(specs, encode)

    @functools.cached_property
    def _traced_once(self) -> Callable[[str, tf.Tensor], dict[str, tf.Tensor]]:
        """The signatures share one trace of the backbones, which takes seconds to make."""
        return tf.function(lambda *given: self.encode_resized(*given), autograph=False)

    def _from_pixels(self, images: tf.Tensor) -> _Resized:
        resized = (resize_by_products if self.portable else resize)(images, self.shape)
        return resized, tf.shape(images)[1:3]

    def _from_files(self, files: tf.Tensor) -> _Resized:
        def pixels(contents: tf.Tensor) -> _Resized:
            image = decode(contents, self.shape[2], self.schema.pixel_range)
            return resize(image, self.shape), tf.shape(image)[:2]

        specs = tf.TensorSpec(self.shape), tf.TensorSpec([2], tf.int32)
        images, sizes = tf.map_fn(pixels, files, fn_output_signature=specs)
        return images, tf.reduce_max(sizes, axis=0)


def _bytes_name(name: str) -> str:
    return "image_bytes" if name == IMAGES.name else f"{name}_bytes"
