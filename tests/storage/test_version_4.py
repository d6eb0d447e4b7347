"""Runs that format version 4 stored. Their member stores are left out, for size."""

import shutil

import pytest
import samples

import keras_ensembles

INPUTS = {
    "pretrained": "photos",
    "anomaly": "tiles",
    "grouped": "visits.csv",
    "forward": "sales.csv",
}


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    shutil.copytree(samples.ROOT / "tests" / "fixtures" / "version_4", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", INPUTS)
def test_it_predicts_as_it_did_and_is_left_as_it_was(name, tmp_path):
    before = {path: path.read_bytes() for path in (tmp_path / name).rglob("*.*")}
    ensemble = samples.assert_predicts_as_stored(name, INPUTS[name])
    assert (
        ensemble.evaluate(INPUTS[name])["examples_in_training"]
        == ensemble._run.config.identity["examples"]
    )
    assert all(path.read_bytes() == content for path, content in before.items())
    assert ensemble.plan.folds.value == 2
    assert "stored no reason" in keras_ensembles.write_report(name).read_text("utf-8")


@pytest.mark.parametrize(
    ("name", "column"),
    [("pretrained", "confidence"), ("forward", "prediction")],
)
def test_training_it_again_is_accepted_and_gives_the_same_model(cli, name, column):
    status, _, errors = cli("train", f"--flagfile={name}.cfg")
    assert status == 0, errors
    samples.assert_predicts_as_stored(name, INPUTS[name], [column])


def test_a_run_with_the_earlier_patch_detector_is_kept_and_not_trained_further(cli):
    status, _, errors = cli("train", "--flagfile=anomaly.cfg")
    assert status == 2 and "--overwrite" in errors
    samples.assert_predicts_as_stored("anomaly", INPUTS["anomaly"])
