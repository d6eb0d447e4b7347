"""Images at one size, for networks that learn from the pixels."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_ensembles.config.settings import ProgressCallback, Settings
from keras_ensembles.data.examples import Dataset
from keras_ensembles.data.images.resizing import resize, resize_by_products, resize_images
from keras_ensembles.data.schema import Schema
from keras_ensembles.encoders.encoder import Answer, Encoder, ExportSample, Signature
from keras_ensembles.encoders.image_bytes import decode
from keras_ensembles.encoders.image_statistics import image_statistics
from keras_ensembles.targets.target import Outputs

_SMALLEST_SIDE, _BASELINE_SIDE = 4, 12


@dataclasses.dataclass(frozen=True)
class Pixels(Encoder):
    kind = "pixels"
    shape: tuple[int, ...]
    mean: tuple[float, ...]  # Per channel, on the scale 0 to 1.

    @classmethod
    def fit(cls, images: np.ndarray, dataset: Dataset, settings: Settings) -> "Pixels":
        if side := settings.image_size or (min(images.shape[1:3]) < 2 and _SMALLEST_SIDE):
            images = resize_images(images, (side, side, images.shape[-1]))
        # Summed in integers, so that every machine gets the same value.
        totals = images.sum(axis=(0, 1, 2), dtype=np.int64)
        return cls(images.shape[1:], tuple((totals / (255 * images[..., 0].size)).tolist()))

    @classmethod
    def restore(cls, stored: dict[str, Any], model: Any) -> "Pixels":
        return cls(tuple(stored["shape"]), tuple(stored["mean"]))

    def encode(self, images: np.ndarray, progress: ProgressCallback | None = None) -> np.ndarray:
        return resize_images(images, self.shape)

    def pictures(self, images: np.ndarray) -> np.ndarray:
        return self.encode(images)

    def layers(self) -> tuple[Any, keras.KerasTensor]:
        images = keras.Input((None, None, self.shape[2]), name="images")
        return images, resize(images, self.shape)

    def statistics(self, encoded: Any) -> Any:
        return image_statistics(encoded)

    def baseline_inputs(self, encoded: np.ndarray) -> np.ndarray:
        small = resize_images(
            encoded, (*(min(n, _BASELINE_SIDE) for n in self.shape[:2]), self.shape[2])
        )
        return small.reshape(len(small), -1)

    def signatures(
        self, front: keras.Model, answer: Answer, schema: Schema, portable: bool
    ) -> dict[str, Signature]:
        # Traced once, so that both signatures share the weights.
        whole = answer
        answer = tf.function(
            lambda images: whole(images), [tf.TensorSpec([None, *self.shape])], autograph=False
        )
        stretch = resize_by_products if portable else resize

        def from_files(files: tf.Tensor) -> Outputs:
            def pixels(contents: tf.Tensor) -> tf.Tensor:
                return resize(decode(contents, self.shape[2], schema.pixel_range), self.shape)

            return answer(tf.map_fn(pixels, files, fn_output_signature=tf.TensorSpec(self.shape)))

        spec = tf.TensorSpec([None, None, None, self.shape[2]], tf.uint8, "images")
        found: dict[str, Signature] = {
            "serving_default": (lambda images: answer(stretch(images, self.shape)), [spec])
        }
        if not portable and not schema.bands:
            found["serving_bytes"] = (from_files, [tf.TensorSpec([None], tf.string, "image_bytes")])
        return found

    def export_inputs(self, images: np.ndarray) -> dict[str, np.ndarray]:
        return {"images": resize_images(images, self.shape)}

    def probes(self, count: int = 8) -> Iterator[ExportSample]:
        """Random pictures: at the training size, larger and smaller."""
        height, width, channels = self.shape
        random = np.random.default_rng(0)
        blotches = random.uniform(0, 255, (count, 5, 5, channels))
        for size in (
            (height, width),
            (2 * height + 3, 3 * width + 1),
            (height - 1, width // 2 + 1),
        ):
            grain = random.uniform(-12, 12, (count, *size, channels))
            images = np.clip(tf.image.resize(blotches, size) + grain, 0, 255).astype(np.uint8)
            files = {"image_bytes": tf.io.encode_png(images)}
            yield images, {"serving_default": {"images": images}, "serving_bytes": files}
