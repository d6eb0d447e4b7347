"""ONNX Runtime gives TensorFlow's results, and a stored run predicts without TensorFlow."""

import json
import pickle
import shutil
import subprocess
import sys

import keras
import numpy as np
import pandas as pd
import pytest
import samples
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import keras_ensembles
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.images.resizing import resize, resize_images
from keras_ensembles.encoders.backbones.checkpoints import find_checkpoint
from keras_ensembles.encoders.backbones.loading import load_backbone
from keras_ensembles.engine.onnx_runtime import map_in_parallel
from keras_ensembles.selection.steps import prepare

TRAINING_PACKAGES = "planning", "selection", "fitting", "members", "execution", "distillation"
# This runs three commands, and prints the modules that they imported.
COMMANDS = """
import json, os, sys, uvicorn
from keras_ensembles.cli.main import run
uvicorn.Server.run = lambda *_: None
run_dir, inputs = f"--run_dir={sys.argv[1]}", sys.argv[2]
assert run(["predict", run_dir, f"--inputs={inputs}"]) == 0
assert "matplotlib" not in sys.modules and "sklearn" not in sys.modules
assert run(["evaluate", run_dir, f"--dataset={inputs}"]) == 0
assert run(["serve", run_dir, "--port=0"]) == 0
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
print(json.dumps(list(sys.modules)))
"""


@pytest.mark.parametrize(("family", "size"), [(0, 32), (1, 64), (2, 42), (3, 96)])
def test_a_compiled_backbone_gives_the_features_of_keras(
    backbones, zero_shot_checkpoint, family, size
):
    checkpoint = find_checkpoint(str([*backbones, zero_shot_checkpoint][family]))
    backbone = load_backbone(checkpoint, 84, size, 0)
    images = samples.pictures(2, size=(84, 84))[0][:5]
    assert backbone.function.compile()
    expected = np.hstack(backbone.model(images.astype("float32")))
    np.testing.assert_allclose(backbone.compute(images), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("kind", ["table", "images"])
def test_predicting_imports_no_training_code(
    kind, table_run, pretrained_run, tmp_path, monkeypatch
):
    pytest.importorskip("uvicorn")
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    if kind == "table":
        samples.plants(12, seed=5).to_csv(inputs := tmp_path / "new.csv", index=False)
    else:
        inputs = samples.write_class_folders(tmp_path / "new", 2, first_seed=700)
    run_dir = table_run if kind == "table" else pretrained_run
    done = subprocess.run(
        [sys.executable, "-c", COMMANDS, run_dir, inputs], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    imported = set(json.loads(done.stdout.splitlines()[-1]))
    unwanted = {"tensorflow", "keras", *(f"keras_ensembles.{x}" for x in TRAINING_PACKAGES)}
    assert "onnxruntime" in imported and not imported & unwanted


@pytest.mark.parametrize("mishap", ["missing", "damaged", "cannot be compiled"])
def test_a_run_without_its_compiled_copy_predicts_the_same(
    table_run, tmp_path, monkeypatch, mishap
):
    monkeypatch.setenv("KERAS_ENSEMBLES_CACHE", str(tmp_path / "cache"))
    run_dir, rows = shutil.copytree(table_run, tmp_path / "run"), samples.plants(9, seed=5)
    expected = keras_ensembles.load(run_dir).predict(rows)
    copies = list((run_dir / "compiled").iterdir())
    for path in copies:
        content = path.read_bytes()
        path.write_bytes(content[:-900] + bytes(800) + content[-100:])
        if mishap != "damaged":
            path.unlink()
    if mishap == "cannot be compiled":
        monkeypatch.setattr("keras_ensembles.engine.conversion.to_onnx", lambda _: 1 / 0)
    found = keras_ensembles.load(run_dir).predict(rows)
    pd.testing.assert_frame_equal(found, expected, atol=1e-4)
    cached = list((tmp_path / "cache").glob("compiled/*.onnx"))
    assert len(cached) == (0 if mishap == "cannot be compiled" else len(copies)) and copies


def test_a_compiled_copy_of_another_model_is_not_run(table_run, kernel_run, tmp_path):
    run_dir, rows = shutil.copytree(table_run, tmp_path / "run"), samples.plants(9, seed=5)
    shutil.rmtree(run_dir / "compiled")
    shutil.copytree(kernel_run / "compiled", run_dir / "compiled")
    expected, found = (keras_ensembles.load(x).predict(rows) for x in (table_run, run_dir))
    pd.testing.assert_frame_equal(found, expected, atol=1e-4)


def test_a_loaded_run_outlives_its_folder_and_pickles(pretrained_run, tmp_path):
    images = samples.pictures(1, 500)[0]
    ensemble = keras_ensembles.load(shutil.copytree(pretrained_run, tmp_path / "run"))
    labels = ensemble.predict(images)["label"].tolist()
    shutil.rmtree(tmp_path / "run")
    copy = pickle.loads(pickle.dumps(ensemble))
    assert copy.predict(images)["label"].tolist() == labels
    stored = keras.saving.load_model(pretrained_run / "ensemble.keras")
    np.testing.assert_array_equal(copy.model(images.astype("f")), stored(images.astype("f")))


@pytest.mark.parametrize("time_column", ["none", "day", "width"])
def test_both_engines_give_a_table_the_same_bits(time_column):
    """The bits decide the members' store keys, and which rows count as trained on."""
    table = samples.plants(60).assign(day=pd.date_range("2021-03-01", periods=60, freq="37h"))
    data = prepare(table, Settings(time_column=time_column))
    (encoder,) = data.preprocessor.encoders
    assert encoder.functions[0].compile()
    for name, values in encoder.encode(data.source.train.read_all()).items():
        assert values.tobytes() == data.train.features[name].tobytes()
    assert [x.shape for x in encoder.blocks] == [x.shape[1:] for x in data.train.features.values()]


@given(st.integers(1, 70), st.integers(1, 70), st.integers(1, 50))
def test_numpy_resizes_as_the_saved_model_does(height, width, size):
    images = np.random.default_rng(0).integers(0, 256, (2, height, width, 3), np.uint8)
    expected = resize(tf.constant(images), (size, size, 3))
    np.testing.assert_array_equal(resize_images(images, (size, size, 3)), expected)


def test_results_keep_their_order_and_an_error_stops_the_work():
    started = []

    def square(number):
        started.append(number)
        return 1 // (number - 50) * 0 + number**2

    assert list(map_in_parallel(square, range(40))) == [x**2 for x in range(40)]
    with pytest.raises(ZeroDivisionError):
        list(map_in_parallel(square, range(10_000)))
    assert max(started) < 100
