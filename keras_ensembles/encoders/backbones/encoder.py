"""Images as the features of frozen, pre-trained networks."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_ensembles.config.recipe import ClassNames, Part
from keras_ensembles.config.settings import ProgressCallback, Settings
from keras_ensembles.data.examples import content_hashes
from keras_ensembles.data.images.resizing import resize_images
from keras_ensembles.data.schema import Schema
from keras_ensembles.encoders.backbones.checkpoints import Checkpoint, find_checkpoint
from keras_ensembles.encoders.backbones.class_names import class_name_embeddings
from keras_ensembles.encoders.backbones.extractor import extractor
from keras_ensembles.encoders.backbones.feature_cache import FeatureCache
from keras_ensembles.encoders.encoder import Answer, Encoder, ExportSample, Focus, Signature
from keras_ensembles.encoders.pixels import Pixels
from keras_ensembles.layers import batch_rows
from keras_ensembles.targets.target import Outputs

Forward = Callable[[Any], Any]  # From images to one backbone's features.
DEFAULT_BACKBONES = ("mobilenetv3-large", "convnext-tiny", "dinov2-small")
DEFAULT_ZERO_SHOT_BACKBONE = "siglip-base"
_BATCH = 8  # Few enough for the feature maps to stay in the processor's cache.
_CACHED_AT_ONCE = 32
_PICTURE = (96, 96, 3)


@dataclasses.dataclass(frozen=True, eq=False)
class Backbones(Encoder):
    shape: tuple[int, ...]
    # For each: its name, repository, revision, hash, side, and the width of each depth.
    backbones: list[dict[str, Any]]
    extractors: list[keras.Model]
    names: ClassNames | None = None
    kind, mean, is_exact = "backbones", (), False

    @classmethod
    def pretrained(cls, settings: Settings) -> "Backbones":
        sides = backbone_sides(settings)
        encoder = cls((max(sides.values()),) * 2 + (3,), [], [])
        for checkpoint, side in sides.items():
            encoder = encoder.joined(checkpoint, side)
        return encoder

    def joined(self, checkpoint: Checkpoint, side: int) -> "Backbones":
        """With one more, which stretches the images from their present size to `side`."""
        model = extractor(checkpoint, self.shape[0], side, f"backbone_{len(self.extractors)}")
        record = {
            "name": checkpoint.name,
            "repository": checkpoint.backbone.repository if checkpoint.revision else None,
            "revision": checkpoint.revision,
            "sha256": checkpoint.sha256,
            "side": side,
            "widths": [output.shape[-1] for output in model.outputs],
        }
        return Backbones(self.shape, [*self.backbones, record], [*self.extractors, model])

    def reading(self, names: Sequence[str], checkpoint: Checkpoint) -> "Backbones":
        """With the class names placed by `checkpoint`, which joins the others if it must."""
        has_it = any(record["name"] == checkpoint.name for record in self.backbones)
        whole = self if has_it else self.joined(checkpoint, checkpoint.backbone.image_size)
        part = [part for part in whole.parts if part.source == checkpoint.name][-1]
        placed = ClassNames(tuple(names), part, class_name_embeddings(checkpoint, names))
        return dataclasses.replace(whole, names=placed)

    def without_last(self) -> "Backbones":
        return Backbones(self.shape, self.backbones[:-1], self.extractors[:-1])

    @property
    def class_names(self) -> ClassNames | None:
        return self.names

    @classmethod
    def restore(cls, stored: dict[str, Any], model: keras.Model) -> "Backbones":
        names = (f"backbone_{number}" for number in range(len(stored["backbones"])))
        return cls(tuple(stored["shape"]), stored["backbones"], list(map(model.get_layer, names)))

    def get_config(self) -> dict[str, Any]:
        return {"shape": self.shape, "backbones": self.backbones}

    @property
    def parts(self) -> tuple[Part, ...]:
        found, start = [], 0
        for record in self.backbones:
            for depth, width in enumerate(record["widths"], start=1):
                found.append(Part(record["name"], depth, start, start := start + width))
        return tuple(found)

    @property
    def identity(self) -> list[str]:
        """What decides each backbone's features."""
        return [
            f"{r['name']} {r['sha256'][:12]} at {r['side']} px of {self.shape[0]}"
            for r in self.backbones
        ]

    def encode(self, images: np.ndarray, progress: ProgressCallback | None = None) -> np.ndarray:
        """With `progress` it is a long job, whose features are kept for the next."""
        cache, encoded = FeatureCache(), np.empty((len(images), self.parts[-1].stop), np.float32)
        computers = list(map(_in_batches, self._forwards))
        for start in range(0, len(images), _CACHED_AT_ONCE):
            if progress:
                progress(start / len(images), f"{start}/{len(images)} images")
            batch = resize_images(images[start : start + _CACHED_AT_ONCE], self.shape)
            encoded[start : start + len(batch)] = np.hstack([
                cache.features(key, batch, compute) if progress else compute(batch)
                for key, compute in zip(self.identity, computers, strict=True)
            ])  # fmt: skip
        return encoded

    def layers(self) -> tuple[Any, keras.KerasTensor]:
        images, resized = self._pixels.layers()
        features = [model(resized) for model in self.extractors]
        return images, keras.ops.concatenate(keras.tree.flatten(features), axis=1)

    @property
    def lenses(self) -> list[Focus]:
        """The last layers tell other subjects. To them a calm sea is as empty as noise or a blank,
        which the first layers tell apart."""
        last = {part.source: (part.start, part.stop) for part in self.parts}
        first = [
            (part.start, part.stop)
            for part in self.parts
            if part.depth <= 2 and part.stop - part.start < 200
        ]
        return [
            Focus(list(last.values()), by_angle=True, slack=1.05),
            Focus(first or [self.parts[0][2:]], slack=1.6),
        ]

    def digests(self, images: np.ndarray, encoded: np.ndarray) -> np.ndarray:
        return content_hashes(self.pictures(images))

    def pictures(self, images: np.ndarray) -> np.ndarray:
        starts = range(0, len(images), 256)
        return np.concatenate([resize_images(images[at : at + 256], _PICTURE) for at in starts])

    def signatures(
        self, front: keras.Model, answer: Answer, schema: Schema, portable: bool
    ) -> dict[str, Signature]:
        def from_pixels(resized: tf.Tensor) -> Outputs:
            # As constants, the weights would be copied at every step of writing and loading.
            return answer(tf.concat([forward(resized) for forward in self._forwards], axis=1))

        return self._pixels.signatures(front, from_pixels, schema, portable)

    def export_inputs(self, images: np.ndarray) -> dict[str, np.ndarray]:
        return self._pixels.export_inputs(images)

    def probes(self) -> Iterator[ExportSample]:
        return self._pixels.probes(count=3)

    @property
    def _pixels(self) -> Pixels:
        return Pixels(self.shape, ())

    @functools.cached_property
    def _forwards(self) -> list[Forward]:
        return list(map(_traced, self.extractors))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_forwards"}


