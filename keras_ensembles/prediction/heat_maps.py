"""Heat maps, which show the parts of an image or a recording that a prediction rests on.

A pre-trained run gets them from the forward pass that gives its prediction. With patch members, a
map shows each patch's distance from those of good images, sharpened by the image's local contrast.
Otherwise it is a class activation map: how much the prediction gains when the pooled features move
towards those of one position.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy
from PIL import Image

from keras_ensembles.data.examples import Features, take_rows
from keras_ensembles.data.images.image_columns import stack_images
from keras_ensembles.encoders.backbones.encoder import BackboneEncoder
from keras_ensembles.encoders.backbones.frozen_backbone import BATCH_SIZE, PATCHES
from keras_ensembles.encoders.backbones.patch_layout import PATCH_PIXELS
from keras_ensembles.engine.onnx_runtime import map_in_parallel
from keras_ensembles.prediction.occlusion import occlusion_map
from keras_ensembles.prediction.predictor import Predictor
from keras_ensembles.targets.inspectors.kinds import inspector

HEAT_MAP = "heat_map"  # A table of predictions may hold the grids in this column.

_GRID_SIZE_LIMITS = (7, 12)
_STEP = 0.1  # The features move this share of the way towards those of a position.
_SMOOTHING = 0.5  # This is the standard deviation of the distances' blur, in patches.
_MAX_PIXELS = 120_000  # This is the size at which the whole image is seen.
_CONTRAST_BLURS = (2, 7)  # Local contrast is a difference of Gaussians of these widths, in pixels.
_MIN_CONTRAST = 2.0  # A smaller difference, in grey levels, is noise.
_FLAT_SHARE = 0.25  # A pixel without any contrast keeps this share of its patch's heat.
_OVERLAY_SIZE = 256


class HeatMaps(NamedTuple):
    """Grids of values from 0 to 1, and the features that were computed on the way."""

    grids: np.ndarray
    features: Features


class _Deviation(NamedTuple):
    """How some features of a block differ by position, as `[image, position, feature]`."""

    block: str
    start: int
    values: np.ndarray


def has_quick_heat_maps(predictor: Predictor) -> bool:
    """Returns whether one forward pass gives a heat map. An occlusion map takes dozens.

    A class activation map of the frozen backbones would leave out any fine-tuned members.
    """
    return any(
        PATCHES in backbone.record or (backbone.has_feature_maps and not encoder.fine_tuned_input)
        for encoder in predictor.preprocessor.encoders
        if isinstance(encoder, BackboneEncoder)
        for backbone in encoder.backbones
    )


def heat_maps(
    predictor: Predictor, rows: pd.DataFrame, name: str, occlusion_grid_size: int = 8
) -> HeatMaps:
    """Returns a grid for the file input `name` of each row."""
    preprocessor = predictor.preprocessor
    encoder = next(x for x in preprocessor.encoders if name in x.inputs)
    if not (isinstance(encoder, BackboneEncoder) and has_quick_heat_maps(predictor)):
        single_rows = (rows.iloc[[row]] for row in range(len(rows)))
        grids = [occlusion_map(predictor, x, name, occlusion_grid_size) for x in single_rows]
        shape = max(grid.shape for grid in grids)  # A very short recording has fewer cells.
        grids = [x if x.shape == shape else at_image_size(x, shape) for x in grids]
        return HeatMaps(np.stack(grids), preprocessor.encode(rows))

    if encoder.patches:
        features = preprocessor.encode(rows)
        return HeatMaps(patch_heat_maps(encoder, rows, features), features)
    others = preprocessor.select(set(preprocessor.inputs) - {name}).encode(rows)
    others |= encoder.pixels(rows)

    def of_batch(start: int) -> HeatMaps:
        part = slice(start, start + BATCH_SIZE)
        images = stack_images(rows[name].iloc[part], encoder.shape)
        return _from_backbones(predictor, encoder, name, images, take_rows(others, part))

    grids, parts = zip(*map_in_parallel(of_batch, range(0, len(rows), BATCH_SIZE)), strict=True)
    features = {x.name: np.concatenate([p[x.name] for p in parts]) for x in preprocessor.blocks}
    return HeatMaps(np.concatenate(grids), features)


def patch_heat_maps(encoder: BackboneEncoder, rows: pd.DataFrame, features: Features) -> np.ndarray:
    """Returns the sharpened anomaly maps, from rows that have been encoded."""
    assert encoder.patches
    coarse = _distance_grids(encoder.anomaly_maps(features), encoder.patches["normal_score"])
    # Squaring fades the small distances that a good image's texture has everywhere.
    return np.stack(list(map(_sharpened, coarse, rows[encoder.columns[0]]))) ** 2


def _from_backbones(
    predictor: Predictor, encoder: BackboneEncoder, name: str, images: np.ndarray, others: Features
) -> HeatMaps:
    features = dict(others)
    activations = {backbone: backbone.activations(images) for backbone in encoder.backbones}
    for backbone, (values, _) in activations.items():
        features |= encoder.split_blocks(name, backbone, values)

    grids = [
        (encoder.blocks_of(name, backbone)[source.output].name, source.start, source.deviations())
        for backbone in encoder.backbones
        for source in activations[backbone].maps
    ]
    size = int(np.clip(np.median([grid.shape[1] for *_, grid in grids]), *_GRID_SIZE_LIMITS))
    deviations = [_Deviation(block, start, _resampled(x, size)) for block, start, x in grids]
    gains = [_gains(predictor, features, deviations, image) for image in range(len(images))]
    heat = np.maximum(gains, 0).reshape(-1, size, size)
    return HeatMaps(heat / np.maximum(heat.max(axis=(1, 2), keepdims=True), 1e-9), features)


def _gains(
    predictor: Predictor, features: Features, deviations: Sequence[_Deviation], image: int
) -> np.ndarray:
    """Returns how much each position's features strengthen one image's prediction."""
    # The first variant stays as it is.
    variants = take_rows(features, np.full(1 + deviations[0].values.shape[1], image))
    for block, start, values in deviations:
        variants[block][1:, start : start + values.shape[-1]] += _STEP * values[image]
    scores = inspector(predictor.target).explained_score(predictor.predict(variants))
    return np.asarray(scores[1:] - scores[0])


def _distance_grids(distances: np.ndarray, normal_score: float) -> np.ndarray:
    """A good image stays cool, since the scale ends well above the score of good images."""
    grids = scipy.ndimage.gaussian_filter(distances, _SMOOTHING, mode="nearest", axes=(1, 2))
    floor = np.minimum(np.median(grids, axis=(1, 2), keepdims=True), normal_score / 2)
    ceiling = np.maximum(grids.max(axis=(1, 2), keepdims=True), 1.25 * normal_score + 1e-9)
    return np.asarray(np.maximum(grids - floor, 0) / (ceiling - floor))


def _sharpened(grid: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Upsamples a grid of patches, and moves its heat to the pixels with the most local contrast.

    A crack or a pit is far narrower than a patch, so plain interpolation often peaks beside it.
    The peak keeps its height.
    """
    pixels_per_patch = min(PATCH_PIXELS, math.sqrt(_MAX_PIXELS / grid.size))
    shape = [round(size * pixels_per_patch) for size in grid.shape]
    heat = at_image_size(grid, shape)
    if not heat.any():
        return heat
    pixels = np.dstack([resized(plane, shape) for plane in np.moveaxis(image, -1, 0)])
    fine, coarse = (scipy.ndimage.gaussian_filter(pixels, x, axes=(0, 1)) for x in _CONTRAST_BLURS)
    contrast = np.abs(fine - coarse).mean(axis=-1)
    strongest = max(contrast[heat > heat.max() / 2].max(), _MIN_CONTRAST)
    sharp = heat * (_FLAT_SHARE + (1 - _FLAT_SHARE) * np.minimum(contrast / strongest, 1))
    return np.asarray(sharp * (heat.max() / sharp.max()), np.float32)


