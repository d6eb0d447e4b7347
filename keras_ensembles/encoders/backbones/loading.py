"""Builds frozen backbones from the weights that a run's settings name."""

import dataclasses
import math
import sys
from collections.abc import Sequence
from typing import NamedTuple, cast

import keras
from keras import layers

from keras_ensembles.config.backbones import BACKBONES
from keras_ensembles.config.settings import Settings
from keras_ensembles.encoders.backbones.checkpoints import (
    Checkpoint,
    built_in_name,
    find_checkpoint,
)
from keras_ensembles.encoders.backbones.encoder import BackboneEncoder
from keras_ensembles.encoders.backbones.frozen_backbone import (
    BackboneRecord,
    FrozenBackbone,
    model_name,
)
from keras_ensembles.encoders.backbones.patch_features import PATCH_BACKBONE, PATCH_IMAGE_SIZE
from keras_ensembles.encoders.backbones.sources import find_backbone
from keras_ensembles.errors import InputError

DEFAULT_BACKBONES = ("mobilenetv3-large", "convnext-tiny", "dinov2-small")
# MobileNet costs so little that it can make up for the others with larger images.
FAST_BACKBONES = {"mobilenetv3-large": 224, "convnext-tiny": 128}
DEFAULT_LARGE_BACKBONE = "siglip2-base"
DEFAULT_ANOMALY_BACKBONE = PATCH_BACKBONE
_LARGE_BACKBONE_BYTES = 95e6  # This is its share of a quantized export.

Size = int | tuple[int, ...]  # This is the side of a square, or a height and a width.


class PlannedBackbone(NamedTuple):
    """A backbone's name and the size at which it sees images, in whole patches."""

    name: str
    size: int
    has_text_encoder: bool


def load_backbone(
    checkpoint: Checkpoint, input_size: Size, size: Size, index: int
) -> FrozenBackbone:
    """Builds a run's backbone number `index`, which resizes its input to `size`."""
    given, wanted = ((x, x) if isinstance(x, int) else x for x in (input_size, size))
    x = images = keras.Input((*given, 3))
    factors = [
        max(factor for factor in range(1, max(old // new, 1) + 1) if old % factor == 0)
        for old, new in zip(given, wanted, strict=True)
    ]
    if max(factors) > 1:
        x = layers.AveragePooling2D(factors)(x)
    if wanted != x.shape[1:3]:  # By now, the two sizes are close enough to need no antialiasing.
        x = layers.Resizing(*wanted)(x)
    model = keras.Model(images, checkpoint.features(x), name=model_name(index))
    record = {
        "name": checkpoint.name,
        "repository": checkpoint.backbone.repository if checkpoint.revision else None,
        "revision": checkpoint.revision,
        "sha256": checkpoint.sha256,
        "layer": model.name,
        "side": size if isinstance(size, int) else round(math.sqrt(math.prod(size))),
        "widths": [output.shape[-1] for output in model.outputs],
        **checkpoint.record,
    }
    return FrozenBackbone.of(cast(BackboneRecord, record), model)


def pretrained_encoder(columns: Sequence[str], settings: Settings) -> BackboneEncoder:
    """Returns an encoder with the backbones that a run of these settings starts from."""
    size = input_size(settings, original_size=sys.maxsize)
    backbones = (
        load_backbone(named_checkpoint(name, settings), size, own_size, index)
        for index, (name, own_size) in enumerate(planned_backbones(settings).items())
    )
    return BackboneEncoder(tuple(columns), (size, size, 3), tuple(backbones))


def planned_backbones(settings: Settings) -> dict[str, int]:
    """Returns the name and the image size of each backbone that a run starts from."""
    planned = [_planned(given, settings) for given in _wanted(settings)]
    if settings.use_names and not any(x.has_text_encoder for x in planned):
        planned.append(_large(settings))
    sizes = {x.name: x.size for x in planned}
    if settings.patches and PATCH_BACKBONE not in sizes:
        raise InputError(f"Comparing patches needs {PATCH_BACKBONE}. Add it to --backbone.")
    is_enlarged = settings.patches and not settings.image_size
    return sizes | ({PATCH_BACKBONE: PATCH_IMAGE_SIZE} if is_enlarged else {})


def large_backbone(settings: Settings) -> PlannedBackbone | None:
    """Returns the backbone that a run tries beside the default ones, if it may try one."""
    is_too_large = (settings.max_bytes or math.inf) < _LARGE_BACKBONE_BYTES
    if (
        settings.backbone
        or settings.target == "anomaly"
        or settings.preset == "fast"
        or is_too_large
    ):
        return None
    return _large(settings)


def input_size(settings: Settings, original_size: int) -> int:
    """Returns the size to read images at. It is the largest for which they have the detail."""
    least = max(_planned(given, settings).size for given in _wanted(settings))
    large = large_backbone(settings)
    most = max(*planned_backbones(settings).values(), large.size if large else 0)
    return least if settings.image_size or original_size <= least else most


def reads_class_names(settings: Settings) -> bool:
    """Returns whether one of the backbones that the user named has a text encoder."""
    return any(_planned(given, settings).has_text_encoder for given in settings.backbone)


def named_checkpoint(name: str, settings: Settings) -> Checkpoint:
    """Returns the checkpoint of a backbone in a run's plan. It downloads any missing weights."""
    for given in (*_wanted(settings), DEFAULT_LARGE_BACKBONE):
        if _planned(given, settings).name == name:
            return find_backbone(given, settings)
    if settings.backbone:
        raise InputError(f"The run has the backbone {name}. Name it in --backbone.")
    return find_checkpoint(name)  # It was a default of the release that planned the run.


def zero_shot_checkpoint(settings: Settings) -> Checkpoint:
    """Returns the first of the user's backbones that has a text encoder, or else the default."""
    candidates = (*settings.backbone, DEFAULT_LARGE_BACKBONE)
    given = next(x for x in candidates if _planned(x, settings).has_text_encoder)
    return find_backbone(given, settings)


def _wanted(settings: Settings) -> Sequence[str | keras.Model]:
    default = [DEFAULT_ANOMALY_BACKBONE] if settings.target == "anomaly" else DEFAULT_BACKBONES
    return settings.backbone or list(_fast_sizes(settings)) or default


def _fast_sizes(settings: Settings) -> dict[str, int]:
    """Returns the image size of each backbone that `--preset=fast` chooses, if it chooses any."""
    if settings.preset != "fast" or settings.backbone or settings.target == "anomaly":
        return {}
    return FAST_BACKBONES | ({PATCH_BACKBONE: PATCH_IMAGE_SIZE} if settings.patches else {})


def _large(settings: Settings) -> PlannedBackbone:
    """It does badly on smaller images than its own, so `--image_size` can only enlarge them."""
    plain = dataclasses.replace(settings, image_size=None)
    return max(
        (_planned(DEFAULT_LARGE_BACKBONE, x) for x in (plain, settings)), key=lambda x: x.size
    )


def _planned(given: str | keras.Model, settings: Settings) -> PlannedBackbone:
    """A built-in backbone is described without a download."""
    if isinstance(given, str) and (name := built_in_name(given)):
        backbone = BACKBONES[name]
    else:
        checkpoint = find_backbone(given, settings)
        name, backbone = checkpoint.name, checkpoint.backbone
    size = settings.image_size or _fast_sizes(settings).get(name, backbone.image_size)
    patches = max(round(size / backbone.patch_size), 1)
    return PlannedBackbone(name, patches * backbone.patch_size, backbone.has_text_encoder)
