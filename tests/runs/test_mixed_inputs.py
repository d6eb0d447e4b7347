"""Examples with several named inputs: images beside numbers, categories, text and other images."""

import base64
import importlib.util
import logging

import keras
import numpy as np
import pandas as pd
import pytest
import samples
from PIL import Image

import keras_ensembles
from keras_ensembles import InputError
from keras_ensembles.config.settings import Settings
from keras_ensembles.selection.steps import prepare

ROWS, TRAIN_ROWS = 130, 100
QUICK = {"image_size": 28, "use_names": False}
COLOURS = np.array(["red", "blue"])


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Each row has a red or a blue image, a dose, and columns that say nothing."""
    folder, random = tmp_path_factory.mktemp("mixed"), np.random.default_rng(0)
    colour, is_high = random.integers(2, size=(2, ROWS))
    for row in range(ROWS):
        pixels = random.integers(0, 120, (24, 24, 3), np.uint8)
        pixels[..., 2 * colour[row]] += 120
        Image.fromarray(pixels).save(folder / f"{row}.png")
    rows = pd.DataFrame({
        "path": [f"{row}.png" for row in range(ROWS)],
        "dose": (1 + 8 * is_high + random.normal(0, 0.5, ROWS)).round(2),
        "noise": random.normal(size=ROWS).round(2),
        "site": random.choice(["north", "south"], ROWS),
        "label": np.char.add(COLOURS[colour], np.where(is_high, " high", " low")),
    })  # fmt: skip
    rows[:TRAIN_ROWS].to_csv(folder / "train.csv", index=False)
    rows[TRAIN_ROWS:].to_csv(folder / "test.csv", index=False)
    return folder, rows.assign(path=[str(folder / name) for name in rows["path"]]), colour, is_high


@pytest.fixture(scope="module")
def run(table, backbones, tmp_path_factory):
    run_dir = tmp_path_factory.mktemp("mixed_run")
    return keras_ensembles.train(table[0] / "train.csv", run_dir, backbone=backbones[1], **QUICK)


def inputs_used(rows, **settings):
    return prepare(rows, Settings(**QUICK | settings)).source.schema.names()


def test_the_image_and_the_column_that_matters_are_used(run, table):
    metrics = run.evaluate(table[0] / "test.csv")
    assert metrics["examples"] == ROWS - TRAIN_ROWS and metrics["accuracy"] > 0.95
    assert run._run.predictor.schema.names() == ("path", "dose")
    page = keras_ensembles.write_report(run._run.directory).read_text("utf-8")
    assert "noise (no gain in cross-validation)" in page
    assert "What it looks at" in page and "Which columns matter" in page


def test_it_stops_and_names_the_columns_that_bare_images_lack(run, table, photos):
    folder, rows, *_ = table
    for inputs in (folder, folder / "0.png", list(rows["path"]), samples.pictures(1)[0]):
        with pytest.raises(InputError, match="columns path, dose"):
            run.predict(inputs)
    with pytest.raises(InputError, match="columns path, dose"):
        run.evaluate(photos)
    with pytest.raises(InputError, match=r"lacks columns.*dose"):
        run.predict(rows[["path"]])


def test_one_bad_cell_or_file_fails_only_its_row(run, table):
    rows = table[1][:4].astype({"dose": object})
    rows.loc[1, "path"], rows.loc[2, "path"], rows.loc[3, "dose"] = "absent.png", None, "much"
    found = run.predict(rows, keep_columns=["site"])
    assert found["label"][0] == rows["label"][0] and found["site"].tolist() == list(rows["site"])
    assert found["error"][0] == "" and "No such file" in found["error"][1]
    assert "'path' is empty" in found["error"][2] and "'dose'" in found["error"][3]


def test_explain_and_suggest_take_such_rows(run, table, tmp_path):
    importance = run.explain(tmp_path / "all").set_index("column")["importance"]
    assert importance["path"] > 0.5 and importance["dose"] > 0.5
    reasons = run.explain(tmp_path / "two", table[1][-2:])
    assert set(reasons["column"]) == {"dose"} and (reasons["effect"] > 0).all()
    assert len(list((tmp_path / "two").glob("*.heat.png"))) == 2
    suggested = run.suggest(table[1], 3)["input"]
    assert len(suggested) and set(suggested) <= set(table[1]["path"][TRAIN_ROWS:])


@pytest.mark.parametrize("format", ["saved_model", "onnx", "tflite"])
def test_exports_agree_with_predict(run, table, tmp_path, format):
    if format == "onnx" and not importlib.util.find_spec("tf2onnx"):
        pytest.skip("needs the onnx extra")
    samples.check_export(run, table[0] / "test.csv", tmp_path, format)


def test_the_saved_keras_model_takes_a_dictionary(run, table):
    rows = table[1][-4:]
    images = np.stack([Image.open(path) for path in rows["path"]]).astype(np.float32)
    model = keras.saving.load_model(run._run.directory / "ensemble.keras")
    scores = model({"images": images, "numbers": rows[["dose"]].to_numpy(np.float32)})
    assert np.array(run.class_names)[np.argmax(scores, axis=1)].tolist() == list(rows["label"])


def test_the_server_takes_a_table_with_its_images_or_base64_and_opens_no_path(run, table):
    folder, rows = table[0], table[1][-2:]
    names = [f"{row}.png" for row in rows.index]
    images = [("files", (name, (folder / name).read_bytes())) for name in names]
    csv = ("files", ("rows.csv", rows.to_csv(index=False)))
    records = [
        {"path": base64.b64encode(content).decode(), "dose": dose}
        for (_, (_, content)), dose in zip(images, rows["dose"], strict=True)
    ]
    with samples.served(run._run.directory) as (client, _):
        by_name = client.post("/predict", files=[csv, *images]).json()["predictions"]
        inline = client.post("/predict", json={"rows": records}).json()["predictions"]
        refused = [
            client.post("/predict", files=images),
            client.post("/predict", files=[csv]),
            client.post("/predict", json={"rows": rows.to_dict("records")}),
        ]
    assert [x["label"] for x in by_name] == [x["label"] for x in inline] == list(rows["label"])
    assert [x["input"] for x in by_name] == names
    assert [response.status_code for response in refused] == [422] * 3
    assert "path, dose" in refused[0].text and "has no file" in refused[1].text


def test_the_page_takes_an_image_and_a_number(run, table, browser):
    from selenium.webdriver.support.wait import WebDriverWait

    row = table[1].iloc[-1]
    with samples.served(run._run.directory) as (client, _):
        browser.get(str(client.base_url))
        assert "It predicts the column label, as one of these classes: " in browser.page_source
        for name in ("path", "dose"):
            browser.find_element("css selector", f"[data-column={name}]").send_keys(str(row[name]))
        browser.find_element("tag name", "button").click()
        heading = WebDriverWait(browser, 60).until(lambda x: x.find_element("tag name", "h2"))
        assert heading.text == row["label"] and browser.find_elements("css selector", "article img")


def test_useless_columns_leave_the_run_of_the_images_alone(table, tmp_path, caplog):
    rows = table[1].assign(label=COLOURS[table[2]])
    with caplog.at_level(logging.INFO, "keras_ensembles"):
        with_noise = keras_ensembles.train(rows, tmp_path / "run", **QUICK)
    assert "Inputs used: path. Cross-validation shows no gain from: dose, noise" in caplog.text
    alone = prepare(rows[["path", "label"]], Settings(**QUICK))
    assert with_noise._run.config.identity["data"] == alone.train.fingerprint
    assert with_noise.predict(table[0] / "0.png")["label"][0] == rows["label"][0]
    renamed = rows[:3].rename(columns={"path": "file"})
    assert with_noise.predict(renamed)["label"].tolist() == list(renamed["label"])


def test_a_column_that_only_changes_what_the_image_means_is_kept(table, tmp_path):
    _, rows, colour, is_high = table
    rows = rows.assign(label=np.where(colour == is_high, "same", "other"))
    ensemble = keras_ensembles.train(rows[:TRAIN_ROWS], tmp_path, **QUICK)
    assert ensemble.evaluate(rows[TRAIN_ROWS:])["accuracy"] > 0.9


def test_the_label_under_another_name_is_left_out_unless_it_is_named(table):
    rows = table[1][["path", "label"]].assign(label_code=table[1]["label"].factorize()[0])
    assert inputs_used(rows) == ("path",)
    assert inputs_used(rows, category_columns="label_code") == ("path", "label_code")


def test_settings_choose_the_inputs(table):
    assert inputs_used(table[1], ignore_columns="dose") == ("path",)
    assert inputs_used(table[1], number_columns="noise") == ("path", "dose", "noise")
    assert inputs_used(table[1], recipe="paper") == ("path",)


def test_two_images_a_text_and_a_date_in_one_example(table, tmp_path):
    _, rows, colour, _ = table
    partner = np.random.default_rng(1).permutation(ROWS)
    rows = pd.DataFrame({
        "before": rows["path"],
        "after": rows["path"].to_numpy()[partner],
        "note": samples.messages(ROWS, 0),
        "seen": pd.date_range("2024-01-01", periods=ROWS).to_numpy()[partner],
        "label": 10.0 * colour + 6 * colour[partner] + 4 * (np.arange(ROWS) % 3) + partner / 13,
    })  # fmt: skip
    ensemble = keras_ensembles.train(rows[:TRAIN_ROWS], tmp_path / "run", folds=2, **QUICK)
    assert ensemble._run.predictor.schema.names() == ("before", "after", "note", "seen")
    least_from_images = np.std(rows["label"] - 10 * colour - 6 * colour[partner])
    assert ensemble.evaluate(rows[TRAIN_ROWS:])["rmse"] < 0.85 * least_from_images

    ensemble = keras_ensembles.load(tmp_path / "run")
    ensemble.export(tmp_path / "exported")
    found = samples.run_export(ensemble, rows[-3:], tmp_path / "exported", "saved_model")
    expected = ensemble.predict(rows[-3:])["prediction"]
    np.testing.assert_allclose(found["prediction"], expected, atol=0.05)
    with pytest.raises(InputError, match="one image as the only input"):
        ensemble.distill(rows, tmp_path / "small")


def test_networks_from_scratch_are_joined_by_probes_on_the_columns(table, tmp_path):
    settings = {"model": "vgg-5-4", "members": 2, "folds": 2, "epochs": 5, "image_size": 8}
    ensemble = keras_ensembles.train(
        table[0] / "train.csv", tmp_path / "run", workers=0, **settings
    )
    assert ensemble.evaluate(table[0] / "test.csv")["accuracy"] > 0.9
    samples.check_export(ensemble, table[0] / "test.csv", tmp_path)
