"""The functions inside an export. They use TensorFlow's built-in operations only."""

import re
from collections.abc import Callable, Iterable

import keras
import tensorflow as tf

from keras_ensembles.data.preprocessing import ImagePreprocessing, TablePreprocessing
from keras_ensembles.inference.calibration import SMALLEST_SCORE
from keras_ensembles.inference.predictor import Predictor, call_frozen
from keras_ensembles.models.ensemble import after_preprocessing

Outputs = dict[str, tf.Tensor]
Signature = tuple[Callable[..., Outputs], list[tf.TensorSpec]]

# The EXIF entry for orientation up to its value, in either byte order.
_ORIENTATION_ENTRIES = (b"\x12\x01\x03\0\x01\0\0\0", b"\x01\x12\0\x03\0\0\0\x01\0")
_EXIF_SEARCH_BYTES = 4096


def signatures(predictor: Predictor, lite: bool) -> dict[str, Signature]:
    fitted = predictor.preprocessing
    if isinstance(fitted, TablePreprocessing):
        return {"serving_default": _table_signature(predictor, fitted)}
    return _image_signatures(predictor, fitted, lite)


def input_names(columns: Iterable[str]) -> dict[str, str]:
    """Each column's name in a signature, where only lower-case ASCII identifiers are safe."""
    names: dict[str, str] = {}
    for column in columns:
        name = re.sub(r"[^a-z0-9]+", "_", column.lower()).strip("_")
        name = name if name[:1].isalpha() else f"column_{name}".strip("_")
        while name in names.values():
            name += "_"
        names[column] = name
    return names


def _outputs(predictor: Predictor, scores: tf.Tensor) -> Outputs:
    label = tf.gather(tf.constant(predictor.class_names), tf.argmax(scores, -1, tf.int32))
    if predictor.calibration:
        if predictor.head == "softmax":
            scores = tf.math.log(tf.maximum(scores, SMALLEST_SCORE))
        scores = tf.nn.softmax(scores / predictor.calibration.temperature)
    return {"scores": scores, "label": label}


def _table_signature(predictor: Predictor, fitted: TablePreprocessing) -> Signature:
    def serve(*columns: tf.Tensor) -> Outputs:
        numbers, texts = columns[: len(fitted.numbers)], columns[len(fitted.numbers) :]
        fed = {
            f"category_{position}": tf.strings.lower(tf.strings.strip(text), "utf-8")[:, None]
            for position, text in enumerate(texts)
        }
        if numbers:
            fed["numbers"] = tf.stack(numbers, axis=1)
        return _outputs(predictor, call_frozen(predictor.model, fed))

    return serve, [
        tf.TensorSpec([None], tf.float32 if column in fitted.numbers else tf.string, name)
        for column, name in input_names(fitted.columns).items()
    ]


def _image_signatures(
    predictor: Predictor, fitted: ImagePreprocessing, lite: bool
) -> dict[str, Signature]:
    members = after_preprocessing(predictor.model)

    @tf.function(input_signature=[tf.TensorSpec([None, *fitted.shape])], autograph=False)
    def classify(resized: tf.Tensor) -> Outputs:
        scores = keras.tree.flatten(call_frozen(members, tf.round(resized)))
        return _outputs(predictor, tf.add_n(scores) / len(scores))

    def resize(images: tf.Tensor) -> tf.Tensor:
        if lite:
            return resize_by_products(tf.cast(images, tf.float32), fitted.shape)
        return tf.image.resize(images, fitted.shape[:2], antialias=True)

    def from_files(encoded_images: tf.Tensor) -> Outputs:
        return classify(
            tf.map_fn(
                lambda contents: resize(decode(contents, fitted.shape[2])),
                encoded_images,
                fn_output_signature=tf.TensorSpec(fitted.shape),
            )
        )

    pixels = tf.TensorSpec([None, None, None, fitted.shape[2]], tf.uint8, "images")
    found: dict[str, Signature] = {
        "serving_default": (lambda images: classify(resize(images)), [pixels])
    }
    if not lite:
        found["serving_bytes"] = (from_files, [tf.TensorSpec([None], tf.string, "image_bytes")])
    return found


def resize_by_products(images: tf.Tensor, shape: tuple[int, ...]) -> tf.Tensor:
    """The antialiased bilinear resize as two matrix products. TFLite has no built-in for it."""
    for axis in (1, 2):
        old, new = tf.cast(tf.shape(images)[axis], tf.float32), shape[axis - 1]
        centres = (tf.range(new, dtype=tf.float32) + 0.5) * (old / new)
        distances = tf.abs(tf.range(old)[None, :] + 0.5 - centres[:, None])
        weights = tf.nn.relu(1 - distances / tf.maximum(old / new, 1.0))
        weights /= tf.reduce_sum(weights, axis=1, keepdims=True)
        swap = [0, 3, 2, 1] if axis == 1 else [0, 1, 3, 2]
        swapped = tf.transpose(images, swap)
        rows = tf.reshape(swapped, [-1, tf.shape(swapped)[3]])
        resized = tf.matmul(rows, weights, transpose_b=True)
        images = tf.transpose(
            tf.reshape(resized, tf.concat([tf.shape(swapped)[:3], [new]], 0)), swap
        )
    return tf.reshape(images, [-1, *shape])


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
