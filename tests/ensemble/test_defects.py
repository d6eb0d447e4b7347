"""Anomaly runs, patch members and heat maps, on striped tiles with small defects."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import samples
from hypothesis import given
from hypothesis import strategies as st

import keras_ensembles
from keras_ensembles import InputError
from keras_ensembles.data.images.duplicates import duplicate_groups, without_common_products
from keras_ensembles.encoders.backbones import loading
from keras_ensembles.encoders.backbones.checkpoints import find_checkpoint
from keras_ensembles.encoders.backbones.loading import load_backbone
from keras_ensembles.encoders.backbones.patch_features import (
    PatchTokens,
    fit_centres,
    patch_features,
    with_patch_layers,
)
from keras_ensembles.prediction.heat_maps import _sharpened
from keras_ensembles.selection import patch_fitting
from keras_ensembles.targets.anomaly import GoodScores

pytestmark = pytest.mark.usefixtures("no_augmented_duplicates")


@pytest.fixture(scope="module")
def new_tiles(tmp_path_factory):
    counts = {"OK": 40, "spot": 10, "scratch": 10}
    return samples.write_tiles(tmp_path_factory.mktemp("new_tiles"), counts, 1000)


@pytest.fixture(scope="module")
def anomaly_run(tmp_path_factory, backbones):
    root = samples.write_tiles(tmp_path_factory.mktemp("tiles"), {"line 3": 40})
    keras_ensembles.train(
        root / "line 3", root / "run", target="anomaly", backbone=backbones[2], image_size=112
    )
    return root / "run"


def test_good_images_alone_find_defects_and_show_where(anomaly_run, new_tiles, cli, tmp_path):
    where = f"--run_dir={anomaly_run}", f"--dataset={new_tiles}", f"--output={tmp_path}/page.html"
    metrics = json.loads(cli("evaluate", *where, "--json")[1])
    assert metrics["roc_auc"] > 0.95 and metrics["recall"] > 0.5 and metrics["anomalies"] == 20
    assert metrics["false_alarm_rate_interval"][0] < 0.05 and not metrics["contradicts_estimate"]
    assert "--false_alarms=0.025" in (tmp_path / "page.html").read_text("utf-8")
    assert "in 100 good images" in keras_ensembles.write_report(anomaly_run).read_text("utf-8")

    ensemble = keras_ensembles.load(anomaly_run)
    images, places = zip(*(samples.tile(seed, "spot") for seed in range(500, 508)), strict=True)
    maps = ensemble.heat_maps(list(images))
    assert maps.shape == (8, 112, 112) and maps.min() >= 0 and maps.max() <= 1 + 1e-6
    peaks = np.array([np.unravel_index(x.argmax(), x.shape) for x in maps]) / 112
    assert np.abs(peaks - places).max() < 0.12

    noise = np.random.default_rng(0).integers(0, 256, (1, 112, 112, 3), np.uint8)
    assert ensemble.predict(noise)["anomalous"].all()  # It is unusual all over.
    default, loose = (ensemble.predict(new_tiles / "OK", false_alarms=x) for x in (None, 0.5))
    assert list(default)[:3] == ["input", "anomaly_score", "anomalous"]
    assert default["anomalous"].mean() < 0.2 < 0.25 < loose["anomalous"].mean() < 0.75


@pytest.mark.parametrize("format", ["saved_model", "tflite", "onnx"])
def test_exports_flag_what_predict_flags(anomaly_run, new_tiles, tmp_path, format):
    pytest.importorskip("tf2onnx" if format == "onnx" else "tensorflow")
    ensemble = keras_ensembles.load(anomaly_run)
    ensemble.export(tmp_path / "export", format, false_alarms=0.3)
    found = samples.run_export(ensemble, new_tiles, tmp_path / "export", format)
    expected = ensemble.predict(new_tiles, false_alarms=0.3)
    np.testing.assert_allclose(found["anomaly_score"], expected["anomaly_score"], atol=1e-4)
    assert np.array(found["anomalous"]).tolist() == expected["anomalous"].tolist()


def test_a_heat_map_peaks_on_a_crack_that_is_narrower_than_a_patch():
    grid, image = np.zeros((8, 8)), np.full((112, 112, 1), 128, np.uint8)
    grid[3, 3] = 0.6  # This patch covers the pixels from 42 to 55.
    image[:, 52:54] = 60
    image[:, 100:102] = 0  # An edge that good images have too must stay cool.
    heat = _sharpened(grid, image)
    assert np.unravel_index(heat.argmax(), heat.shape)[1] in (52, 53)
    assert heat.max() == pytest.approx(0.6) and heat[:, 90:].max() < 0.01
    assert not _sharpened(0 * grid, image).any()


def test_the_page_shows_the_verdict_and_a_heat_map(anomaly_run, new_tiles, browser):
    with samples.served(anomaly_run) as (client, _):
        browser.implicitly_wait(30)
        browser.get(str(client.base_url))
        browser.find_element("id", "files").send_keys(str(next((new_tiles / "spot").iterdir())))
        assert browser.find_element("css selector", "article h2").text == "Anomalous"
        heat_map = browser.find_element("css selector", "img[alt='Heat map']")
        assert heat_map.get_attribute("src").startswith("data:image/jpeg")


def test_an_anomaly_run_resumes_without_its_flag(anomaly_run, tmp_path):
    shutil.copytree(anomaly_run, tmp_path / "run")
    again = keras_ensembles.train(anomaly_run.parent / "line 3", tmp_path / "run", image_size=112)
    assert again.metrics["threshold"] == keras_ensembles.load(anomaly_run).metrics["threshold"]


def test_good_images_may_be_arrays_or_a_table_without_labels(new_tiles, tmp_path):
    images = [samples.tile(seed, size=56)[0] for seed in range(8)]
    ensemble = keras_ensembles.train(images, tmp_path / "arrays", target="anomaly", image_size=56)
    assert ensemble.metrics["false_alarms"] == pytest.approx(1 / 9)  # 8 images allow no less.
    paths = sorted((new_tiles / "OK").iterdir())[:8]
    pd.DataFrame({"file": paths}).to_csv(tmp_path / "good.csv", index=False)
    with pytest.raises(InputError, match=r"0\.01 needs 99"):
        keras_ensembles.train(
            tmp_path / "good.csv", tmp_path / "table", target="anomaly", false_alarms=0.01
        )


def test_mistakes_name_their_cause(anomaly_run, new_tiles, table_file, tmp_path):
    def refuses(message, source, **settings):
        with pytest.raises(InputError, match=samples.as_keywords(message)):
            keras_ensembles.train(source, tmp_path / "run", **settings)

    refuses("--target=anomaly", new_tiles / "OK")
    refuses("--target=anomaly", samples.write_tiles(tmp_path / "one", {"good": 6}))
    refuses("has the classes OK, scratch, spot", new_tiles, target="anomaly")
    refuses("--target=anomaly is for images", table_file, target="anomaly")
    refuses("--false_alarms is for --target=anomaly", new_tiles, false_alarms=0.1)
    refuses("needs dinov2-small", new_tiles, patches=True)
    ensemble = keras_ensembles.load(anomaly_run)
    with pytest.raises(InputError, match="which of a, b holds the good"):
        ensemble.evaluate(samples.write_tiles(tmp_path / "two", {"a": 1, "b": 1}))
    with pytest.raises(InputError, match="Leave out --coverage"):
        ensemble.predict(new_tiles, coverage=0.9)


def test_patch_members_join_by_themselves_and_find_the_good_class(
    backbones, tmp_path, monkeypatch, cli
):
    monkeypatch.setattr(loading, "DEFAULT_BACKBONES", [str(backbones[0]), str(backbones[2])])
    monkeypatch.setattr(patch_fitting, "_SAMPLE_SIZE", 30)
    counts = {"scratch": 14, "sound": 12, "spot": 14}
    samples.write_tiles(tmp_path / "set" / "train", counts, size=200)
    samples.write_tiles(tmp_path / "set" / "test", dict.fromkeys(counts, 5), 1000, size=200)
    where = f"--dataset={tmp_path}/set", f"--run_dir={tmp_path}/run"
    status, output, errors = cli("train", *where)
    assert status == 0 and "the images of 'sound' do not have" in output, errors
    ensemble = keras_ensembles.load(tmp_path / "run")
    assert ensemble.metrics["accuracy"] > 0.9
    assert ensemble.evaluate()["accuracy"] == ensemble.metrics["accuracy"]
    assert ensemble._run.predictor.schema.shape == (224, 224, 3)
    assert "are already stored" in cli("train", *where)[1]
    assert "patches was True, now False" in cli("train", *where, "--nopatches")[2]


def test_the_layers_compute_the_features_that_training_used(backbones):
    backbone = load_backbone(find_checkpoint(str(backbones[2])), 112, 112, 0)
    images = np.stack([samples.tile(seed)[0] for seed in range(6)])
    tokens = PatchTokens.from_maps(backbone.activations(images).maps)
    centres = fit_centres(tokens.compared, np.arange(6), seed=0)
    expected, patched = patch_features(tokens, centres), with_patch_layers(backbone, centres, 0.1)
    for outputs in (patched.compute(images), np.hstack(patched.model(images.astype("f")))):
        np.testing.assert_allclose(outputs[:, -expected.shape[1] :], expected, atol=3e-3)


def test_no_centre_shows_a_single_image_or_subject():
    tokens = np.random.default_rng(0).normal(size=(10, 50, 8)) * 0.1 + np.eye(8)[0]
    tokens[:3, :25] = tokens[:3, :25] - np.eye(8)[0] + np.eye(8)[1]
    tokens /= np.linalg.norm(tokens, axis=-1, keepdims=True)
    assert fit_centres(tokens, np.arange(10), 0, count=8)[:, 1].max() > 0.9
    assert fit_centres(tokens, np.maximum(np.arange(10), 2), 0, count=8)[:, 1].max() < 0.5


@given(st.integers(19, 300), st.sampled_from([0.05, 0.1, 0.3]))
def test_the_threshold_keeps_the_expected_false_alarms_within_the_rate(count, rate):
    # A new good image is equally likely to fall into each of the gaps between the scores.
    gaps = np.arange(count + 1) - 0.5
    share = np.mean(gaps > GoodScores(np.arange(count)).threshold(rate))
    assert rate / 3 < share <= rate + 1e-9


def test_an_ordinary_run_heats_the_part_that_decides(backbones, tmp_path):
    def marked(seed):
        image = np.random.default_rng(seed).integers(100, 140, (64, 64, 3), np.uint8)
        top, left = 32 * (seed // 2 % 2), 32 * (seed // 4 % 2)
        image[top : top + 32, left : left + 32, seed % 2] = 255
        return image

    images = np.stack([marked(seed) for seed in range(32)])
    ensemble = keras_ensembles.train(
        (images[:24], np.arange(24) % 2), tmp_path, backbone=backbones[1:], image_size=64
    )
    maps = ensemble.heat_maps(images[24:])
    size = maps.shape[1] // 2
    quadrants = maps.reshape(8, 2, size, 2, size).mean(axis=(2, 4)).reshape(8, 4).argmax(axis=1)
    assert quadrants.tolist() == [2 * (seed // 2 % 2) + seed // 4 % 2 for seed in range(24, 32)]


@pytest.mark.parametrize("classes", [1, 2])
def test_one_product_under_a_fixed_camera_is_not_a_set_of_duplicates(classes):
    noise = np.random.default_rng(0).integers(0, 4, (12, 112, 112, 3), np.uint8)
    images = samples.tile(0)[0] + noise
    images[-1] = images[1]
    groups = duplicate_groups(images)
    assert len(set(groups)) == 1
    groups = without_common_products(groups, images, np.arange(12) % classes, train_size=12)
    assert groups.tolist() == [*range(11), 1]
