"""The objects that people hold in Python, as inputs of every method."""

import keras
import numpy as np
import pandas as pd
import pytest
import samples
import tensorflow as tf
from PIL import Image

import keras_ensembles
from keras_ensembles import InputError
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.opening import open_dataset


@pytest.fixture(scope="module")
def ensemble(image_run):
    return keras_ensembles.load(image_run)


@pytest.fixture(scope="module")
def new_photos(tmp_path_factory):
    return samples.write_class_folders(tmp_path_factory.mktemp("new"), 3, first_seed=500)


def from_directory(folder, **options):
    return keras.utils.image_dataset_from_directory(
        folder, image_size=(16, 16), batch_size=4, verbose=False, **options
    )


def test_every_form_of_the_same_images_gives_the_same_predictions(ensemble, new_photos):
    paths = sorted(new_photos.glob("*/*.png"))
    expected = ensemble.predict(new_photos)["confidence"]
    pillow = [Image.open(path) for path in paths]
    arrays = np.stack(pillow)
    for inputs in (
        pd.DataFrame({"file": paths}, index=range(9, 0, -1)),
        pd.Series(map(str, paths)),
        np.array(paths, str),
        iter(paths),
        [*paths[:4], *pillow[4:]],
        tf.constant(arrays),
        tf.data.Dataset.from_tensor_slices(arrays),
        from_directory(new_photos, shuffle=False),
        from_directory(new_photos),
    ):
        np.testing.assert_allclose(ensemble.predict(inputs)["confidence"], expected, atol=1e-5)
    for one in (pillow[0], arrays[0]):
        assert ensemble.predict(one)["confidence"].tolist() == pytest.approx([expected[0]])


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGBA", "CMYK", "YCbCr", "HSV", "I", "F"])
def test_a_pillow_image_of_any_mode_is_read_as_it_looks(mode, ensemble):
    image = Image.fromarray(samples.picture(1, 0))
    image = (image.convert("L") if mode == "F" else image).convert(mode)
    found, expected = (ensemble.embed([x]) for x in (image, np.asarray(image.convert("RGB"))))
    np.testing.assert_allclose(found, expected, atol=0.02)


def test_every_labelled_form_is_scored_alike(ensemble, new_photos):
    paths = sorted(new_photos.glob("*/*.png"))
    labels = [path.parent.name for path in paths]
    expected = ensemble.evaluate(new_photos)["log_loss"]
    for dataset in (
        pd.DataFrame({"file": paths, "label": labels}),
        (paths, labels),
        (pd.Series([Image.open(path) for path in paths]), pd.Series(labels)),
        from_directory(new_photos),
        from_directory(new_photos, label_mode="categorical"),
    ):
        assert ensemble.evaluate(dataset)["log_loss"] == pytest.approx(expected, abs=1e-5)


def test_a_shuffled_data_set_is_read_in_one_order_so_that_a_run_resumes(new_photos):
    first, second = (open_dataset(from_directory(new_photos), Settings()) for _ in range(2))
    assert set(first.label_texts) == {path.name for path in new_photos.iterdir()}
    images = (np.stack(x.train.read_all()["images"]) for x in (first, second))
    assert np.array_equal(*images) and np.array_equal(first.train.labels, second.train.labels)


def test_lists_of_texts_and_data_sets_of_rows(tmp_path):
    texts, labels = samples.messages(30, 0), np.arange(30) % 3
    classifier = keras_ensembles.DeepEnsembleClassifier(folds=2, text_encoder="none")
    assert classifier.fit(texts, labels).score(samples.messages(9, 1), labels[:9]) == 1
    assert len(keras_ensembles.suggest(texts, 4, text_columns=["text"], text_encoder="none")) == 4
    slices, rows = tf.data.Dataset.from_tensor_slices, np.random.default_rng(0).random((30, 2))
    for inputs, kinds in (
        (texts, ["text"]),
        (rows, ["number", "number"]),
        ({"size": rows[:, 0], "town": ["Ayr", "Ely"] * 15}, ["number", "category"]),
    ):
        for dataset in slices((inputs, labels)), slices((inputs, labels)).batch(7):
            opened = open_dataset(dataset, Settings())
            assert [column.kind for column in opened.schema.columns] == kinds
            assert np.array_equal(opened.train.labels, labels)


def test_unusable_objects_get_a_clear_error(ensemble):
    images = samples.pictures(1)[0]
    for inputs, message in (
        (tf.data.Dataset.from_tensor_slices(images).repeat(), "no end"),
        (pd.DataFrame({"image": [Image.fromarray(images[0])]}), "holds pixels"),
        ([], "no inputs"),
        (None, "Received: NoneType"),
    ):
        with pytest.raises(InputError, match=message):
            ensemble.predict(inputs)
    with pytest.raises(InputError, match="Pass the labels too"):
        ensemble.evaluate(tf.data.Dataset.from_tensor_slices(images))
