"""Decodes image files inside an export."""

import tensorflow as tf

# The EXIF entry for orientation up to its value, in either byte order.
_ORIENTATION_ENTRIES = (b"\x12\x01\x03\0\x01\0\0\0", b"\x01\x12\0\x03\0\0\0\x01\0")
_EXIF_SEARCH_BYTES = 4096


def decode(contents: tf.Tensor, channels: int) -> tf.Tensor:
    """JPEG or PNG bytes as `read_image` shows them: upright, with transparency over white."""

    def jpeg() -> tf.Tensor:
        image = tf.io.decode_jpeg(contents, channels=3, dct_method="INTEGER_ACCURATE")
        return tf.cast(_upright(image, contents), tf.float32)

    def png() -> tf.Tensor:
        image = tf.cast(tf.io.decode_png(contents, channels=4), tf.float32)
        return tf.round(255 + (image[..., :3] - 255) * image[..., 3:] / 255)

    image = tf.ensure_shape(tf.cond(tf.io.is_jpeg(contents), jpeg, png), [None, None, 3])
    return image if channels == 3 else tf.round(tf.image.rgb_to_grayscale(image))


def _upright(image: tf.Tensor, contents: tf.Tensor) -> tf.Tensor:
    """Phones store photos sideways with an EXIF note, which TensorFlow's decoder ignores."""
    start = tf.io.decode_raw(contents, tf.uint8, fixed_length=_EXIF_SEARCH_BYTES)
    windows = tf.signal.frame(tf.cast(start, tf.int32), 10, 1)
    values = tf.add_n([
        tf.where(tf.reduce_all(windows[:, : len(e)] == list(e), axis=1), windows[:, len(e)], 0)
        for e in _ORIENTATION_ENTRIES
    ])  # fmt: skip
    orientation = values[tf.argmax(tf.sign(values))]

    def among(*codes: int) -> tf.Tensor:
        return tf.reduce_any(orientation == codes)

    turned = tf.cond(among(5, 6, 7, 8), lambda: tf.transpose(image, [1, 0, 2]), lambda: image)
    mirrored_axes = tf.where([among(3, 4, 7, 8), among(2, 3, 6, 7)])[:, 0]
    return tf.reverse(turned, mirrored_axes)
