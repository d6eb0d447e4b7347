"""Clones a Keras model for training, with the same mathematics in faster CPU kernels."""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from keras_ensembles.members.networks import winograd

# Up to this many output pixels, a matrix product beats oneDNN's kernel-gradient convolution.
_MAX_SMALL_MAP_PIXELS = 16
# oneDNN's batch norm is several times slower unless the channels fill whole SIMD vectors.
_VECTOR_WIDTH = 16


def fast_clone(model: keras.Model, precision: str) -> keras.Model:
    """Clones `model` with new variables in the same order. The weights stay in float32."""

    def clone(layer: keras.Layer) -> keras.Layer:
        if not isinstance(layer, keras.Layer):  # An operation, such as `a + b`, has no state.
            return layer
        config = layer.get_config()
        # Global pooling and dense layers cost little, and sums over many values need float32.
        outputs_feature_maps = len(getattr(layer.output, "shape", ())) == 4
        config["dtype"] = (
            "mixed_bfloat16" if outputs_feature_maps and precision == "bfloat16" else "float32"
        )
        return _FAST_LAYERS.get(type(layer), type(layer)).from_config(config)

    return keras.models.clone_model(model, clone_function=clone, recursive=True)


class FusedBatchNormalization(keras.layers.BatchNormalization):
    """Runs batch normalisation as one fused operation, where Keras 3 runs a dozen."""

    def call(self, inputs: tf.Tensor, training: bool = False, mask: None = None) -> tf.Tensor:
        supported = self.axis in (-1, 3) and self.scale and self.center and self.trainable
        if inputs.shape.rank != 4 or not supported or getattr(self, "renorm", False):
            return super().call(inputs, training=training, mask=mask)
        if not training:
            return tf.compat.v1.nn.fused_batch_norm(
                inputs,
                *(self.gamma, self.beta, self.moving_mean, self.moving_variance),
                epsilon=self.epsilon,
                is_training=False,
            )[0]
        channels = inputs.shape[-1]
        padded = [
            _resize_channels(tf.convert_to_tensor(tensor), channels + -channels % _VECTOR_WIDTH)
            for tensor in (inputs, self.gamma, self.beta)
        ]
        outputs, mean, variance = (
            _resize_channels(tensor, channels)
            for tensor in tf.compat.v1.nn.fused_batch_norm(*padded, epsilon=self.epsilon)
        )
        # The operation returns the unbiased variance, and Keras tracks the biased one.
        count = inputs.shape[:3].num_elements()
        variance *= (count - 1) / count
        for average, value in ((self.moving_mean, mean), (self.moving_variance, variance)):
            average.value.assign_sub((average.value - value) * (1 - self.momentum))
        return outputs


class FastConv2D(keras.layers.Conv2D):
    """A convolution with a fused bias, and faster algorithms on small feature maps."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        same_padding = self.padding == "same" or self.kernel_size == (1, 1)
        supported = (self.data_format, self.groups, self.dilation_rate) == (
            "channels_last",
            1,
            (1, 1),
        )
        if not (same_padding and supported):
            return super().call(inputs)
        outputs = _convolve(inputs, tf.convert_to_tensor(self.kernel), [1, *self.strides, 1])
        if self.use_bias:
            outputs = tf.nn.bias_add(outputs, tf.convert_to_tensor(self.bias))
        return self.activation(outputs)


_FAST_LAYERS: dict[type[keras.Layer], type[keras.Layer]] = {
    keras.layers.BatchNormalization: FusedBatchNormalization,
    keras.layers.Conv2D: FastConv2D,
}


def _resize_channels(tensor: tf.Tensor, channels: int) -> tf.Tensor:
    """Truncates or zero-pads the channels. On a 2-D view, either is a plain copy of rows."""
    if tensor.shape[-1] == channels:
        return tensor
    rows = tf.reshape(tensor, [-1, tensor.shape[-1]])
    if channels < rows.shape[1]:
        rows = tf.split(rows, [channels, rows.shape[1] - channels], axis=1)[0]
    else:
        rows = tf.concat([rows, tf.zeros([rows.shape[0], channels - rows.shape[1]], rows.dtype)], 1)
    return tf.reshape(rows, [*tensor.shape[:-1], channels])


def _convolve(inputs: tf.Tensor, kernel: tf.Tensor, strides: list[int]) -> tf.Tensor:
    """Computes a convolution with "same" padding, by the fastest safe method for its shapes."""
    if kernel.shape[:2] == (1, 1) and kernel.shape[2] < _VECTOR_WIDTH and max(strides) > 1:
        # With less than a vector of channels, oneDNN's strided 1×1 kernel gradient writes past
        # its buffer: wrong numbers or a crash (github.com/uxlfoundation/oneDNN/issues/6035).
        return tf.nn.conv2d(inputs[:, :: strides[1], :: strides[2]], kernel, 1, "SAME")
    if winograd.is_faster(inputs, kernel) and max(strides) == 1:
        return winograd.convolve(inputs, kernel)
    output_pixels = inputs.shape[1] * inputs.shape[2] / (strides[1] * strides[2])
    if (
        inputs.shape[0] is None
        or output_pixels > _MAX_SMALL_MAP_PIXELS
        or kernel.shape[:2] == (1, 1)
    ):
        return tf.nn.conv2d(inputs, kernel, strides, "SAME")

    def forward(inputs: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        def backward(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            input_gradient = tf.compat.v1.nn.conv2d_backprop_input(
                inputs.shape, kernel, upstream, strides, "SAME"
            )
            rows = tf.reshape(upstream, [-1, kernel.shape[-1]])
            kernel_gradient = tf.matmul(
                _patches(inputs, kernel.shape, strides), rows, transpose_a=True
            )
            return input_gradient, tf.reshape(kernel_gradient, kernel.shape)

        return tf.nn.conv2d(inputs, kernel, strides, "SAME"), backward

    return tf.custom_gradient(forward)(inputs, kernel)


def _patches(inputs: tf.Tensor, kernel_shape: tf.TensorShape, strides: list[int]) -> tf.Tensor:
    """Returns a row for each convolution window (im2col).

    One gather of whole pixels is much faster than `tf.image.extract_patches`.
    """
    count, height, width, channels = inputs.shape
    pixels = count * height * width
    padding = [(0, 0)]
    for length, size, stride in zip((height, width), kernel_shape[:2], strides[1:3], strict=True):
        total_padding = max((-(-length // stride) - 1) * stride + size - length, 0)
        padding.append((total_padding // 2, total_padding - total_padding // 2))
    # Padding points to an extra pixel of zeros.
    grid = np.arange(pixels, dtype=np.int32).reshape(count, height, width)
    grid = np.pad(grid, padding, constant_values=pixels)
    windows = np.lib.stride_tricks.sliding_window_view(grid, tuple(kernel_shape[:2]), axis=(1, 2))
    table = tf.concat(
        [tf.reshape(inputs, [-1, channels]), tf.zeros([1, channels], inputs.dtype)], 0
    )
    gathered = tf.gather(table, windows[:, :: strides[1], :: strides[2]].ravel())
    return tf.reshape(gathered, [-1, kernel_shape[:3].num_elements()])
