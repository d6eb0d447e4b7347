"""Features of an image's most unusual patches, in which a small defect is not averaged away.

An ensemble of detectors scores DINOv2's tokens of the whole image, at two depths. A large image's
tiles pass through the first block alone, which is quick and suffices for what is too small to show
in the whole image.
"""

import dataclasses
import functools
import hashlib
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import keras
import numpy as np
from keras import KerasTensor, layers, ops

from keras_ensembles.aliases import Keywords
from keras_ensembles.encoders.backbones import dinov2
from keras_ensembles.encoders.backbones.checkpoints import Checkpoint
from keras_ensembles.encoders.backbones.feature_maps import find_poolings
from keras_ensembles.encoders.backbones.frozen_backbone import PATCHES, FrozenBackbone
from keras_ensembles.encoders.backbones.patch_detectors import Detector, Mahalanobis, NearestCentre
from keras_ensembles.encoders.backbones.patch_layout import PatchLayout
from keras_ensembles.engine.definition import Definition
from keras_ensembles.engine.function import Function
from keras_ensembles.engine.libraries import Tensor, ops_for, tf

PATCH_BACKBONE = "dinov2-small"
PATCH_IMAGE_SIZE = 336
POOLED, HALFWAY, DEEP, LAST, TILES = "pooled", "halfway", "deep", "last", "tiles"


class DetectorKind(NamedTuple):
    """The tokens that a detector scores, its type, and its weight before any defect is seen."""

    tokens: str
    type: type[Detector]
    prior: float


WHOLE_IMAGE_DETECTORS = (
    DetectorKind(DEEP, NearestCentre, 0.55),
    DetectorKind(HALFWAY, NearestCentre, 0.2),
    DetectorKind(DEEP, Mahalanobis, 0.25),
)
# Harmless specks show in the tiles too, so their score counts for less than the whole image's.
TILE_DETECTOR = DetectorKind(TILES, Mahalanobis, 0.5)

_TOP_SHARE = 0.01  # An image's score is the mean distance of this share of its patches.
_TEMPERATURE = 0.12  # A patch that is this much more unusual weighs e times as much.


class Mixture(NamedTuple):
    """Each detector's distances are multiplied by its factor, after its offset is taken off."""

    offsets: np.ndarray
    factors: np.ndarray


