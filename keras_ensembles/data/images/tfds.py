"""Image classification sets from TensorFlow Datasets."""

import dataclasses
import logging
from typing import Any

import numpy as np

from keras_ensembles.data.dataset import Dataset, Split
from keras_ensembles.data.file_types import with_file_input
from keras_ensembles.data.images.arrays import array_split
from keras_ensembles.data.images.resizing import DEFAULT_IMAGE_SIZE, Sizing, resize_images
from keras_ensembles.data.schema import IMAGE, Schema, Shape
from keras_ensembles.errors import InputError, unknown_name

_log = logging.getLogger(__name__)

_BUILDER_NAMES = {"svhn": "svhn_cropped"}


def load_tfds(name: str, data_dir: str | None, schema: Schema, sizing: Sizing) -> Dataset:
    import tensorflow_datasets as tfds

    # Otherwise TFDS asks Google Cloud about every set, which stalls a machine that is offline.
    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    builder = _find_builder(name, data_dir)
    image_key, label_key = _image_and_label_keys(name, builder.info)
    _download_and_prepare(name, builder)
    features = builder.info.features
    if "train" not in builder.info.splits:
        raise InputError(f"{name} has no train split. Choose a data set that has one.")
    declared = features[image_key].shape
    size = max(declared[:2]) if all(declared[:2]) else DEFAULT_IMAGE_SIZE
    shape = _image_shape(declared, wanted[0] if (wanted := sizing(size)) else None)
    schema = dataclasses.replace(with_file_input(schema, IMAGE), shape=schema.shape or shape)
    splits = {
        split: _open_split(builder, split, image_key, label_key, shape, schema)
        for split in ("train", "test", "validation")
        if split in builder.info.splits
    }
    # Some sets withhold their test labels, as -1.
    scorable = (
        splits[split]
        for split in ("test", "validation")
        if split in splits and splits[split].labels.min() >= 0
    )
    class_names = tuple(features[label_key].names)
    return Dataset(
        name, class_names, splits["train"], next(scorable, None), schema, size, published=True
    )


def _find_builder(name: str, data_dir: str | None) -> Any:
    import tensorflow_datasets as tfds

    try:
        return tfds.builder(_BUILDER_NAMES.get(name, name), data_dir=data_dir)
    except tfds.core.DatasetNotFoundError:
        known = ["digits", *_BUILDER_NAMES, *tfds.list_builders(with_community_datasets=False)]
        raise unknown_name("data set or path", name, known) from None
    except (ValueError, ImportError) as error:
        raise InputError(
            f"TensorFlow Datasets cannot open {name!r}: {error}. Check the name."
        ) from error


def _image_and_label_keys(name: str, info: Any) -> tuple[str, str]:
    import tensorflow_datasets as tfds

    image, label = (info.supervised_keys or ("image", "label"))[:2]
    features = dict(info.features.items()) if hasattr(info.features, "items") else {}
    if not (
        isinstance(image, str)
        and isinstance(features.get(image), tfds.features.Image)
        and isinstance(features.get(label), tfds.features.ClassLabel)
    ):
        raise InputError(f"{name} is not an image classification set. Choose one that is.")
    return image, label


def _download_and_prepare(name: str, builder: Any) -> None:
    import tensorflow_datasets as tfds

    if builder.is_prepared():
        return
    _log.warning("Downloading %s to %s.", name, builder.data_dir)
    if builder.name == "svhn_cropped":
        _log.warning("SVHN comes with a 1.2 GB `extra` split, which is fetched and never used.")
    try:
        builder.download_and_prepare(
            download_config=tfds.download.DownloadConfig(try_download_gcs=False)
        )
    except Exception as error:  # Builders raise whatever their downloader or parser does.
        raise InputError(
            f"Could not download {name} ({type(error).__name__}: {str(error)[:150]}). Prepare it "
            "with TensorFlow Datasets on a connected machine and pass that folder as --data_dir, "
            "or pass an .npz file or a folder of images as --dataset."
        ) from error


def _image_shape(declared: tuple[int | None, ...], size: int | None) -> Shape:
    height, width, channels = declared
    channels = 1 if channels == 1 else 3
    if size is None and height is not None and width is not None:
        return height, width, channels
    size = size or DEFAULT_IMAGE_SIZE
    return size, size, channels


def _open_split(
    builder: Any, split: str, image_key: str, label_key: str, shape: Shape, schema: Schema
) -> Split:
    """Streams the records twice: for the labels, then to decode the chosen images alone."""
    import tensorflow as tf
    import tensorflow_datasets as tfds

    records = builder.as_dataset(
        split=split,
        decoders={image_key: tfds.decode.SkipDecoding()},
        read_config=tfds.ReadConfig(try_autocache=False),
    )
    label_batches = records.map(lambda record: record[label_key]).batch(4096)
    labels = np.concatenate(list(label_batches.as_numpy_iterator()))
    decode = builder.info.features[image_key].decode_example

    def read(rows: np.ndarray) -> np.ndarray:
        wanted = tf.constant(np.isin(np.arange(len(labels)), rows))
        chosen = (
            records.enumerate()
            .filter(lambda row, _: wanted[row])
            .map(lambda _, record: tf.image.convert_image_dtype(decode(record[image_key]), "uint8"))
        )
        images = np.empty((len(rows), *shape), np.uint8)
        for position, image in enumerate(chosen.as_numpy_iterator()):
            images[position] = resize_images(image[..., : 3 if image.shape[-1] > 2 else 1], shape)
        return images

    return array_split(labels, read, schema)
