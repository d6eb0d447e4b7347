"""Runs that format version 3 stored. Their member stores are left out, for size."""

import shutil

import numpy as np
import pandas as pd
import pytest
import samples

import keras_ensembles

INPUTS = {
    "pretrained": "photos.csv",
    "distilled": "photos.csv",
    "pixels": "photos.csv",
    "regression": "houses.csv",
    "texts": "messages.csv",
}


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    shutil.copytree(samples.ROOT / "tests" / "fixtures" / "version_3", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", INPUTS)
def test_it_predicts_as_it_did_and_is_left_as_it_was(name, tmp_path):
    before = {path: path.read_bytes() for path in (tmp_path / name).rglob("*.*")}
    samples.assert_predicts_as_stored(name, INPUTS[name])
    ensemble = keras_ensembles.load(name)
    assert ensemble.evaluate(INPUTS[name])["examples_in_training"] == len(pd.read_csv(INPUTS[name]))
    assert len(ensemble.explain("why"))
    assert "new example" in keras_ensembles.write_report(name).read_text("utf-8")
    assert all(path.read_bytes() == content for path, content in before.items())


@pytest.mark.parametrize("name", ["distilled", "texts"])
def test_it_exports(name, tmp_path):
    assert keras_ensembles.load(name).export(tmp_path / "exported") < 0.01


@pytest.mark.parametrize(
    ("name", "column"), [("pretrained", "confidence"), ("regression", "prediction")]
)
def test_training_it_again_is_accepted_and_gives_the_same_model(cli, name, column, monkeypatch):
    # That release took some of these generated stripes for near-duplicates, which set its folds.
    ratio = "keras_ensembles.data.images.augmented_duplicates._MAX_MISMATCH_RATIO"
    monkeypatch.setattr(ratio, np.inf)
    status, _, errors = cli("train", f"--flagfile={name}.cfg")
    assert status == 0, errors
    samples.assert_predicts_as_stored(name, INPUTS[name], [column])


def test_a_run_whose_folds_would_change_is_refused_and_still_predicts(cli):
    status, _, errors = cli("train", "--flagfile=pretrained.cfg")
    assert status == 2 and "the folds differ" in errors and "--overwrite" in errors
    samples.assert_predicts_as_stored("pretrained", "photos.csv")
