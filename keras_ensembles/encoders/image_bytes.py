"""Decodes image files inside an export."""

from collections.abc import Sequence

import tensorflow as tf

# The EXIF entry for orientation up to its value, in either byte order.
_ORIENTATION_ENTRIES = (b"\x12\x01\x03\0\x01\0\0\0", b"\x01\x12\0\x03\0\0\0\x01\0")
_EXIF_BYTES = 2**16  # The most that a JPEG's segment holds.
_PNG_DEPTH_AT = 24


def decode(
    contents: tf.Tensor, channels: int, pixel_range: Sequence[float] | None = None
) -> tf.Tensor:
    """JPEG or PNG bytes as `read_image` shows them: upright, with transparency over white."""

    def jpeg() -> tf.Tensor:
        image = tf.io.decode_jpeg(contents, channels=3, dct_method="INTEGER_ACCURATE")
        return _upright(tf.cast(image, tf.float32), _after(contents, b"Exif\0\0"))

    def png() -> tf.Tensor:
        image = tf.cast(tf.io.decode_png(contents, channels=4), tf.float32)
        return tf.round(255 + (image[..., :3] - 255) * image[..., 3:] / 255)

    def deep_png() -> tf.Tensor:
        low, high = pixel_range or (0, 65535)
        image = tf.cast(tf.io.decode_png(contents, channels=3, dtype=tf.uint16), tf.float32)
        return tf.round(tf.clip_by_value((image - low) * (255 / (high - low)), 0, 255))

    def any_png() -> tf.Tensor:
        image = tf.cond(tf.strings.substr(contents, _PNG_DEPTH_AT, 1) == b"\x10", deep_png, png)
        return _upright(image, _after(contents, b"eXIf"))

    image = tf.ensure_shape(tf.cond(tf.io.is_jpeg(contents), jpeg, any_png), [None, None, 3])
    return image if channels == 3 else tf.round(tf.image.rgb_to_grayscale(image))


def _after(contents: tf.Tensor, marker: bytes) -> tf.Tensor:
    """What follows the first `marker`. Nothing, if there is none."""
    parts = tf.concat([tf.strings.split(contents, marker, maxsplit=1), [b""]], axis=0)
    return tf.strings.substr(parts[1], 0, _EXIF_BYTES)


def _upright(image: tf.Tensor, exif: tf.Tensor) -> tf.Tensor:
    """Phones store photos sideways with an EXIF note, which TensorFlow's decoder ignores."""
    values = [_after(exif, entry) for entry in _ORIENTATION_ENTRIES]
    orientation = tf.cast(
        tf.reduce_max(tf.io.decode_raw(values, tf.uint8, fixed_length=1)), tf.int32
    )

    def among(*codes: int) -> tf.Tensor:
        return tf.reduce_any(orientation == codes)

    turned = tf.cond(among(5, 6, 7, 8), lambda: tf.transpose(image, [1, 0, 2]), lambda: image)
    mirrored_axes = tf.where([among(3, 4, 7, 8), among(2, 3, 6, 7)])[:, 0]
    return tf.reverse(turned, mirrored_axes)
