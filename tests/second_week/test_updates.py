import json
import shutil

import numpy as np
import onnx
import pandas as pd
import pytest
import samples

import keras_ensembles
from keras_ensembles import InputError
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.opening import open_dataset

QUICK = {"networks": False, "folds": 3}


def labels_of(dataset):
    return [dataset.label_texts[x] for x in dataset.train.labels]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A run, and its update with a new class on a new soil and with two corrected labels."""
    folder, old = (
        tmp_path_factory.mktemp("updates"),
        samples.plants(45).rename(columns={"label": "kind"}),
    )
    old.to_csv(folder / "old.csv", index=False)
    moss = samples.plants(15, seed=1).assign(label="moss", soil="rock")
    moss["Height (cm)"] = np.linspace(400, 470, 15)
    corrected = old[1:3].drop(columns="kind").assign(label="007")
    pd.concat([moss, corrected]).to_csv(folder / "new.csv", index=False)
    first = keras_ensembles.train(folder / "old.csv", folder / "a", label_column="kind", **QUICK)
    return folder, first, first.update(folder / "new.csv", folder / "b")


def test_an_update_learns_a_class_and_corrects_labels(runs):
    folder, old, new = runs
    result = keras_ensembles.load(folder / "b").metrics["update"]
    assert (result["verdict"], result["examples"], result["new_classes"]) == (
        "better",
        60,
        ["moss"],
    )
    assert (result["added_examples"], result["corrected_labels"]) == (15, 2)
    assert (result["by_class"]["moss"]["before"], result["by_class"]["moss"]["after"]) == (0, 1)
    assert result["after"] == pytest.approx(new.metrics["accuracy"])
    assert {"input": "line 2 of new", "label": "moss"}.items() <= next(
        x for x in result["changed"] if x["input"] == "line 2 of new"
    ).items()
    assert (old.parent, new.parent) == (None, old.version) and new.version != old.version
    # The new values are no longer out of range.
    assert not new.predict(folder / "new.csv")["note"].str.contains("soil|Height").any()


def test_compare_needs_no_data_set_nor_even_the_data(runs, tmp_path):
    folder, old, new = runs
    table = keras_ensembles.compare([new, old])
    assert table["verdict"].tolist() == ["level", "worse"] and table["examples"][0] == 60
    assert table["accuracy"][1] == pytest.approx(new.metrics["update"]["before"])
    (folder / "old.csv").rename(tmp_path / "old.csv")
    try:
        assert keras_ensembles.compare([old, new])["examples"][0] == 45
        with pytest.raises(InputError, match="43 of the run's 45 examples are no longer"):
            old.update(folder / "new.csv", tmp_path / "c")
    finally:
        (tmp_path / "old.csv").rename(folder / "old.csv")


def test_an_unknown_class_or_tag_is_a_mistake(runs, tmp_path):
    table = samples.plants(12, seed=7).replace({"fern": "moss"}).rename(columns={"label": "kind"})
    metrics = runs[1].evaluate(table, output=tmp_path / "page.html", costs={("007", "None"): 3})
    assert metrics["unknown_classes"] == ["moss"] and metrics["per_class"]["moss"]["recall"] == 0
    assert metrics["accuracy"] == np.mean(runs[1].predict(table)["label"] == table["kind"])
    assert metrics["mean_cost"] >= 1 / 3
    with pytest.raises(InputError, match="does not know"):
        runs[1].evaluate(table.assign(kind=table["soil"]))


def test_the_version_is_in_an_export_and_stable_for_an_earlier_release(runs, tmp_path):
    runs[2].export(tmp_path / "model.onnx", "onnx")
    carried = {x.key: x.value for x in onnx.load(tmp_path / "model.onnx").metadata_props}
    assert (carried["version"], carried["parent"]) == (runs[2].version, runs[1].version)
    assert json.loads((runs[0] / "b/config.json").read_text())["version"] == runs[2].version

    stored = next((samples.ROOT / "tests/fixtures/version_4").rglob("config.json")).parent
    copy = shutil.copytree(stored, tmp_path / "copy")
    assert keras_ensembles.load(stored).version == keras_ensembles.load(copy).version


def test_folders_and_arrays_are_joined_and_a_moved_photo_takes_its_new_label(tmp_path):
    first = samples.write_class_folders(tmp_path / "a", 2, names="xyz")
    (tmp_path / "b" / "w").mkdir(parents=True)
    shutil.copy(first / "x" / "000.png", tmp_path / "b" / "w" / "renamed.png")
    joined = open_dataset(f"{first},{tmp_path / 'b'}", Settings())
    assert labels_of(joined) == list("wxyyzz")

    mixed = open_dataset([first, (samples.pictures(1, 50, (20, 20))[0], list("uuv"))], Settings())
    assert labels_of(mixed) == list("xxyyzzuuv")
    assert {x.shape for x in mixed.train.read_all()["images"]} == {(16, 16, 3)}


def test_rows_that_repeat_by_chance_stay_and_a_subject_spans_its_sources():
    random = np.random.default_rng(0)
    tables = [
        pd.DataFrame({name: random.choice(list("abc"), 60) for name in ("x", "y", "label")})
        for _ in range(2)
    ]
    assert labels_of(open_dataset(tables, Settings())) == pd.concat(tables)["label"].tolist()

    visits = [samples.plants(30, x).assign(patient_id=[f"p{i}" for i in range(30)]) for x in (0, 1)]
    groups = open_dataset(visits, Settings()).train.groups
    assert len(set(groups)) == 30 and (groups[:30] == groups[30:]).all()
    with pytest.raises(InputError, match="lacks the column 'patient_id'"):
        open_dataset([visits[0], samples.plants(9, 2)], Settings(group_column="patient_id"))
