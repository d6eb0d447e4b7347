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
from keras_ensembles.study.results import Results

FIXTURES = samples.ROOT / "tests" / "fixtures"


RUNS = {
    (1, "images"): "images.npz",
    (1, "table"): "table.csv",
    (1, "paper"): "images.npz",
    (2, "paper"): "table.csv",
    (2, "tuned"): "table.csv",
    (2, "kernels"): "table.csv",
    (2, "patches"): "images.npz",
    (2, "pretrained"): "images.npz",
}
RETIRED = {"images", "table", "tuned"}


@pytest.fixture
def stored(tmp_path, monkeypatch):
    shutil.copytree(FIXTURES / "version_1", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(params=RUNS, ids=lambda run: f"{run[1]} {run[0]}")
def run(request, stored):
    version, name = request.param
    shutil.rmtree(name, ignore_errors=True)
    shutil.copytree(FIXTURES / f"version_{version}", stored, dirs_exist_ok=True)
    return name, RUNS[request.param]


def test_a_stored_run_predicts_as_it_did_and_is_left_as_it_was(cli, stored, run):
    name, inputs = run
    before = {path: path.read_bytes() for path in (stored / name).rglob("*.*")}
    expected = pd.read_csv(f"{name}-predictions.csv", dtype={"label": str}, keep_default_na=False)
    ensemble = keras_ensembles.load(name)
    found = ensemble.predict(inputs)
    assert found["label"].tolist() == expected["label"].tolist()
    assert found["prediction_set"].tolist() == list(map(json.loads, expected["prediction_set"]))
    for column in ("confidence", "disagreement", "unfamiliarity"):
        np.testing.assert_allclose(found[column], expected[column], rtol=5e-3, atol=1e-6)
    accuracy = json.loads(before[stored / name / "metrics.json"])["accuracy"]
    assert f"{accuracy:.1%}" in cli("evaluate", f"--run_dir={name}")[1]
    assert f"{accuracy:.1%}" in keras_ensembles.write_report(name).read_text("utf-8")
    assert len(ensemble.explain("why", inputs))
    samples.check_export(ensemble, inputs, stored)
    assert all(path.read_bytes() == content for path, content in before.items())


def test_a_stored_run_resumes_unless_its_recipe_is_gone(cli, stored, run, no_augmented_duplicates):
    name, before = run[0], samples.stored_weights(run[0])
    flags = f"--flagfile={name}.cfg", *["--recipe=tuned"] * (name in ("kernels", "patches"))
    status, output, errors = cli("train", *flags)
    assert before.items() <= samples.stored_weights(name).items()
    if name in RETIRED:
        assert status == 2 and "no longer exists" in errors and "--overwrite" in errors
    else:
        assert status == 0, errors
        # A probe's store key names its blocks, so probes are fitted again. Networks are not.
        assert name == "pretrained" or "are already stored" in output
    if name == "table":
        assert cli("train", *flags, "--overwrite", "--unlabelled=")[0] == 0


def test_a_stored_study_is_found_finished(cli, stored):
    status, output, errors = cli("study", "--flagfile=study.cfg")
    assert status == 0 and "0 members to train" in output, errors
    assert pd.read_csv("study/tiny.csv")["status"].tolist() == ["measured"]


def test_a_study_keeps_its_records_apart_from_the_recipe_that_took_their_name(tmp_path):
    keys = ["cifar10 N=10 compact-7-32 recipe=tuned seed=0", "tables wine tuned-2 fold=0"]
    stored = {"format_version": 2, "records": {key: {"members": 1} for key in keys}}
    (tmp_path / "results.json").write_text(json.dumps(stored))
    assert list(Results(tmp_path).records) == [
        keys[0].replace("tuned", "tuned-1"),
        "tables wine tuned fold=0",
    ]


def test_a_stored_run_keeps_its_classes_and_its_reading(tmp_path):
    """Its rows have two spellings of a label, and a minus sign that stood for a blank."""
    shutil.copytree(FIXTURES / "version_1_untidy", tmp_path, dirs_exist_ok=True)
    ensemble, rows = (
        keras_ensembles.load(tmp_path / "run"),
        pd.read_csv(tmp_path / "table.csv", dtype=str),
    )
    assert ensemble.class_names == ("0", "1", "1.0")
    pd.testing.assert_frame_equal(ensemble.predict(rows), ensemble.predict(rows.replace("-", "")))


def test_a_stored_run_knows_its_training_examples(stored):
    assert keras_ensembles.load("table").evaluate("table.csv")["examples_in_training"] == 18


def test_a_stored_run_has_its_held_out_predictions(stored):
    found = keras_ensembles.load("table").predict("table.csv", min_accuracy=0.05)
    assert found["accept"].any()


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
