"""A user's own Keras model as a backbone."""

import json
import zipfile

import keras
import numpy as np
import pytest
import samples
from keras import layers

import keras_ensembles
from keras_ensembles import InputError
from keras_ensembles.config.settings import Settings
from keras_ensembles.encoders.backbones.loading import load_backbone
from keras_ensembles.encoders.backbones.sources import find_backbone

IMAGES = np.random.default_rng(0).integers(0, 256, (2, 16, 16, 3), np.uint8)


def convolutions(*first, last=(), channels=3, name=None):
    return keras.Sequential(
        [
            keras.Input((16, 16, channels)),
            *first,
            layers.Conv2D(6, 3, 2, activation="relu", name="block1_conv1"),
            layers.BatchNormalization(moving_mean_initializer="random_normal"),
            layers.Conv2D(8, 3, 2),
            layers.GlobalAveragePooling2D(),
            *last,
        ],
        name=name,
    )


def last_features(model, **settings):
    backbone = load_backbone(find_backbone(model, Settings(**settings)), 16, 16, 0)
    return backbone.compute(IMAGES)[:, -backbone.record["widths"][-1] :]


@pytest.mark.parametrize("mode", ["tf", "torch", "caffe"])
def test_a_named_preprocessing_is_that_of_keras(mode):
    model = convolutions()
    pixels = keras.applications.imagenet_utils.preprocess_input(IMAGES.astype("float32"), mode=mode)
    found = last_features(model, backbone_preprocessing=mode)
    np.testing.assert_allclose(found, model(pixels), rtol=1e-4, atol=1e-4)


def test_the_scale_is_detected_or_known_or_asked_for(caplog):
    normalization = layers.Normalization()
    normalization.adapt(IMAGES.astype("float32"))
    nested = convolutions(keras.Sequential([layers.RandomFlip(), normalization]))
    for given in (None, "0-1"):
        found = last_features(nested, backbone_preprocessing=given)
        np.testing.assert_allclose(found, nested(IMAGES, training=False), atol=1e-5)
    assert "scales its own input" in caplog.text
    assert find_backbone(convolutions(name="vgg16"), Settings()).pixel_scale == "caffe"
    assert "vgg16 is named as a network of keras.applications" in caplog.text
    for first in ([], [layers.Rescaling(2, -1)], [layers.ReLU(max_value=1)]):
        with pytest.raises(InputError, match="Pass backbone_preprocessing"):
            last_features(convolutions(*first, name="resnet50"))


def test_a_grey_classifier_gives_the_input_of_its_last_layer():
    model = convolutions(last=[layers.Dropout(0.5), layers.Dense(2, "softmax")], channels=1)
    grey = (IMAGES @ [[0.299], [0.587], [0.114]]) / 255
    expected = keras.Model(model.inputs[0], model.layers[-3].output)(grey)
    found = last_features(model, backbone_preprocessing="0-1")
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_the_identity_follows_the_weights_and_the_scale_but_not_the_layers_names():
    first, second = convolutions(), convolutions()

    def name(model, scale="tf"):
        return find_backbone(model, Settings(backbone_preprocessing=scale)).name

    assert len({name(first), name(second), name(first, "0-1")}) == 3
    second.set_weights(first.get_weights())
    assert name(first) == name(second)


def test_code_is_refused_and_never_run(tmp_path):
    class Subclass(keras.Model):
        pass

    marker = tmp_path / "ran"
    with_lambda = convolutions(layers.Lambda(lambda x, path=str(marker): (open(path, "w"), x)[1]))  # noqa: SIM115
    with_lambda.save(tmp_path / "lambda.keras")
    marker.unlink()
    with zipfile.ZipFile(tmp_path / "damaged.keras", "w") as archive:
        archive.writestr("config.json", json.dumps({}))
    for given, message in (
        (with_lambda, "Replace its Lambda"),
        (str(tmp_path / "lambda.keras"), "Replace its Lambda"),
        (convolutions(layers.Activation(lambda x: x)), "built-in Keras layers only"),
        (str(tmp_path / "damaged.keras"), "cannot be loaded"),
        (str(tmp_path / "missing.keras"), "does not exist"),
        ("model.h5", "can hold code"),
        (Subclass(), "functional model"),
        (keras.Sequential([keras.Input((4,)), layers.Dense(2)]), "maps one image"),
        (layers.Dense(2), "Received: Dense"),
    ):
        with pytest.raises(InputError, match=message):
            find_backbone(given, Settings())
    assert not marker.exists()


def test_a_run_holds_the_model_and_leaves_it_unchanged(photos, tmp_path):
    model = convolutions(layers.Rescaling(1 / 255))
    before = model.get_weights()
    trained = keras_ensembles.train(photos, tmp_path / "run", backbone=model, folds=2)
    assert model.trainable and all(map(np.array_equal, before, model.get_weights()))

    loaded = keras_ensembles.load(tmp_path / "run")
    expected = np.asarray(model(IMAGES))
    embedded = loaded.embed(IMAGES)
    cosines = np.sum(embedded * expected, axis=1) / np.linalg.norm(expected, axis=1)
    np.testing.assert_allclose(cosines, np.linalg.norm(embedded, axis=1), rtol=1e-4)
    assert loaded.predict(IMAGES).equals(trained.predict(IMAGES))
    assert loaded.heat_maps(IMAGES).max() == pytest.approx(1)
    samples.check_export(loaded, IMAGES, tmp_path)

    with pytest.raises(InputError, match="Pass it as `backbone` again"):
        keras_ensembles.train(photos, tmp_path / "run")
    model.save(tmp_path / "model.keras")
    np.testing.assert_allclose(last_features(str(tmp_path / "model.keras")), expected, atol=1e-5)
