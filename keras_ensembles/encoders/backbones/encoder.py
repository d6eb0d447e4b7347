"""Images as the features of frozen, pre-trained networks."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd

from keras_ensembles.aliases import JsonObject
from keras_ensembles.config.blocks import ClassNames, FeatureBlock
from keras_ensembles.config.settings import ProgressCallback, no_progress
from keras_ensembles.data.examples import Features
from keras_ensembles.data.images.image_columns import stack_images
from keras_ensembles.data.schema import Schema, Shape
from keras_ensembles.encoders.backbones.feature_cache import FeatureCache
from keras_ensembles.encoders.backbones.frozen_backbone import (
    ANOMALY_MAP,
    PATCH_BLOCKS,
    PATCHES,
    FrozenBackbone,
    PatchRecord,
    model_name,
)
from keras_ensembles.encoders.encoder import StoredLayers, Subspace
from keras_ensembles.encoders.images.exporting import ImageAdapter
from keras_ensembles.encoders.images.image_encoder import ImageEncoder
from keras_ensembles.encoders.images.pixels import PIXELS
from keras_ensembles.engine.function import Function
from keras_ensembles.engine.libraries import Tensor, keras, ops_for
from keras_ensembles.engine.onnx_runtime import map_in_parallel

_IMAGES_PER_EXTRA_BATCH = 100
_MAX_BATCHES_PER_PART = 8
_THUMBNAIL_SHAPE = (96, 96, 3)
# A block of one of the first two depths counts as low-level if it is narrower than this.
_MAX_LOW_LEVEL_WIDTH = 200


@dataclasses.dataclass(frozen=True, eq=False)
class BackboneEncoder(ImageEncoder):
    """Gives a block for each image input, each backbone and each of that backbone's depths.

    Attributes:
        backbones: The networks, which all image inputs share.
        class_names: The embedded class names, by the name of the backbone that embedded them.
            Only training needs them, so they are not stored.
        fine_tuned_input: The image input whose pixels are a block too, for fine-tuned members.
    """

    backbones: tuple[FrozenBackbone, ...] = ()
    class_names: dict[str, ClassNames] = dataclasses.field(default_factory=dict)
    fine_tuned_input: str | None = None

    kind = "backbones"
    is_exact = False
    synthetic_batch_size = 3

    def with_backbones(self, backbones: Iterable[FrozenBackbone]) -> Self:
        """Returns a copy with these backbones in place of its own."""
        return dataclasses.replace(self, backbones=tuple(backbones))

    @property
    def pretrained_models(self) -> list[str]:
        return [backbone.description for backbone in self.backbones]

    @property
    def thumbnail_shape(self) -> Shape:
        return _THUMBNAIL_SHAPE

    @functools.cached_property
    def blocks(self) -> Sequence[FeatureBlock]:
        return [
            block
            for name in self.columns
            for backbone in self.backbones
            for block in self.blocks_of(name, backbone)
        ] + self._pixel_blocks(self.columns)

    def pixels(self, rows: pd.DataFrame) -> Features:
        """Returns the block of pixels, if there is one."""
        blocks = self._pixel_blocks(self.columns)
        return {x.name: stack_images(rows[x.inputs[0]], self.shape) for x in blocks}

    def encode(
        self, rows: pd.DataFrame, progress: ProgressCallback = no_progress, use_cache: bool = False
    ) -> Features:
        features: Features = {}
        for name in self.columns:
            # Explanations repeat one image in many rows, and it is encoded only once.
            indices, _ = pd.factorize(rows[name].map(id))
            distinct = rows[name].iloc[np.unique(indices, return_index=True)[1]]
            outputs = self._compute(distinct, progress, use_cache)
            for backbone, output in zip(self.backbones, outputs, strict=True):
                features |= self.split_blocks(name, backbone, output[indices])
        return features | self.pixels(rows)

    @property
    def pretrained_networks(self) -> list[keras.Model]:
        return [backbone.model for backbone in self.backbones]

    @property
    def functions(self) -> list[Function]:
        return [backbone.function for backbone in self.backbones]

    def encode_resized(self, name: str, images: Tensor) -> dict[str, Tensor]:
        features: dict[str, Tensor] = {}
        for backbone in self.backbones:
            outputs = keras.tree.flatten(backbone.model(images, training=False))
            features |= self._by_block(name, backbone, outputs)
        return features | {block.name: images for block in self._pixel_blocks([name])}

    def embedding(self, features: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Pixels are left out, as are patch features, which describe a small part of an image."""
        return {x.name: features[x.name] for x in self.blocks if x.depth}

    @property
    def subspaces(self) -> list[Subspace]:
        """The last layers detect other subjects, and the first layers noise and blank images.

        To the last layers, a calm sea is as empty as those are.
        """
        subspaces = []
        for name in self.columns:
            by_backbone = [
                [block for block in self.blocks_of(name, backbone) if block.depth]
                for backbone in self.backbones
            ]
            last = [blocks[-1].name for blocks in by_backbone]
            first = [
                block.name
                for blocks in by_backbone
                for block in blocks[:2]
                if block.size < _MAX_LOW_LEVEL_WIDTH
            ]
            subspaces += [
                Subspace(last, cosine=True, margin=1.05),
                Subspace(first or [by_backbone[0][0].name], margin=1.6, is_semantic=False),
            ]
        return subspaces

    @property
    def patches(self) -> PatchRecord | None:
        """The record of the patch layers, if a backbone has them."""
        return next((x.record[PATCHES] for x in self.backbones if PATCHES in x.record), None)

    def anomaly_maps(self, features: Mapping[str, Tensor]) -> Tensor:
        """Returns how unusual each part of each image is, in a run with patch members."""
        assert self.patches
        maps = features[f"{self.columns[0]}: {ANOMALY_MAP}"]
        return ops_for(maps).reshape(maps, (-1, *self.patches["grid"]))

    def export_adapter(
        self, schema: Schema, names: Mapping[str, str], portable: bool
    ) -> ImageAdapter:
        adapter = super().export_adapter(schema, names, portable)
        return dataclasses.replace(adapter, anomaly_maps=self.patches and self.anomaly_maps)

    def select(self, names: Collection[str]) -> Self:
        return dataclasses.replace(self, columns=tuple(x for x in self.columns if x in names))

    def get_config(self) -> dict[str, object]:
        records = [backbone.record for backbone in self.backbones]
        config = {"columns": self.columns, "shape": self.shape, "backbones": records}
        return config | ({"fine_tuned_input": x} if (x := self.fine_tuned_input) else {})

    @classmethod
    def from_config(cls, config: JsonObject, layers: StoredLayers) -> Self:
        columns, shape = tuple(config["columns"]), tuple(config["shape"])
        backbones = tuple(
            FrozenBackbone(
                x, shape[:2], functools.partial(layers, x.get("layer", model_name(index)))
            )
            for index, x in enumerate(config["backbones"])
        )
        return cls(columns, shape, backbones, fine_tuned_input=config.get("fine_tuned_input"))

    def blocks_of(self, name: str, backbone: FrozenBackbone) -> list[FeatureBlock]:
        """Returns a block for each of the backbone's outputs, for the image input `name`."""
        widths, identity = backbone.record["widths"], backbone.identity
        patch_blocks = PATCH_BLOCKS if PATCHES in backbone.record else {}
        depths = len(widths) - len(patch_blocks)
        return [
            FeatureBlock(
                f"{name}: {backbone.name}, depth {depth}",
                (width,),
                backbone.name,
                (name,),
                f"{identity}, depth {depth}",
                class_names=self.class_names.get(backbone.name) if depth == depths else None,
                depth=depth,
            )
            for depth, width in enumerate(widths[:depths], start=1)
        ] + [
            FeatureBlock(f"{name}: {part}", (width,), source, (name,), f"{identity}, {part}")
            for (part, source), width in zip(patch_blocks.items(), widths[depths:], strict=True)
        ]

    def split_blocks(self, name: str, backbone: FrozenBackbone, values: np.ndarray) -> Features:
        """Splits a backbone's outputs, which are side by side, into its blocks."""
        arrays = np.split(values, np.cumsum(backbone.record["widths"])[:-1], axis=1)
        return self._by_block(name, backbone, arrays)

    def _pixel_blocks(self, names: Collection[str]) -> list[FeatureBlock]:
        """A fine-tuned backbone scales its own input, so no mean is subtracted."""
        if (name := self.fine_tuned_input) is None or name not in names:
            return []
        identity, mean = f"pixels at {self.shape}", (0.0, 0.0, 0.0)
        return [FeatureBlock(f"{name}: {PIXELS}", self.shape, PIXELS, (name,), identity, mean)]

    def _by_block(
        self, name: str, backbone: FrozenBackbone, outputs: Sequence[Tensor]
    ) -> dict[str, Tensor]:
        names = (block.name for block in self.blocks_of(name, backbone))
        return dict(zip(names, outputs, strict=True))

    def _compute(
        self, images: pd.Series, progress: ProgressCallback, use_cache: bool
    ) -> list[np.ndarray]:
        """Returns each backbone's features."""
        cache, count = FeatureCache(), len(images)
        outputs = {
            x: np.empty((count, sum(x.record["widths"])), np.float32) for x in self.backbones
        }
        # Small parts keep every core busy to the end, and larger ones save writes to the cache.
        size = self.backbones[0].batch_size * min(
            count // _IMAGES_PER_EXTRA_BATCH + 1, _MAX_BATCHES_PER_PART
        )

        def compute(part: tuple[int, FrozenBackbone]) -> int:
            start, backbone = part
            batch = stack_images(images.iloc[start : start + size], self.shape)
            outputs[backbone][start : start + size] = (
                cache.features(backbone.identity, batch, backbone.compute)
                if use_cache
                else backbone.compute(batch)
            )
            return start

        parts = itertools.product(range(0, count, size), reversed(self.backbones))
        for start in map_in_parallel(compute, parts):
            progress(start / count, f"{start}/{count} images")
        return list(outputs.values())
