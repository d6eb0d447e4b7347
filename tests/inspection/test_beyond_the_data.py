"""Odd inputs, shifted batches, shortcuts, and what `evaluate` and `explain` say of them."""

import numpy as np
import pandas as pd
import pytest
import samples
from PIL import Image

import keras_ensembles

SHIFTED = "differ from the training data"


def houses(rows, seed):
    table = samples.houses(rows, seed)
    labels = np.where(table.pop("price") > 240_000, "dear", "cheap")
    return table.assign(label=labels)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("houses")
    houses(300, 0).to_csv(folder / "old.csv", index=False)
    return keras_ensembles.train(folder / "old.csv", folder / "run", networks=False)


def test_a_note_names_the_odd_column_and_its_row_is_never_accepted(run):
    rows = pd.DataFrame({"area": [180, 3000, 180, None], "age": 30, "town": "Bath"})
    rows.loc[2, "town"] = "Oslo"
    found = run.predict(rows, min_accuracy=0.8)
    assert [("area" in note, "town" in note) for note in found["note"]] == [
        (False, False), (True, False), (False, True), (True, False)
    ]  # fmt: skip
    assert found["accept"].tolist() == [True, False, False, False]
    assert found["unfamiliar"].tolist() == [False, True, True, True]


def test_another_unit_is_reported_and_other_shares_of_the_classes_are_not(run, caplog):
    for seed in range(1, 6):
        pool = houses(1000, seed)
        run.predict(pool[:100])
        run.predict(pool[pool["label"] == "dear"][:100])
    assert SHIFTED not in caplog.text
    for factor in (10.76, 0.3):
        caplog.clear()
        run.predict(pool[:100].assign(area=pool["area"] * factor))
        assert SHIFTED in caplog.text and "column 'area' is mostly" in caplog.text


def test_darker_images_are_reported(pretrained_run, caplog):
    ensemble, images = keras_ensembles.load(pretrained_run), samples.pictures(20, 500)[0]
    ensemble.predict(images)
    assert SHIFTED not in caplog.text
    ensemble.predict(images // 3)
    assert SHIFTED in caplog.text and "darker" in caplog.text


def test_evaluate_names_what_was_trained_on_and_a_result_that_contradicts_the_estimate(run):
    found = run.evaluate(pd.concat([houses(300, 0)[:10], houses(150, 1)], ignore_index=True))
    assert len(found["trained_on"]) == 10 and found["examples"] == 150
    assert not found["contradicts_estimate"] and not found["shifted"]
    assert np.sum(found["confusion_matrix"]) == 150
    low, high = found["per_class"]["dear"]["recall_interval"]
    assert low < found["per_class"]["dear"]["recall"] < high
    new = houses(150, 1)
    found = run.evaluate(new.assign(area=new["area"] * 10.76))
    assert found["contradicts_estimate"] and found["shifted"]


def test_one_row_is_explained_by_the_column_that_decides_it(run, tmp_path, caplog):
    reasons = run.explain(tmp_path, pd.DataFrame({"area": [300], "age": 30, "town": "Ayr"}))
    assert reasons["column"][0] == "area" and "train" not in caplog.text


def test_a_leaking_column_is_named(run, tmp_path):
    table = houses(120, 0)
    table.insert(0, "tax", np.where(table["label"] == "dear", 900, 100) + np.arange(120) % 50)
    table.to_csv(tmp_path / "a.csv", index=False)
    (found,) = keras_ensembles.train(tmp_path / "a.csv", tmp_path / "run", networks=False).metrics[
        "shortcuts"
    ]
    assert "'tax'" in found and not run.metrics["shortcuts"]


def test_a_class_that_its_images_size_gives_away_is_named(cli, pretrained_run, tmp_path):
    folder = samples.write_class_folders(tmp_path / "photos", size=(32, 32), names="abc")
    for path in (folder / "b").iterdir():
        Image.open(path).resize((48, 48)).save(path)
    status, output, errors = cli("train", f"--dataset={folder}", f"--run_dir={tmp_path / 'run'}")
    assert status == 0 and "size alone nearly gives 'b' away" in output + errors
    assert not keras_ensembles.load(pretrained_run).metrics["shortcuts"]
