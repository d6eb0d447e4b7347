"""Works out the scale of the pixels that a user's Keras model expects, and applies it."""

import logging
import re

import keras
import numpy as np
from keras import KerasTensor, layers

from keras_ensembles.config.backbones import PIXEL_SCALES
from keras_ensembles.encoders.backbones.keras_graphs import has_kernel, replay
from keras_ensembles.errors import InputError
from keras_ensembles.layers import apply_with_weights

_log = logging.getLogger(__name__)

_RAW = "0-255"
# These networks of `keras.applications` need `preprocess_input`. Each is known by its own name and
# that of one of its layers.
_APPLICATIONS = (
    (r"vgg1[69]", "block1_conv1", "caffe"),
    (r"resnet(50|101|152)", "conv1_conv", "caffe"),
    (r"resnet(50|101|152)v2", "conv1_conv", "tf"),
    (r"densenet\d+", "conv2_block1_0_bn", "torch"),
    (r"mobilenet_[\d.]+_\w+", "conv_dw_1", "tf"),
    (r"mobilenetv2_[\d.]+_\w+", "expanded_conv_depthwise", "tf"),
    (r"mobilenetv3(large|small)", "expanded_conv_depthwise", "tf"),
    (r"inception_v3", "mixed0", "tf"),
    (r"inception_resnet_v2", "mixed_5b", "tf"),
    (r"xception", "block1_conv1", "tf"),
    (r"nasnet\w*", "stem_conv1", "tf"),
)
_MAX_SCALED_VALUE = 10  # Scaled pixels reach about 1, and standardised ones a few times that.
_MAX_CENTRED_BLACK = -50  # Subtracting the mean of 0-255 images takes black below this.


class _FirstKernelReached(Exception):
    """Ends a replay, with the values that the first layer with a kernel would get."""


def choose_pixel_scale(model: keras.Model, shape: tuple[int, ...], given: str | None) -> str:
    """Returns a key of `PIXEL_SCALES`, or raises an InputError if nothing tells which."""
    if _scales_pixels_itself(model, shape):
        if given not in (None, _RAW):
            _log.warning("%s scales its own input, so it gets pixels from 0 to 255.", model.name)
        return _RAW
    names = {layer.name for layer in model.layers}
    matches = (x for x in _APPLICATIONS if re.fullmatch(x[0], model.name.lower()) and x[1] in names)
    published = next((scale for *_, scale in matches), None)
    if given and published and given != published:
        _log.warning("Keras's weights for %s expect %s, and not %s.", model.name, published, given)
    if published and not given:
        _log.warning(
            "%s is named as a network of keras.applications, so it gets the %r pixels that Keras's "
            "weights expect. If it was trained on others, pass backbone_preprocessing.",
            model.name,
            published,
        )
    if scale := given or published:
        return scale
    raise InputError(
        f"The model {model.name} does not say how its pixels are scaled, and a wrong scale would "
        "spoil its features. Pass backbone_preprocessing: '0-255', '0-1', 'tf' for -1 to 1, or "
        "'torch' or 'caffe' as in Keras's `preprocess_input`. Or start the model with a Rescaling "
        "layer for pixels from 0 to 255."
    )


def scaled_pixels(images: KerasTensor, scale: str, channels: int) -> KerasTensor:
    """Converts 0-255 colour images to the scale and the channels that a model takes."""
    mean, std, is_bgr = PIXEL_SCALES[scale]
    mixing = np.eye(3)[:, ::-1] if is_bgr else np.eye(3)
    if channels == 1:
        mixing = np.array([[0.299], [0.587], [0.114]])
        mean, std = float(np.mean(mean)), float(np.mean(std))
    if is_bgr or channels == 1:
        layer = layers.Dense(channels, kernel_initializer="zeros", name="channels")
        images = apply_with_weights(layer, images, mixing, np.zeros(channels))
    factor, offset = 1 / np.array(std), -np.divide(mean, std)
    return layers.Rescaling(factor.tolist(), offset.tolist(), name="pixel_scale")(images)


def _scales_pixels_itself(model: keras.Model, shape: tuple[int, ...]) -> bool:
    """Shows the model a black, a grey and a white image, and sees what reaches its first kernel."""

    def call(operation: keras.Operation, *args: KerasTensor, **kwargs: object) -> KerasTensor:
        if has_kernel(operation):
            raise _FirstKernelReached(keras.tree.flatten(args)[0])
        return operation(*args, **kwargs)

    images = np.stack([np.full(shape, value, np.float32) for value in (0, 127.5, 255)])
    try:
        values = replay(model, keras.ops.convert_to_tensor(images), call)
    except _FirstKernelReached as reached:
        (values,) = reached.args
    values = keras.ops.convert_to_numpy(values).astype(float)
    black, grey, white = values.reshape(3, -1)
    # A model that clips pixels from 0 to 1 gives small values too, but its grey is as white.
    is_linear = np.any(black != white) and np.allclose(grey, (black + white) / 2, atol=0.05)
    is_scaled = np.abs(values).max() < _MAX_SCALED_VALUE
    is_centred = black.min() < _MAX_CENTRED_BLACK and 0 < white.max() < 255
    return bool(is_linear and (is_scaled or is_centred))
