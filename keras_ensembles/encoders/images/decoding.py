"""Decodes image files inside an export."""

from __future__ import annotations

from collections.abc import Sequence

from keras_ensembles.engine.libraries import tf

# These are the bytes of the EXIF orientation entry that precede its value, in either byte order.
_ORIENTATION_ENTRIES = (b"\x12\x01\x03\0\x01\0\0\0", b"\x01\x12\0\x03\0\0\0\x01\0")
# A JPEG segment holds at most this many bytes.
_MAX_EXIF_BYTES = 2**16
_PNG_BIT_DEPTH_OFFSET = 24


def decode(
    contents: tf.Tensor, channels: int, pixel_range: Sequence[float] | None = None
) -> tf.Tensor:
    """Decodes JPEG or PNG bytes as `read_image` does: upright, with transparency over white."""

    def jpeg() -> tf.Tensor:
        image = tf.io.decode_jpeg(contents, channels=3, dct_method="INTEGER_ACCURATE")
        return _undo_orientation(tf.cast(image, tf.float32), _bytes_after(contents, b"Exif\0\0"))

    def png() -> tf.Tensor:
        image = tf.cast(tf.io.decode_png(contents, channels=4), tf.float32)
        return tf.round(255 + (image[..., :3] - 255) * image[..., 3:] / 255)

    def png_16_bit() -> tf.Tensor:
        low, high = pixel_range or (0, 65535)
        image = tf.cast(tf.io.decode_png(contents, channels=3, dtype=tf.uint16), tf.float32)
        return tf.round(tf.clip_by_value((image - low) * (255 / (high - low)), 0, 255))

    def any_png() -> tf.Tensor:
        image = tf.cond(
            tf.strings.substr(contents, _PNG_BIT_DEPTH_OFFSET, 1) == b"\x10", png_16_bit, png
        )
        return _undo_orientation(image, _bytes_after(contents, b"eXIf"))

    image = tf.ensure_shape(tf.cond(tf.io.is_jpeg(contents), jpeg, any_png), [None, None, 3])
    return image if channels == 3 else tf.round(tf.image.rgb_to_grayscale(image))


def _bytes_after(contents: tf.Tensor, marker: bytes) -> tf.Tensor:
    """Returns the bytes that follow the first `marker`, or none if it does not occur."""
    parts = tf.concat([tf.strings.split(contents, marker, maxsplit=1), [b""]], axis=0)
    return tf.strings.substr(parts[1], 0, _MAX_EXIF_BYTES)


def _undo_orientation(image: tf.Tensor, exif: tf.Tensor) -> tf.Tensor:
    """Undoes the EXIF orientation, which phones rely on and TensorFlow's decoder ignores."""
    values = [_bytes_after(exif, entry) for entry in _ORIENTATION_ENTRIES]
    orientation = tf.cast(
        tf.reduce_max(tf.io.decode_raw(values, tf.uint8, fixed_length=1)), tf.int32
    )

    def is_one_of(*codes: int) -> tf.Tensor:
        return tf.reduce_any(orientation == codes)

    transposed = tf.cond(
        is_one_of(5, 6, 7, 8), lambda: tf.transpose(image, [1, 0, 2]), lambda: image
    )
    mirrored_axes = tf.where([is_one_of(3, 4, 7, 8), is_one_of(2, 3, 6, 7)])[:, 0]
    return tf.reverse(transposed, mirrored_axes)
