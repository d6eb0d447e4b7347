"""One frozen, pre-trained network, with the record of where its weights came from."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Final, NamedTuple, NotRequired, Self, TypedDict

import numpy as np

from keras_ensembles.encoders.backbones.feature_maps import FeatureMap, find_poolings
from keras_ensembles.engine.definition import Definition, InMemory
from keras_ensembles.engine.function import Function
from keras_ensembles.engine.libraries import keras, tf

BATCH_SIZE = 4  # The feature maps of this many images stay in the processor's cache.
PATCHES: Final = "patches"  # This is the source of the patch blocks, and their key in a record.
ANOMALY_MAP = "anomaly map"  # This block is for outlines, and no member takes it.
# These are the last outputs of a backbone with patch layers, each with its block's source.
PATCH_BLOCKS = {"unusual patches": PATCHES, "patch distances": PATCHES, ANOMALY_MAP: ANOMALY_MAP}
_MAX_BATCH_PIXELS = 500_000


class PatchRecord(TypedDict):
    """The hash of the detectors, a score that few good images exceed, and the map's shape."""

    centres: str
    normal_score: float
    grid: list[int]


class BackboneRecord(TypedDict):
    """What a run's config stores of a backbone.

    Attributes:
        layer: Its name in `ensemble.keras`.
        side: The image size that the network sees.
        widths: The number of features at each depth. With `patches`, the last three widths are
            those of the patch features.
        family: The module that builds it, unless it is a user's Keras model.
        pixel_scale: The pixels that a user's Keras model takes.
        tuned: Whether `distill` has changed its weights.
    """

    name: str
    repository: str | None
    revision: str | None
    sha256: str
    layer: str
    side: int
    widths: list[int]
    family: NotRequired[str]
    pixel_scale: NotRequired[str]
    patches: NotRequired[PatchRecord]
    tuned: NotRequired[bool]


class Activations(NamedTuple):
    """One batch's features, with its feature maps from the same pass."""

    features: np.ndarray
    maps: list[FeatureMap]


@dataclasses.dataclass(frozen=True, eq=False)
class FrozenBackbone:
    """A backbone that gives pooled features at several depths.

    Attributes:
        record: What a run's config stores of it.
        input_size: The height and width of the images that it is given.
        get_model: Returns the network, from 0-255 images to a list of features, the deepest last.
            A stored run loads it only if it has no compiled copy.
        function: Runs the network.
    """

    record: BackboneRecord
    input_size: tuple[int, ...]
    get_model: Callable[[], keras.Model]
    function: Function = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "function", Function(self._define, is_heavy=True))

    @classmethod
    def of(cls, record: BackboneRecord, model: keras.Model) -> Self:
        """Returns the backbone of a model in memory."""
        return cls(record, model.input_shape[1:3], InMemory(model))

    @property
    def name(self) -> str:
        return self.record["name"]

    @functools.cached_property
    def model(self) -> keras.Model:
        model = self.get_model()
        if PATCHES in self.record and len(model.outputs) < len(self.record["widths"]):
            # Up to format version 4, the anomaly map was an inner layer.
            return keras.Model(
                model.input, [*model.outputs, model.get_layer("patch_distances").output]
            )
        return model

    @property
    def batch_size(self) -> int:
        return max(min(_MAX_BATCH_PIXELS // math.prod(self.input_size), BATCH_SIZE), 1)

    @property
    def description(self) -> str:
        """Names the weights and the image sizes."""
        record, size = self.record, " × ".join(map(str, dict.fromkeys(self.input_size)))
        return f"{self.name} {record['sha256'][:12]} at {record['side']} px of {size}"

    @property
    def identity(self) -> str:
        """Everything that decides an image's features. It is the key of the feature cache."""
        patches = self.record.get("patches")
        return f"{self.description} in float32" + (f" with {patches['centres']}" if patches else "")

    @property
    def has_feature_maps(self) -> bool:
        return len(self.function.output_names) > 1

    def compute(self, images: np.ndarray) -> np.ndarray:
        """Returns the features of every depth side by side. Threads may call it at once."""
        batches = (images[x : x + self.batch_size] for x in range(0, len(images), self.batch_size))
        outputs = (self.function(x.astype(np.float32), outputs=["features"]) for x in batches)
        return np.vstack([x["features"] for x in outputs])

    def activations(self, images: np.ndarray) -> Activations:
        """Runs the network on one batch."""
        outputs = self.function(images.astype(np.float32))
        places = (name.split()[1:] for name in outputs if name.startswith("map "))
        maps = [
            FeatureMap(x, at, outputs[f"map {x} {at}"], outputs.get(f"factors {x} {at}"))
            for x, at in sorted((int(output), int(start)) for output, start in places)
        ]
        return Activations(outputs["features"], maps)

    def _define(self) -> Definition:
        model = self.model
        inner = {f"output {index}": x for index, x in enumerate(model.outputs)}
        normalisations = {}
        for output, start, values, normalisation in (
            [] if PATCHES in self.record else find_poolings(model)
        ):
            inner[f"map {output} {start}"] = values
            if normalisation:
                normalisations[name := f"factors {output} {start}"] = normalisation
                inner[name] = normalisation.input
        # This adds no layer, whose automatic name could equal that of a loaded one.
        wanted = keras.Model(model.inputs[0], inner)

        def call(images: tf.Tensor) -> dict[str, tf.Tensor]:
            outputs = wanted(images, training=False)
            pooled = [outputs.pop(f"output {index}") for index in range(len(model.outputs))]
            for name, layer in normalisations.items():
                variance = tf.math.reduce_variance(outputs[name], -1, keepdims=True)
                outputs[name] = tf.math.rsqrt(variance + layer.epsilon) * layer.gamma
            return {"features": tf.concat(pooled, axis=1), **outputs}

        return Definition(
            call,
            [tf.TensorSpec(model.input_shape)],
            [wanted],
            needs_check="pixel_scale" in self.record,
        )

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.record, self.input_size, self.get_model)


def model_name(index: int) -> str:
    """Returns the name of a backbone's layer in `ensemble.keras`."""
    return f"backbone_{index}"