@dataclasses.dataclass(eq=False)
class PatchNetwork:
    """DINOv2 with the tokens that the detectors score.

    Attributes:
        backbone: The network without patch layers.
        checkpoint: Its weights.
        layout: The resolution.
        depths: The number of its four pooled outputs to keep. The detectors need three.
    """

    backbone: FrozenBackbone
    checkpoint: Checkpoint
    layout: PatchLayout
    depths: int

    def __post_init__(self) -> None:
        self.depths = min(self.depths, len(self.backbone.model.outputs))
        # Keras numbers its layers thread by thread, so these are made beside the backbone's.
        self._tensors = self._token_tensors()
        self._function = Function(self._define, is_heavy=True)

    @property
    def kinds(self) -> list[DetectorKind]:
        return [*WHOLE_IMAGE_DETECTORS, *[TILE_DETECTOR] * (self.layout.zoom > 1)]

    def tokens(self, images: np.ndarray) -> dict[str, np.ndarray]:
        """Returns the `POOLED` features, and each set of tokens in half the memory."""
        outputs = self._function(images.astype(np.float32))
        return {k: x if k == POOLED else x.astype(np.float16) for k, x in outputs.items()}

    def distances(
        self, detectors: Sequence[Detector], tokens: Mapping[str, Tensor]
    ) -> list[Tensor]:
        pairs = zip(detectors, self.kinds, strict=True)
        return [detector.distances(tokens[kind.tokens]) for detector, kind in pairs]

    def patch_blocks(
        self, distances: Sequence[Tensor], last: Tensor, mixture: Mixture
    ) -> list[Tensor]:
        """Returns the `PATCH_BLOCKS`, from arrays or from Keras tensors.

        The first is the mean `last` token of the unusual patches. The second holds the median
        distance, and then the highest distances. The third is the map of all distances.
        """
        xp, (rows, columns, zoom) = ops_for(last), self.layout
        scaled = [(x - float(a)) * float(b) for x, a, b in zip(distances, *mixture, strict=True)]
        whole = anomaly_map = functools.reduce(xp.add, scaled[: len(WHOLE_IMAGE_DETECTORS)])
        ordered, middle = xp.sort(whole), rows * columns // 2
        median, highest = ordered[:, middle : middle + 1], ordered[:, -top_count(rows * columns) :]
        weights = xp.exp((whole - ordered[:, -1:]) / _TEMPERATURE)
        weights /= xp.sum(weights, axis=1, keepdims=True)
        pooled = xp.sum(xp.expand_dims(weights, -1) * last, axis=1)
        if zoom > 1:
            highest = xp.maximum(highest, median + xp.max(scaled[-1], axis=1, keepdims=True))
            anomaly_map = xp.maximum(_enlarged(whole, self.layout), scaled[-1])
        return [pooled, xp.concatenate([median, highest], axis=1), anomaly_map]

    def with_patch_layers(
        self, detectors: Sequence[Detector], mixture: Mixture, normal_score: float
    ) -> FrozenBackbone:
        """Returns the backbone with the `PATCH_BLOCKS` as three more outputs.

        `normal_score` is a score that few good images exceed. It sets the scale of the heat maps.
        """
        model, tokens = self.backbone.model, self._tensors
        blocks = self.patch_blocks(self.distances(detectors, tokens), tokens[LAST], mixture)
        outputs = [*model.outputs[: self.depths], *blocks]
        arrays = b"".join(x.tobytes() for part in (*detectors, mixture) for x in part)
        record = self.backbone.record.copy()
        record["widths"] = [output.shape[-1] for output in outputs]
        record[PATCHES] = {
            "centres": hashlib.sha256(arrays).hexdigest()[:12],
            "normal_score": normal_score,
            "grid": list(self.layout.grid),
        }
        return FrozenBackbone.of(record, keras.Model(model.input, outputs, name=model.name))

    def _token_tensors(self) -> dict[str, KerasTensor]:
        model = self.backbone.model
        maps = [x.values for x in find_poolings(model)]
        places = {HALFWAY: 1, DEEP: 2, LAST: self.depths - 1}
        tokens = {name: maps[min(place, self.depths - 1)] for name, place in places.items()}
        if self.layout.zoom > 1:
            tokens[TILES] = self._tile_tokens(model.input)
        normalised = {name: layers.UnitNormalization()(x) for name, x in tokens.items()}
        return normalised | {POOLED: ops.concatenate(model.outputs[: self.depths], axis=1)}

    def _tile_tokens(self, images: KerasTensor) -> KerasTensor:
        """Passes all tiles through the first block as one batch, and puts their tokens in place."""
        spans, places = self.layout.tiles()
        tiles = ops.concatenate([images[:, rows, columns] for rows, columns in spans], axis=1)
        tiles = ops.reshape(tiles, (-1, tiles.shape[1] // len(spans), *tiles.shape[2:]))
        checkpoint, options = self.checkpoint, Keywords(self.checkpoint.backbone.options)
        states = dinov2.hidden_states(checkpoint.normalised(tiles), checkpoint.weights(), **options)
        tokens = next(states)[:, 1:]
        tokens = ops.reshape(tokens, (-1, len(spans) * tokens.shape[1], tokens.shape[2]))
        return ops.take(tokens, places.astype(np.int32), axis=1)

    def _define(self) -> Definition:
        model = keras.Model(self.backbone.model.input, self._tensors)
        return Definition(model, [tf.TensorSpec(model.input_shape)], [model])


def top_count(patches: int) -> int:
    """Returns how many of an image's highest distances make its score."""
    return math.ceil(_TOP_SHARE * patches)


def _enlarged(values: Tensor, layout: PatchLayout) -> Tensor:
    """Interpolates a value for each patch of the whole image to the tiles' finer grid."""
    grids = ops_for(values).reshape(values, (-1, layout.rows, layout.columns, 1))
    enlarged = ops.reshape(layers.Resizing(*layout.grid)(grids), (-1, math.prod(layout.grid)))
    return np.asarray(enlarged) if isinstance(values, np.ndarray) else enlarged
