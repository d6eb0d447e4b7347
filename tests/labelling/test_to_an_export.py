"""Goes in a browser from unlabelled inputs to an export that gives the page's predictions.

Each worker process has to import TensorFlow, so only the cancelled job gets one. With
KERAS_ENSEMBLES_TEST_ALL_PROCESSES set, every job does.
"""

import os
import re
import shutil

import httpx
import numpy as np
import pandas as pd
import pytest
import samples
import tensorflow as tf
from label_page import CLASSES, Command, true_class, write_photos
from PIL import Image
from selenium.webdriver import Keys

from keras_ensembles.web.labelling import worker

SECONDS = 600


class JobInThisProcess:
    is_running = False

    def __init__(self, request, on_result):
        self.state = {"task": (task := request.pop("task")), "status": "done", "warnings": []}
        on_result(worker._TASKS[task](lambda **_: None, **request))

    def cancel(self):
        pass


def spare_the_process(monkeypatch):
    if not os.environ.get("KERAS_ENSEMBLES_TEST_ALL_PROCESSES"):
        monkeypatch.setattr("keras_ensembles.web.labelling.trainer.Job", JobInThisProcess)


def train(page):
    page.go("train")
    page.click("#start-training", twice=True)
    page.wait(lambda: re.search("is trained|failed", page.text("#training")), SECONDS)
    assert "in 100 new examples will be labelled correctly" in page.text("#headline")
    assert page.text("#advice").startswith("More labels") and not page.text("#alerts")
    report = httpx.get(page.find("#report").get_property("href"), trust_env=False)
    assert "How good is it" in report.text


def predict(page, selector, keys):
    """Returns the class and the confidence that the page shows for one input."""
    page.browser.switch_to.frame(page.find("#try"))
    page.wait(lambda: page.find_all(f".embedded {selector}"))[0].send_keys(keys)
    label = page.wait(lambda: page.text("article h2"))
    confidence = page.find("meter").get_property("value")
    page.browser.switch_to.default_content()
    return label, confidence


def download(page, downloads, folder):
    archive = downloads / "saved_model.zip"
    megabytes = int(re.search(r"(\d+) MB", page.text("#download-size"))[1])
    page.click("[data-format=saved_model]")
    page.wait(lambda: re.search("is ready|failed", page.text("#exporting")), SECONDS)
    assert "is ready" in page.text("#exporting")
    page.wait(lambda: list(downloads.iterdir()) == [archive] and archive.stat().st_size)
    assert archive.stat().st_size / 1e6 == pytest.approx(megabytes, rel=0.3, abs=2)
    shutil.unpack_archive(archive, folder)
    archive.unlink()
    return tf.saved_model.load(folder / "saved_model")


def check_same(outputs, label, confidence):
    assert outputs["label"].numpy()[0].decode() == label
    assert outputs["confidence"].numpy()[0] == pytest.approx(confidence, abs=0.01)


def test_from_a_folder(page, backbones, output, downloads, tmp_path, monkeypatch):
    folder = write_photos(tmp_path / "new", 24)
    (folder / "broken.png").write_text("no image")
    settings = {
        "backbone": backbones[1],
        "image_size": 32,
        "use_names": False,
        "folds": 2,
        "workers": 0,
    }
    with Command(folder, output, **settings) as command:
        page.open(command.url)
        page.find("#new-class").send_keys(*(name + Keys.ENTER for name in CLASSES))
        page.ready()
        page.go("train")
        page.click("#start-training")
        page.wait(lambda: "at least two classes" in page.text("#alerts"))
        page.click("#alerts button")
        page.go("label")
        assert "broken.png" in page.text("#reading")
        page.label_batch(lambda tile: true_class(tile["name"]))
        page.settle()
        # A labelled photo that has since been deleted does not stop the training.
        (folder / page.tiles()[0]["name"]).unlink()

        page.go("train")
        page.click("#start-training")
        page.wait(lambda: "…" in page.text("#training"))
        page.click("#cancel-training")
        page.wait(lambda: "cancelled. There is no model" in page.text("#training"))
        spare_the_process(monkeypatch)
        train(page)
        Image.fromarray(pixels := samples.picture(1, 500, (24, 24))).save(tmp_path / "a.png")
        label, confidence = predict(page, "#files", str(tmp_path / "a.png"))
        model = download(page, downloads, tmp_path / "taken")
        page.press("u")
        page.wait(lambda: "labels have changed" in page.text("#training"))
    assert label == "bars"
    check_same(model.signatures["serving_default"](images=pixels[np.newaxis]), label, confidence)


def test_from_a_table_of_texts(page, sentence_encoder, output, downloads, tmp_path, monkeypatch):
    spare_the_process(monkeypatch)
    texts, words = [f"@help {text}" for text in samples.messages(40, 0)], ["card", "rain", "room"]
    pd.DataFrame({"message": texts}).to_csv(table := tmp_path / "messages.csv", index=False)
    settings = {"text_encoder": str(sentence_encoder), "networks": False, "folds": 2, "workers": 0}
    with Command(table, output, words, text_columns=["message"], **settings) as command:
        page.open(command.url)
        page.label_batch(lambda tile: texts.index(tile["text"]) % 3)
        train(page)
        text = "@help why is my room not very"
        label, confidence = predict(page, "form textarea", text + Keys.ENTER)
        model = download(page, downloads, tmp_path / "taken")
    assert set(pd.read_csv(output)["message"]) <= set(texts) and label == "room"
    outputs = model.signatures["serving_default"](message=tf.constant([text]))
    check_same(outputs, label, confidence)