def _resampled(grids: np.ndarray, size: int) -> np.ndarray:
    """Resizes `[image, row, column, feature]` to `[image, size × size, feature]`."""
    count, height, width, features = grids.shape
    if (height, width) != (size, size):
        grids = _resize_matrix(width, size) @ grids
        grids = _resize_matrix(height, size) @ grids.reshape(count, height, -1)
    return grids.reshape(count, size * size, features)


@functools.cache
def _resize_matrix(old_size: int, new_size: int) -> np.ndarray:
    return resized(np.eye(old_size), (new_size, old_size), Image.Resampling.BILINEAR)


def resized(
    plane: np.ndarray, shape: Sequence[int], method: Image.Resampling = Image.Resampling.BICUBIC
) -> np.ndarray:
    """Resizes a grid of values to the height and the width in `shape`."""
    picture = Image.fromarray(plane.astype(np.float32))
    return np.asarray(picture.resize((shape[1], shape[0]), method))


def at_image_size(grid: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Interpolates a heat map. Its peak keeps its height, and is not cut off into a plateau."""
    heat = np.maximum(resized(grid, shape), 0)
    return np.asarray(heat * (np.float32(grid.max()) / max(heat.max(), np.float32(1e-9))))


def overlay(image: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """Returns the image in grey, turning red and then yellow where the grid `heat` is high."""
    width = image.shape[1] * max(_OVERLAY_SIZE // max(image.shape[:2]), 1)
    shape = max(round(width * image.shape[0] / image.shape[1]), 1), width
    grey = resized(image.mean(axis=-1) / 255, shape, Image.Resampling.BILINEAR)[..., None]
    heat = at_image_size(heat, shape).clip(0, 1)[..., None]
    colour = np.dstack([np.ones(shape), heat**3, np.zeros(shape)])
    opacity = 0.7 * heat
    return np.rint(255 * (opacity * colour + (1 - opacity) * grey)).astype(np.uint8)
