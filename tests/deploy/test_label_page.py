"""The `label` command in a process of its own, and its page in a real browser."""

import contextlib
import re
import subprocess
import sys

import httpx
import numpy as np
import pandas as pd
import pytest
import samples
from PIL import Image
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

import keras_ensembles
from keras_ensembles.config.settings import Settings
from keras_ensembles.runs.labelling.label_file import LabelFile
from keras_ensembles.runs.labelling.session import Session
from keras_ensembles.runs.labelling.zero_shot import ZeroShotClassifier
from keras_ensembles.runs.pool import Pool

pytest.importorskip("fastapi")
CLASSES = ["<b>checks", "bars", "rings & <img src=x>"]


@contextlib.contextmanager
def labelling(*flags):
    """Gives the page's address, and kills the command afterwards."""
    command = [sys.executable, "-m", "keras_ensembles", "label", "--port=0", *flags]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            found = (re.search(r"http://[\d.]+:\d+", line) for line in process.stdout)
            yield next(filter(None, found))[0]
        finally:
            process.kill()


def test_labels_by_mouse_and_keys_survive_a_kill_and_train(browser, backbones, tmp_path):
    (folder := tmp_path / "new").mkdir()
    for row, pixels in enumerate(samples.pictures(15, size=(24, 24))[0]):
        Image.fromarray(pixels).save(folder / f"=<i>{row % 3}-{row}.png")
    (folder / "broken.png").write_text("no image")
    output = tmp_path / "labels.csv"
    flags = f"--inputs={folder}", f"--output={output}", f"--backbone={backbones[1]}"

    def find(selector):
        return browser.find_element("css selector", selector)

    def saved(count):
        WebDriverWait(browser, 60, 0.02).until(
            lambda _: find("#saved").text == f"{count} of 46 saved" and find("figure")
        )
        return pd.read_csv(output) if output.exists() else None

    def truth():
        return int(re.search(r"<i>(\d)", browser.switch_to.active_element.text)[1])

    with labelling(*flags, f"--classes={','.join(CLASSES[:2])}") as address:
        browser.get(address)
        saved(0)
        find("#name").send_keys(CLASSES[2], Keys.ENTER)
        WebDriverWait(browser, 10).until(lambda _: CLASSES[2] in find("#keys").text)
        Select(find("figure select")).select_by_visible_text(CLASSES[truth()])
        assert len(saved(1)) == 1
        ActionChains(browser).send_keys("s1").perform()
        saved(2)
        ActionChains(browser).send_keys("uu").perform()
        WebDriverWait(browser, 10).until(
            lambda _: len(browser.find_elements("css selector", "#grid figure")) == 19
        )
        assert len(saved(1)) == 1
        for count in range(2, 21):
            ActionChains(browser).send_keys(str(truth() + 1)).perform()
            saved(count)
        group = int(find(".accept").text.split()[1])
        find(".accept").click()
        saved(20 + group)
        find("#undo").click()
        saved(20)
        assert not browser.find_elements("css selector", "b, i, img[src=x]")
        assert "broken.png" in find("#reading").text and "right, held out" in find("#accuracy").text
        with httpx.Client(base_url=address, trust_env=False) as client:
            assert (
                client.post("/undo", headers={"Origin": "http://other.example"}).status_code == 403
            )
            assert client.get("/state", headers={"Host": "other.example"}).status_code == 403
            assert [client.get(f"/picture/{n}").status_code for n in (0, -1, 46)] == [200, 404, 404]
    with labelling(*flags) as address:
        browser.get(address)
        table = saved(20)
    assert table["label"].tolist() == [
        CLASSES[int(path.split("<i>")[1][0])] for path in table["path"]
    ]
    trained = keras_ensembles.train(output, tmp_path / "run", image_size=32)
    assert set(trained.class_names) == set(CLASSES)


def test_the_names_give_the_first_guesses(photos, tmp_path):
    pool = Pool(photos, Settings(image_size=32))
    pool.read(list(range(len(pool))))
    session = Session(pool, LabelFile(tmp_path / "labels.csv", pool), ["card", "rain"])
    assert ZeroShotClassifier.applies(pool, session.classes) and not ZeroShotClassifier.applies(
        pool, ["0", "1"]
    )
    session.zero_shot = ZeroShotClassifier(pool, Settings())
    before = session.state()
    assert before["guessing"] and {tile["guess"] for tile in before["grid"]} == {None}
    session.update_zero_shot_guesses()
    after = session.state()
    assert [tile["id"] for tile in after["grid"]] == [tile["id"] for tile in before["grid"]]
    assert not after["guessing"] and {tile["guess"] for tile in after["grid"]} <= {"card", "rain"}
    assert not after["saved"]


def test_rows_are_labelled_and_a_wrong_label_is_doubted(tmp_path):
    truths = (table := samples.plants()).pop("label").replace("None", "moss")
    table.to_csv(tmp_path / "rows.csv", index=False)
    pool, output = Pool(tmp_path / "rows.csv", Settings()), tmp_path / "labels.csv"
    pool.read(list(range(90)))
    session = Session(pool, LabelFile(output, pool), sorted(set(truths)))
    for _ in range(2):
        session.set_labels({tile["id"]: truths[tile["id"]] for tile in session.state()["grid"]})
    state = session.state()
    assert np.mean([tile["guess"] == truths[tile["id"]] for tile in state["grid"]]) > 0.9
    session.set_labels({2: "007"})
    assert session.state()["doubted"][0]["id"] == 2
    session.undo()
    assert len(LabelFile(output, pool).by_row()) == 40
    assert keras_ensembles.train(output, tmp_path / "run", networks=False).metrics["accuracy"] > 0.9
    with pytest.raises(keras_ensembles.InputError, match="something else"):
        LabelFile(tmp_path / "rows.csv", pool)
    with pytest.raises(keras_ensembles.InputError, match="formula"):
        session.add_class("=1+1")


def test_without_a_run_the_first_picks_cover_every_class(cli, photos, tmp_path):
    assert (
        cli("suggest", f"--inputs={photos}", "--count=9", f"--output={tmp_path / 'a.csv'}")[0] == 0
    )
    picks = pd.read_csv(tmp_path / "a.csv")["input"]
    assert picks.nunique() == 9 and len({name.split("/")[-2] for name in picks}) == 3