def backbone_sides(settings: Settings) -> dict[Checkpoint, int]:
    """Fetches the weights too."""
    found = {}
    for checkpoint in map(find_checkpoint, settings.backbone or DEFAULT_BACKBONES):
        side, patch = (
            settings.image_size or checkpoint.backbone.image_size,
            checkpoint.backbone.patch_size,
        )
        found[checkpoint] = max(round(side / patch), 1) * patch
    return found


def zero_shot_checkpoint(settings: Settings) -> Checkpoint:
    """The one among the given backbones, or else the default."""
    given = (x for x in map(find_checkpoint, settings.backbone) if x.backbone.has_text_encoder)
    return next(given, None) or find_checkpoint(DEFAULT_ZERO_SHOT_BACKBONE)


def _traced(model: keras.Model) -> Forward:
    def features(images: tf.Tensor) -> tf.Tensor:
        return tf.concat(keras.tree.flatten(model(images)), axis=1)

    return tf.function(features, [tf.TensorSpec(model.input_shape)], autograph=False)


def _in_batches(forward: Forward) -> Forward:
    def compute(images: np.ndarray) -> np.ndarray:
        batches = batch_rows(len(images), _BATCH)
        return np.vstack([forward(images[at].astype(np.float32)) for at in batches])[: len(images)]

    return compute
