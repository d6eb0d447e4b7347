"""Builds the tuned recipe's network: a fixed whitening stem, followed by three short stages."""

import keras
import numpy as np
from keras import KerasTensor, layers

from keras_ensembles.config.model_names import compact_stride
from keras_ensembles.layers import convolution, logits

_STEM_NAME = "whitening_stem"
# This is added to each variance, so that whitening does not amplify noise.
_WHITENING_EPSILON = 5e-4
# The whitening is fitted on at most this many images.
_MAX_WHITENING_IMAGES = 500
_LOGIT_SCALE = 0.25
# A feature map of this size or smaller is not pooled again.
_MIN_FEATURE_MAP_SIZE = 4


def compact(input_shape: tuple[int, ...], classes: int, depth: int, width: int) -> keras.Model:
    stride = compact_stride(input_shape)
    inputs = keras.Input(input_shape)
    # Each whitened direction appears with both signs, so the ReLU loses nothing.
    stem = layers.Conv2D(
        32 if stride > 1 else 8 * input_shape[2],
        2 * stride,
        stride,
        padding="same",
        use_bias=False,
        trainable=False,
        name=_STEM_NAME,
    )
    return keras.Model(inputs, stages(layers.ReLU()(stem(inputs)), classes, depth, width))


def stages(
    x: KerasTensor, classes: int, depth: int, width: int, halved: bool = False
) -> KerasTensor:
    """Applies the three stages and the classifier to a stem's output, and returns the logits.

    If the stem has already `halved` the resolution, the first stage does not pool.
    """
    for stage in range(3):
        x = convolution(x, width * 2**stage, 3)
        if min(x.shape[1:3]) > _MIN_FEATURE_MAP_SIZE and (stage or not halved):
            x = layers.MaxPooling2D(2, padding="same")(x)
        x = _batch_norm_relu(x)
        for _ in range((depth - 4) // 3):
            x = _batch_norm_relu(convolution(x, width * 2**stage, 3))
    features = layers.Rescaling(_LOGIT_SCALE)(layers.GlobalMaxPooling2D()(x))
    return logits(features, classes)


def fit_stem(model: keras.Model, images: np.ndarray) -> None:
    """Fits a compact network's stem to whiten patches of uint8 `images`.

    It does nothing to a model without such a stem.
    """
    for stem in (layer for layer in model.layers if layer.name == _STEM_NAME):
        size, _, channels, filters = stem.kernel.shape
        sample = images[:: -(-len(images) // _MAX_WHITENING_IMAGES)]
        windows = np.lib.stride_tricks.sliding_window_view(sample, (size, size), axis=(1, 2))
        patches = np.moveaxis(windows[:, ::size, ::size], 3, -1).reshape(-1, size**2 * channels)
        variances, directions = np.linalg.eigh(np.cov(patches / 255, rowvar=False, bias=True))
        kernel = (directions / np.sqrt(variances + _WHITENING_EPSILON))[:, -filters // 2 :]
        stem.kernel.assign(np.hstack([kernel, -kernel]).reshape(stem.kernel.shape))


def _batch_norm_relu(inputs: KerasTensor) -> KerasTensor:
    # The low momentum lets the moving statistics converge even in a short run.
    return layers.ReLU()(layers.BatchNormalization(momentum=0.9)(inputs))
