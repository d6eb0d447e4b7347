"""What holds for every kind of input and target. A new way to predict joins these tests."""

import contextlib
import shutil
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
import samples
import sklearn
import soundfile
import tensorflow as tf
from PIL import Image

import keras_ensembles
from keras_ensembles.exports.formats import FORMATS
from keras_ensembles.monitoring.log_file import PredictionLog

# Each target's most sensitive column in `predict`, and the output that an export has for it.
MEASURES = {
    "class": ("confidence", lambda x: x["confidence"]),
    "number": ("upper", lambda x: x["upper"]),
    "tags": ("probability_odd", lambda x: x["scores"][:, 0]),
    "anomaly": ("anomaly_score", lambda x: x["anomaly_score"]),
}
# Exports are slow. Tables meet every format with every target, and other inputs each with one.
FORMAT_OF_TARGET = {"class": "saved_model", "number": "tflite", "tags": "onnx", "anomaly": "onnx"}


def assert_agree(found, expected, tolerance=1e-4):
    np.testing.assert_allclose(np.array(found, float), expected, rtol=tolerance, atol=tolerance)


def test_a_result_has_the_index_of_its_inputs(case):
    ensemble, column = case.ensemble, MEASURES[case.target][0]
    expected = ensemble.predict(frame := case.frame)[column]
    shuffled = frame.set_axis([f"row {x // 2}" for x in frame.index]).iloc[::-1]
    found = ensemble.predict(shuffled)
    assert found.index.equals(shuffled.index)
    assert pd.concat(ensemble.predict_chunks(shuffled)).index.equals(shuffled.index)
    assert_agree(found[column][::-1], expected)

    frame = frame.sample(frac=1, random_state=0)
    frame["result"] = ensemble.predict(frame.iloc[:, 0] if frame.shape[1] == 1 else frame)[column]
    assert_agree(frame["result"].sort_index(), expected)
    chosen = ensemble.suggest(frame, 3)
    assert_agree(chosen[column], expected[chosen.index])


def test_every_way_of_passing_examples_gives_the_same_predictions(case):
    ensemble, frame, column = case.ensemble, case.frame, MEASURES[case.target][0]
    expected = ensemble.predict(case.new)[column]
    columns = {name: frame[name].tolist() for name in frame}
    ways = [frame, frame.iloc[:, ::-1], tf.data.Dataset.from_tensor_slices(columns).batch(5)]
    if frame.shape[1] == 1:
        ways.append(frame.iloc[:, 0].tolist())
    if case.kind == "sounds":
        ways.append([soundfile.read(path)[0] for path in frame["path"]])
    elif case.kind == "signals":
        ways.append([pd.read_csv(path).to_numpy() for path in frame["path"]])
    elif list(frame) == ["path"]:
        pixels = np.stack([Image.open(path) for path in frame["path"]])
        ways += [pixels, tf.data.Dataset.from_tensor_slices(pixels).batch(7)]
    for inputs in ways:
        assert_agree(ensemble.predict(inputs)[column], expected)
    assert_agree(ensemble.predict(frame[3:4])[column], expected[3:4])

    paths = [*frame.get("path", ()), *[case.new] * (list(frame) != ["path"])]
    with samples.served(case.run_dir) as (client, _), contextlib.ExitStack() as stack:
        files = [("files", stack.enter_context(open(path, "rb"))) for path in paths]
        served = client.post("/predict", files=files).json()["predictions"]
    assert_agree([row[column] for row in served], expected)


def test_a_training_example_is_its_own_nearest(case):
    table = pd.read_csv(own := case.ensemble._run.config.dataset, keep_default_na=False)
    found = case.ensemble.nearest(own, count=2)
    assert found.index.tolist() == np.arange(len(table)).repeat(2).tolist()
    first, second = (found[found["rank"] == rank] for rank in (1, 2))
    assert (first["distance"] <= second["distance"]).all() and first["distance"].max() < 0.05
    if case.target == "number":
        assert_agree(first["label"], table["label"])
    elif case.target == "class":
        assert first["label"].tolist() == table["label"].tolist()


