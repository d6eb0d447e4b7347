"""Anomaly runs, patch members and heat maps, on striped tiles with small defects."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import samples
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import keras_ensembles
from keras_ensembles import InputError
from keras_ensembles.data.images.duplicates import duplicate_groups, without_common_products
from keras_ensembles.encoders.backbones import loading
from keras_ensembles.encoders.backbones.checkpoints import find_checkpoint
from keras_ensembles.encoders.backbones.loading import load_backbone
from keras_ensembles.encoders.backbones.patch_detectors import NearestCentre
from keras_ensembles.encoders.backbones.patch_features import LAST, POOLED, Mixture, PatchNetwork
from keras_ensembles.encoders.backbones.patch_layout import PatchLayout
from keras_ensembles.evaluation.outlines import find_masks
from keras_ensembles.exports.formats import FORMATS
from keras_ensembles.prediction.heat_maps import _sharpened
from keras_ensembles.selection import patch_fitting, patches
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
    assert "in 100 good examples" in keras_ensembles.write_report(anomaly_run).read_text("utf-8")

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
        text = browser.find_element("css selector", "article").text
        assert "where the threshold is" in text and "blue frame" in text and "trust" not in text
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
    refuses(
        "which of a, b holds",
        samples.write_tiles(tmp_path / "ab", {"a": 3, "b": 3}),
        target="anomaly",
    )
    refuses("--target=anomaly is for images", table_file, target="anomaly")
    refuses("--false_alarms is for --target=anomaly", new_tiles, false_alarms=0.1)
    refuses("needs dinov2-small", new_tiles, patches=True)
    ensemble = keras_ensembles.load(anomaly_run)
    with pytest.raises(InputError, match="which of a, b holds the good"):
        ensemble.evaluate(samples.write_tiles(tmp_path / "two", {"a": 1, "b": 1}))
    with pytest.raises(InputError, match=samples.as_keywords("Leave out --coverage")):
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
    assert ensemble._run.predictor.schema.shape == (336, 336, 3)
    assert "are already stored" in cli("train", *where)[1]
    assert "patches was True, now False" in cli("train", *where, "--nopatches")[2]


def test_the_layers_compute_the_features_that_training_used(backbones):
    layout, checkpoint = PatchLayout(4, 9, zoom=2), find_checkpoint(str(backbones[2]))
    backbone = load_backbone(checkpoint, layout.shape[:2], layout.whole_size, 0)
    network = PatchNetwork(backbone, checkpoint, layout, 4)
    images = np.stack([samples.tile(seed, size=252)[0][:112] for seed in range(6)])
    tokens = network.tokens(images)
    detectors = [x.type.fit(tokens[x.tokens], np.arange(6), 0) for x in network.kinds]
    distances = network.distances(detectors, tokens)
    mixture = Mixture(*np.array([(x.mean(), 0.1 / x.std()) for x in distances]).T)
    expected = np.hstack([tokens[POOLED], *network.patch_blocks(distances, tokens[LAST], mixture)])
    patched = network.with_patch_layers(detectors, mixture, 0.1)
    for outputs in (patched.compute(images), np.hstack(patched.model(images.astype("f")))):
        np.testing.assert_allclose(outputs, expected, atol=0.03)


@given(st.integers(1, 40), st.integers(1, 40), st.integers(2, 4))
def test_the_tiles_hold_every_patch_in_its_place(rows, columns, zoom):
    layout = PatchLayout(rows, columns, zoom)
    numbers = np.arange(np.prod(layout.grid)).reshape(layout.grid)
    pixels, (spans, places) = numbers.repeat(14, 0).repeat(14, 1), layout.tiles()
    assert (
        np.stack([pixels[x][::14, ::14] for x in spans]).ravel()[places] == numbers.ravel()
    ).all()


@pytest.mark.parametrize(
    ("sizes", "layout"),
    [
        ([(1920, 2560)] * 24, (21, 28, 4)),
        ([(1250, 500)] * 80, (38, 15, 2)),
        ([(3000, 3000)] * 2000, (24, 24, 1)),  # These would not fit into memory.
        ([(200, 300), (400, 200)] * 9, (24, 24, 1)),
    ],
)
def test_the_layout_follows_the_images(sizes, layout):
    assert PatchLayout.for_images(np.array(sizes), 336, may_zoom=True) == layout


def sheet(seed, has_pit=False):
    """Returns a wide, mottled image, and the mask of any pit in it."""
    random, mask = np.random.default_rng(seed), np.zeros((240, 640), bool)
    top, left = random.integers(20, 210), random.integers(20, 610)
    mask[top : top + 6, left : left + 6] = has_pit
    pixels = random.normal(160, 3, (240, 640, 3)) + random.normal(0, 4)
    return np.where(mask[..., None], 20, pixels).astype(np.uint8), mask


def test_tiny_pits_in_large_images_are_outlined(backbones, tmp_path, monkeypatch, cli):
    monkeypatch.setattr(patches, "PATCH_IMAGE_SIZE", 98)
    for folder, seeds in {
        "train/good": range(20),
        "test/good": range(20, 24),
        "test/pit": range(24, 28),
    }.items():
        for seed in seeds:
            image, mask = sheet(seed, folder == "test/pit")
            for name, pixels in (
                (f"{folder}/{seed % 20}", image),
                (f"ground_truth/pit/{seed % 20}_mask", mask),
            ):
                if pixels.any():
                    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
                    Image.fromarray(pixels).save(tmp_path / f"{name}.png")
    ensemble = keras_ensembles.train(
        tmp_path / "train/good", tmp_path / "run", target="anomaly", backbone=backbones[2]
    )
    assert "whole and in" in str(ensemble.plan.resolution) and "pixels across" in str(ensemble.plan)
    where = (
        f"--run_dir={tmp_path}/run",
        f"--inputs={tmp_path}/test/pit",
        f"--output={tmp_path}/a.csv",
    )
    for _ in range(2):  # The command may replace its own masks.
        assert cli("predict", *where, f"--masks={tmp_path}/found")[0] == 0
    found = pd.read_csv(tmp_path / "a.csv")
    images, masks = zip(*(sheet(seed, True) for seed in range(24, 28)), strict=True)
    for row, truth in zip(found.itertuples(), masks, strict=True):
        left, top, right, bottom = json.loads(row.regions)[0]
        assert row.anomalous and truth[top:bottom, left:right].sum() > 18 and right - left < 100
        mask = np.asarray(Image.open(row.mask)) > 0
        assert mask.shape == truth.shape and mask[truth].any() and mask.mean() < 0.05
    assert "is not as" in cli("predict", *where, f"--masks={tmp_path}/test/pit")[2]

    metrics = ensemble.evaluate(tmp_path / "test", output=tmp_path / "page.html")
    assert (metrics["masks"], metrics["recall"]) == (4, 1) and metrics["peak_on_defect"] >= 0.75
    assert (
        "Defects found" in (tmp_path / "page.html").read_text("utf-8")
        and not metrics["contradicts_estimate"]
    )
    for format in ("onnx", "tflite"):
        ensemble.export(tmp_path / format, format)
        outputs = ensemble_export(format, tmp_path / format)(images=np.stack(images))
        np.testing.assert_allclose(outputs["anomaly_score"], found["anomaly_score"], rtol=0.02)
        assert outputs["anomaly_map"].shape == (4, 240, 640)
        for anomaly_map, path in zip(outputs["anomaly_map"], found["mask"], strict=True):
            assert np.asarray(Image.open(path)).flat[anomaly_map.argmax()]


def ensemble_export(format, path):
    return FORMATS[format].load(path)["serving_default"]


def test_a_mask_belongs_to_the_image_of_its_name_and_class(tmp_path):
    names = ["test/cut/0", "test/hole/0", "test/good/0", "test/hole/7", "test/hole/8"]
    masks = ["ground_truth/cut/0_mask", "ground_truth/hole/0_mask", "masks/7", "test/hole/8_gt"]
    for name in names + masks:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / f"{name}.png").touch()
    found = find_masks([tmp_path / f"{name}.png" for name in names])
    assert found == {row: tmp_path / f"{x}.png" for row, x in zip((0, 1, 3, 4), masks, strict=True)}


def test_real_defects_are_scored_and_an_odd_good_image_is_named(backbones, tmp_path):
    root = samples.write_tiles(tmp_path / "set", {"good": 30, "spot": 6})
    odd = samples.tile(99)[0]
    odd[40:70, 40:70] = np.random.default_rng(0).integers(0, 256, (30, 30, 3))
    Image.fromarray(odd).save(root / "good/odd.png")
    ensemble = keras_ensembles.train(
        root, tmp_path / "run", target="anomaly", backbone=backbones[2], image_size=112
    )
    assert ensemble.metrics["anomalies"] == 6 and ensemble.metrics["roc_auc"] > 0.8
    assert ensemble.metrics["outliers"][0].endswith("odd.png")


def test_a_failed_camera_is_anomalous(anomaly_run):
    frames = [np.full((112, 112, 3), value, np.uint8) for value in (0, 128, 255)]
    assert (
        keras_ensembles.load(anomaly_run)
        .predict([*frames, samples.tile(0)[0] // 16])["anomalous"]
        .all()
    )


def test_no_centre_shows_a_single_image_or_subject():
    tokens = np.random.default_rng(0).normal(size=(10, 50, 8)) * 0.1 + np.eye(8)[0]
    tokens[:3, :25] = tokens[:3, :25] - np.eye(8)[0] + np.eye(8)[1]
    tokens /= np.linalg.norm(tokens, axis=-1, keepdims=True)
    assert NearestCentre.fit(tokens, np.arange(10), 0, count=8).centres[:, 1].max() > 0.9
    assert (
        NearestCentre.fit(tokens, np.maximum(np.arange(10), 2), 0, count=8).centres[:, 1].max()
        < 0.5
    )


@given(st.integers(19, 300), st.sampled_from([0.05, 0.1, 0.3]))
def test_the_threshold_gives_about_the_rate_that_was_asked_for(count, rate):
    # A new good image is equally likely to fall into each of the gaps between the scores.
    gaps = np.arange(count + 1) - 0.5
    share = np.mean(gaps > GoodScores(np.arange(count)).threshold(rate))
    assert share == pytest.approx(rate, abs=1 / count)
    with_outlier = GoodScores.fit(np.append(np.arange(count), 100.0 * count), None)
    assert with_outlier.threshold(rate) < count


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
