import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import samples
import tensorflow as tf

import keras_ensembles
from keras_ensembles import InputError
from keras_ensembles.encoders.tabular import exporting
from keras_ensembles.layers import call_frozen

STRANGER = """
import json, pathlib, sys
sys.modules["keras_ensembles"] = None  # Any import of it fails.
import keras, numpy as np, tensorflow as tf
from PIL import Image

run_dir, table_run, paths = pathlib.Path(sys.argv[1]), sys.argv[2], sys.argv[3:]
images = np.stack([Image.open(path) for path in paths])
names = json.loads((run_dir / "config.json").read_text(encoding="utf-8"))["class_names"]
scores = keras.saving.load_model(run_dir / "ensemble.keras")(images.astype("float32"))
served = tf.saved_model.load("images").signatures
contents = tf.constant([pathlib.Path(path).read_bytes() for path in paths])
rows = {"height_cm": [1200.0, 1500.0], "width": [np.nan, 0.0], "soil": ["moon dust", " Clay"]}
from_pixels = served["serving_default"](images=images)
from_rows = tf.saved_model.load("rows").signatures["serving_default"](**rows)
keras.saving.load_model(f"{table_run}/ensemble.keras")
text = lambda labels: [label.decode() for label in labels.numpy()]
print(json.dumps({
    "keras": [names[index] for index in np.argmax(scores, -1)],
    "pixels": text(from_pixels["label"]),
    "bytes": text(served["serving_bytes"](image_bytes=contents)["label"]),
    "confidence": np.max(from_pixels["scores"], -1).tolist(),
    "names": text(served["class_names"]()["class_names"]),
    "rows": text(from_rows["label"]),
    "row_confidence": np.max(from_rows["scores"], -1).tolist(),
}))
"""


def test_a_process_without_this_package_gets_predicts_labels(cli, image_run, table_run, tmp_path):
    folder = samples.write_class_folders(tmp_path / "new", 5, first_seed=500, size=(37, 50))
    for run_dir, name in ((image_run, "images"), (table_run, "rows")):
        assert cli("export", f"--run_dir={run_dir}", f"--output={tmp_path / name}")[0] == 0
    expected = keras_ensembles.load(image_run).predict(folder)
    command = [sys.executable, "-c", STRANGER, image_run, table_run, *expected["input"]]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    predictions = json.loads(done.stdout)
    assert (
        predictions["keras"]
        == predictions["pixels"]
        == predictions["bytes"]
        == expected["label"].tolist()
    )
    assert set(predictions["keras"]) == set(predictions["names"]) == set(samples.CLASS_NAMES)
    np.testing.assert_allclose(predictions["confidence"], expected["confidence"], atol=1e-3)

    rows = {"Height (cm)": [1200, 1500], "width": [np.nan, 0], "soil": ["moon dust", "clay"]}
    expected = keras_ensembles.load(table_run).predict(pd.DataFrame(rows))
    assert predictions["rows"] == expected["label"].tolist() == ["007", "fern"]
    np.testing.assert_allclose(predictions["row_confidence"], expected["confidence"], atol=1e-4)


@pytest.mark.filterwarnings("ignore:.*tf.lite.Interpreter")
def test_tflite_resizes_and_labels_as_predict_does(image_run, tmp_path):
    ensemble = keras_ensembles.load(image_run)
    ensemble.export(tmp_path / "a.tflite", "tflite", label=True)
    images = samples.pictures(5, first_seed=500, size=(41, 23))[0]
    predictions = tf.lite.Interpreter(str(tmp_path / "a.tflite")).get_signature_runner()(
        images=images
    )
    expected = ensemble.predict(images)
    assert [label.decode() for label in predictions["label"]] == expected["label"].tolist()
    np.testing.assert_allclose(predictions["scores"].max(-1), expected["confidence"], atol=5e-3)


def with_reversed_rows(model, inputs):
    return {name: block[::-1] for name, block in call_frozen(model, inputs).items()}


def test_an_export_that_predicts_otherwise_is_not_kept(table_run, tmp_path, monkeypatch):
    monkeypatch.setattr(exporting, "call_frozen", with_reversed_rows)
    with pytest.raises(InputError, match="nothing was written"):
        keras_ensembles.load(table_run).export(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_an_export_never_replaces_other_files(table_run, tmp_path):
    (tmp_path / "thesis.txt").write_text("years of work")
    with pytest.raises(InputError, match="is not as keras_ensembles wrote it"):
        keras_ensembles.load(table_run).export(tmp_path)
    assert (tmp_path / "thesis.txt").read_text() == "years of work"