def test_logged_predictions_are_scored_as_evaluate_scores_them(case, tmp_path):
    paths = [*case.frame.get("path", ()), *[case.new] * (list(case.frame) != ["path"])]
    files = [("files", (Path(path).name, Path(path).read_bytes())) for path in paths]
    with samples.served(case.run_dir, PredictionLog(tmp_path / "log")) as (client, ensemble):
        ids = [row["id"] for row in client.post("/predict", files=files).json()["predictions"]]
    pd.read_csv(case.new)[["label"]].assign(id=ids).to_csv(tmp_path / "ids.csv", index=False)
    by_id, by_content = (
        ensemble.monitor(tmp_path / "log", labels=x) for x in (tmp_path / "ids.csv", case.new)
    )
    key = "mae" if case.target == "number" else "accuracy"
    assert by_id["labelled"] == len(ids) and not by_id["drift"]
    if by_content["labelled"] == len(ids):  # Equal inputs count once.
        assert by_id[key] == by_content[key]
    if case.kind == "table" and case.target != "tags":
        assert by_id[key] == pytest.approx(ensemble.evaluate(case.new)[key], rel=1e-4)


@pytest.mark.parametrize(
    "case",
    [("text", "tags"), ("images", "number"), ("tiles", "anomaly"), ("signals", "number")],
    indirect=True,
)
def test_an_update_has_all_the_examples_and_a_verdict(case, tmp_path):
    new = case.ensemble.update(case.new, tmp_path)
    result = new.metrics["update"]
    assert (new.parent, result["removed_examples"]) == (case.ensemble.version, 0)
    assert 60 < new.metrics["examples"] == 60 + result["added_examples"]
    assert result["examples"] >= 60 and result["verdict"] != "worse"
    assert result["interval"][0] <= result["after"] - result["before"] <= result["interval"][1]


def test_every_export_gives_the_same_predictions(case, tmp_path):
    ensemble, (column, output) = case.ensemble, MEASURES[case.target]
    expected = ensemble.predict(case.new)
    has_all = case.kind in ("table", "mixed", "tiles") or (case.kind, case.target) == (
        "sounds",
        "class",
    )
    for format in FORMATS if has_all else [FORMAT_OF_TARGET[case.target]]:
        ensemble.export(tmp_path / format, format)
        found = samples.run_export(ensemble, case.new, tmp_path / format, format)
        assert_agree(output(found), expected[column], 0.01)
        assert_agree(found["unfamiliarity"], expected["unfamiliarity"], 0.05)


@contextlib.contextmanager
def unusual_global_settings():
    """Yields a function that says whether the settings are still as this set them."""
    keras.mixed_precision.set_global_policy("mixed_float16")
    keras.config.set_floatx("float64")
    keras.config.set_image_data_format("channels_first")
    try:
        with (
            sklearn.config_context(transform_output="pandas"),
            pd.option_context("future.infer_string", not pd.get_option("future.infer_string")),
            np.errstate(all="raise"),
        ):

            def state():
                config, policy = keras.config, keras.mixed_precision.global_policy().name
                others = sklearn.get_config(), pd.get_option("future.infer_string"), np.geterr()
                return policy, config.floatx(), config.image_data_format(), others

            before = state()
            yield lambda: state() == before
    finally:
        keras.mixed_precision.set_global_policy("float32")
        keras.config.set_floatx("float32")
        keras.config.set_image_data_format("channels_last")


def test_global_settings_change_no_prediction(case, tmp_path, monkeypatch):
    column, frame = MEASURES[case.target][0], case.frame
    expected = case.ensemble.predict(frame)[column]
    # Without its compiled copy, the run must load and trace its Keras model.
    run_dir = shutil.copytree(case.run_dir, tmp_path / "run", ignore=lambda *_: ["compiled"])
    monkeypatch.setenv("KERAS_ENSEMBLES_CACHE", str(tmp_path))
    with unusual_global_settings() as are_unchanged:
        found = keras_ensembles.load(run_dir).predict(frame)[column]
        assert are_unchanged()
    assert_agree(found, expected)


@pytest.mark.parametrize("case", [("table", "class"), ("images", "number")], indirect=True)
def test_global_settings_change_no_training(case, tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_ENSEMBLES_CACHE", str(tmp_path))
    column, config = MEASURES[case.target][0], case.ensemble._run.config
    with unusual_global_settings() as are_unchanged:
        again = keras_ensembles.train(config.dataset, tmp_path / "run", **vars(config.settings))
        again.export(tmp_path / "model.onnx", "onnx")
        assert are_unchanged()
    assert_agree(again.predict(case.new)[column], case.ensemble.predict(case.new)[column], 1e-3)
