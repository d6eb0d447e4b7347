"""A backbone stays only if it earns its place, or fits within `--max_size`."""

import json

import numpy as np
import pytest
import samples

import keras_ensembles
from keras_ensembles import InputError
from keras_ensembles.config.settings import Settings
from keras_ensembles.encoders.backbones import loading
from keras_ensembles.encoders.backbones.frozen_backbone import FrozenBackbone
from keras_ensembles.selection.export_size import quantized_size
from keras_ensembles.selection.steps import prepare

pytestmark = pytest.mark.usefixtures("no_augmented_duplicates")


@pytest.fixture
def only_useful(backbones, monkeypatch, tmp_path):
    """Replaces the features: those of the named backbones tell the class, and others are noise."""
    monkeypatch.setattr(loading, "DEFAULT_BACKBONES", list(map(str, backbones)))
    monkeypatch.setenv("KERAS_ENSEMBLES_CACHE", str(tmp_path))

    def replace(*names):
        def compute(backbone, images):
            width, rows = sum(backbone.record["widths"]), []
            for image in images:
                random = np.random.default_rng([1, int(image.sum()), width])
                signal = np.arange(width) % 3 == round(image[..., 0].mean() / 100)
                rows.append(random.normal(size=width) + 0.9 * signal * (backbone.name in names))
            return np.array(rows, np.float32)

        monkeypatch.setattr(FrozenBackbone, "compute", compute)

    return replace


def chosen(per_class, **settings):
    labels = np.arange(3 * per_class) % 3
    images = np.random.default_rng(0).integers(0, 256, (len(labels), 32, 32, 3), np.uint8)
    images[..., 0] = 100 * labels[:, None, None]
    data = prepare((images, labels), Settings(image_size=32, **settings))
    return {block.source for block in data.preprocessor.blocks}


def test_a_backbone_that_adds_nothing_is_dropped_unless_it_was_named(only_useful, backbones):
    only_useful("dinov2-small")
    assert chosen(50) == {"mobilenetv3-large", "dinov2-small"}
    assert len(chosen(50, backbone=backbones)) == 3
    assert len(chosen(26)) == 3  # There are too few examples to tell.


@pytest.mark.parametrize("useful", ["siglip-base", "dinov2-small"])
def test_the_zero_shot_backbone_stays_only_for_a_clear_gain(only_useful, useful):
    only_useful(useful)
    assert ("siglip-base" in chosen(20)) == (useful == "siglip-base")


def test_max_size_keeps_the_best_backbones_that_fit(only_useful, monkeypatch):
    only_useful("convnext-tiny")
    target = "keras_ensembles.selection.backbone_dropping.quantized_size"
    monkeypatch.setattr(target, lambda backbones, *_: 20e6 * len(backbones))
    assert chosen(26, max_size="30 mb") == {"convnext-tiny"}
    with pytest.raises(InputError, match=r"smallest run of these settings takes 20\.0 MB"):
        chosen(26, max_size="10MB")
    with pytest.raises(InputError, match="written as 30MB"):
        Settings(max_size="30")


def test_the_size_estimate_is_an_upper_bound(pretrained_run, tmp_path):
    ensemble = keras_ensembles.load(pretrained_run)
    ensemble.export(tmp_path / "small.tflite", "tflite", quantize=True)
    backbones = ensemble._run.predictor.preprocessor.encoders[0].backbones
    assert (tmp_path / "small.tflite").stat().st_size <= quantized_size(backbones, 3, 36)


def test_siglip_reads_large_images_at_its_own_size(tmp_path):
    photos = samples.write_class_folders(tmp_path / "photos", 3, size=(240, 240))
    for _ in range(2):  # The second call resumes the run.
        ensemble = keras_ensembles.train(photos, tmp_path / "run", use_names=True)
    config = json.loads((tmp_path / "run" / "config.json").read_text())
    assert all(name.endswith("px of 224") for name in config["identity"]["backbones"])
    assert ensemble.evaluate(photos)["examples_in_training"] == 9
