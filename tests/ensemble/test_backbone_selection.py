"""A backbone stays only if it earns its place, or fits within `--max_size`."""

import io
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import samples

import keras_ensembles
from keras_ensembles import InputError
from keras_ensembles.config.backbones import BACKBONES
from keras_ensembles.config.settings import Settings
from keras_ensembles.encoders.backbones import loading
from keras_ensembles.encoders.backbones.checkpoints import find_checkpoint
from keras_ensembles.encoders.backbones.frozen_backbone import FrozenBackbone
from keras_ensembles.encoders.backbones.partial_downloads import tensors_hash
from keras_ensembles.selection.backbone_trials import BackboneTrials
from keras_ensembles.selection.export_size import quantized_size
from keras_ensembles.selection.steps import prepare

pytestmark = pytest.mark.usefixtures("no_augmented_duplicates")


@pytest.fixture
def only_useful(backbones, monkeypatch, tmp_path):
    """Replaces the features: those of the named backbones tell the class, and others are noise."""
    monkeypatch.setattr(loading, "DEFAULT_BACKBONES", list(map(str, backbones)))
    monkeypatch.setenv("KERAS_ENSEMBLES_CACHE", str(tmp_path))

    def use(*names, strength=0.9):
        def compute(backbone, images):
            width, rows = sum(backbone.record["widths"]), []
            for image in images:
                random = np.random.default_rng([1, int(image.sum()), width])
                signal = np.arange(width) % 3 == round(image[..., 0].mean() / 100)
                rows.append(
                    random.normal(size=width) + strength * signal * (backbone.name in names)
                )
            return np.array(rows, np.float32)

        monkeypatch.setattr(FrozenBackbone, "compute", compute)

    return use


def chosen(per_class, **settings):
    labels = np.arange(3 * per_class) % 3
    images = np.random.default_rng(0).integers(0, 256, (len(labels), 32, 32, 3), np.uint8)
    images[..., 0] = 100 * labels[:, None, None]
    data = prepare((images, labels), Settings(image_size=32, **settings))
    return {block.source for block in data.preprocessor.blocks}


def test_a_backbone_that_adds_nothing_is_dropped_unless_it_was_named(only_useful, backbones):
    only_useful("dinov2-small")
    assert chosen(200) == {"mobilenetv3-large", "dinov2-small"}
    assert len(chosen(50, backbone=backbones)) == 3


@pytest.mark.parametrize("per_class", [10, 30, 210])
def test_the_large_backbone_is_kept_at_every_size_where_it_gains(only_useful, per_class):
    only_useful("siglip-base")
    assert "siglip-base" in chosen(per_class)
    assert chosen(per_class, preset="fast") == {"mobilenetv3-large"}


def test_an_easy_set_skips_the_large_backbone(only_useful, monkeypatch):
    only_useful("dinov2-small", strength=5)
    loaded, load = [], BackboneTrials.load
    monkeypatch.setattr(BackboneTrials, "load", lambda *x: loaded.append(x[1]) or load(*x))
    assert "dinov2-small" in chosen(20) and "siglip-base" not in loaded and loaded


def test_without_a_network_the_run_goes_on_without_it(only_useful, monkeypatch, caplog):
    only_useful()
    monkeypatch.setattr(loading, "DEFAULT_LARGE_BACKBONE", "siglip2-base")
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr("huggingface_hub.HfFileSystem", lambda: 1 / 0)
    assert "siglip2-base" not in chosen(10) and "without its most accurate" in caplog.text


def test_where_only_the_names_cannot_be_fetched_the_backbone_stays(
    only_useful, monkeypatch, caplog
):
    def fail(*_):
        raise keras_ensembles.InputError("There is no network.")

    only_useful("siglip-base")
    monkeypatch.setattr("keras_ensembles.selection.backbones.class_name_embeddings", fail)
    monkeypatch.setattr("keras_ensembles.planning.recipes.pretrained.are_words", lambda _: True)
    assert "siglip-base" in chosen(10) and "without the class names" in caplog.text
    with pytest.raises(keras_ensembles.InputError, match="no network"):
        chosen(10, use_names=True)


def test_only_the_needed_tensors_are_downloaded(zero_shot_checkpoint, monkeypatch, tmp_path):
    whole, read = find_checkpoint(str(zero_shot_checkpoint)), []

    class Remote(io.BytesIO):
        def read(self, size):
            read.append(size)
            return super().read(size)

    hub = SimpleNamespace(open=lambda *_, **__: Remote(whole.path.read_bytes()))
    parts = tuple(map(tensors_hash, (whole.weights(), whole.text_weights())))
    monkeypatch.setitem(BACKBONES, "siglip2-base", replace(BACKBONES["siglip2-base"], parts=parts))
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr("huggingface_hub.HfFileSystem", lambda: hub)
    monkeypatch.setenv("KERAS_ENSEMBLES_CACHE", str(tmp_path))
    partial = find_checkpoint("siglip2-base")
    assert sum(read[2:]) == sum(x.nbytes for x in whole.weights().values())
    assert partial.weights().keys() == whole.weights().keys()
    assert partial.text_weights().keys() == whole.text_weights().keys()
    np.testing.assert_array_equal(partial.token_embeddings([5, 2]), whole.token_embeddings([5, 2]))
    partial.path.write_bytes(partial.path.read_bytes()[:-4] + b"oops")
    with pytest.raises(InputError, match="is damaged"):
        partial.weights()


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
    assert ensemble.plan.image_size.value == ensemble.plan.backbones.value["siglip-base"] == 224
    assert ensemble.evaluate(photos)["examples_in_training"] == 9


@pytest.mark.downloads  # It needs the real names, though not their weights.
def test_the_fast_preset_has_its_own_image_sizes():
    def planned(**settings):
        return loading.planned_backbones(Settings(preset="fast", **settings))

    assert planned() == {"mobilenetv3-large": 224, "convnext-tiny": 128}
    assert planned(image_size=64) == {"mobilenetv3-large": 64, "convnext-tiny": 64}
    assert planned(patches=True) == planned() | {"dinov2-small": 336}
    assert planned(backbone=["mobilenetv3-large"]) == {"mobilenetv3-large": 160}
