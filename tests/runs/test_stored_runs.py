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
