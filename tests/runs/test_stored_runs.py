"""Folders written by earlier releases must keep opening. Never regenerate one: add another."""

import json
import shutil

import keras
import numpy as np
import pandas as pd
import pytest
import samples

import keras_ensembles
from keras_ensembles import InputError

FIXTURES = samples.ROOT / "tests" / "fixtures"


@pytest.fixture
def stored(tmp_path, monkeypatch):
    shutil.copytree(FIXTURES / "version_1", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(("kind", "inputs"), [("images", "images.npz"), ("table", "table.csv")])
def test_a_stored_run_predicts_reports_resumes_and_grows(cli, stored, kind, inputs):
    expected = pd.read_csv(f"{kind}-predictions.csv", dtype={"label": str}, keep_default_na=False)
    found = keras_ensembles.load(kind).predict(inputs)
    assert found["label"].tolist() == expected["label"].tolist()
    for column in ("confidence", "unfamiliarity"):
        np.testing.assert_allclose(found[column], expected[column], rtol=1e-3)
    assert keras_ensembles.write_report(kind).stat().st_size > 10_000
    status, output, errors = cli("train", f"--flagfile={kind}.cfg")
    assert status == 0 and "2 are already stored" in output, errors
    status, output, errors = cli("train", f"--flagfile={kind}.cfg", "--members=3")
    assert status == 0 and "2 are already stored" in output, errors
    assert len(keras_ensembles.load(kind).members) == 3


def test_a_stored_study_is_found_finished(cli, stored):
    status, output, errors = cli("study", "--flagfile=study.cfg")
    assert status == 0 and "0 members to train" in output, errors
    assert pd.read_csv("study/tiny.csv")["status"].tolist() == ["measured"]


def test_a_stored_run_keeps_its_reading_and_its_folds(cli, tmp_path):
    """Its rows have copies, two spellings of a label, a minus sign and a far-out value."""
    shutil.copytree(FIXTURES / "version_1_untidy", tmp_path, dirs_exist_ok=True)
    where = f"--dataset={tmp_path}/table.csv", "--model=mlp-1-4", "--folds=2", "--epochs=5"
    status, output, errors = cli("train", *where, f"--run_dir={tmp_path}/run", "--members=3")
    assert status == 0 and "2 are already stored" in output and "earlier rules" in output, errors
    assert keras_ensembles.load(tmp_path / "run").class_names == ("0", "1", "1.0")
    assert cli("train", *where, f"--run_dir={tmp_path}/run", "--members=3")[0] == 0
    assert cli("train", *where, f"--run_dir={tmp_path}/new", "--members=2")[0] == 0
    assert keras_ensembles.load(tmp_path / "new").class_names == ("0", "1")


def test_a_stored_run_knows_its_training_examples(stored):
    assert keras_ensembles.load("table").evaluate("table.csv")["examples_in_training"] == 18


@pytest.mark.parametrize(("kind", "inputs"), [("images", "images.npz"), ("table", "table.csv")])
def test_a_stored_run_explains_and_exports(stored, kind, inputs):
    ensemble = keras_ensembles.load(kind)
    assert len(ensemble.explain("why", inputs)) and ensemble.export("exported") < 0.01


def test_a_stored_run_has_its_held_out_answers(stored):
    found = keras_ensembles.load("table").predict("table.csv", min_accuracy=0.05)
    assert found["accept"].any()


@pytest.mark.parametrize(
    ("kind", "inputs"), [("pretrained", "images.npz"), ("kernels", "table.csv")]
)
def test_a_run_of_version_2_predicts_reports_and_resumes(cli, stored, kind, inputs):
    shutil.copytree(FIXTURES / "version_2", stored, dirs_exist_ok=True)
    expected = pd.read_csv(f"{kind}-predictions.csv", dtype={"label": str}, keep_default_na=False)
    found = keras_ensembles.load(kind).predict(inputs)
    assert found["label"].tolist() == expected["label"].tolist()
    for column in ("confidence", "unfamiliarity"):
        np.testing.assert_allclose(found[column], expected[column], rtol=5e-3)
    assert keras_ensembles.write_report(kind).stat().st_size > 10_000
    status, output, errors = cli("train", f"--flagfile={kind}.cfg")
    assert status == 0 and "are already stored" in output, errors


def test_a_newer_format_is_refused(stored):
    path = stored / "table" / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(InputError, match=r"format version 99.*Upgrade"):
        keras_ensembles.load("table")


def test_loading_runs_no_code_from_the_folder(stored):
    inputs = keras.Input((3,))
    marking = keras.layers.Lambda(lambda x: (open("ran", "w").close(), x)[1])
    keras.Model(inputs, marking(inputs)).save("table/ensemble.keras")
    (stored / "ran").unlink()
    with pytest.raises(InputError, match=r"ensemble\.keras"):
        keras_ensembles.load("table")
    assert not (stored / "ran").exists()
