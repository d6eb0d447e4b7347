"""A `tf.data.Dataset` of image files gives what the files give."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from keras_ensembles import InputError
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.in_memory import plain_inputs
from keras_ensembles.data.opening import open_dataset
from keras_ensembles.data.tf_datasets import check_fixed_order


def write_photos(root, orientation=6):
    (exif := Image.Exif())[274] = orientation
    for number in range(6):
        (folder := root / "ab"[number % 2]).mkdir(exist_ok=True)
        pixels = np.random.default_rng(number).integers(0, 256, (8, 8, 3), np.uint8)
        Image.fromarray(pixels).save(folder / f"{number}.jpg", exif=exif)
    return root


def from_directory(folder, **options):
    return keras.utils.image_dataset_from_directory(folder, verbose=False, **options)


def examples(source):
    dataset = open_dataset(source, Settings())
    labels = np.array(dataset.label_texts)[dataset.train.labels].tolist()
    return np.stack(dataset.train.read_all()["images"]).tolist(), labels


def test_rotated_photos_are_read_as_their_folder_is(tmp_path):
    expected = examples(write_photos(tmp_path))
    for dataset in (
        from_directory(tmp_path),
        from_directory(tmp_path, label_mode="categorical", batch_size=None, shuffle=False),
        from_directory(tmp_path, label_mode="binary").cache().shuffle(4).prefetch(1),
    ):
        assert examples(dataset) == expected
    assert examples(from_directory(tmp_path, labels=[3, 4, 3, 4, 4, 3]))[1] == list("343443")


def test_a_pipeline_that_has_lost_the_rotation_is_refused(tmp_path):
    def scaled():
        return from_directory(tmp_path, image_size=(8, 8)).map(lambda x, y: (x / 255, y))

    write_photos(tmp_path)
    paths = tf.data.Dataset.list_files(f"{tmp_path}/*/*", shuffle=False)
    for dataset in (scaled(), paths.map(lambda x: (tf.io.decode_jpeg(tf.io.read_file(x)), 0))):
        with pytest.raises(InputError, match="without its EXIF rotation"):
            examples(dataset)
    write_photos(tmp_path, orientation=1)
    assert sorted(examples(scaled())[1]) == list("000111")


def test_rows_that_cannot_be_matched_are_refused(tmp_path):
    files = from_directory(write_photos(tmp_path))
    assert plain_inputs(files) == sorted(map(str, tmp_path.glob("*/*")))
    rows = tf.data.Dataset.from_tensor_slices(np.eye(6))
    for read, inputs in (
        (check_fixed_order, files),
        (examples, (files, list("aaabbb"))),
        (plain_inputs, rows.shuffle(6, reshuffle_each_iteration=False).batch(2)),
        (plain_inputs, rows.map(lambda x: x + tf.random.normal([6], dtype=x.dtype))),
    ):
        with pytest.raises(InputError, match="shuffle=False"):
            read(inputs)
