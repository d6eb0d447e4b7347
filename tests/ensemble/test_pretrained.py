import hashlib
import json
import shutil

import huggingface_hub
import made_up_weights
import numpy as np
import pytest
import samples
from PIL import Image

import keras_ensembles
from keras_ensembles import InputError
from keras_ensembles.encoders.backbones import encoder as encoder
from keras_ensembles.encoders.backbones import loading
from keras_ensembles.encoders.backbones.checkpoints import find_checkpoint
from keras_ensembles.encoders.backbones.frozen_backbone import FrozenBackbone


def test_a_run_needs_neither_weights_nor_cache_afterwards(cli, photos, tmp_path, monkeypatch):
    weights = made_up_weights.write(tmp_path / "weights", made_up_weights.convnext)
    digest = hashlib.sha256((weights / "model.safetensors").read_bytes()).hexdigest()
    monkeypatch.setenv("KERAS_ENSEMBLES_CACHE", str(tmp_path / "cache"))
    where = f"--dataset={photos}", f"--run_dir={tmp_path}/run", "--image_size=32"
    status, _, errors = cli("train", *where, "--recipe=pretrained", f"--backbone={weights}")
    assert status == 0, errors
    assert "3 are already stored" in cli("train", *where)[1]
    shutil.rmtree(weights), shutil.rmtree(tmp_path / "cache")

    new = samples.write_class_folders(tmp_path / "new", 10, first_seed=500, size=(23, 40))
    ensemble = keras_ensembles.load(tmp_path / "run")
    assert len(ensemble.predict(new)) == 30 and not (tmp_path / "cache").exists()
    assert ensemble.evaluate(new)["accuracy"] > 0.55  # Random features, and three classes.
    config = json.loads((tmp_path / "run" / "config.json").read_text())
    assert config["preprocessing"]["backbones"][0]["sha256"] == digest


def test_the_saved_model_alone_gives_the_same_predictions(pretrained_run):
    ensemble, (images, labels) = keras_ensembles.load(pretrained_run), samples.pictures(5, 500)
    found = ensemble.predict(images)
    scores = np.asarray(ensemble.model(images.astype("float32")))
    np.testing.assert_allclose(scores.sum(axis=1), 1, atol=1e-5)
    assert [ensemble.class_names[at] for at in scores.argmax(-1)] == found["label"].tolist()
    assert np.mean(found["label"] == np.array(samples.CLASS_NAMES)[labels]) > 0.55
    kinds = ensemble.metrics["member_kinds"]
    assert len(kinds) == len(ensemble.members) == len(ensemble.metrics["member_accuracies"]) == 6
    assert sum(kind["weight"] for kind in kinds) == pytest.approx(1)
    assert len(ensemble.predict(images[..., 0])) == 15  # Grey.
    assert ensemble.predict(np.zeros((1, 9, 9, 3), np.uint8))["unfamiliar"].all()
    assert "all last layers" in keras_ensembles.write_report(pretrained_run).read_text("utf-8")


def test_only_new_images_get_their_features_computed(backbones, tmp_path, monkeypatch):
    counts, compute = [], FrozenBackbone.compute

    def counting(backbone, images):
        counts.append(len(images))
        return compute(backbone, images)

    monkeypatch.setattr(FrozenBackbone, "compute", counting)
    monkeypatch.setattr("keras_ensembles.fitting.report_data._example_heat_maps", lambda *given: {})
    folder = samples.write_class_folders(tmp_path / "set", 4, first_seed=7000, names="abc")
    settings = {"backbone": backbones[0], "image_size": 32}
    keras_ensembles.train(folder, tmp_path / "first", **settings)
    assert sum(counts) == 12
    Image.fromarray(samples.picture(0, 7999)).save(folder / "a" / "more.png")
    keras_ensembles.train(folder, tmp_path / "second", **settings)
    assert sum(counts) == 13


def test_a_damaged_cache_costs_only_time(backbones, photos, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("KERAS_ENSEMBLES_CACHE", str(tmp_path))
    (tmp_path / "features-1.sqlite").write_text("no database" * 20)
    ensemble = keras_ensembles.train(photos, tmp_path / "run", backbone=backbones[0], image_size=32)
    assert ensemble.metrics["examples"] == 36 and caplog.text.count("started afresh") == 1
    assert (tmp_path / "features-1.sqlite").read_bytes().startswith(b"SQLite")


def test_other_weights_are_another_run(pretrained_run, photos, tmp_path):
    shutil.copytree(pretrained_run, tmp_path / "run")
    other = made_up_weights.write(tmp_path / "weights", made_up_weights.convnext, seed=1)
    with pytest.raises(InputError, match="backbones was"):
        keras_ensembles.train(photos, tmp_path / "run", backbone=other, image_size=32)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"backbone": "convnext-tine"}, "Did you mean 'convnext-tiny'"),
        ({"backbone": "cut"}, "missing or damaged"),
        ({"epochs": 3}, "trains no network. Leave out --epochs"),
        ({"recipe": "tuned", "backbone": "cut"}, "--backbone is for --recipe=pretrained"),
    ],
)
def test_mistakes_come_before_any_work(backbones, tmp_path, monkeypatch, settings, message):
    def no_network(*_, **__):
        raise ConnectionError

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", no_network)
    (tmp_path / "cut").write_bytes((backbones[0] / "model.safetensors").read_bytes()[:-9])
    with pytest.raises(InputError, match=samples.as_keywords(message)):
        keras_ensembles.train("no/such/folder/", "run", **{"recipe": "pretrained"} | settings)
    assert not (tmp_path / "run").exists()


def test_a_damaged_download_is_named(backbones, monkeypatch):
    path = str(backbones[1] / "model.safetensors")
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: path)
    with pytest.raises(InputError, match=f"damaged. Delete {path}"):
        find_checkpoint("convnext-tiny")


def test_a_table_is_refused(table_file, backbones, tmp_path):
    with pytest.raises(InputError, match="is for images"):
        keras_ensembles.train(table_file, tmp_path, backbone=backbones[0])


def test_it_is_the_default_for_a_folder_and_a_failed_download_stops_it(
    cli, tmp_path, monkeypatch, backbones
):
    photos = samples.write_class_folders(tmp_path / "photos", 5, size=(24, 24))
    where = f"--dataset={photos}", f"--run_dir={tmp_path}/run"
    monkeypatch.setattr(loading, "DEFAULT_BACKBONES", ["convnext-tiny"])
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **__: 1 / 0)
    status, _, errors = cli("train", *where)
    assert status == 2 and "division by zero" in errors and "--recipe=tuned" in errors
    assert not (tmp_path / "run").exists()
    monkeypatch.setattr(loading, "DEFAULT_BACKBONES", [str(backbones[1])])
    status, output, errors = cli("train", *where)
    assert status == 0 and "pretrained recipe" in output and "90% sets" in output, errors


@pytest.mark.downloads
def test_real_weights_learn_cifar_10_from_five_images_per_class(tmp_path):
    with np.load(samples.real_data("cifar10.npz")) as stored:
        images, labels = stored["x_train"], stored["y_train"]
    try:
        find_checkpoint("convnext-tiny")
    except InputError as error:
        pytest.skip(str(error))
    rows = np.array([np.flatnonzero(labels == label)[:11] for label in range(10)])
    seen, unseen = ((images[part.ravel()], labels[part.ravel()]) for part in np.hsplit(rows, [5]))
    ensemble = keras_ensembles.train(seen, tmp_path, backbone="convnext-tiny")
    assert ensemble.evaluate(unseen)["accuracy"] > 0.7
