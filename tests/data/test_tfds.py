"""The real TFDS builders, fed small generated files in the official formats."""

import io
import json
import tarfile
from unittest import mock

import numpy as np
import pytest
import samples
import scipy.io
import tensorflow_datasets as tfds
from PIL import Image

TINY = ["--recipe=paper", "--members=1", "--epochs=1", "--samples_per_class=1", "--workers=0"]


def trains_and_evaluates(cli, tmp_path, *flags):
    run_dir = tmp_path / "run"
    status, _, errors = cli(
        "train", *TINY, *flags, f"--data_dir={tmp_path}", f"--run_dir={run_dir}"
    )
    assert status == 0, errors
    metrics = json.loads((run_dir / "metrics.json").read_text())
    again = json.loads(cli("evaluate", f"--run_dir={run_dir}", "--json")[1])
    assert again["accuracy"] == metrics["accuracy"]
    return json.loads((run_dir / "config.json").read_text()), metrics, errors


def test_svhn(cli, tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (32, 32, 3, 20), np.uint8)
    scipy.io.savemat(tmp_path / "a.mat", {"X": images, "y": np.arange(20)[:, None] % 10 + 1})
    files = dict.fromkeys(("train", "test", "extra"), tmp_path / "a.mat")
    with mock.patch.object(tfds.download.DownloadManager, "download", return_value=files):
        config, metrics, errors = trains_and_evaluates(
            cli, tmp_path, "--dataset=svhn", "--model=vgg-5-2"
        )
    assert "1.2 GB" in errors
    assert (len(config["class_names"]), metrics["examples"]) == (10, 20)


def test_stanford_dogs(cli, tmp_path):
    names = [f"n{breed:08}-breed{breed}/n{breed:08}_{i}" for breed in range(120) for i in (0, 1)]
    jpeg = io.BytesIO()
    Image.fromarray(samples.picture(0, 0, (20, 30))).save(jpeg, "JPEG")
    box = "<xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax>"
    with tarfile.open(tmp_path / "images.tar", "w") as archive:
        for name in names:
            entry = tarfile.TarInfo(f"Images/{name}.jpg")
            entry.size = len(jpeg.getvalue())
            archive.addfile(entry, io.BytesIO(jpeg.getvalue()))
            note = tmp_path / "Annotation" / name
            note.parent.mkdir(parents=True, exist_ok=True)
            size = "<size><width>30</width><height>20</height></size>"
            note.write_text(
                f"<annotation>{size}<object><bndbox>{box}</bndbox></object></annotation>"
            )
    (lists := tmp_path / "lists").mkdir()
    for split, part in (("train", names[::2]), ("test", names[1:20:2])):
        column = np.array([[f"{name}.jpg"] for name in part], object)
        scipy.io.savemat(
            lists / f"{split}_list.mat", {"file_list": column, "annotation_list": column}
        )
    manager = tfds.download.DownloadManager
    with (
        mock.patch.object(manager, "download", return_value=tmp_path / "images.tar"),
        mock.patch.object(
            manager, "download_and_extract", return_value=(lists, tmp_path / "Annotation")
        ),
    ):
        config, metrics, _ = trains_and_evaluates(
            cli, tmp_path, "--dataset=stanford_dogs", "--model=vgg-9-1"
        )
    assert (len(config["class_names"]), metrics["examples"]) == (120, 10)
    assert config["identity"]["crop"] * config["preprocessing"]["shape"][0] == 224


def test_a_failed_download_says_how_to_supply_the_data(cli, tmp_path):
    manager, failure = tfds.download.DownloadManager, ConnectionError("no route")
    with mock.patch.object(manager, "download_and_extract", side_effect=failure):
        status, _, errors = cli(
            "train", "--dataset=cifar10", f"--data_dir={tmp_path}", f"--run_dir={tmp_path}/run"
        )
    assert status == 2 and "Could not download cifar10" in errors and "--data_dir" in errors


@pytest.mark.parametrize(("name", "message"), [("cifar1O", "'cifar10'"), ("iris", "not an image")])
def test_unusable_names(cli, tmp_path, name, message):
    status, _, errors = cli(
        "train", f"--dataset={name}", f"--data_dir={tmp_path}", f"--run_dir={tmp_path}/run"
    )
    assert status == 2 and message in errors
